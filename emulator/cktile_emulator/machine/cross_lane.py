"""Handlers that move data between the lanes of a wave."""

from __future__ import annotations

import functools

from cktile_common.hardware.mfma import MfmaInstruction
from cktile_common.hardware.targets import ALL_LANES, WAVE_SIZE
from cktile_emulator.machine.counters import issue, leave_ticket
from cktile_emulator.machine.events import report, require_all_lanes
from cktile_emulator.machine.faults import Fault
from cktile_emulator.machine.handlers import Handler, Instruction, handler
from cktile_emulator.machine.lanes import ballot, first_lane, lane_of, spread
from cktile_emulator.machine.state import REGISTER, Usage, Wave
from cktile_emulator.native import Vec, call, for_range, if_, select, store, u32, u64
from cktile_emulator.numerics.mfma import mfma_address


def permute(target: Vec, source: Vec, selectors: Vec) -> None:
    """On the addresses of registers: each lane takes the lane that its selector names."""
    with for_range(0, WAVE_SIZE, 8) as first:
        for lane in (first + step for step in range(8)):
            chosen = lane_of(u32, selectors, lane) & (WAVE_SIZE - 1)
            store(target + lane * u32.size, lane_of(u32, source, chosen))


@handler
def shuffle(wave: Wave, instruction: Instruction) -> None:
    """Operands: result, value, lane."""
    result, value, selectors = instruction.words(3)
    permute(*map(wave.register, (result, value, selectors)))
    with if_(wave.exec != ALL_LANES, likely=False):
        sources = (wave.read(selectors) & (WAVE_SIZE - 1)).to(u64)
        failed = ballot(((wave.exec >> sources) & 1) == 0) & wave.exec
        wave.write(result, select(spread(failed), 0, wave.read(result)))
        with if_((failed != 0) & (wave.worker.checks != 0)):
            lane = first_lane(failed)
            source = lane_of(u32, wave.register(selectors), lane) & (WAVE_SIZE - 1)
            report(wave, Fault.INACTIVE_SOURCE, lane, source=source)
    issue(wave, is_lgkm=True)
    leave_ticket(wave, result, is_lgkm=True)


@handler
def vote(wave: Wave, instruction: Instruction) -> None:
    """Operands: the result's low and high registers, condition."""
    lanes = ballot(wave.read(instruction[2]) != 0) & wave.exec
    for half in range(2):
        wave.write(instruction[half], REGISTER((lanes >> (32 * half)).to(u32)))


@handler
def read_first_lane(wave: Wave, instruction: Instruction) -> None:
    """Operands: result, value."""
    wave.write(instruction[0], lane_of(u32, wave.register(instruction[1]), first_lane(wave.exec)))


@functools.cache
def mfma_function(instruction: MfmaInstruction, cbsz: int, abid: int, blgp: int) -> Handler:
    return Handler(lambda: mfma_address(instruction, cbsz, abid, blgp))


def mfma_cost(instruction: MfmaInstruction) -> int:
    """In steps, so that the step limit stands for about the same time in any loop."""
    return instruction.m * instruction.n * instruction.k * instruction.blocks // 48


@handler
def mfma(wave: Wave, instruction: Instruction) -> None:
    """Operands: the first registers of d, a, b and c, then `index_of(mfma_function(...))`."""
    require_all_lanes(wave)
    Usage.at(wave.worker.usage, wave.site).instructions += 1
    function = lane_of(u64, wave.worker.handlers, instruction[4])
    call(function, None, *map(wave.register, instruction.words(4)))
