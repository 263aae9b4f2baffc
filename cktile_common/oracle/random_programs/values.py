"""Numbers at which implementations tend to differ."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cktile_common.hardware.dtypes import DType, bool_, fp16, unsigned_of
from cktile_common.ir.constants import from_bits, wrap

# Shift counts and exponents at their limits, and integers beside a tie when they become floats.
_INTEGERS = (
    *(0, 1, 2, 3, 7, 31, 32, 33, 63, 64, 127, 128, 255, 256, 32768, 65535),
    *(-1, -2, -7, -64, -129, -149, -1074),
    *(2**24 + 1, 2**24 + 3, 2**31, 2**32 - 1, 2**53 + 1, 2**60 + 2**36 + 1),
)
# Ties, and the limits of the narrower floats and of the integers.
_FLOATS = (0.5, 1.5, 2.5, 1 / 3, 7.0, 247.0, 248.0, 464.0, 61440.0, 65520.0, 2.0**31, 2.0**32)
_POSITIVE_FLOATS = (2.0**-10, 3 * 2.0**-25, 1 + 2.0**-8, 1 + 2.0**-11, 2.0**63, 2.0**64)


@functools.cache
def edge_values(dtype: DType) -> NDArray[Any]:
    """At most 64 distinct values. Do not write to the array."""
    if dtype is bool_:
        return np.array([False, True])
    top = 1 << (dtype.bits - 1)
    if dtype.is_integer:
        numbers = {wrap(number, dtype) for number in (*_INTEGERS, top - 1, top, top + 1)}
        return np.array(sorted(numbers), dtype.dtype)
    info = dtype.finfo

    def patterns(*numbers: float) -> list[int]:
        with np.errstate(all="ignore"):
            return np.array(numbers).astype(dtype.dtype).view(unsigned_of(dtype).dtype).tolist()

    one, normal, largest = patterns(1, float(info.smallest_normal), float(info.max))
    # After the largest number come infinity and a signalling NaN, where the type has them.
    sizes = {0, 1, normal - 1, normal, one - 1, one, one + 1, largest, largest + 1, largest + 2}
    sizes |= {top - 1, *patterns(*_FLOATS)}
    bits = {(size % top) | sign for size in sizes for sign in (0, top)}
    return from_bits(tuple(sorted({*bits, *patterns(*_POSITIVE_FLOATS)})), dtype)


def ordinary_values(rng: np.random.Generator, dtype: DType, count: int) -> NDArray[Any]:
    """Finite values of modest size, with which long sums stay finite."""
    if dtype.is_float:
        spread = 6 if dtype.bits >= fp16.bits else 3
        scales = 2.0 ** rng.integers(-spread, spread, count)
        return (rng.standard_normal(count) * scales).astype(dtype.dtype)
    return rng.integers(*((0, 2) if dtype is bool_ else (-40, 100)), count).astype(dtype.dtype)


def random_values(rng: np.random.Generator, dtype: DType, count: int) -> NDArray[Any]:
    """A mixture of ordinary values, edge values and random bits."""
    values, kind = ordinary_values(rng, dtype, count), rng.random(count)
    values[kind < 0.3] = rng.choice(edge_values(dtype), count)[kind < 0.3]
    if dtype is not bool_:
        noise = np.frombuffer(rng.bytes(count * dtype.itemsize), dtype.dtype)
        values[kind > 0.8] = noise[kind > 0.8]
    return values
