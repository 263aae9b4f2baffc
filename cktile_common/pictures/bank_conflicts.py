"""How the lanes of an LDS instruction fall on the banks."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from cktile_common.lds_banks import BANK_BYTES, bank_rule, phase_degrees
from cktile_common.pictures.colors import BLUE, ORANGE
from cktile_common.pictures.grid import Grid, Patch, spell_numbers
from cktile_common.targets import Target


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
        phases = range(patch.top, patch.top + patch.height)
        banks = spell_numbers("bank", range(patch.left, patch.left + patch.width))
        return f"{spell_numbers('phase', phases)}, {banks}: {counts[patch.top, patch.left]} each"

    degrees = phase_degrees(target, addresses, size, write)
    conflict = f"a {max(degrees)}-way conflict" if max(degrees) > 1 else "no conflict"
    verdict = (
        f"ds_{'write' if write else 'read'}_b{8 * size} on {target} has {conflict}, "
        f"{sum(degrees)} cycles for {len(degrees)} phases"
        + ("." if rule.confirmed else " (assumed: these phases are not published).")
    )
    title = "Words asked of each bank (across) in each phase (down); over 1 is a conflict"
    labels = np.where(counts > 0, counts, -1)
    return Grid(title, counts.clip(max=2) - 1, (BLUE, ORANGE), labels, describe), verdict
