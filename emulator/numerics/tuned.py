"""gfx942's aligned arithmetic at its fastest, for finite inputs of ordinary size.

Outputs are taken four rows at a time. Those rows share their lanes in C, and their exponents fill
the four bytes of a dword.
"""

from __future__ import annotations

import numpy as np

from cktile_common.dtypes import DType
from cktile_common.mfma import MfmaInstruction
from emulator.native import (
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
    select,
    store,
    u32,
)
from emulator.numerics.fixed_point import (
    EXPONENT_FIELD,
    GRID_BIAS,
    Dot,
    add_and_round,
    join_pairs,
    to_units,
)
from emulator.numerics.formats import FloatFormat
from emulator.numerics.registers import (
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


class _Sizes:
    """The range of the magnitudes seen, as unsigned bit patterns."""

    def __init__(self, type_: Type) -> None:
        self._below_least, self._greatest = Local(type_(-1)), Local(type_(0))

    def add(self, sizes: Vec) -> None:
        self._below_least.set(minimum(self._below_least.get(), sizes - 1))
        self._greatest.set(maximum(self._greatest.get(), sizes))

    def are_within(self, lowest: int, highest: int) -> Vec:
        """Zeros always are."""
        fits = self._greatest.get() <= highest
        return (fits & (self._below_least.get() >= lowest - 1) if lowest else fits).all()


class _Factors:
    """A or B, decoded. A dword of exponents has A's four rows, or B's column four times."""

    def __init__(self, instruction: MfmaInstruction, dtype: DType, address: Vec, *, rows: bool):
        form = FloatFormat(dtype)
        self.values, self.exponents = Panel(instruction, f32), Panel(instruction, u32)
        sizes = _Sizes(Type("u", dtype.bits)[32 // dtype.itemsize])
        with for_chunks(instruction, address, 8) as chunk:
            self.values.fill(chunk, form.ordinary_value(chunk.by_element()))
            size = chunk.bits & form.sign_bit - 1
            exponents = maximum(size >> form.fraction_bits, 1) - form.bias
            self._fill_exponents(chunk, select(size == 0, _ZERO_EXPONENT, exponents), rows)
            is_nan = form.negative_zero_is_nan and chunk.bits == form.sign_bit
            sizes.add(size if is_nan is False else select(is_nan, -1, size))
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
        for part in range(0, REGISTER_BYTES, 64):
            sizes.add(load(u32[16], c + offset + part) << 1)
    return sizes.are_within(127 + _LOWEST << 24, (0xFF << 24) - 1)


def _dots(a: _Factors, b: _Factors, ks: range, row: Vec, line: Vec, lanes: int) -> list[Dot]:
    """The sums over `ks`, for four rows and `lanes` columns."""
    largest = i8[_ROWS * lanes](_LOWEST)
    for k in ks:
        of_rows = a.exponents.read(k, row).splat(lanes).view(i8)
        of_columns = b.exponents.read(k, line, lanes).view(i8)
        largest = maximum(largest, of_rows.apply("sadd.sat", of_columns))
    fields = (largest + GRID_BIAS).view(u32)
    grids = [x & EXPONENT_FIELD for x in (fields << 23, fields << 15, fields << 7, fields >> 1)]
    scales = [to_units(grid) for grid in grids]
    units = [i32[lanes](0)] * _ROWS
    for k in ks:
        columns = b.values.read(k, line, lanes)
        for i in range(_ROWS):
            units[i] += (a.values.read(k, row + i) * columns * scales[i]).to(i32)
    return list(map(Dot, units, grids))


def _step(
    instruction: MfmaInstruction, ks: range, d: Vec, a: _Factors, b: _Factors, c: Vec
) -> None:
    lanes = 16 if has_feature("avx512bw") else 8
    sets = (ks[::2], ks[1::2]) if instruction.arithmetic == "aligned_pairs" else (ks,)
    with (
        for_range(0, line_count(instruction), _ROWS) as row,
        for_range(0, instruction.n, lanes) as column,
    ):
        start = row_offset(instruction, row) + 4 * column
        line = row - row % instruction.m + column
        sums = [_dots(a, b, chosen, row, line, lanes) for chosen in sets]
        for i in range(_ROWS):
            dot, addend = sums[0][i], load(f32[lanes], c + start + i * REGISTER_BYTES)
            if len(sets) == 2:
                dot, addend = join_pairs(dot, sums[1][i], addend)
            store(d + start + i * REGISTER_BYTES, add_and_round(dot, addend))


def emit_tuned(instruction: MfmaInstruction, d: Vec, a: Vec, b: Vec, c: Vec) -> None:
    """Compute D and return, or fall through with nothing written if an input is not ordinary."""
    with if_(_addends_are_ordinary(instruction, c), likely=True):
        rows = _Factors(instruction, instruction.a_dtype, a, rows=True)
        columns = _Factors(instruction, instruction.b_dtype, b, rows=False)
        with if_(rows.are_ordinary & columns.are_ordinary, likely=True):
            for start in range(0, instruction.k, instruction.step):
                ks = range(start, start + instruction.step)
                _step(instruction, ks, d, rows, columns, d if start else c)
            return_()
