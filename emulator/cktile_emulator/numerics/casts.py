"""The hardware's conversions between f32 and the narrow floats, whose bits sit low in u32 lanes."""

from __future__ import annotations

import math
from typing import Literal

from cktile_common.hardware.dtypes import DType, bf16, fp16
from cktile_emulator.native import (
    Type,
    Vec,
    float_to_half,
    half_to_float,
    maximum,
    minimum,
    select,
    u16,
    u32,
)
from cktile_emulator.numerics.formats import NativeFormat


def widen(bits: Vec, dtype: DType) -> Vec:
    """The exact f32 value. Bits above the type's width are ignored."""
    return NativeFormat(dtype).value(bits.to(Type("u", 8 * dtype.itemsize)))


def _drop_to_nearest_even(bits: Vec, count: int) -> Vec:
    return (bits + (1 << (count - 1)) - 1 + ((bits >> count) & 1)) >> count


def nearest_code(value: Vec, form: NativeFormat) -> Vec:
    """Of the magnitude of an f32, in a format of 8 bits or fewer. It may be beyond the largest."""
    rebiased = (value.view(u32) & 0x7FFFFFFF) - ((127 - form.bias) << 23)
    normal = _drop_to_nearest_even(rebiased, 23 - form.fraction_bits)
    # Adding this leaves a float whose last place is that of the format's subnormals.
    magic = value.type(2.0 ** (form.min_exponent - form.fraction_bits + 23))
    subnormal = (abs(value) + magic).view(u32) - magic.view(u32)
    return select(abs(value) < 2.0**form.min_exponent, subnormal, normal)


def _finish_float8(value: Vec, code: Vec, form: NativeFormat, saturate: bool) -> Vec:
    """Add the sign to a rounded magnitude, and deal with overflow and NaN."""
    sign = (value.view(u32) >> 24) & 0x80
    # In every format, the code after the largest is what overflow gives: infinity, or else NaN.
    code = minimum(code, form.largest_code + (not saturate))
    if form.negative_zero_is_nan:
        return select(value != value, 0x80, select(code == 0, 0, code | sign))
    return select(value != value, 0x7E if form.has_infinity else 0x7F, code) | sign


def narrow(
    value: Vec,
    dtype: DType,
    *,
    rounding: Literal["nearest_even", "toward_zero"] = "nearest_even",
    saturate: bool = False,
) -> Vec:
    """The bits of `value` rounded to `dtype`. Only fp16 can round toward zero.

    `saturate` is MODE.FP16_OVFL: overflow gives the largest number, as does infinity in 8 bits.
    """
    form, bits = NativeFormat(dtype), value.view(u32)
    if rounding == "toward_zero" and dtype is not fp16:
        raise NotImplementedError(f"no instruction rounds toward zero to {dtype}")
    if dtype.is_float8:
        return _finish_float8(value, nearest_code(value, form), form, saturate)
    if dtype is bf16:
        code = select(value != value, (bits >> 16) | 0x40, _drop_to_nearest_even(bits, 16))
    else:
        code = float_to_half(value).to(u32)
    if rounding == "toward_zero":
        code -= (abs(half_to_float(code.to(u16))) > abs(value)).to(u32)
    if saturate:
        code -= (((code & 0x7FFF) == form.largest_code + 1) & (abs(value) < math.inf)).to(u32)
    return code


def narrow_stochastic(value: Vec, random: Vec, dtype: DType, *, saturate: bool = False) -> Vec:
    """`v_cvt_sr_fp8_f32`: add the top bits of `random` to the bits to be dropped, and truncate."""
    form = NativeFormat(dtype)
    size = value.view(u32) & 0x7FFFFFFF
    lowest_field = 127 + form.min_exponent
    field = minimum(size >> 23, lowest_field)
    # A result below the normal range shows its implicit one, and loses a bit more per binade.
    significand = size - ((maximum(field, 1) - 1) << 23)
    dropped = 23 - form.fraction_bits + lowest_field - field
    count = minimum(dropped, 24)
    code = select(dropped > 24, 0, (significand + (random >> (32 - count))) >> count)
    return _finish_float8(value, code, form, saturate)
