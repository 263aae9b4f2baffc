"""MFMA operands in a register file of [register][64 lanes] dwords."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from cktile_common.mfma import MfmaInstruction
from cktile_common.targets import WAVE_SIZE
from emulator.native import Type, Vec, interleave, load, stack, store, table, u16, u32, u64

REGISTER_BYTES = 4 * WAVE_SIZE
Operand = Literal["a", "b"]


@dataclass(frozen=True)
class Modifiers:
    cbsz: int = 0
    abid: int = 0
    blgp: int = 0

    def negates(self, instruction: MfmaInstruction, operand: str) -> bool:
        return instruction.blgp == "negate" and bool(self.blgp >> "abc".index(operand) & 1)

    def source_lanes(self, instruction: MfmaInstruction, operand: Operand) -> list[int]:
        """The lane that is read in the place of each lane."""
        lane = np.arange(WAVE_SIZE)
        if operand == "a":
            block = lane // instruction.m % instruction.blocks
            lane += (self.abid - block % 2**self.cbsz) * instruction.m
        elif instruction.blgp == "lanes":
            halves_and_rotation = lane, lane % 32, 32 + lane % 32, (lane + 16) % WAVE_SIZE
            lane = (*halves_and_rotation, *(16 * i + lane % 16 for i in range(4)))[self.blgp]
        return [int(source) for source in lane]


def load_pairs(address: Vec, lanes: int) -> Vec:
    """64-bit values from a low register and the high one after it."""
    return interleave(*(load(u32[lanes], address + i) for i in (0, REGISTER_BYTES))).view(u64)


def store_pairs(address: Vec, values: Vec) -> None:
    for half in range(2):
        store(address + half * REGISTER_BYTES, values.view(u32)[half::2])


def input_elements(
    instruction: MfmaInstruction, modifiers: Modifiers, operand: Operand, address: Vec
) -> Iterator[Vec]:
    """The unsigned bits of each element of A or B in all 64 lanes, as the matrix core sees them."""
    bits = instruction.a_dtype.bits
    lanes = modifiers.source_lanes(instruction, operand)
    for element in range(instruction.ab_per_lane):
        register, shift = divmod(element * bits, 32)
        start = address + register * REGISTER_BYTES
        if bits == 64:
            value = load_pairs(start, WAVE_SIZE)
        else:
            value = (load(u32[WAVE_SIZE], start) >> shift).to(Type("u", bits))
        if instruction.is_xf32:
            value &= -1 << 13
        if modifiers.negates(instruction, operand):
            value ^= 1 << bits - 1
        yield value if lanes == list(range(WAVE_SIZE)) else value.shuffle(lanes)


class Panel:
    """One number per element of A or B, on the stack.

    A *line* is a row of A or a column of B, counted through all blocks. Lanes already hold
    consecutive lines, so nothing needs transposing.
    """

    def __init__(self, instruction: MfmaInstruction, element: Type) -> None:
        self._instruction, self.element = instruction, element
        self._start = stack(instruction.ab_per_lane * WAVE_SIZE * element.size)

    def fill(self, element: int, values: Vec) -> None:
        store(self._start + element * WAVE_SIZE * self.element.size, values)

    def address(self, k: int, line: Vec) -> Vec:
        lane_group, element = divmod(k, self._instruction.ab_per_lane)
        first = element * WAVE_SIZE + lane_group * line_count(self._instruction)
        return self._start + line * self.element.size + first * self.element.size

    def read(self, k: int, line: Vec, lines: int | None = None) -> Vec:
        return load(self.element[lines], self.address(k, line))


def line_count(instruction: MfmaInstruction) -> int:
    return instruction.m * instruction.blocks


def row_offsets(instruction: MfmaInstruction) -> Sequence[int]:
    """Where each row of C, counted through all blocks, starts. Its columns are adjacent lanes."""
    offsets = [0] * line_count(instruction)
    layout = instruction.layout("c")
    for lane, element in np.argwhere(layout[..., 2] == 0):
        block, row, _ = layout[lane, element]
        register = element * instruction.c_dtype.itemsize // 4
        offsets[block * instruction.m + row] = int(register * REGISTER_BYTES + 4 * lane)
    return offsets


def row_offset(instruction: MfmaInstruction, row: Vec) -> Vec:
    return load(u16, table(u16, row_offsets(instruction)) + 2 * row).to(u64)


def accumulator_bytes(instruction: MfmaInstruction) -> int:
    return instruction.c_per_lane * instruction.c_dtype.itemsize * WAVE_SIZE
