"""The handler of the matrix instructions, which calls their arithmetic in `numerics`."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from cktile_common.hardware.matrix import MfmaInstruction
from cktile_common.hardware.targets import FP16_OVFL_BIT
from cktile_emulator.machine.events import require_all_lanes
from cktile_emulator.machine.handlers import Handler, Instruction, handler
from cktile_emulator.machine.lanes import lane_of
from cktile_emulator.machine.program import ZERO_REGISTER
from cktile_emulator.machine.state import Usage, Wave
from cktile_emulator.native import call, u64
from cktile_emulator.numerics.mfma import MOST_EXTRAS, mfma_address

_REGISTER_OPERANDS = 4 + MOST_EXTRAS


@functools.cache
def mfma_function(instruction: MfmaInstruction, cbsz: int, abid: int, blgp: int) -> Handler:
    return Handler(lambda: mfma_address(instruction, cbsz, abid, blgp), shape=instruction)


def mfma_cost(instruction: MfmaInstruction) -> int:
    """In steps, so that the step limit stands for about the same time in any loop."""
    return instruction.m * instruction.n * instruction.products * instruction.blocks // 48


def mfma_words(firsts: Sequence[int], function: int, saturates: bool = False) -> list[int]:
    """The operands of `mfma`, from the first registers of D and of the instruction's operands.

    With `saturates` it acts as if MODE's FP16_OVFL bit were set.
    """
    unused = [ZERO_REGISTER] * (_REGISTER_OPERANDS - len(firsts))
    return [*firsts, *unused, function, int(saturates)]


@handler
def mfma(wave: Wave, instruction: Instruction) -> None:
    """Operands: `mfma_words(..., index_of(mfma_function(...)))`."""
    require_all_lanes(wave)
    Usage.at(wave.worker.usage, wave.site).instructions += 1
    *registers, index, always_saturates = instruction.words(_REGISTER_OPERANDS + 2)
    saturates = ((wave.mode >> FP16_OVFL_BIT) & 1) | always_saturates
    function = lane_of(u64, wave.worker.handlers, index)
    call(function, None, saturates.to(u64), *map(wave.register, registers))
