"""The dispatch loop, and the order in which blocks and waves run.

A wave runs to its next barrier, then the next wave does. One that runs for a whole slice without
stopping gives way, so that waves can wait for each other through memory.
"""

from __future__ import annotations

import functools
from collections.abc import Callable

from cktile_common.hardware.targets import WAVE_SIZE
from cktile_emulator.machine.counters import wait
from cktile_emulator.machine.events import report
from cktile_emulator.machine.faults import Fault
from cktile_emulator.machine.lanes import fill, first_lane, lane_of, lowest_lanes
from cktile_emulator.machine.state import (
    SCALAR_DWORDS,
    Dispatch,
    Header,
    Origin,
    Status,
    Ticket,
    Wave,
    WaveState,
    Worker,
)
from cktile_emulator.native import (
    Local,
    Vec,
    atomic,
    call,
    concat,
    for_range,
    i64,
    ieee_arithmetic,
    if_,
    load,
    loop,
    minimum,
    native,
    return_,
    select,
    stack,
    u32,
    u64,
)

_SLICE_STEPS = 1 << 20
_BLOCK_STEPS = 256
"""What starting a block counts toward a pause."""
_FREE_CHECKING_STEPS = 1 << 28
"""Checks count only past this, so that they end an endless loop on time but no ordinary block."""


def _leave(status: Status) -> None:
    return_(u64(status))


def _start_block(worker: Worker) -> None:
    dispatch = Dispatch(worker.dispatch)
    with if_(load(u64, dispatch.address_of("halted"), volatile=True) != 0):
        _leave(Status.DONE)
    position = atomic("add", dispatch.address_of("claimed"), u64(1))
    with if_(position >= dispatch.blocks):
        _leave(Status.DONE)
    worker.block = position.to(u32)
    with if_(dispatch.selection != 0):
        worker.block = lane_of(u32, dispatch.selection, position)
    block, columns, rows = worker.block, dispatch.grid[0], dispatch.grid[1]
    worker.block_id = concat(
        block % columns, block // columns % rows, block // columns // rows, u32(0)
    )
    worker.running, worker.step_limit, worker.slice_left = 1, worker.max_steps, _SLICE_STEPS
    worker.epoch = worker.current = worker.steps = worker.tracking = worker.lds_is_tainted = 0
    worker.checking_steps = 0
    fill(worker.lds, worker.lds_bytes, 0xFF)
    fill(worker.lds_written, worker.map_bytes)
    with for_range(worker.wave_count) as index:
        wave = worker.wave(index)
        lanes = minimum(worker.block_size - index * WAVE_SIZE, WAVE_SIZE)
        wave.exec = wave.live = lowest_lanes(lanes)
        wave.pc, wave.state, wave.mode = worker.code, WaveState.READY, 0
        wave.first_direct = wave.end_direct = wave.accessors = 0
        for counter in (wave.vmcnt, wave.lgkmcnt):
            counter.issued = counter.completed = 0
        fill(wave.scalars, SCALAR_DWORDS * u32.size)
        fill(wave.tickets, worker.register_count * Ticket.SIZE)
        fill(wave.scratch, worker.scratch_bytes * WAVE_SIZE, 0xFF)


def _run_wave(worker: Worker, wave: Wave) -> None:
    """Until it stops, or its slice or the block's steps are spent."""
    allowed = minimum(worker.slice_left, worker.step_limit - worker.steps).view(i64)
    fuel, pc, table = Local(allowed), Local(wave.pc), worker.handlers
    unlinked = Local(u64(0))
    with loop() as this:
        header = Header(pc.get())
        wave.pc = header.address
        this.break_if(fuel.get() <= 0)
        with if_(worker.tracking != 0, likely=False):
            with if_(header.taint_handler != 0):
                propagate = lane_of(u64, table, header.taint_handler)
                unlinked.set((propagate == 0).to(u64))
                this.break_if(propagate == 0)
                call(propagate, u64, wave.address, header.address)
        fuel.set(fuel.get() - header.cost.to(i64))
        pc.set(call(lane_of(u64, table, header.handler), u64, wave.address, header.address))
        this.break_if(pc.get() == 0)
    spent = (allowed - fuel.get()).view(u64)
    worker.steps += spent
    worker.slice_left -= minimum(spent, worker.slice_left)
    with if_(unlinked.get() != 0):
        _leave(Status.NEEDS_TAINT_HANDLERS)


def _close_epoch(worker: Worker, is_last: int) -> None:
    with if_(worker.lds_log_count != 0):
        worker.wave(u64(0)).service("close_epoch", is_last)


def _end_block(worker: Worker) -> None:
    _close_epoch(worker, is_last=1)
    dispatch = Dispatch(worker.dispatch)
    worker.running = 0
    atomic("add", dispatch.address_of("finished"), u64(1))
    with if_(worker.failed != 0):
        atomic("xchg", dispatch.address_of("halted"), u64(1))


def _release_barrier(worker: Worker, first: Wave) -> None:
    _close_epoch(worker, is_last=0)
    worker.last_barrier = first.site
    arrival = Origin(stack(Origin.SIZE))
    first.sign(arrival, first_lane(first.exec))
    with for_range(worker.wave_count) as index:
        wave = worker.wave(index)
        with if_(wave.state == WaveState.AT_BARRIER):
            with if_((wave.barrier != first.barrier) & (worker.checks != 0), likely=False):
                lane = first_lane(wave.exec)
                report(wave, Fault.DIFFERENT_BARRIERS, lane, other=arrival, other_lane=arrival.lane)
            wave.pc += Header(wave.pc).length.to(u64)
            wave.state = WaveState.READY
    worker.epoch += 1
    worker.current = 0


def _waves_in(worker: Worker, state: WaveState) -> Vec:
    found = Local(u64(0))
    with for_range(worker.wave_count) as index:
        found.set(found.get() | ((worker.wave(index).state == state).to(u64) << index))
    return found.get()


@native(u64, u64, u64)
def _run_blocks(address: Vec, quantum: Vec) -> None:
    """Claim and run blocks until Python is needed, or for about `quantum` steps. Gives a Status."""
    worker, spent = Worker(address), Local(u64(0))
    with loop() as this:
        with if_(spent.get() >= quantum):
            _leave(Status.PAUSED)
        with if_(worker.running == 0):
            _start_block(worker)
            spent.set(spent.get() + _BLOCK_STEPS + worker.lds_bytes // 256)
        ready = _waves_in(worker, WaveState.READY)
        with if_(ready == 0):
            with if_(_waves_in(worker, WaveState.PARKED) != 0):
                _leave(Status.ALL_PARKED)
            waiting = _waves_in(worker, WaveState.AT_BARRIER)
            with if_(waiting != 0):
                _release_barrier(worker, worker.wave(first_lane(waiting)))
                this.continue_if(worker.failed == 0)
            _end_block(worker)
            this.continue_if()
        later = (ready >> worker.current) << worker.current
        worker.current = first_lane(select(later != 0, later, ready))
        with if_(worker.checking_steps > _FREE_CHECKING_STEPS, likely=False):
            worker.steps += worker.checking_steps - _FREE_CHECKING_STEPS
            worker.checking_steps = _FREE_CHECKING_STEPS
        wave, before = worker.wave(worker.current), worker.steps
        with if_(before >= worker.step_limit, likely=False):
            with if_(worker.failed == 0):
                report(wave, Fault.STEP_LIMIT, first_lane(wave.exec))
            worker.failed = 1
            _end_block(worker)
            this.continue_if()
        _run_wave(worker, wave)
        spent.set(spent.get() + worker.steps - before)
        with if_(wave.state == WaveState.AT_HOST):
            _leave(Status.HOST_CALL)
        with if_(wave.state == WaveState.FINISHED):
            for is_lgkm in (False, True):
                wait(wave, is_lgkm, u32(0))
        # The wave that used up the steps is the one to report, not one that has yet to start.
        worker.current += (worker.steps < worker.step_limit).to(u64)
        worker.slice_left = _SLICE_STEPS


@native(u64, u64, u64, u64)
def _with_ieee_arithmetic(function: Vec, worker: Vec, quantum: Vec) -> Vec:
    with ieee_arithmetic():  # Another library may have told this thread to flush subnormals.
        status: Vec = call(function, u64, worker, quantum)
    return status


@functools.cache
def block_runner() -> Callable[[int, int], int]:
    """`_run_blocks`, for Python. It releases the GIL."""
    return functools.partial(_with_ieee_arithmetic.callable(), _run_blocks.address())
