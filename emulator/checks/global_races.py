"""Races on global memory, in arguments that the kernel may write.

Each cell remembers its last writer and two of its readers, as an index into the launch's list of
accessors and a lane. Two accesses are ordered if one wave made both, or one block did with a
barrier between them.
"""

from __future__ import annotations

from emulator.machine.address_space import CELL_BYTES
from emulator.machine.events import report
from emulator.machine.handlers import service
from emulator.machine.lanes import each_lane, lane_of
from emulator.machine.state import Action, Dispatch, Fault, Origin, Region, Shadow, Wave
from emulator.native import (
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
    return_,
    select,
    store,
    u8,
    u32,
    u64,
)

EXACT_ACCESSORS = 1 << 20
"""Past this many, a wave's accesses between two barriers share the first one's line."""
MAX_ACCESSORS = 1 << 26


def _accessor(wave: Wave, action: Vec) -> Vec:
    """The number of an entry for the running instruction. Leaves the routine if there is none."""
    dispatch, worker = Dispatch(wave.worker.dispatch), wave.worker
    slot = wave.address_of("accessors") + action * u32.size
    last = load(u32, slot).to(u64)
    is_current = Origin.at(dispatch.accessors, last).epoch == worker.epoch
    with if_((last < EXACT_ACCESSORS) | ~is_current):
        number = atomic("add", dispatch.address_of("accessor_count"), u64(1)) + 1
        with if_(number >= dispatch.accessor_capacity, likely=False):
            return_(u64(0))
        wave.sign(Origin.at(dispatch.accessors, number), action=action)
        store(slot, number.to(u32))
    return load(u32, slot)


@service
def trace_global(wave: Wave, region_address: Vec, lanes: Vec, size: Vec, action: Vec) -> None:
    """Note the access at `worker.offsets`. A store's data is staged, and not yet in memory."""
    worker, region = wave.worker, Region(region_address)
    shadow, accessors = Shadow(region.shadow), Dispatch(worker.dispatch).accessors
    me, shift, reported = _accessor(wave, action), shadow.shift, Local(u32(0))
    block, epoch, index, site = worker.block, worker.epoch, wave.index.to(u8), wave.site
    is_read, is_write = action == Action.READ, action == Action.WRITE

    def accessor(stamp: Vec) -> Origin:
        return Origin.at(accessors, stamp >> 6)

    def is_concurrent(stamp: Vec) -> Vec:
        other = accessor(stamp)
        rival = (other.block != block) | (other.epoch == epoch) & (other.wave != index)
        return (stamp != 0) & rival

    def note(fault: Fault, stamp: Vec) -> None:
        with if_(stamp >> 6 != reported.get()):
            reported.set(stamp >> 6)
            inexact = stamp >> 6 >= EXACT_ACCESSORS
            values = inexact, region.start + offset + byte, byte
            other = accessor(stamp)
            report(wave, fault, lane, values, action=action, other=other, other_lane=stamp & 63)

    def differs_from(data: Vec) -> Vec:
        own, found = worker.staging + lane * worker.staging_stride + byte, Local(u8(0))
        with for_range(minimum(size - byte, 1 << shift)) as step:
            found.set(found.get() | load(u8, own + step) ^ load(u8, data + step))
        return found.get() != 0

    def meet_writer(stamp: Vec) -> None:
        other = accessor(stamp)
        with if_(is_write & (stamp >> 6 == me) & (me < EXACT_ACCESSORS)):
            twin = (stamp & 63).to(u64)
            place = offset + byte - lane_of(u64, worker.offsets, twin)
            with if_(place < size):
                with if_(differs_from(worker.staging + twin * worker.staging_stride + place)):
                    note(Fault.GLOBAL_COLLISION, stamp)
        with if_(is_concurrent(stamp)):
            is_benign = Local((action == Action.ATOMIC) & (other.action == Action.ATOMIC))
            # A tile that is replicated over a block's waves is stored by each of them.
            with if_(is_write & (other.block == block) & (other.site == site)):
                is_benign.set(~differs_from(region.memory + offset + byte))
            with if_(~is_benign.get()):
                note(Fault.GLOBAL_RACE, stamp)

    with loop() as spin:
        spin.break_if(atomic("xchg", shadow.address_of("lock"), u64(1)) == 0)
    shadow.has_reads |= is_read.to(u64)
    shadow.has_atomics |= (action == Action.ATOMIC).to(u64)
    writes, reads, second_reads = shadow.writes, shadow.reads, shadow.second_reads
    has_reads, bias = shadow.has_reads != 0, region.shadow_offset
    with each_lane(lanes) as lane:
        offset, mine = lane_of(u64, worker.offsets, lane), me << 6 | lane.to(u32)
        start = offset + bias
        with for_range(start >> shift, (start + size - 1 >> shift) + 1) as number:
            cell, byte = number * CELL_BYTES, maximum(number << shift, start) - start
            writer = load(u32, writes + cell)
            with if_(writer != 0):
                meet_writer(writer)
            with if_else(is_read) as (reading, writing):
                with reading:
                    first = load(u32, reads + cell)
                    with if_else(is_concurrent(first)) as (shared, alone):
                        with alone:
                            store(reads + cell, mine)
                        with shared:  # Keep two that no later writer can be ordered after.
                            second = load(u32, second_reads + cell)
                            same_block = accessor(second).block == accessor(first).block
                            store(
                                second_reads + cell,
                                select((second == 0) | same_block, mine, second),
                            )
                with writing:
                    with if_(has_reads), for_range(2) as which:
                        reader = load(u32, select(which == 0, reads, second_reads) + cell)
                        with if_(is_concurrent(reader)):
                            note(Fault.GLOBAL_RACE, reader)
                    # Of concurrent writers the first stays, so the last cannot hide behind itself.
                    with if_(~is_concurrent(writer)):
                        store(writes + cell, mine)
    atomic("xchg", shadow.address_of("lock"), u64(0))
