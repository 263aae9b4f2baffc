"""The language's conversions on host numbers and arrays, as constants need them."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from cktile_common.base.errors import KernelError
from cktile_common.hardware import dtypes as dt
from cktile_common.hardware.dtypes import DType
from cktile_common.ir.constants import wrap


def convert(x: Any, dtype: DType) -> Any:
    """Integers wrap; floats round once to nearest even, or truncate and saturate to integers."""
    if isinstance(x, int) and dtype.is_integer:
        return dtype.dtype.type(wrap(x, dtype))
    if isinstance(x, float) and dtype is dt.fp32 and abs(x) < 2.0**127:  # Common, and slow below.
        return np.float32(x)
    source = np.asarray(float(x) if isinstance(x, int) and abs(x) >> 63 else x)
    if source.dtype.kind in "OSUc":
        raise KernelError(f"cannot convert {type(x).__name__} to {dtype}")
    if (
        source.dtype.kind == "V" and source.dtype.name == "int4"
    ):  # numpy does not know it for an integer.
        source = source.astype(np.int8)
    with np.errstate(all="ignore"):
        if dtype.is_integer and source.dtype.kind not in "biu":
            return _saturate(source.astype(np.float64), dtype)[()]
        if dtype.is_float and dtype.bits < 32 and source.dtype != dtype.dtype:
            source = _round_to_odd(_to_fp64(source))
            if dtype is dt.e8m0:  # It keeps only the exponent, where ml_dtypes would round.
                source = np.asarray(source.view(np.uint32) >> 23).astype(np.uint8).view(dtype.dtype)
        return source.astype(dtype.dtype)[()]


def narrowable(x: Any) -> Any:
    """`x` in fp32, such that narrowing it further rounds only once."""
    with np.errstate(all="ignore"):
        return _round_to_odd(np.asarray(convert(x, dt.fp64)))[()]


def _saturate(x: NDArray[np.float64], dtype: DType) -> NDArray[Any]:
    limits = np.iinfo(dtype.dtype)
    low, high = x <= limits.min, x >= limits.max
    result = np.where(low | high | np.isnan(x), 0, x).astype(dtype.dtype)
    result[low], result[high] = limits.min, limits.max
    return result


def sticky_low_bits(x: Any) -> Any:
    """A 64-bit integer cut to the 53 bits that fp64 holds, with its last bit set if inexact."""
    return ((x | ((x & 2047) + 2047)) >> 11) << 11


def _to_fp64(x: NDArray[Any]) -> NDArray[np.float64]:
    wide = x.astype(np.float64)
    if x.dtype.kind in "iu" and x.itemsize == 8:
        return np.where(abs(wide) >= 2**53, sticky_low_bits(x), x).astype(np.float64)
    return wide


def _round_to_odd(x: NDArray[np.float64]) -> NDArray[np.float32]:
    """To fp32 with a sticky last bit, so that a second, coarser rounding is still correct."""
    nearest = x.astype(dt.fp32.dtype)
    bits = nearest.view(np.uint32) - (abs(nearest) > abs(x))
    return np.asarray(bits | ((nearest != x) & (x == x)), np.uint32).view(np.float32)
