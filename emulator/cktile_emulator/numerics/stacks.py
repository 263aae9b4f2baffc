"""MFMA on stacks of matrices: deal them out to registers, run the instruction, collect D."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from cktile_common.hardware.mfma import MfmaInstruction
from cktile_common.hardware.targets import WAVE_SIZE
from cktile_emulator.native import (
    Vec,
    call,
    for_range,
    ieee_arithmetic,
    load,
    native,
    stack,
    store,
    u8,
    u16,
    u64,
)

_INSTRUCTIONS_PER_CALL = 4096
"""Python sees Ctrl-C between calls."""


@functools.cache
def _runs(
    instruction: MfmaInstruction, operand: Literal["a", "b", "c"]
) -> tuple[int, NDArray[np.uint16]]:
    """Registers as equal runs of bytes: their length, and where each starts in the matrices."""
    size = (instruction.c_dtype if operand == "c" else instruction.a_dtype).itemsize
    layout = instruction.layout(operand).reshape(-1, 3).T
    places = np.asarray(np.ravel_multi_index(tuple(layout), layout.max(axis=1) + 1))
    by_lane = (places[:, None] * size + np.arange(size)).reshape(WAVE_SIZE, -1, 4)
    sources = by_lane.transpose(1, 0, 2).ravel()
    length = 64
    while (np.diff(sources.reshape(-1, length)) != 1).any():
        length //= 2
    return length, sources[::length].astype(np.uint16)


@native(None, *[u64] * 9)
def run_stack(
    function: Vec, count: Vec, *addresses: Vec, runs: tuple[tuple[int, int], ...]
) -> None:
    d, matrices, starts = addresses[0], addresses[1:4], addresses[4:]
    registers = [stack(length * number) for length, number in runs]

    def copy(operand: int, stacked: Vec, index: Vec, *, collect: bool = False) -> None:
        length, number = runs[operand]
        with for_range(0, number, 4) as first:
            for run in (first + i for i in range(4)):
                start = load(u16, starts[operand] + 2 * run).to(u64)
                ends = (
                    registers[operand] + run * length,
                    stacked + index * (length * number) + start,
                )
                store(ends[collect], load(u8[length], ends[not collect]))

    with ieee_arithmetic(), for_range(count) as index:
        for operand, stacked in enumerate(matrices):
            copy(operand, stacked, index)
        call(function, None, registers[2], *registers)
        copy(2, d, index, collect=True)


@functools.cache
def _runner(runs: tuple[tuple[int, int], ...]) -> Callable[..., None]:
    return run_stack.callable(runs=runs)


def multiply_stacks(
    instruction: MfmaInstruction, function: int, a: NDArray[Any], b: NDArray[Any], c: NDArray[Any]
) -> NDArray[Any]:
    """D, from the `mfma_address` `function` and valid C-ordered stacks of whole instructions."""
    tables = _runs(instruction, "a"), _runs(instruction, "b"), _runs(instruction, "c")
    run = _runner(tuple((length, len(starts)) for length, starts in tables))
    d = np.empty_like(c)
    chunk = _INSTRUCTIONS_PER_CALL * instruction.blocks
    for first in range(0, len(c), chunk):
        arrays = [x[first:] for x in (d, a, b, c)] + [starts for _, starts in tables]
        count = min(chunk, len(c) - first) // instruction.blocks
        run(function, count, *(x.ctypes.data for x in arrays))
    return d
