"""gfx942's aligned arithmetic in 32-bit lanes, for finite inputs of ordinary size.

Outputs are taken four rows at a time, since those rows share their lanes in C, and their
exponents then fill the four bytes of a dword.
"""

from __future__ import annotations

import functools
from dataclasses import dataclass

from cktile_common.mfma import MfmaInstruction
from cktile_common.targets import WAVE_SIZE
from emulator.native import (
    Local,
    Vec,
    f32,
    for_range,
    has_feature,
    i8,
    i32,
    if_,
    load,
    maximum,
    minimum,
    return_,
    select,
    store,
    u32,
)
from emulator.numerics.formats import FloatFormat
from emulator.numerics.registers import (
    REGISTER_BYTES,
    Modifiers,
    Operand,
    Panel,
    accumulator_bytes,
    input_elements,
    line_count,
    row_offset,
)

_ROWS = 4
_REACH = 40
"""Factors have exponents from -_REACH to below _REACH, so that their sums fit a signed byte."""
_LOWEST = -2 * _REACH
"""The exponent given to a sum of zero products, and the lowest that a non-zero c may have."""
_ZERO_EXPONENT = -128
_EXPONENT_FIELD = 0xFF << 23
_HEADROOM = 5
"""A c this many binades above the products still fits an int32 on the products' grid."""


def is_tuned(instruction: MfmaInstruction) -> bool:
    return instruction.arithmetic in ("aligned", "aligned_pairs") and instruction.n >= 16


@dataclass(frozen=True)
class _Factors:
    values: Panel
    exponents: Panel
    is_unusual: Vec


def _decode(
    instruction: MfmaInstruction, modifiers: Modifiers, operand: Operand, address: Vec
) -> _Factors:
    form = FloatFormat(instruction.a_dtype if operand == "a" else instruction.b_dtype)
    values = Panel(instruction, f32)
    # A dword of A's exponents covers four rows, so each of B's is repeated to meet them.
    exponents = Panel(instruction, i8 if operand == "a" else u32)
    highest = min(form.largest_code, (form.bias + _REACH << form.fraction_bits) - 1)
    lowest = max(form.bias - _REACH, 0) << form.fraction_bits
    unusual = []
    for element, bits in enumerate(input_elements(instruction, modifiers, operand, address)):
        values.fill(element, form.finite_value(bits))
        size = bits & form.sign_bit - 1
        exponent = maximum(size >> form.fraction_bits, 1) - form.bias
        exponent = select(size == 0, _ZERO_EXPONENT, exponent).to(i8)
        repeats = exponents.element.size
        exponents.fill(element, exponent.shuffle(i // repeats for i in range(repeats * WAVE_SIZE)))
        unusual.append(bits == form.sign_bit if form.negative_zero_is_nan else size > highest)
        if lowest:
            unusual.append(size - 1 < lowest - 1)
    return _Factors(values, exponents, functools.reduce(Vec.__or__, unusual).any())


def _has_unusual_addend(instruction: MfmaInstruction, c: Vec) -> Vec:
    """Whether some c is infinite, NaN, or tiny without being zero."""
    smallest, largest = Local(u32[32](-1)), Local(u32[32](0))
    with for_range(0, accumulator_bytes(instruction), 128) as offset:
        size = load(u32[32], c + offset) << 1
        smallest.set(minimum(smallest.get(), size - 1))
        largest.set(maximum(largest.get(), size))
    return ((smallest.get() < (127 + _LOWEST << 24) - 1) | (largest.get() >= 0xFF << 24)).any()


def _largest_exponents(a: _Factors, b: _Factors, ks: range, row: Vec, line: Vec, lanes: int) -> Vec:
    """Per column, a byte for each of four rows: 127 + _HEADROOM + the largest product exponent."""
    largest = i8[_ROWS * lanes](_LOWEST)
    for k in ks:
        of_rows = load(u32, a.exponents.address(k, row)).splat(lanes).view(i8)
        largest = maximum(
            largest, of_rows.apply("sadd.sat", b.exponents.read(k, line, lanes).view(i8))
        )
    return (largest + (127 + _HEADROOM)).view(i32)


def _to_units(grid: Vec) -> Vec:
    """A *grid* is the f32 exponent field of 2^(24 + _HEADROOM) units. This counts in those units."""
    return ((2 * 127 + 24 + _HEADROOM << 23) - grid).view(f32)


def _shift_down(value: Vec, count: Vec) -> Vec:
    return value >> minimum(count.view(u32), 31).view(i32)


def _add_and_round(dot: Vec, dot_grid: Vec, c: Vec) -> Vec:
    """The f32 result of adding c to `dot` units. The int32 to f32 conversion does the rounding."""
    grid = maximum(dot_grid, c.view(i32) & _EXPONENT_FIELD)
    dropped = (grid - dot_grid).view(u32) >> 23
    total = (c * _to_units(grid)).apply("floor").to(i32) + _shift_down(dot, dropped)
    # Of the bits shifted out, the hardware sees three, less one for each binade that the total
    # has above 2^29. They can only break a tie, so one sticky bit stands for them.
    up = 32 - minimum(dropped, 32)
    lost = select(up < 32, dot.view(u32) << up, 0)
    sticky = minimum(lost >> 29 >> (abs(total).view(u32) >> 29), 1).view(i32)
    return (total | sticky).to(f32) * (grid - (24 + _HEADROOM << 23)).view(f32)


def emit_tuned(
    instruction: MfmaInstruction, modifiers: Modifiers, d: Vec, a: Vec, b: Vec, c: Vec
) -> None:
    """Compute D and return, or fall through with nothing written if an input is unusual."""
    rows, columns = _decode(instruction, modifiers, "a", a), _decode(instruction, modifiers, "b", b)
    lanes = 16 if has_feature("avx512bw") else 8
    sets = 2 if instruction.arithmetic == "aligned_pairs" else 1
    with if_(~(rows.is_unusual | columns.is_unusual | _has_unusual_addend(instruction, c)), True):
        for start in range(0, instruction.k, instruction.step):
            with (
                for_range(0, line_count(instruction), _ROWS) as row,
                for_range(0, instruction.n, lanes) as column,
            ):
                offset = row_offset(instruction, row) + 4 * column
                line = row - row % instruction.m + column
                sums = []
                for first in range(start, start + sets):
                    ks = range(first, start + instruction.step, sets)
                    largest = _largest_exponents(rows, columns, ks, row, line, lanes)
                    grids = [
                        (largest << 23 - 8 * i if i < 3 else largest >> 1) & _EXPONENT_FIELD
                        for i in range(_ROWS)
                    ]
                    scales = [_to_units(grid) for grid in grids]
                    dots = [i32[lanes](0)] * _ROWS
                    for k in ks:
                        factor = columns.values.read(k, line, lanes)
                        for i in range(_ROWS):
                            dots[i] += (rows.values.read(k, row + i) * factor * scales[i]).to(i32)
                    sums.append(list(zip(dots, grids)))
                for i in range(_ROWS):
                    addend = load(f32[lanes], (d if start else c) + offset + i * REGISTER_BYTES)
                    dot, grid = sums[0][i]
                    if sets == 2:
                        odd, odd_grid = sums[1][i]
                        top = maximum(grid, odd_grid)
                        dot = _shift_down(dot, top - grid >> 23) + _shift_down(
                            odd, top - odd_grid >> 23
                        )
                        grid = top
                        addend = select(
                            addend.view(i32) & _EXPONENT_FIELD < grid - (25 + _HEADROOM << 23),
                            0.0,
                            addend,
                        )
                    store(d + offset + i * REGISTER_BYTES, _add_and_round(dot, grid, addend))
        return_()
