"""The sine and the cosine, of any fp32, in IEEE and integer operations that never branch."""

from __future__ import annotations

import functools
import math
from typing import Any

from cktile_common import lang
from cktile_common.hardware import dtypes as dt
from cktile_common.lang import bit_cast, cast, fma, where
from cktile_common.lang.elementary import SIGN_BIT, define, polynomial

_SIN = (-0.16666655, 0.008332189, -0.00019518292)
"""(sin(r) - r) / r**3, in r**2, for |r| <= pi / 4."""
_COS = (0.041666646, -0.0013887311, 2.4432557e-05)
"""(cos(r) - 1 + r**2 / 2) / r**4, likewise."""
_TWO_OVER_PI = (
    *(0xFE5163AB, 0x3C439041, 0xDB629599, 0xF534DDC0),
    *(0xFC2757D1, 0x4E441529, 0xA2F9836E, 0),
)
"""2**224 * 2 / pi, in words from the lowest."""
_LEAST_REDUCED = 0.75
_FRACTION_BITS = 62


def _quarter_turns(size: Any) -> Any:
    """size * 2 / pi modulo 4, as a uint64 with `_FRACTION_BITS` (Payne and Hanek's reduction).

    The size is a 24-bit integer times a power of two. That power says which 96 bits of 2 / pi
    matter: higher ones add whole turns, and lower ones next to nothing.
    """
    bits = bit_cast(dt.uint32, size)
    integer = cast(dt.uint64, (bits & 0x7FFFFF) | 0x800000)
    dropped = 280 - (bits >> 23)
    first, shift = dropped >> 5, cast(dt.uint64, dropped & 31)

    def word(index: int) -> Any:
        chosen = cast(dt.uint32, _TWO_OVER_PI[index])
        for start in range(1, 5):
            chosen = where(first == start, cast(dt.uint32, _TWO_OVER_PI[start + index]), chosen)
        return cast(dt.uint64, chosen)

    words = [word(index) for index in range(4)]
    low, middle, high = (
        (((words[i + 1] << 32) | words[i]) >> shift) & 0xFFFFFFFF for i in range(3)
    )
    return integer * ((high << 32) | middle) + ((integer * low) >> 32)


def _sine(x: Any, is_cosine: bool) -> Any:
    size = abs(x)
    is_small = size < _LEAST_REDUCED
    turns = _quarter_turns(lang.max(size, _LEAST_REDUCED))
    nearest = cast(dt.uint32, (turns + (1 << (_FRACTION_BITS - 1))) >> _FRACTION_BITS)
    # Shifting the whole quarters out leaves the signed distance to the nearest one.
    rest = cast(dt.fp64, cast(dt.int64, turns << 2)) * (math.pi / 2 / 2**64)
    r = where(is_small, size, cast(dt.fp32, rest))
    quadrant = where(is_small, cast(dt.uint32, 0), nearest) + int(is_cosine)

    square = r * r
    sine = fma(r * square, polynomial(square, _SIN), r)
    cosine = fma(square, polynomial(square, (-0.5, *_COS)), 1.0)
    sign = (quadrant << 30) if is_cosine else (quadrant << 30) ^ bit_cast(dt.uint32, x)
    bits = bit_cast(dt.uint32, where((quadrant & 1) == 0, sine, cosine)) ^ (sign & SIGN_BIT)
    return where(size < lang.inf, bit_cast(dt.fp32, bits), x - x)


sin = define("sin", "The sine", functools.partial(_sine, is_cosine=False))
cos = define("cos", "The cosine", functools.partial(_sine, is_cosine=True))
