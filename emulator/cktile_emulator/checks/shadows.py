"""The memory in which the check for global races keeps who touched what."""

from __future__ import annotations

import ctypes
from dataclasses import dataclass
from typing import Any

import numpy as np

from cktile_common.hardware.targets import MAX_ACCESS_BYTES
from cktile_common.runtime.arguments import address_of
from cktile_emulator.device.address_space import AddressSpace
from cktile_emulator.device.bindings import element_at
from cktile_emulator.device.pages import Layout, Pages, has_room_for
from cktile_emulator.device.regions import Extent
from cktile_emulator.native.records import Field, Record, round_up

_MOST_BYTES_IN_SINGLE_CELLS = 1 << 22
CELL_BYTES = 4
LANE_BITS = 6
WRITTEN = 1 << 31
"""A cell holds a stamp: this bit for a store, the number of an accessor, and a lane."""
_MOST_SCANNED_CELLS = 1 << 30
_MOST_BYTES_TAKEN_UNASKED = 1 << 27


def accessor_of(stamp: Any) -> Any:
    return (stamp & (WRITTEN - 1)) >> LANE_BITS


class Shadow(Record):
    """Who last touched each cell of some host memory. Aliased arguments share one."""

    lock = Field()
    shift = Field()
    """A cell has 2**shift bytes. They are split when an access covers only part of one."""
    finest_shift = Field()
    size = Field()
    low = Field()
    high = Field()
    """The range of bytes that have been touched."""
    foremost = Field()
    readers = Field()
    second_readers = Field()
    atomics = Field()
    """These four arrays of stamps are also indexed as a group."""
    has_readers = Field()
    has_atomics = Field()
    memory = Field()
    saved = Field()
    """What each written cell held before the launch, or 0 if that is not kept."""


@dataclass(frozen=True)
class Coverage:
    written: int
    first_hole: tuple[int, ...]
    last_accessor: int


class Shadows:
    """Fresh shadows for all that a pass may write. `saves` keeps what it held."""

    def __init__(self, space: AddressSpace, smallest_access: int, saves: bool) -> None:
        self._space, self._smallest_access, self._saves = space, smallest_access, saves
        self._made: dict[int, tuple[Any, Pages]] = {}
        self.unwatched: list[str] = []
        """The names of the bindings for whose shadow there is no address space."""
        for group, extent in zip(space.groups, space.extents, strict=True):
            if not self._watch(extent):
                self.unwatched += [space.bindings[index].name for index in group.members]
        for allocation in space.named_allocations:
            if not self._watch(allocation.extent):
                self.unwatched.append(allocation.name)

    @property
    def addresses(self) -> list[int]:
        return [ctypes.addressof(shadow) for shadow, _ in self._made.values()]

    def _watch(self, extent: Any) -> bool:
        if not extent.is_watched or ctypes.addressof(extent) in self._made:
            return True
        cell = min(self._smallest_access, extent.cell)
        # Only a misaligned access can need cells finer than that, and they take address space.
        finest = 1 if extent.size <= _MOST_BYTES_IN_SINGLE_CELLS else cell
        size = round_up(extent.size, MAX_ACCESS_BYTES) // finest * CELL_BYTES
        layout = Layout(
            foremost=size,
            atomics=size,
            readers=size,
            second_readers=size,
            saved=extent.size * self._saves,
        )
        if layout.size > _MOST_BYTES_TAKEN_UNASKED and not has_room_for(layout.size):
            return False
        shadow, pages = Shadow.host(), Pages(layout.size)
        layout.assign(shadow, pages.address)
        shadow.shift = (MAX_ACCESS_BYTES if extent.is_dense else cell).bit_length() - 1
        shadow.finest_shift = finest.bit_length() - 1
        shadow.low = shadow.size = extent.size
        shadow.memory, shadow.saved = extent.memory, shadow.saved * self._saves
        self._made[ctypes.addressof(extent)] = shadow, pages
        extent.shadow = ctypes.addressof(shadow)
        return True

    def detach(self) -> None:
        """Allocations outlive their shadows."""
        for address in self._made:
            Extent.host.from_address(address).shadow = 0

    def coverage(self, index: int) -> Coverage | None:
        """How much of a binding was written, if plain stores wrote some of it and not all."""
        region, array = self._space.regions[index], self._space.bindings[index].array
        if region.extent not in self._made:
            return None
        shadow, pages = self._made[region.extent]
        if shadow.has_atomics or not shadow.high:
            return None
        cell, start = 1 << shadow.shift, region.extent_offset
        stamps = pages.array(shadow.foremost, np.uint32, -(-(start + region.size) // cell))
        if array.flags.forc:  # Only the cells that were touched need a look.
            first = max(shadow.low, start) // cell
            stamps = stamps[first : -(-shadow.high // cell)]
        else:
            first = (start + address_of(array) - region.memory) // cell * CELL_BYTES
            strides = [stride // cell * CELL_BYTES for stride in array.strides]
            shape = [n if stride else 1 for n, stride in zip(array.shape, strides, strict=True)]
            stamps = np.ndarray(shape, np.uint32, stamps, first, strides)
        if stamps.size > _MOST_SCANNED_CELLS:
            return None
        spans_all = not array.flags.forc or stamps.size * cell >= array.nbytes
        if spans_all and stamps.min() >= WRITTEN:  # The usual case, with no array of flags.
            return None
        is_written = stamps >= WRITTEN
        if not (written := int(np.count_nonzero(is_written))):
            return None
        gap = int(is_written.argmin()) if written < stamps.size else written
        if array.flags.forc:
            overhang = max((first + stamps.size) * cell - start - array.nbytes, 0)
            count = (written * cell - overhang * bool(is_written[-1])) // array.itemsize
            distance = (first + gap) * cell - start if first * cell == start else 0
            hole = element_at(array, distance) or ()
        else:
            count = written * (array.size // stamps.size)
            hole = tuple(map(int, np.unravel_index(gap, stamps.shape)))
        return Coverage(count, hole, accessor_of(int(stamps.max())))
