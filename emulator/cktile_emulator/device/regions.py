"""The records by which native code gets from a device address to the host's memory."""

from __future__ import annotations

import bisect
import ctypes
from array import array
from typing import Any, Generic, TypeVar

from cktile_emulator.native import f64
from cktile_emulator.native.records import Field, Record

MAX_GAP_LEVELS = 16
MAX_REGION_BYTES = 1 << 39
WRITTEN_BEFORE, WRITTEN_NOW = 1, 2
"""In `Extent.written`. The running launch has a mark of its own, so that it can be undone."""
STRETCH_BITS = 16

Owner = TypeVar("Owner")


class Extent(Record):
    """A piece of host memory: one allocation, or what arrays that overlap span between them."""

    memory = Field()
    size = Field()
    is_watched = Field()
    """Whether races on it are looked for. They are not if nothing can write it."""
    cell = Field()
    """The bytes in its narrowest element."""
    shadow = Field()
    """The race check's, for one launch."""

    written = Field()
    """A byte for each of its bytes, which is 0 until that is written. Or 0, if all count as so."""
    changed = Field()
    """A byte for each stretch of `written`, set if the running launch has marked some of it."""
    pattern = Field()
    grain = Field()
    """If not 0, aligned groups of so many bytes are unwritten while they hold `pattern`."""

    is_lasting = Field()
    """Whether it is an allocation's, which other launches can reach too."""
    is_read = Field()
    """Whether a kernel has loaded from it."""
    is_touched = Field()
    next_touched = Field()
    """The extents that a launch has reached form a list."""
    footprint = Field()
    """Which bytes this launch has reached, if other streams could race with it."""


class Region(Record):
    """The device addresses of one array or allocation."""

    start = Field()
    size = Field()
    memory = Field()
    writable = Field()
    extent = Field()
    extent_offset = Field()
    first = Field()
    last = Field()
    """Its territory. An address in there that misses it is still told as an overrun of it."""
    fallback = Field()
    """Another `Region` to try for an address of its territory that misses it, or 0."""
    is_surrounding = Field()
    """Whether it is the allocation around a view, which an access reaches by leaving the view."""
    is_freed = Field()
    run = Field()
    """With gaps: the bytes in each contiguous piece."""
    gap_levels = Field()
    gap_strides = Field(f64[MAX_GAP_LEVELS])
    gap_lengths = Field(f64[MAX_GAP_LEVELS])


class RegionIndex(Record):
    """Regions whose territories do not overlap, in rising order, for a binary search."""

    count = Field()
    firsts = Field()
    regions = Field()


class RegionTable(Generic[Owner]):
    """Keeps a `RegionIndex`, and for each region the object that Python knows it by."""

    def __init__(self) -> None:
        self._firsts, self._addresses = array("Q"), array("Q")
        self._entries: list[tuple[Any, Owner]] = []
        self._index = RegionIndex.host()
        self.address = ctypes.addressof(self._index)

    def _publish(self) -> None:
        self._index.firsts, self._index.count = self._firsts.buffer_info()
        self._index.regions = self._addresses.buffer_info()[0]

    def add(self, region: Any, owner: Owner) -> None:
        position = bisect.bisect(self._firsts, region.first)
        self._entries.insert(position, (region, owner))
        self._addresses.insert(position, ctypes.addressof(region))
        self._firsts.insert(position, region.first)
        self._publish()

    def remove(self, region: Any) -> None:
        position = bisect.bisect_left(self._firsts, region.first)
        del self._firsts[position], self._addresses[position], self._entries[position]
        self._publish()

    def overlapping(self, first: int, last: int) -> list[Owner]:
        """The owners of the territories that have an address in this range."""
        start = max(bisect.bisect(self._firsts, first) - 1, 0)
        entries = self._entries[start : bisect.bisect(self._firsts, last)]
        return [owner for region, owner in entries if region.last >= first]

    def owner(self, address: int) -> Owner | None:
        return next(iter(self.overlapping(address, address)), None)
