"""Constants: between numbers and the bit patterns that the IR stores."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from cktile_common.hardware.dtypes import DType, unsigned_of
from cktile_common.ir.nodes import Op


def to_bits(elements: NDArray[Any], dtype: DType) -> tuple[int, ...]:
    """The patterns of an array that already has this type."""
    return tuple(elements.reshape(-1).view(unsigned_of(dtype).dtype).tolist())


def from_bits(bits: tuple[int, ...], dtype: DType) -> NDArray[Any]:
    return np.array(bits, unsigned_of(dtype).dtype).view(dtype.dtype)


def elements_of(constant: Op) -> NDArray[Any]:
    return from_bits(constant.attrs["bits"], constant.result.dtype)


def wrap(number: int, dtype: DType) -> int:
    """`number` reduced to the range of an integer type or bool."""
    number &= (1 << dtype.bits) - 1
    negative = dtype.kind == "int" and number >> (dtype.bits - 1)
    return number - (1 << dtype.bits) if negative else number


def integer_of(op: Op) -> int | None:
    """The value of a scalar integer or bool constant; None for any other op."""
    if op.name != "constant":
        return None
    dtype, length = op.result
    return None if length > 1 or dtype.is_float else wrap(op.attrs["bits"][0], dtype)
