"""Data-parallel primitives: the fixed patterns in which a vector instruction reads another lane.

A wave is rows of 16 lanes, and a row is banks of 4. The source is AMD's CDNA ISA guides.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable
from dataclasses import dataclass

from cktile_common.hardware.targets import WAVE_SIZE

ROW, BANK = 16, 4
FORMS = (
    "quad_perm:[a,b,c,d], row_shl:n, row_shr:n, row_ror:n, row_newbcast:n, wave_shl:1, wave_shr:1, "
    "wave_rol:1, wave_ror:1, row_mirror, row_half_mirror, row_bcast:15 and row_bcast:31"
)


@dataclass(frozen=True)
class DppControl:
    code: int
    sources: tuple[int | None, ...]
    """The lane that each lane reads, or None where the pattern runs off an edge."""

    def enabled_lanes(self, row_mask: int, bank_mask: int) -> list[bool]:
        places = (divmod(lane, ROW) for lane in range(len(self.sources)))
        return [bool((row_mask >> row) & (bank_mask >> (at // BANK)) & 1) for row, at in places]


@functools.cache
def dpp_controls() -> dict[str, DppControl]:
    """By the assembler's spelling."""
    controls = {}

    def add(text: str, code: int, group: int, source: Callable[[int], int]) -> None:
        """Within each `group` of lanes, the one at place i reads place `source(i)`."""
        places = [source(place) for place in range(group)]
        sources = (
            first + place if 0 <= place < group else None
            for first in range(0, WAVE_SIZE, group)
            for place in places
        )
        controls[text] = DppControl(code, tuple(sources))

    for picks in itertools.product(range(BANK), repeat=BANK):
        code = sum(pick << (2 * place) for place, pick in enumerate(picks))
        add(f"quad_perm:[{','.join(map(str, picks))}]", code, BANK, picks.__getitem__)
    for n in range(ROW):
        add(f"row_newbcast:{n}", 0x150 + n, ROW, lambda i, n=n: n)  # type: ignore[misc]
    for n in range(1, ROW):
        add(f"row_shl:{n}", 0x100 + n, ROW, lambda i, n=n: i + n)  # type: ignore[misc]
        add(f"row_shr:{n}", 0x110 + n, ROW, lambda i, n=n: i - n)  # type: ignore[misc]
        add(f"row_ror:{n}", 0x120 + n, ROW, lambda i, n=n: (i - n) % ROW)  # type: ignore[misc]
    add("wave_shl:1", 0x130, WAVE_SIZE, lambda i: i + 1)
    add("wave_rol:1", 0x134, WAVE_SIZE, lambda i: (i + 1) % WAVE_SIZE)
    add("wave_shr:1", 0x138, WAVE_SIZE, lambda i: i - 1)
    add("wave_ror:1", 0x13C, WAVE_SIZE, lambda i: (i - 1) % WAVE_SIZE)
    add("row_mirror", 0x140, ROW, lambda i: ROW - 1 - i)
    add("row_half_mirror", 0x141, ROW // 2, lambda i: ROW // 2 - 1 - i)
    add("row_bcast:15", 0x142, WAVE_SIZE, lambda i: i // ROW * ROW - 1)
    add("row_bcast:31", 0x143, WAVE_SIZE, lambda i: i // (2 * ROW) * 2 * ROW - 1)
    return controls
