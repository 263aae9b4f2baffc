"""How the lanes of an LDS instruction fall on the banks."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from cktile_common.display.pictures.colors import BLUE, ORANGE
from cktile_common.display.pictures.grid import Grid, Patch, spell_numbers
from cktile_common.display.pictures.picture import Picture
from cktile_common.hardware.lds_banks import BANK_BYTES, bank_rule, phase_degrees
from cktile_common.hardware.targets import Target
from cktile_common.runtime.results import LineCounters

_TITLE = "Words asked of each bank (across) in each phase (down); over 1 is a conflict"


def draw(subject: LineCounters | Sequence[LineCounters]) -> Picture:
    """The worst LDS instruction of one source line, or of each line of `run.bank_conflicts`."""
    grids = []
    for row in [subject] if isinstance(subject, LineCounters) else subject:
        if (worst := row.worst_access) is not None:
            grid, verdict = draw_phases(worst.target, worst.addresses, worst.size, worst.write)
            grids.append(replace(grid, title=f"{row.location}: {verdict}"))
    if not grids:
        return Picture("No LDS bank conflicts", ())
    return Picture(_TITLE, tuple(grids), ((BLUE, "one word"), (ORANGE, "conflict")))


def draw_phases(
    target: Target, addresses: Sequence[int | None], size: int, write: bool
) -> tuple[Grid, str]:
    """The words asked of each bank in each phase, and a verdict. Arguments as `phase_degrees`."""
    rule = bank_rule(target, size, write)
    counts = np.zeros((len(rule.phases), rule.banks), np.int64)
    for number, phase in enumerate(rule.phases):
        words = defaultdict(set)
        for address in (addresses[lane] for lane in phase if lane < len(addresses)):
            if address is not None:
                for step in range(-(-size // BANK_BYTES)):
                    word = address // BANK_BYTES + step
                    words[word % rule.banks].add(word)
        counts[number, list(words)] = [len(found) for found in words.values()]

    def describe(patch: Patch) -> str:
        lanes = spell_numbers("lane", rule.phases[patch.top])
        return f"phase {patch.top} ({lanes}) asks bank {patch.left} for {counts[patch[:2]]} words"

    degrees = phase_degrees(target, addresses, size, write)
    conflict = f"a {max(degrees)}-way conflict" if max(degrees) > 1 else "no conflict"
    verdict = (
        f"ds_{'write' if write else 'read'}_b{8 * size} on {target} has {conflict}, "
        f"{sum(degrees)} cycles for {len(degrees)} phases"
        + ("." if rule.confirmed else " (assumed: these phases are not published).")
    )
    labels = np.where(counts > 0, counts, -1)
    return Grid(
        _TITLE, counts.clip(max=2) - 1, (BLUE, ORANGE), labels, describe, separate=True
    ), verdict
