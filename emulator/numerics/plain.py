"""Any MFMA on any input: walk the outputs, and apply the instruction's arithmetic to each."""

from __future__ import annotations

from cktile_common.dtypes import DType, fp64, int32
from cktile_common.mfma import MfmaInstruction
from emulator.native import Type, Vec, f32, f64, for_range, i32, load, select, store
from emulator.numerics.arithmetic import ARITHMETICS, Arithmetic
from emulator.numerics.registers import (
    Modifiers,
    Operand,
    Panel,
    input_elements,
    line_count,
    load_pairs,
    row_offset,
    store_pairs,
)


def _prepare(
    arithmetic: Arithmetic, modifiers: Modifiers, operand: Operand, address: Vec
) -> list[Panel]:
    instruction = arithmetic.instruction
    dtype = instruction.a_dtype if operand == "a" else instruction.b_dtype
    panels: list[Panel] = []
    for element, bits in enumerate(input_elements(instruction, modifiers, operand, address)):
        factor = arithmetic.prepare(bits, dtype)
        panels = panels or [Panel(instruction, part.type.element) for part in factor]
        for panel, part in zip(panels, factor, strict=True):
            panel.fill(element, part)
    return panels


def _load_addends(dtype: DType, address: Vec, lanes: int) -> Vec:
    if dtype is fp64:
        return load_pairs(address, lanes).view(f64)
    return load((i32 if dtype is int32 else f32)[lanes], address)


def _store_results(address: Vec, values: Vec) -> None:
    if values.type.kind == "i":
        return store(address, values)
    # The one NaN that gfx942 gives. Using it everywhere keeps results the same on every host.
    bits = values.view(Type("u", values.type.bits))
    bits = select(values != values, -1 << (22 if values.type.bits == 32 else 51), bits)
    return (store if values.type.bits == 32 else store_pairs)(address, bits)


def emit_plain(
    instruction: MfmaInstruction, modifiers: Modifiers, d: Vec, a: Vec, b: Vec, c: Vec
) -> None:
    arithmetic = ARITHMETICS[instruction.arithmetic](instruction)
    a_panels, b_panels = (
        _prepare(arithmetic, modifiers, "a", a),
        _prepare(arithmetic, modifiers, "b", b),
    )
    lanes = min(arithmetic.lanes, instruction.n)
    with for_range(line_count(instruction)) as row, for_range(0, instruction.n, lanes) as column:
        offset = row_offset(instruction, row) + 4 * column
        line = row - row % instruction.m + column
        total = arithmetic.prepare_addend(_load_addends(instruction.c_dtype, c + offset, lanes))
        if modifiers.negates(instruction, "c"):
            total = -total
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
