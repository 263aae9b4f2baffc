"""The arrays of a launch, each at a virtual address far from all the others."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cktile_common.base.errors import KernelError
from cktile_common.hardware.targets import ALLOCATION_ALIGNMENT, MAX_ACCESS_BYTES
from cktile_common.runtime.arguments import (
    Allocation,
    SparseBuffer,
    address_of,
    byte_bounds,
    host_allocations,
)
from cktile_emulator.device.pages import Layout, Pages, has_room_for
from cktile_emulator.device.regions import MAX_GAP_LEVELS, REGION_BITS, Region, Shadow
from cktile_emulator.native.records import round_up

MAX_ARGUMENT_BYTES = 1 << (REGION_BITS - 1)
_LEAD = 1 << (REGION_BITS - 2)
"""Room below an argument, so that a negative offset is still told as that argument's."""
_STAGGER = 0x27_8DDE_6E00
"""Arguments lie no round distance apart, so that an offset like 2**40 does not hit the next."""
_MOST_BYTES_IN_SINGLE_CELLS = 1 << 22
CELL_BYTES = 4
LANE_BITS = 6
WRITTEN = 1 << 31
"""A cell holds a stamp: this bit for a store, the number of an accessor, and a lane."""
_MOST_SCANNED_CELLS = 1 << 30
_MOST_BYTES_TAKEN_UNASKED = 1 << 27


def accessor_of(stamp: Any) -> Any:
    return (stamp & (WRITTEN - 1)) >> LANE_BITS


@dataclass(frozen=True, eq=False)
class Binding:
    name: str
    array: NDArray[Any]
    written: bool = True
    """False if the code cannot write it. It is then read-only, and not watched for races."""

    @property
    def is_writable(self) -> bool:
        return self.written and self.array.flags.writeable

    @property
    def is_sparse(self) -> bool:
        return isinstance(self.array, SparseBuffer)

    def fills(self, group: Allocation) -> bool:
        return self.array.flags.forc and self.array.nbytes == group.nbytes


@dataclass(frozen=True)
class Coverage:
    written: int
    first_hole: tuple[int, ...]
    last_accessor: int


def _gaps(binding: Binding) -> tuple[int, list[tuple[int, int]]]:
    """The bytes in each contiguous piece, and the (stride, length) of pieces, widest first."""
    array = binding.array
    run = extent = array.itemsize
    levels: list[tuple[int, int]] = []
    for stride, length in sorted(zip(map(abs, array.strides), array.shape, strict=True)):
        if length == 1 or stride == 0:
            continue
        if not levels and stride <= run:
            run += stride * (length - 1)
        elif levels and stride % levels[0][0] == 0 and stride // levels[0][0] <= levels[0][1]:
            levels[0] = levels[0][0], levels[0][1] + stride // levels[0][0] * (length - 1)
        elif stride >= extent and len(levels) < MAX_GAP_LEVELS:
            levels.insert(0, (stride, length))
        else:
            raise KernelError(
                f"{binding.name} has shape {array.shape} and strides {array.strides}, whose "
                "dimensions interleave with gaps between them. Pass a copy, or its base array"
            )
        extent += stride * (length - 1)
    return run, levels


class AddressSpace:
    """Binding i owns the addresses whose top bits are i + 1, and only its elements exist there.

    An array is placed as a device would place a copy of it: at a multiple of 256 bytes, together
    with any that it overlaps.
    """

    def __init__(self, bindings: Sequence[Binding]) -> None:
        self.bindings = tuple(bindings)
        self.groups = host_allocations([binding.array for binding in bindings])
        self.regions = (Region.host * (len(bindings) + 1))()
        self.shadows: dict[int, tuple[Any, Pages]] = {}
        for group in self.groups:
            for index in group.members:
                self._place(index, group.start)

    def _place(self, index: int, group_start: int) -> None:
        binding, region = self.bindings[index], self.regions[index + 1]
        low, high = byte_bounds(binding.array)
        if high - low > MAX_ARGUMENT_BYTES:
            raise KernelError(
                f"{binding.name} spans {high - low} bytes; the emulator's limit is "
                f"{MAX_ARGUMENT_BYTES}"
            )
        region.shadow_offset = low - group_start
        lead = _LEAD + index * _STAGGER % _LEAD
        region.start = (
            ((index + 1) << REGION_BITS) + lead + (low - group_start) % ALLOCATION_ALIGNMENT
        )
        region.size, region.memory, region.writable = high - low, low, binding.is_writable
        if not binding.array.flags.forc and binding.array.size:
            region.run, levels = _gaps(binding)
            region.gap_levels = len(levels)
            for level, (stride, length) in enumerate(levels):
                region.gap_strides[level], region.gap_lengths[level] = stride, length

    def address(self, index: int) -> int:
        """The virtual address of element (0, ..., 0) of this binding."""
        region = self.regions[index + 1]
        return int(region.start + address_of(self.bindings[index].array) - region.memory)

    def watch_for_races(self, smallest_access: int, saves: bool) -> list[str]:
        """Give fresh shadows to all memory that may be written. `saves` keeps what it held.

        Gives the names of the bindings for whose shadow there is no address space.
        """
        self.shadows, unwatched = {}, []
        for region in self.regions:
            region.shadow = 0
        for group in self.groups:
            members = [self.bindings[index] for index in group.members]
            if not any(member.is_writable for member in members):
                continue
            cell = min(smallest_access, *(member.array.itemsize for member in members))
            while any(self.regions[index + 1].shadow_offset % cell for index in group.members):
                cell //= 2
            # Only a misaligned access can need cells finer than that, and they take address space.
            finest = 1 if group.nbytes <= _MOST_BYTES_IN_SINGLE_CELLS else cell
            size = round_up(group.nbytes, MAX_ACCESS_BYTES) // finest * CELL_BYTES
            layout = Layout(
                foremost=size,
                atomics=size,
                readers=size,
                second_readers=size,
                saved=group.nbytes * saves,
            )
            if layout.size > _MOST_BYTES_TAKEN_UNASKED and not has_room_for(layout.size):
                unwatched += [member.name for member in members]
                continue
            shadow = Shadow.host()
            pages = Pages(layout.size)
            layout.assign(shadow, pages.address)
            shadow.shift, shadow.finest_shift = cell.bit_length() - 1, finest.bit_length() - 1
            if all(member.fills(group) and not member.is_sparse for member in members):
                shadow.shift = MAX_ACCESS_BYTES.bit_length() - 1
            shadow.low = shadow.size = group.nbytes
            shadow.memory, shadow.saved = group.start, shadow.saved * saves
            self.shadows[ctypes.addressof(shadow)] = shadow, pages
            for index in group.members:
                self.regions[index + 1].shadow = ctypes.addressof(shadow)
        return unwatched

    def coverage(self, index: int) -> Coverage | None:
        """How much of a binding was written, if plain stores wrote some of it and not all."""
        region, array = self.regions[index + 1], self.bindings[index].array
        if region.shadow not in self.shadows:
            return None
        shadow, pages = self.shadows[region.shadow]
        if shadow.has_atomics or not shadow.high:
            return None
        cell, start = 1 << shadow.shift, region.shadow_offset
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

    def owner(self, address: int) -> tuple[Binding, int] | None:
        """The binding that an address is nearest, and its distance in bytes from element 0."""
        index = (address >> REGION_BITS) - 1
        if not 0 <= index < len(self.bindings):
            return None
        return self.bindings[index], address - self.address(index)


def element_at(array: NDArray[Any], distance: int) -> tuple[int, ...] | None:
    """The index of the element that holds the byte this far from element 0, if one does."""
    rest = distance + address_of(array) - byte_bounds(array)[0]
    index = [0] * array.ndim
    for axis in sorted(range(array.ndim), key=lambda axis: -abs(array.strides[axis])):
        length, stride = array.shape[axis], array.strides[axis]
        steps = min(max(rest // abs(stride), 0), length - 1) if stride else 0
        rest -= steps * abs(stride)
        index[axis] = steps if stride >= 0 else length - 1 - steps
    return tuple(index) if array.size and 0 <= rest < array.itemsize else None
