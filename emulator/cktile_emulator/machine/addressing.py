"""From virtual to host addresses. Every global access passes through here, checks on or off."""

from __future__ import annotations

from cktile_common.hardware.targets import WAVE_SIZE
from cktile_emulator.device.regions import REGION_BITS, Region
from cktile_emulator.machine.events import report
from cktile_emulator.machine.faults import Fault
from cktile_emulator.machine.handlers import service
from cktile_emulator.machine.lanes import ballot, first_lane, lane_of, spread
from cktile_emulator.machine.state import Action, Dispatch, Wave
from cktile_emulator.native import (
    Local,
    Vec,
    boolean,
    f64,
    for_range,
    i64,
    if_,
    load,
    loop,
    maximum,
    minimum,
    select,
    store,
    u8,
    u64,
)

ADDRESSES = u64[WAVE_SIZE]
_TWO_TO_52 = 0x4330000000000000


def _outside_gaps(region: Region, offsets: Vec, size: Vec) -> Vec:
    """The lanes that lie wholly in one contiguous piece of a strided view."""
    lanes = Local(u64(0))
    with for_range(0, WAVE_SIZE, 8) as first:
        # Doubles hold every offset exactly and, unlike integers, divide in vectors.
        low_bits = load(u64[8], offsets + first * u64.size) & ((1 << REGION_BITS) - 1)
        rest, fits = Local((low_bits | _TWO_TO_52).view(f64) - 2.0**52), Local(boolean[8](1))
        with for_range(region.gap_levels) as level:
            stride = lane_of(f64, region.address_of("gap_strides"), level)
            index = (rest.get() / stride).apply("floor")
            fits.set(fits.get() & (index < lane_of(f64, region.address_of("gap_lengths"), level)))
            rest.set(rest.get() - index * stride)
        last_start = (region.run - size).view(i64).to(f64)
        lanes.set(
            lanes.get() | ((fits.get() & (rest.get() <= last_start)).view(u8).to(u64) << first)
        )
    return lanes.get()


@service
def resolve_global(wave: Wave, lanes: Vec, size: Vec, action: Vec) -> Vec:
    """Replace `worker.addresses` by the host's in `lanes`. Gives those that may go ahead."""
    worker = wave.worker
    dispatch = Dispatch(worker.dispatch)
    left, allowed = Local(lanes), Local(u64(0))
    with loop() as this:
        this.break_if(left.get() == 0)
        addresses = load(ADDRESSES, worker.addresses)
        number = lane_of(u64, worker.addresses, first_lane(left.get())) >> REGION_BITS
        region = Region.at(dispatch.regions, select(number < dispatch.region_count, number, 0))
        offsets = addresses - region.start
        store(worker.offsets, offsets)
        # The sign bit is set if the access starts before the region or ends after it.
        last_start = maximum((region.size - size).view(i64), -1)  # Any less could wrap below.
        beyond = offsets | (last_start.view(u64) - offsets)
        inside, settled = Local(left.get()), Local(left.get())
        with if_(beyond.reduce("or").view(i64) < 0):
            settled.set(left.get() & ballot((addresses >> REGION_BITS) == number))
            inside.set(settled.get() & ballot(beyond.view(i64) >= 0))
        with if_(region.gap_levels != 0):
            inside.set(inside.get() & _outside_gaps(region, worker.offsets, size))

        def note(fault: Fault, faulty: Vec) -> None:
            lane = first_lane(faulty)
            address = lane_of(u64, worker.addresses, lane)
            report(wave, fault, lane, address=address, size=size, action=action)

        with if_(inside.get() != settled.get(), likely=False):
            note(Fault.OUTSIDE_ARGUMENT, settled.get() & ~inside.get())
        refused = (action != Action.READ) & (region.writable == 0) & (inside.get() != 0)
        with if_(refused, likely=False):
            note(Fault.READ_ONLY, inside.get())
            inside.set(0)
        with if_((worker.checks != 0) & (inside.get() != 0)):
            low_bits = minimum(size, 4) - 1
            with if_(
                (load(ADDRESSES, worker.addresses).reduce("or") & low_bits) != 0, likely=False
            ):
                odd = inside.get() & ballot((load(ADDRESSES, worker.addresses) & low_bits) != 0)
                with if_(odd != 0):
                    note(Fault.MISALIGNED_GLOBAL, odd)
            wave.service("count_global", inside.get(), size)
            with if_(region.shadow != 0):
                wave.service("trace_global", region.address, inside.get(), size, action)
        allowed.set(allowed.get() | inside.get())
        left.set(left.get() & ~settled.get())
        host = load(ADDRESSES, worker.offsets) + region.memory
        with if_(~inside.get() == 0, likely=True):
            store(worker.addresses, host)
            this.break_if()
        unresolved = load(ADDRESSES, worker.addresses)
        store(worker.addresses, select(spread(inside.get()), host, unresolved))
    return allowed.get()
