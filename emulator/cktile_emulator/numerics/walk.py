"""Any MFMA on any input: walk the outputs, and apply an `Arithmetic` to each."""

from __future__ import annotations

from cktile_common.hardware.dtypes import DType, fp64, int32
from cktile_emulator.native import Type, Vec, f32, f64, for_range, i32, load, select, store
from cktile_emulator.numerics.arithmetic import Arithmetic
from cktile_emulator.numerics.registers import (
    Panel,
    for_chunks,
    line_count,
    load_pairs,
    row_offset,
    store_pairs,
)


def _prepare(arithmetic: Arithmetic, dtype: DType, address: Vec) -> list[Panel]:
    with for_chunks(arithmetic.instruction, address, 8) as chunk:
        factor = arithmetic.prepare(chunk.by_element(), dtype)
        panels = [Panel(arithmetic.instruction, part.type.element) for part in factor]
        for panel, part in zip(panels, factor, strict=True):
            panel.fill(chunk, part)
    return panels


def _load_addends(dtype: DType, address: Vec, lanes: int) -> Vec:
    if dtype is fp64:
        return load_pairs(address, lanes).view(f64)
    return load((i32 if dtype is int32 else f32)[lanes], address)


def _store_results(address: Vec, values: Vec) -> None:
    if values.type.kind == "f":
        # The one NaN that gfx942 gives. Using it everywhere keeps results the same on every host.
        nan = -1 << (22 if values.type.bits == 32 else 51)
        values = select(values != values, nan, values.view(Type("u", values.type.bits)))
    (store if values.type.bits == 32 else store_pairs)(address, values)


def emit_walk(arithmetic: Arithmetic, d: Vec, a: Vec, b: Vec, c: Vec) -> None:
    instruction = arithmetic.instruction
    a_panels = _prepare(arithmetic, instruction.a_dtype, a)
    b_panels = _prepare(arithmetic, instruction.b_dtype, b)
    lanes = min(arithmetic.lanes, instruction.n)
    with for_range(line_count(instruction)) as row, for_range(0, instruction.n, lanes) as column:
        offset = row_offset(instruction, row) + 4 * column
        line = row - row % instruction.m + column
        total = arithmetic.prepare_addend(_load_addends(instruction.c_dtype, c + offset, lanes))
        for start in range(0, instruction.k, instruction.step):
            products = [
                (
                    tuple(panel.read(k, row).splat(lanes) for panel in a_panels),
                    tuple(panel.read(k, line, lanes) for panel in b_panels),
                )
                for k in range(start, start + instruction.step)
            ]
            total = arithmetic.step(products, total)
        _store_results(d + offset, total)
