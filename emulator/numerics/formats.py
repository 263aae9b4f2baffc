"""Float formats: their fields, and their exact values as f32."""

from __future__ import annotations

import math
from dataclasses import dataclass

import ml_dtypes
import numpy as np

from cktile_common.dtypes import DType, bf16, fp16
from emulator.native import Vec, f32, f64, half_to_float, minimum, select, u32


@dataclass(frozen=True)
class FloatFormat:
    dtype: DType

    @property
    def fraction_bits(self) -> int:
        return int(ml_dtypes.finfo(self.dtype.dtype).nmant)

    @property
    def min_exponent(self) -> int:
        """The exponent of the smallest normal number, which subnormals share."""
        return int(ml_dtypes.finfo(self.dtype.dtype).minexp)

    @property
    def bias(self) -> int:
        return 1 - self.min_exponent

    @property
    def sign_bit(self) -> int:
        return 1 << self.dtype.bits - 1

    @property
    def largest_code(self) -> int:
        """The bits of the largest finite number."""
        largest = np.array(ml_dtypes.finfo(self.dtype.dtype).max, self.dtype.dtype)
        return int(largest.view(f"u{self.dtype.itemsize}"))

    @property
    def negative_zero_is_nan(self) -> bool:
        return self.largest_code == self.sign_bit - 1

    @property
    def has_infinity(self) -> bool:
        return bool(np.isinf(np.float32(math.inf).astype(self.dtype.dtype)))

    def finite_value(self, bits: Vec) -> Vec:
        """Like `value`, but quicker, and wrong where an 8-bit code is not finite."""
        if self.dtype is fp16:
            return half_to_float(bits)
        if self.dtype is bf16:
            return (bits.to(u32) << 16).view(f32)
        if self.dtype.bits >= 32:
            return bits.view(f32 if self.dtype.bits == 32 else f64)
        wide = bits.to(u32)
        fields = (wide & 0x7F) << 23 - self.fraction_bits
        as_normal = (fields + (127 - self.bias << 23)).view(f32)
        # The second term drops the implicit one, and is the smaller only for subnormals.
        size = minimum(as_normal, as_normal + (as_normal - 2.0**self.min_exponent))
        return (size.view(u32) | (wide & 0x80) << 24).view(f32)

    def value(self, bits: Vec) -> Vec:
        """The numbers that these unsigned bit patterns stand for: f32, or f64 for fp64."""
        value = self.finite_value(bits)
        if self.dtype.bits > 8:
            return value
        wide = bits.to(u32)
        if self.negative_zero_is_nan:
            return select(wide == 0x80, math.nan, value)
        beyond = value * math.inf if self.has_infinity else math.nan
        value = select(wide & 0x7F > self.largest_code, beyond, value)
        return select(wide & 0x7F > self.largest_code + 1, math.nan, value)
