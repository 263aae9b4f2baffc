"""The two ends of a copy, and how data and its being written move between them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cktile_common.base.errors import InputError
from cktile_emulator.device.allocations import Allocation
from cktile_emulator.device.regions import WRITTEN_BEFORE


@dataclass(frozen=True)
class Rows:
    """So many rows of `width` bytes, whose starts are `pitch` apart."""

    width: int
    count: int = 1
    pitch: int = 0

    def __post_init__(self) -> None:
        if min(self.width, self.count) < 0 or (self.count > 1 and self.pitch < self.width):
            raise InputError(
                f"there are no {self.count} rows of {self.width} bytes with a pitch of {self.pitch}"
            )

    @property
    def reach(self) -> int:
        """From the first byte to past the last."""
        return (self.count - 1) * self.pitch + self.width if self.count and self.width else 0

    def of(self, memory: Any, offset: int = 0) -> NDArray[np.uint8]:
        """As a matrix, in any buffer."""
        data: Any = memory
        if isinstance(memory, np.ndarray):
            if not memory.flags.c_contiguous:  # A flat copy of it would take what is written.
                raise InputError("the host's end of a copy must be contiguous")
            data = memory.reshape(-1).view(np.uint8)
        if (room := memoryview(data).nbytes - offset) < self.reach:
            raise InputError(f"the host's buffer has {room} bytes, and {self.reach} are needed")
        strides = self.pitch * (self.count > 1), 1
        return np.ndarray((self.count, self.width), np.uint8, data, offset, strides)


@dataclass(frozen=True)
class Span:
    """Rows that lie in an allocation."""

    allocation: Allocation
    offset: int
    rows: Rows

    @property
    def data(self) -> NDArray[np.uint8]:
        return self.rows.of(self.allocation.bytes, self.offset)

    @property
    def starts(self) -> NDArray[np.int64]:
        pitch = self.rows.pitch * (self.rows.count > 1)
        return self.offset + pitch * np.arange(self.rows.count, dtype=np.int64)

    def mark_written(self) -> None:
        allocation = self.allocation
        if self.rows.count * self.rows.width == allocation.size:
            allocation.mark_all_written()
        elif (flags := allocation.written_flags()) is not None:
            self.rows.of(flags, self.offset)[...] = WRITTEN_BEFORE
            allocation.notice_if_all_written()

    def mark_as(self, source: Span) -> None:
        """A copy of what was never written is no better than the original."""
        known = source.allocation.written_flags()
        if known is None or (theirs := source.rows.of(known, source.offset) != 0).all():
            self.mark_written()
        elif (flags := self.allocation.flags_for_unwritten_data()) is not None:
            self.rows.of(flags, self.offset)[...] = theirs
