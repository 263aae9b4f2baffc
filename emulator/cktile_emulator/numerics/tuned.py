"""gfx942's aligned arithmetic at its fastest, for finite inputs of ordinary size.

A step is three passes over the outputs: largest exponents, products, and rounding. The first two
take four rows at a time. Those rows share their lanes in C, and their exponents fill a dword.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from cktile_common.hardware.dtypes import DType
from cktile_common.hardware.mfma import MfmaInstruction
from cktile_common.hardware.targets import WAVE_SIZE
from cktile_emulator.native import (
    Local,
    Type,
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
    run_time_block,
    select,
    stack,
    store,
    u32,
)
from cktile_emulator.numerics.fixed_point import HEADROOM, add_with_sticky_bit, shift_down
from cktile_emulator.numerics.formats import NativeFormat
from cktile_emulator.numerics.registers import (
    REGISTER_BYTES,
    Chunk,
    Panel,
    accumulator_bytes,
    for_chunks,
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
_GRID_BIAS = 127 + HEADROOM
_GRID_TO_UNIT = (HEADROOM + 24) << 23


class _Dot(NamedTuple):
    """`units` times 2^(E - 24). `grid` is E + _GRID_BIAS, placed like an f32's exponent."""

    units: Vec
    grid: Vec


def _to_units(grid: Vec) -> Vec:
    """The f32 factor that counts a number in a grid's units. Products are exact, so one scaled
    and converted to an integer is truncated as the hardware does."""
    return (((2 * 127) << 23) + _GRID_TO_UNIT - grid).view(f32)


def _join_pairs(even: _Dot, odd: _Dot, c: Vec) -> tuple[_Dot, Vec]:
    """The 8-bit floats' rules: one sum from two, and c unless it is far smaller."""
    grid = maximum(even.grid, odd.grid)
    first, second = (shift_down(dot.units, (grid - dot.grid) >> 23) for dot in (even, odd))
    is_far = (c.view(i32) & _EXPONENT_FIELD) < grid.view(i32) - ((HEADROOM + 25) << 23)
    return _Dot(first + second, grid), select(is_far, 0.0, c)


def _add_and_round(dot: _Dot, c: Vec) -> Vec:
    grid = maximum(dot.grid, c.view(u32) & _EXPONENT_FIELD)
    c_units = (c * _to_units(grid)).apply("floor").to(i32)
    total = add_with_sticky_bit(c_units, dot.units, (grid - dot.grid) >> 23)
    return total.to(f32) * (grid - _GRID_TO_UNIT).view(f32)


class _Sizes:
    """The range of the magnitudes seen, as unsigned bit patterns."""

    def __init__(self, type_: Type) -> None:
        self._below_least, self._greatest = Local(type_(-1)), Local(type_(0))

    def add(self, sizes: Vec) -> None:
        width = self._greatest.type.lanes or 1
        for part in (sizes[i : i + width] for i in range(0, len(sizes), width)):
            self._below_least.set(minimum(self._below_least.get(), part - 1))
            self._greatest.set(maximum(self._greatest.get(), part))

    def are_within(self, lowest: int, highest: int) -> Vec:
        """Zeros always are."""
        fits = self._greatest.get() <= highest
        return (fits & (self._below_least.get() >= lowest - 1) if lowest else fits).all()


class _Factors:
    """A or B, decoded. A dword of exponents has A's four rows, or B's column four times."""

    def __init__(
        self, instruction: MfmaInstruction, dtype: DType, address: Vec, *, rows: bool
    ) -> None:
        form = NativeFormat(dtype)
        self.values, self.exponents = Panel(instruction, f32), Panel(instruction, u32)
        sizes = _Sizes(Type("u", dtype.bits)[32 // dtype.itemsize])
        with for_chunks(instruction, address, 16) as chunk:
            self.values.fill(chunk, form.ordinary_value(chunk.by_element()))
            size = chunk.bits & (form.sign_bit - 1)
            exponents = maximum(size >> form.fraction_bits, 1) - form.bias
            self._fill_exponents(chunk, select(size == 0, _ZERO_EXPONENT, exponents), rows)
            if form.negative_zero_is_nan:
                size = select(chunk.bits == form.sign_bit, -1, size)
            sizes.add(size)
        lowest, beyond = (max(form.bias + e, 0) << form.fraction_bits for e in (-_REACH, _REACH))
        self.are_ordinary = sizes.are_within(lowest, min(form.largest_ordinary_code, beyond - 1))

    def _fill_exponents(self, chunk: Chunk, exponents: Vec, rows: bool) -> None:
        element, lane, byte = np.indices((chunk.elements, chunk.lanes, _ROWS))
        lane = lane - lane % _ROWS + byte if rows else lane
        low_bytes = 4 * lane + element * chunk.bits.type.element.size
        self.exponents.fill(chunk, exponents.view(i8).shuffle(low_bytes.ravel()).view(u32))


def _addends_are_ordinary(instruction: MfmaInstruction, c: Vec) -> Vec:
    sizes = _Sizes(u32[16])
    with for_range(0, accumulator_bytes(instruction), REGISTER_BYTES) as offset:
        sizes.add(load(u32[WAVE_SIZE], c + offset) << 1)
    return sizes.are_within((127 + _LOWEST) << 24, (0xFF << 24) - 1)


@run_time_block
def _for_tiles(instruction: MfmaInstruction, lanes: int) -> Iterator[tuple[Vec, Vec, Vec]]:
    """Loop over four rows by `lanes` columns: A's line, B's line, and the offset in C."""
    with (
        for_range(0, line_count(instruction), _ROWS) as row,
        for_range(0, instruction.n, lanes) as column,
    ):
        yield row, row - row % instruction.m + column, row_offset(instruction, row) + 4 * column


class _DotTile:
    """Every output's sum of products over some k, laid out like C."""

    def __init__(self, instruction: MfmaInstruction) -> None:
        self._instruction = instruction
        self._units, self._grids = (stack(accumulator_bytes(instruction)) for _ in range(2))

    def compute(self, a: _Factors, b: _Factors, ks: range) -> None:
        self._find_largest_exponents(a.exponents, b.exponents, ks)
        self._sum_products(a.values, b.values, ks)

    def read(self, offset: Vec, lanes: int) -> _Dot:
        return _Dot(load(i32[lanes], self._units + offset), load(u32[lanes], self._grids + offset))

    def _find_largest_exponents(self, a: Panel, b: Panel, ks: range) -> None:
        """Leave the four rows' grids, a byte each, in the place of the first row's."""
        with _for_tiles(self._instruction, 16) as (row, line, offset):
            largest = i8[_ROWS * 16](_LOWEST)
            for k in ks:
                of_rows, of_columns = a.read(k, row).splat(16), b.read(k, line, 16)
                largest = maximum(largest, of_rows.view(i8).apply("sadd.sat", of_columns.view(i8)))
            store(self._grids + offset, largest + _GRID_BIAS)

    def _sum_products(self, a: Panel, b: Panel, ks: range) -> None:
        lanes = 16 if has_feature("avx512f") else 8
        with _for_tiles(self._instruction, lanes) as (row, line, offset):
            packed = load(u32[lanes], self._grids + offset)
            grids = [
                x & _EXPONENT_FIELD for x in (packed << 23, packed << 15, packed << 7, packed >> 1)
            ]
            scales, units = [_to_units(grid) for grid in grids], [i32[lanes](0)] * _ROWS
            for k in ks:
                columns = b.read(k, line, lanes)
                for i in range(_ROWS):
                    units[i] += (a.read(k, row, skip=i) * columns * scales[i]).to(i32)
            for i in range(_ROWS):
                store(self._units + offset + i * REGISTER_BYTES, units[i])
                store(self._grids + offset + i * REGISTER_BYTES, grids[i])


def _emit_steps(instruction: MfmaInstruction, d: Vec, a: _Factors, b: _Factors, c: Vec) -> None:
    sets = [_DotTile(instruction) for _ in range(1 + (instruction.arithmetic == "aligned_pairs"))]
    for start in range(0, instruction.k, instruction.step):
        for first, dots in enumerate(sets, start):
            dots.compute(a, b, range(first, start + instruction.step, len(sets)))
        lanes = 32 // len(sets)
        with for_range(0, accumulator_bytes(instruction), 4 * lanes) as offset:
            dot, addend = (
                sets[0].read(offset, lanes),
                load(f32[lanes], (d if start else c) + offset),
            )
            if len(sets) == 2:
                dot, addend = _join_pairs(dot, sets[1].read(offset, lanes), addend)
            store(d + offset, _add_and_round(dot, addend))


def emit_tuned(instruction: MfmaInstruction, d: Vec, a: Vec, b: Vec, c: Vec) -> None:
    """Compute D and return, or fall through with nothing written if an input is not ordinary."""
    with if_(_addends_are_ordinary(instruction, c), likely=True):
        rows = _Factors(instruction, instruction.a_dtype, a, rows=True)
        columns = _Factors(instruction, instruction.b_dtype, b, rows=False)
        with if_(rows.are_ordinary & columns.are_ordinary, likely=True):
            _emit_steps(instruction, d, rows, columns, c)
            return_()
