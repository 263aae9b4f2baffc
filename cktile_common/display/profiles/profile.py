"""What `call.profile()` gives."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from cktile_common.base.errors import InputError
from cktile_common.display.pictures.picture import write_text
from cktile_common.display.profiles import page, text
from cktile_common.display.profiles.records import CodeRow, Loop, Stall, Timeline
from cktile_common.display.reports.page import framed
from cktile_common.hardware.occupancy import Limit, Occupancy

Bound = Literal["matrix", "valu", "lds", "memory", "latency"]


class _Shown:
    """Prints as a table, and shows as a page in a notebook."""

    def to_html(self) -> str:
        raise NotImplementedError

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write an `.html` or `.txt` file."""
        path, writers = Path(path), {".html": self.to_html, ".txt": self.__repr__}
        if path.suffix.lower() not in writers:
            raise InputError(f"cannot save a profile as {path}: end it in .html or .txt")
        write_text(path, writers[path.suffix.lower()]() + "\n")

    def _repr_html_(self) -> str:
        return framed(self.to_html())


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Profile(_Shown):
    """Where the cycles of one compute unit go, by a model. It knows no clock, and so no time."""

    kernel: str
    target: str
    blocks: int
    """In the grid."""
    sampled: tuple[int, ...]
    """The linear numbers of those that were run."""
    cycles: float
    """That a full CU takes for each block that it completes."""
    bound: Bound
    occupancy: Occupancy
    resident: int
    """The blocks on the CU: `occupancy.blocks_per_cu`, unless another number was asked for."""
    utilization: Mapping[str, float]
    """The part of the time in which each unit, and each level of memory, is busy."""
    breakdown: Mapping[str, float]
    """`cycles`, by cause."""
    instructions: float
    mix: Mapping[str, float]
    """What all waves of a block execute: in all, and by class."""
    notes: tuple[str, ...]
    _loops: Callable[[], tuple[Loop, ...]]
    _stalls: Callable[[], tuple[Stall, ...]]
    _listing: Callable[[], tuple[CodeRow, ...]]
    _timeline: Callable[[], Timeline]
    """These need line tables or disassembly, which a search among variants does not wait for."""

    @property
    def waves_per_simd(self) -> int:
        return self.occupancy.waves_per_simd

    @property
    def limited_by(self) -> Limit:
        """What keeps more blocks off the CU."""
        return self.occupancy.limited_by

    @property
    def total_cycles(self) -> float:
        """Of all blocks, on all CUs together: for comparing variants whose tiles differ."""
        return self.cycles * self.blocks

    @functools.cached_property
    def loops(self) -> tuple[Loop, ...]:
        """Those that matter, the hottest first."""
        return self._loops()

    @functools.cached_property
    def stalls(self) -> tuple[Stall, ...]:
        """By source line and cause, the largest first."""
        return self._stalls()

    @functools.cached_property
    def listing(self) -> tuple[CodeRow, ...]:
        return self._listing()

    @functools.cached_property
    def timeline(self) -> Timeline:
        return self._timeline()

    def compare(self, other: Profile) -> ProfileComparison:
        """This one as before, and `other` as after. Both should solve the same problem."""
        if not isinstance(other, Profile):
            raise InputError(f"compare takes another profile, not a {type(other).__name__}")
        return ProfileComparison(self, other)

    def to_html(self) -> str:
        """One page that needs no server and no network."""
        return page.profile_page(self)

    def __repr__(self) -> str:
        return text.profile_text(self)


@dataclass(frozen=True, eq=False, repr=False)
class ProfileComparison(_Shown):
    before: Profile
    after: Profile

    @property
    def ratio(self) -> float:
        """Of the cycles of the whole grids. Below 1, `after` takes fewer."""
        return self.after.total_cycles / self.before.total_cycles

    def to_html(self) -> str:
        return page.comparison_page(self)

    def __repr__(self) -> str:
        return text.comparison_text(self)
