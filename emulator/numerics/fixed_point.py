"""gfx942's aligned arithmetic in 32-bit lanes, which the tuned paths share.

Products are exact in f32, so scaling one and converting it to an integer is the truncation. A sum
of products is then a `Dot`.
"""

from __future__ import annotations

import functools
import math
from typing import NamedTuple

from cktile_common.dtypes import DType
from emulator.native import (
    Local,
    Vec,
    f32,
    i32,
    if_,
    maximum,
    minimum,
    multiply_add,
    select,
    shift_left,
    u32,
)
from emulator.numerics.arithmetic import Aligned, Factor, Products
from emulator.numerics.formats import FloatFormat

EXPONENT_FIELD = 0xFF << 23
GRID_BIAS = 127 + 5
"""A c up to five binades above the products still fits an int32 in their units."""
_UNIT = GRID_BIAS - 127 + 24 << 23


class Dot(NamedTuple):
    """`units` times 2^(E - 24). `grid` is E + GRID_BIAS, unsigned, placed as an f32's exponent."""

    units: Vec
    grid: Vec


def to_units(grid: Vec) -> Vec:
    """The f32 factor that counts a number in a grid's units."""
    return ((2 * 127 << 23) + _UNIT - grid).view(f32)


def _units_on(grid: Vec, dot: Dot) -> Vec:
    return dot.units >> minimum(grid - dot.grid >> 23, 31).view(i32)


def join_pairs(even: Dot, odd: Dot, c: Vec) -> tuple[Dot, Vec]:
    """The 8-bit floats' rules: one sum from two, and c unless it is far smaller."""
    grid = maximum(even.grid, odd.grid)
    is_far = (c.view(i32) & EXPONENT_FIELD) < grid.view(i32) - (_UNIT + (1 << 23))
    return Dot(_units_on(grid, even) + _units_on(grid, odd), grid), select(is_far, 0.0, c)


def add_and_round(dot: Dot, c: Vec, *, any_size: bool = False) -> Vec:
    """The result of a step, if it is finite and E >= -100. Converting to f32 does the rounding."""
    grid = maximum(dot.grid, c.view(u32) & EXPONENT_FIELD)
    scaled = c * to_units(grid)
    if any_size:  # A negative c must round down to a whole unit, even if scaling it underflows.
        scaled = select(c < 0, minimum(scaled, -1.0), scaled)
    total = scaled.apply("floor").to(i32) + _units_on(grid, dot)
    # The bits shifted out of the dot can only break a tie, so one sticky bit stands for them. The
    # hardware keeps 32 bits of the total: those that reach its leading bit when moved up by 31.
    lost = shift_left(dot.units.view(u32), 32 - minimum(grid - dot.grid >> 23, 32)) >> 1
    reaches_leading_bit = lost.view(i32) > abs(total) & ~lost.view(i32)
    return (total | reaches_leading_bit.to(i32)).to(f32) * (grid - _UNIT).view(f32)


class AlignedAnySize(Aligned):
    """Takes infinities, NaNs and wide exponents, and leaves only the tiniest sums to doubles."""

    lanes = 16
    LOWEST = -100
    """From this exponent up, a product that underflows f32 is below one unit anyway."""

    def prepare(self, bits: Vec, dtype: DType) -> Factor:
        value = FloatFormat(dtype).value(bits)
        return value, self.factor_exponent(value, dtype)

    def dot(self, products: Products) -> tuple[Dot, Vec]:
        largest = functools.reduce(maximum, (a[1] + b[1] for a, b in products))
        # Beyond 127, some product is infinite anyway.
        grid = (minimum(maximum(largest, self.LOWEST), 127) + GRID_BIAS).view(u32) << 23
        scale = to_units(grid)
        first, *rest = ((a[0] * b[0] * scale).to(i32) for a, b in products)
        return Dot(sum(rest, first), grid), largest

    def step(self, products: Products, c: Vec) -> Vec:
        if self.instruction.arithmetic == "aligned_pairs":
            (even, even_top), (odd, odd_top) = self.dot(products[::2]), self.dot(products[1::2])
            largest, (dot, addend) = maximum(even_top, odd_top), join_pairs(even, odd, c)
        else:
            (dot, largest), addend = self.dot(products), c
        is_empty = largest < 2 * -126
        # Scaled so that it is infinite or NaN only if a term is.
        rough = c * 2.0**-8
        for a, b in products:
            rough = multiply_add(a[0] * b[0], 2.0**-8, rough)
        finite = select(is_empty, c + 0.0, add_and_round(dot, addend, any_size=True))
        result = Local(select(abs(rough) < math.inf, finite, rough))
        if 2 * FloatFormat(self.instruction.a_dtype).min_exponent < self.LOWEST:
            is_tiny = (largest < self.LOWEST) & ~is_empty & (abs(c) < 2.0 ** (self.LOWEST + 32))
            with if_(is_tiny.any(), likely=False):
                lifted = [((self.lift(a[0]), a[1]), (self.lift(b[0]), b[1])) for a, b in products]
                result.set(super().step(lifted, c))
        return result.get()
