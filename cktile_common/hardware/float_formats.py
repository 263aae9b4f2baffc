"""The fields and notable bit patterns of each float type."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from cktile_common.hardware.dtypes import DType


@dataclass(frozen=True)
class FloatFormat:
    dtype: DType

    @property
    def fraction_bits(self) -> int:
        return int(self.dtype.finfo.nmant)

    @property
    def min_exponent(self) -> int:
        """The exponent of the smallest normal number, which subnormals share."""
        return int(self.dtype.finfo.minexp)

    @property
    def max_exponent(self) -> int:
        return (self.largest_code >> self.fraction_bits) - self.bias

    @property
    def bias(self) -> int:
        return 1 - self.min_exponent

    @property
    def sign_bit(self) -> int:
        return 1 << (self.dtype.bits - 1)

    @property
    def largest_code(self) -> int:
        """The bits of the largest finite number."""
        largest = np.array(self.dtype.finfo.max, self.dtype.dtype)
        return int(largest.view(f"u{self.dtype.itemsize}"))

    @property
    def has_nan(self) -> bool:
        return not self.dtype.is_sub_byte

    @property
    def negative_zero_is_nan(self) -> bool:
        return self.has_nan and self.largest_code == self.sign_bit - 1

    @property
    def has_infinity(self) -> bool:
        return bool(np.isinf(np.float32(math.inf).astype(self.dtype.dtype)))

    @property
    def overflow_code(self) -> int:
        """The bits of infinity, or of NaN where the type has no infinity."""
        return self.largest_code + 1
