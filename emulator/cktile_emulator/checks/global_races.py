"""Races on global memory, in arguments that the kernel may write.

Each cell remembers its writer, or else a reader; and, where there are any, an atomic and two more
readers. Two accesses are ordered if one wave made both, or one block did with a barrier between.
Cells start wide, and neighbouring lanes that fill one between them count as a single access.
"""

from __future__ import annotations

import functools
from dataclasses import dataclass

from cktile_common.hardware.targets import MAX_ACCESS_BYTES, WAVE_SIZE
from cktile_emulator.checks.shadows import CELL_BYTES, LANE_BITS, WRITTEN, Shadow, accessor_of
from cktile_emulator.device.regions import Extent, Region
from cktile_emulator.machine.addressing import ADDRESSES
from cktile_emulator.machine.events import report
from cktile_emulator.machine.faults import Fault
from cktile_emulator.machine.handlers import service
from cktile_emulator.machine.lanes import ballot, copy_bytes, each_lane, lane_of
from cktile_emulator.machine.state import Accessor, Action, Dispatch, Wave, Worker
from cktile_emulator.native import (
    Local,
    Vec,
    atomic,
    for_range,
    if_,
    if_else,
    load,
    loop,
    maximum,
    minimum,
    native,
    return_,
    select,
    store,
    switch,
    u8,
    u32,
    u64,
)

EXACT_ACCESSORS = 1 << 20
"""Past this many, a wave's accesses between two barriers share the first one's line."""
MAX_ACCESSORS = WRITTEN >> LANE_BITS
_ALIKE = MAX_ACCESS_BYTES
_STEPS_PER_CELL = 2


def _shadow_of(region: Region) -> Shadow:
    return Shadow(Extent(region.extent).shadow)


def _accessor(wave: Wave, action: Vec) -> Vec:
    """The number of an entry for the running instruction. Leaves the routine if there is none."""
    dispatch, worker = Dispatch(wave.worker.dispatch), wave.worker
    slot = wave.address_of("accessors") + action * u32.size
    last = load(u32, slot).to(u64)
    is_current = Accessor.at(dispatch.accessors, last).origin.epoch == worker.epoch
    with if_((last < EXACT_ACCESSORS) | ~is_current):
        number = atomic("add", dispatch.address_of("accessor_count"), u64(1)) + 1
        with if_(number >= dispatch.accessor_capacity, likely=False):
            return_(u64(0))
        fresh = Accessor.at(dispatch.accessors, number)
        wave.sign(fresh.origin, action=action)
        fresh.lane_bytes = fresh.alignment = 0
        store(slot, number.to(u32))
    return load(u32, slot)


@dataclass
class _Cell:
    """One access to one cell: a lane's, or that of several from `lane` on."""

    wave: Wave
    region: Region
    size: Vec
    lane_size: Vec
    action: Vec
    me: Vec
    reported: Local
    lane: Vec
    offset: Vec
    byte: Vec
    """The first of the lane's bytes that lies in the cell."""

    def accessor(self, stamp: Vec) -> Accessor:
        return Accessor.at(Dispatch(self.wave.worker.dispatch).accessors, accessor_of(stamp))

    def is_concurrent(self, stamp: Vec) -> Vec:
        other, worker = self.accessor(stamp).origin, self.wave.worker
        is_rival = (other.epoch == worker.epoch) & (other.wave != self.wave.index.to(u8))
        return (stamp != 0) & ((other.block != worker.block) | is_rival)

    def note(self, fault: Fault, stamp: Vec, step: Vec | int = 0) -> None:
        with if_(accessor_of(stamp) != self.reported.get()):
            self.reported.set(accessor_of(stamp))
            other, byte = self.accessor(stamp), self.byte + step
            address = self.region.start + self.offset + byte
            other_byte, other_size = (
                address.to(u8) & (other.alignment - 1),
                maximum(other.lane_bytes, 1),
            )
            report(
                self.wave,
                fault,
                self.lane + byte // self.lane_size,
                inexact=accessor_of(stamp) >= EXACT_ACCESSORS,
                address=address,
                action=self.action,
                other=other.origin,
                other_lane=(stamp.to(u8) + other_byte // other_size) % WAVE_SIZE,
                bytes_=(byte % self.lane_size, other_byte % other_size),
            )

    def meet(self, stamp: Vec) -> None:
        with if_(self.is_concurrent(stamp)):
            self.note(Fault.GLOBAL_RACE, stamp)

    def _first_difference(self, data: Vec) -> Vec:
        """From the staged bytes that lie in the cell; `_ALIKE` if there is none."""
        worker, found = self.wave.worker, Local(u64(_ALIKE))
        own = worker.staging + self.lane * worker.staging_stride + self.byte
        cell_bytes = 1 << _shadow_of(self.region).shift
        with for_range(minimum(self.size - self.byte, cell_bytes)) as step:
            differs = load(u8, own + step) != load(u8, data + step)
            found.set(minimum(found.get(), select(differs, step, _ALIKE)))
        return found.get()

    def meet_writer(self, stamp: Vec) -> None:
        worker, other = self.wave.worker, self.accessor(stamp)
        is_write, place = self.action == Action.WRITE, self.offset + self.byte
        with if_(is_write & (accessor_of(stamp) == self.me) & (self.me < EXACT_ACCESSORS)):
            twin = (stamp % WAVE_SIZE).to(u64)
            byte = place - lane_of(u64, worker.offsets, twin)
            with if_(byte < self.size):
                step = self._first_difference(worker.staging + twin * worker.staging_stride + byte)
                with if_(step != _ALIKE):
                    self.note(Fault.GLOBAL_COLLISION, stamp, step)
        with if_(self.is_concurrent(stamp)):
            # A tile that is replicated over a block's waves is stored by each of them.
            is_replica = (
                is_write
                & (other.origin.block == worker.block)
                & (other.origin.site == self.wave.site)
            )
            is_replica &= (worker.is_replicated | worker.replicated_stores) != 0
            step = select(is_replica, self._first_difference(self.region.memory + place), 0)
            with if_(step != _ALIKE):
                self.note(Fault.GLOBAL_RACE, stamp, step)

    def _add_reader(self, slot: Vec, mine: Vec) -> None:
        """A later writer that is ordered after the two that are kept is ordered after all."""
        shadow = _shadow_of(self.region)
        shadow.has_readers = 1
        first = load(u32, shadow.readers + slot)
        with if_else(self.is_concurrent(first)) as (shared, alone):
            with alone:
                store(shadow.readers + slot, mine)
            with shared:
                second = load(u32, shadow.second_readers + slot)
                same_block = self.accessor(second).origin.block == self.accessor(first).origin.block
                kept = select((second == 0) | same_block, mine, second)
                store(shadow.second_readers + slot, kept)

    def remember(self, slot: Vec, known: Vec, mine: Vec) -> None:
        """Of concurrent accesses of one kind the first stays, so the last cannot hide the rest."""
        shadow, is_writer = _shadow_of(self.region), known >= WRITTEN

        def read() -> None:
            with if_else(is_writer | self.is_concurrent(known)) as (taken, free):
                with taken:
                    self._add_reader(slot, mine)
                with free:
                    store(shadow.foremost + slot, mine)

        def write() -> None:
            with if_(~(is_writer & self.is_concurrent(known))):
                store(shadow.foremost + slot, mine)

        def update() -> None:
            with if_(~self.is_concurrent(load(u32, shadow.atomics + slot))):
                store(shadow.atomics + slot, mine)

        switch(self.action, {Action.READ: read, Action.WRITE: write, Action.ATOMIC: update})


def _copy_cell(target: Vec, source: Vec, number: Vec, shift: Vec, end: Vec) -> None:
    """The last cell may be cut short by `end`."""

    def copy(size: int) -> None:
        store(target + number * size, load(u8[size], source + number * size))

    sizes = range(MAX_ACCESS_BYTES.bit_length())
    start = number << shift
    with if_else(((number + 1) << shift) <= end, likely=True) as (whole, cut):
        with whole:
            switch(shift, {bits: functools.partial(copy, 1 << bits) for bits in sizes})
        with cut:
            copy_bytes(target + start, source + start, end - start)


def _join_lanes(worker: Worker, region: Region, lanes: Vec, size: Vec) -> tuple[Vec, Vec]:
    """The widest cells that runs of lanes fill, and the first lane of each run."""
    shadow, leaders = _shadow_of(region), Local(lanes)
    width = Local(select((size & (size - 1)) == 0, maximum(1 << shadow.shift, size), size))
    with if_(width.get() > size):
        starts = load(ADDRESSES, worker.offsets) + region.extent_offset
        before = starts.shuffle([0, *range(WAVE_SIZE - 1)])
        follows = ballot(starts - before == size) & lanes & (lanes << 1)
        last, low_bits = ballot(starts + size == shadow.size), starts.to(u8)
        with loop() as this:
            mask = width.get().to(u8) - 1
            opens = lanes & ballot((low_bits & mask) == 0)
            closes = last | ballot(((low_bits + size.to(u8)) & mask) == 0)
            with if_((lanes & ~((opens | follows) & (closes | (follows >> 1)))) == 0):
                leaders.set(opens)
                this.break_if()
            width.set(width.get() >> 1)
            this.break_if(width.get() == size)
    return leaders.get(), width.get()


def _split_cells(shadow: Shadow, shift: Vec) -> None:
    """In place, from the top down. Pages that hold no stamp stay untouched."""
    spread_by, end = shadow.shift - shift, (shadow.high + (1 << shift) - 1) >> shift
    first = minimum(shadow.low >> shadow.shift, end)
    with for_range(4) as which, for_range(end - first) as back:
        stamps, cell = lane_of(u64, shadow.address_of("foremost"), which), end - 1 - back
        stamp = lane_of(u32, stamps, cell >> spread_by)
        with if_(stamp != lane_of(u32, stamps, cell)):
            store(stamps + cell * CELL_BYTES, stamp)
    shadow.shift = shift


@service
def trace_global(wave: Wave, region_address: Vec, active: Vec, lane_size: Vec, action: Vec) -> None:
    """Note the access at `worker.offsets`. A store's data is staged, and not yet in memory."""
    worker, region = wave.worker, Region(region_address)
    with if_(Extent(region.extent).shadow == 0):
        return_(u64(0))
    shadow, me, reported = _shadow_of(region), _accessor(wave, action), Local(u32(0))
    is_read, is_atomic = action == Action.READ, action == Action.ATOMIC
    lanes, size = _join_lanes(worker, region, active, lane_size)
    bias, spanned, low, high = region.extent_offset, Local(size), Local(~u64(0)), Local(u64(0))
    with each_lane(lanes) as lane:
        start = lane_of(u64, worker.offsets, lane) + bias
        spanned.set(spanned.get() | start)
        low.set(minimum(low.get(), start))
        high.set(maximum(high.get(), start + size))
    aligned_bits = spanned.get().apply("cttz", flag=False)
    accessor = Accessor.at(Dispatch(worker.dispatch).accessors, me)
    accessor.alignment, accessor.lane_bytes = (1 << aligned_bits).to(u8), lane_size.to(u8)
    with loop() as spin:
        spin.break_if(atomic("xchg", shadow.address_of("lock"), u64(1)) == 0)
    with if_(maximum(aligned_bits, shadow.finest_shift) < shadow.shift, likely=False):
        _split_cells(shadow, maximum(aligned_bits, shadow.finest_shift))
    end, revisits = shadow.size, Local(u64(0))
    shadow.low = minimum(shadow.low, low.get())
    shadow.high = maximum(shadow.high, minimum(high.get(), end))
    shadow.has_atomics |= is_atomic.to(u64)
    meets_readers = (shadow.has_readers != 0) & ~is_read
    meets_atomics = (shadow.has_atomics != 0) & ~is_atomic
    is_plain = ~meets_readers & (shadow.has_atomics == 0)
    saves = (action == Action.WRITE) & (shadow.saved != 0)
    shift, foremost = shadow.shift, shadow.foremost
    signature = (me << LANE_BITS) | select(action == Action.WRITE, u32(WRITTEN), 0)
    with each_lane(lanes) as lane:
        offset, mine = lane_of(u64, worker.offsets, lane), signature | lane.to(u32)
        start = offset + bias
        own_size = minimum(size, end - start)
        with for_range(start >> shift, ((start + own_size - 1) >> shift) + 1) as number:
            slot = number * CELL_BYTES
            known = load(u32, foremost + slot)
            with if_(saves & (known < WRITTEN)):
                _copy_cell(shadow.saved, shadow.memory, number, shift, end)
            with if_else(is_plain & (known == 0)) as (untouched, touched):
                with untouched:
                    store(foremost + slot, mine)
                with touched:
                    byte = maximum(number << shift, start) - start
                    sizes = own_size, lane_size
                    cell = _Cell(wave, region, *sizes, action, me, reported, lane, offset, byte)
                    revisits.set(revisits.get() + 1)
                    with if_(known >= WRITTEN):
                        cell.meet_writer(known)
                    with if_((known < WRITTEN) & ~is_read):
                        cell.meet(known)
                    with if_(meets_atomics):
                        cell.meet(load(u32, shadow.atomics + slot))
                    with if_(meets_readers), for_range(2) as which:
                        readers = select(which == 0, shadow.readers, shadow.second_readers)
                        cell.meet(load(u32, readers + slot))
                    cell.remember(slot, known, mine)
    atomic("xchg", shadow.address_of("lock"), u64(0))
    worker.checking_steps += revisits.get() * _STEPS_PER_CELL


@native(None, u64)
def restore_memory(address: Vec) -> None:
    """Undo every store that a `Shadow` has seen."""
    shadow = Shadow(address)
    shift = shadow.shift
    with for_range(shadow.low >> shift, (shadow.high + (1 << shift) - 1) >> shift) as number:
        with if_(lane_of(u32, shadow.foremost, number) >= WRITTEN):
            _copy_cell(shadow.memory, shadow.saved, number, shift, shadow.size)
