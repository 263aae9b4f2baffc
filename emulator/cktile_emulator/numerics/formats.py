"""The exact values of float formats, as f32."""

from __future__ import annotations

import math

from cktile_common.hardware.dtypes import bf16, e8m0, fp16
from cktile_common.hardware.float_formats import FloatFormat
from cktile_common.hardware.matrix import NAN_SCALE
from cktile_emulator.native import Vec, f32, f64, half_to_float, i8, maximum, select, u16, u32


def scale_factor(byte: Vec) -> Vec:
    """2^(byte - 127) as an f32, which for 0 is subnormal."""
    return maximum(byte << 23, 1 << 22).view(f32)


class NativeFormat(FloatFormat):
    """A float format, with native code that decodes it."""

    @property
    def largest_ordinary_code(self) -> int:
        """The largest magnitude that `ordinary_value` decodes."""
        if not self.dtype.is_float8:
            return self.largest_code
        return min(self.largest_code, (31 << self.fraction_bits) - 1)

    def ordinary_value(self, bits: Vec) -> Vec:
        """Like `value`, but quicker, and wrong for 8-bit NaNs and beyond fp16's exponents."""
        if self.dtype is fp16:
            return half_to_float(bits)
        if self.dtype is bf16:
            return (bits.to(u32) << 16).view(f32)
        if self.dtype.bits > 8:
            return bits.view(f32 if self.dtype.bits == 32 else f64)
        # Extending the sign carries it to the top of an fp16 that has the same other fields.
        spare, shift = 8 - self.dtype.bits, 10 - self.fraction_bits
        extended = (bits << spare).view(i8).to(u16) << (shift - spare)
        half = extended & (0x8000 | ((self.sign_bit - 1) << shift))
        return half_to_float(half) * 2.0 ** (15 - self.bias)

    def value(self, bits: Vec) -> Vec:
        """The numbers that these unsigned bit patterns stand for: f32, or f64 for fp64."""
        if self.dtype is e8m0:
            return select(bits == NAN_SCALE, math.nan, scale_factor(bits.to(u32)))
        if not self.dtype.is_float8:
            return self.ordinary_value(bits)
        code = bits & 0x7F
        if self.largest_ordinary_code < self.largest_code:  # Decode the top binade as the next.
            is_top = code > self.largest_ordinary_code
            value = self.ordinary_value(select(is_top, bits - (1 << self.fraction_bits), bits))
            value = select(is_top, value + value, value)
        else:
            value = self.ordinary_value(bits)
        if self.negative_zero_is_nan:
            return select(bits == 0x80, math.nan, value)
        return value if self.has_infinity else select(code > self.largest_code, math.nan, value)
