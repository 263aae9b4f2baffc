"""The aligned arithmetics in 32-bit lanes for every input, at about twice the tuned cost.

Numbers that f32 products could overflow or underflow are split into significand and exponent.
That also keeps subnormals, which are slow on most CPUs, out of the multiplications.
"""

from __future__ import annotations

import functools
import math
from typing import NamedTuple

from cktile_common.hardware.dtypes import DType
from cktile_common.hardware.matrix import NAN_SCALE, SCALE_BIAS, MfmaInstruction
from cktile_emulator.native import Local, Vec, f32, f64, i32, if_, maximum, minimum, select
from cktile_emulator.numerics.arithmetic import (
    Aligned,
    Factor,
    Products,
    exponent_of,
    power_of_two,
    sets_of,
)
from cktile_emulator.numerics.fixed_point import add_with_sticky_bit, headroom, shift_down
from cktile_emulator.numerics.formats import NativeFormat


class _Sum(NamedTuple):
    """`units` times 2^(exponent - 24). `rough` is infinite or NaN just when the true sum is."""

    units: Vec
    exponent: Vec
    rough: Vec


def _scale(exponent: Vec) -> Vec:
    """2^exponent as an f32, for exponents up to 127. Very low ones give 2^-110."""
    return (maximum(exponent + 127, 127 - 110) << 23).view(f32)


def _twice_significand(value: Vec, exponent: Vec) -> Vec:
    """Doubled, since 2^-127 is not a normal f32."""
    return value * ((128 - minimum(exponent, 127)) << 23).view(f32)


class AlignedAnySize(Aligned):
    lanes = 16

    def __init__(self, instruction: MfmaInstruction, kept_bits: int) -> None:
        super().__init__(instruction)
        self.kept_bits = kept_bits

    @property
    def is_wide(self) -> bool:
        return NativeFormat(self.instruction.a_dtype).min_exponent < -63

    def prepare(self, bits: Vec, dtype: DType) -> Factor:
        value = NativeFormat(dtype).value(bits)
        exponent = exponent_of(value, NativeFormat(dtype).min_exponent)
        counts = (value != 0) & (abs(value) < math.inf)
        factor = _twice_significand(value, exponent) if self.is_wide else value
        return factor, select(counts, exponent, self.ZERO_EXPONENT)

    def scaled(self, factor: Factor, scale: Vec) -> Factor:
        """The scale's exponent stays apart, as a third part, until the products are summed."""
        value, exponent = factor
        return select(scale == NAN_SCALE, math.nan, value), exponent, scale.view(i32) - SCALE_BIAS

    def sum_set(self, products: Products) -> _Sum:
        values = [a[0] * b[0] for a, b in products]
        exponents = [a[1] + b[1] for a, b in products]
        largest = functools.reduce(maximum, exponents)
        rough = Local(sum(values[1:], values[0]))
        if self.is_wide:
            terms = [x * _scale(e + (22 - largest)) for x, e in zip(values, exponents, strict=True)]
            with if_((largest >= 126).any(), likely=False):
                limit = _scale(minimum(128 + 24 - largest, 127))
                for pick, sign in ((maximum, 1), (minimum, -1)):
                    overflows = functools.reduce(pick, terms) * sign >= limit
                    rough.set(rough.get() + select(overflows, limit.type(sign * math.inf), 0.0))
        else:
            scale = _scale(minimum(self.kept_bits - largest, 127))
            terms = [x * scale for x in values]
        units = sum((x.to(i32) for x in terms[1:]), terms[0].to(i32))
        return _Sum(units << (24 - self.kept_bits), largest, rough.get())

    def sum_sets(self, products: Products) -> _Sum:
        total, *others = (self.sum_set(products[part]) for part in sets_of(self.instruction))
        for other in others:
            top = maximum(total.exponent, other.exponent)
            first, second = (shift_down(x.units, top - x.exponent) for x in (total, other))
            total = _Sum(first + second, top, total.rough + other.rough)
        if self.instruction.is_scaled:
            a, b = products[0]
            return total._replace(exponent=total.exponent + a[2] + b[2])
        return total

    def step(self, products: Products, c: Vec) -> Vec:
        c_exponent, room = exponent_of(c, -126), headroom(self.instruction)
        addend = _twice_significand(c, c_exponent)
        dot = self.sum_sets(products)
        rough = dot.rough + addend
        if self.instruction.arithmetic != "aligned":
            addend = select(c_exponent < dot.exponent - 25, 0.0, addend)
        gap = maximum(c_exponent - room - dot.exponent, 0)
        unit = dot.exponent + gap - 24
        c_units = (addend * _scale(c_exponent - 1 - unit)).apply("floor").to(i32)
        # Below 2^-126 the hardware keeps no more bits than at 2^-126.
        least = select(c_exponent == -126, unit.type(1 << (24 + room)), 0)
        total = add_with_sticky_bit(c_units, dot.units, gap, least)
        rounded = (total.to(f64) * power_of_two(unit)).to(f32) + 0.0  # Every zero becomes +0.
        return select(abs(rough) < math.inf, rounded, rough)
