"""MFMA operands in a register file of [register][64 lanes] dwords."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from cktile_common.hardware.mfma import MfmaInstruction
from cktile_common.hardware.targets import WAVE_SIZE
from cktile_emulator.native import (
    Type,
    Vec,
    for_range,
    interleave,
    load,
    run_time_block,
    stack,
    store,
    table,
    u16,
    u32,
    u64,
)

REGISTER_BYTES = 4 * WAVE_SIZE


def input_bytes(instruction: MfmaInstruction) -> int:
    return instruction.ab_per_lane * instruction.a_dtype.itemsize * WAVE_SIZE


def accumulator_bytes(instruction: MfmaInstruction) -> int:
    return instruction.c_per_lane * instruction.c_dtype.itemsize * WAVE_SIZE


def line_count(instruction: MfmaInstruction) -> int:
    """A *line* is a row of A or a column of B, counted through all blocks."""
    return instruction.m * instruction.blocks


def load_pairs(address: Vec, lanes: int) -> Vec:
    """64-bit values from a low register and the high one after it."""
    return interleave(*(load(u32[lanes], address + i) for i in (0, REGISTER_BYTES))).view(u64)


def store_pairs(address: Vec, values: Vec) -> None:
    for half in range(2):
        store(address + half * REGISTER_BYTES, values.view(u32)[half::2])


@dataclass(frozen=True)
class Chunk:
    """What a few adjacent lanes hold in one register of A or B."""

    bits: Vec
    """Unsigned, in the order of memory: a lane's elements are together."""
    lanes: int
    index: Vec
    """64 times the number of its first element, plus its first lane."""

    @property
    def elements(self) -> int:
        return len(self.bits) // self.lanes

    def by_element(self) -> Vec:
        """The bits with each element's lanes together."""
        order = np.arange(len(self.bits)).reshape(self.lanes, -1).T
        return self.bits.shuffle(order.ravel())


@run_time_block
def for_chunks(instruction: MfmaInstruction, address: Vec, lanes: int) -> Iterator[Chunk]:
    """A run-time loop over all of A or B."""
    size = instruction.a_dtype.itemsize
    with (
        for_range(0, instruction.ab_per_lane * WAVE_SIZE, max(4 // size, 1) * WAVE_SIZE) as first,
        for_range(0, WAVE_SIZE, lanes) as lane,
    ):
        start = address + first * size + 4 * lane
        bits = load_pairs(start, lanes) if size == 8 else load(u32[lanes], start)
        bits = bits & (-1 << 13) if instruction.is_xf32 else bits
        yield Chunk(bits.view(Type("u", 8 * size)), lanes, first + lane)


class Panel:
    """One number per element of A or B, on the stack, as [element][64 lanes].

    Adjacent lanes hold adjacent lines, so nothing needs transposing.
    """

    def __init__(self, instruction: MfmaInstruction, element: Type) -> None:
        self._instruction, self.element = instruction, element
        self._start = stack(instruction.ab_per_lane * WAVE_SIZE * element.size)

    def fill(self, chunk: Chunk, values: Vec) -> None:
        """Store values that are in the order of `chunk.by_element()`."""
        for element in range(chunk.elements):
            part = values[element * chunk.lanes : (element + 1) * chunk.lanes]
            store(self._start + (chunk.index + element * WAVE_SIZE) * self.element.size, part)

    def read(self, k: int, line: Vec, lines: int | None = None, *, skip: int = 0) -> Vec:
        """One number, or a vector of them, from the line that is `skip` after `line`."""
        lane_group, element = divmod(k, self._instruction.ab_per_lane)
        first = element * WAVE_SIZE + lane_group * line_count(self._instruction) + skip
        size = self.element.size
        return load(self.element[lines], self._start + line * size + first * size)


def row_offset(instruction: MfmaInstruction, row: Vec) -> Vec:
    """Where a row of C, counted through all blocks, starts. Its columns are adjacent lanes."""
    offsets = [0] * line_count(instruction)
    layout = instruction.layout("c")
    for lane, element in np.argwhere(layout[..., 2] == 0):
        block, row_in_block, _ = layout[lane, element]
        register = element * instruction.c_dtype.itemsize // 4
        offsets[block * instruction.m + row_in_block] = register * REGISTER_BYTES + 4 * lane
    return load(u16, table(u16, offsets) + 2 * row).to(u64)
