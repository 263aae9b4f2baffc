"""What each elementwise op computes, on numpy arrays of one shape."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import ml_dtypes
import numpy as np

from cktile_common.hardware.dtypes import DType
from cktile_common.oracle.reference.exact import Array, fused_multiply_add


def flush(x: Array) -> Array:
    """Subnormal fp32 values become zeros of the same sign."""
    return np.where(np.abs(x) < np.finfo(np.float32).smallest_normal, x * np.float32(0), x)


def _unsigned(x: Array) -> Array:
    return x.view(f"u{x.itemsize}")


def _minimum(a: Array, b: Array) -> Array:
    return np.where((a < b) | (b != b) | ((a == b) & np.signbit(a)), a, b)


def _maximum(a: Array, b: Array) -> Array:
    return np.where((a > b) | (b != b) | ((a == b) & ~np.signbit(a)), a, b)


def _divide_toward_zero(a: Array, b: Array) -> Array:
    floor = a // b  # numpy too gives 0 for a zero divisor, and wraps the most negative over -1.
    return floor + ((b != 0) & (floor * b != a) & ((a < 0) != (b < 0)))


def _leading_zeros(a: Array) -> Array:
    lengths = np.frompyfunc(int.bit_length, 1, 1)(_unsigned(a).astype(object))
    return (8 * a.itemsize - lengths).astype(a.dtype)


def _byte_permute(high: Array, low: Array, selector: Array) -> Array:
    data = np.stack((low, high), axis=-1).view(np.uint8)
    signs = (data[..., 1::2].view(np.int8) >> 7).view(np.uint8)
    fixed = np.broadcast_to(np.array([0, 0xFF], np.uint8), (*low.shape, 2))
    choices = np.minimum(np.stack((selector,), axis=-1).view(np.uint8), 13)
    chosen = np.take_along_axis(np.concatenate((data, signs, fixed), axis=-1), choices, axis=-1)
    return chosen.view(np.uint32)[..., 0]


def _hardware(function: Callable[[Array], Array]) -> Callable[[Array], Array]:
    return lambda a: flush(function(flush(a).astype(np.float64)).astype(np.float32))


ELEMENTWISE: dict[str, Callable[..., Array]] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "neg": np.negative,
    "abs": np.abs,
    "min": _minimum,
    "max": _maximum,
    "div_trunc": _divide_toward_zero,
    "rem_trunc": lambda a, b: a - b * _divide_toward_zero(a, b),
    "div_floor": np.floor_divide,
    "rem_floor": lambda a, b: a - b * (a // b),
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "not": np.invert,
    "shl": lambda a, b: a << (b % (8 * a.itemsize)),
    "shr": lambda a, b: a >> (b % (8 * a.itemsize)),
    "popcount": lambda a: np.bitwise_count(_unsigned(a)).astype(a.dtype),
    "clz": _leading_zeros,
    "checked_index": lambda a, length: np.broadcast_arrays(a, length)[0].copy(),
    "byte_permute": _byte_permute,
    "div": np.divide,
    "fma": fused_multiply_add,
    "sqrt": np.sqrt,
    "floor": np.floor,
    "ceil": np.ceil,
    "trunc": np.trunc,
    "rint": np.rint,
    "ldexp": lambda a, n: np.ldexp(a, np.clip(n, -4096, 4096)),
    "hw_exp2": _hardware(np.exp2),
    "hw_log2": _hardware(np.log2),
    "hw_rcp": _hardware(np.reciprocal),
    "hw_rsqrt": _hardware(lambda a: 1 / np.sqrt(a)),
    "eq": np.equal,
    "ne": np.not_equal,
    "lt": np.less,
    "le": np.less_equal,
    "select": np.where,
}


def _cast(dtype: DType, a: Array) -> Array:
    if not (dtype.is_integer and a.dtype.kind == "f"):
        return a.astype(dtype.dtype)
    limits = np.iinfo(dtype.dtype)
    whole = np.clip(np.nan_to_num(a.astype(np.float64)), -(2.0**64), 2.0**64)
    exact = np.frompyfunc(int, 1, 1)(whole)
    return np.clip(exact, limits.min, limits.max).astype(dtype.dtype)


def _cast_toward_zero(dtype: DType, a: Array) -> Array:
    nearest = a.astype(dtype.dtype)
    return np.where(np.abs(nearest) > np.abs(a), np.nextafter(nearest, np.float16(0)), nearest)


def _cast_stochastic(dtype: DType, a: Array, random: Array) -> Array:
    info = ml_dtypes.finfo(dtype.dtype)
    size = np.abs(a.astype(np.float64))
    unit = np.ldexp(1.0, np.maximum(np.frexp(size)[1] - 1, info.minexp) - info.nmant)
    units = np.where(size < unit / 2, 0, np.floor(size / unit + random / 2**32))
    return np.copysign(units * unit, a).astype(np.float32).astype(dtype.dtype)


CONVERSIONS: dict[str, Callable[..., Any]] = {
    "cast": _cast,
    "cast_toward_zero": _cast_toward_zero,
    "cast_stochastic": _cast_stochastic,
}
"""These also take the result's type, first."""
