"""Casts of fp6, bf6, fp4, e8m0 and pk_int4, for the host and for kernels on any target.

The IR only moves these types, so the casts are written in the language. Those of the floats give
the bits of gfx950's `v_cvt_scalef32_*`.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from cktile_common import lang
from cktile_common.base.errors import KernelError
from cktile_common.hardware import dtypes as dt
from cktile_common.hardware.dtypes import DType, DTypeLike, as_dtype
from cktile_common.hardware.float_formats import FloatFormat
from cktile_common.hardware.matrix import NAN_SCALE, SCALE_BIAS
from cktile_common.lang import bit_cast, cast, elementwise, where
from cktile_common.lang.elementwise import Operand
from cktile_common.lang.float8 import magnitude_of, rounded_code

_FP32 = FloatFormat(dt.fp32)


def encode(x: Any, dtype: DType) -> Any:
    """`x` is an fp32; or for pk_int4, an int32 whose low bits are kept."""
    bits = bit_cast(dt.int32, x)
    if dtype is dt.pk_int4:
        code = bits & 0xF
    elif dtype is dt.e8m0:
        code = (bits >> _FP32.fraction_bits) & 0xFF
    else:
        form = FloatFormat(dtype)
        largest = int(np.float32(dtype.finfo.max).view(np.int32))
        size = lang.min(bits & 0x7FFFFFFF, largest)  # NaNs lie above it too.
        code = rounded_code(size, None, _FP32, form) | ((bits >> 31) & form.sign_bit)
    return bit_cast(dtype, cast(dt.uint8, code))


def decode(x: lang.Value) -> Any:
    """Its exact value, as an fp32 or an int32."""
    code, form = cast(dt.int32, bit_cast(dt.uint8, x)), FloatFormat(x.dtype)
    if x.dtype is dt.pk_int4:
        return ((code & 0xF) ^ 8) - 8
    if x.dtype is dt.e8m0:  # Its least value is a subnormal fp32.
        bits = lang.max(code << _FP32.fraction_bits, 1 << (_FP32.fraction_bits - 1))
        return where(code == NAN_SCALE, lang.nan, bit_cast(dt.fp32, bits))
    size = magnitude_of(code & (form.sign_bit - 1), form)
    return where((code & form.sign_bit) != 0, -size, size)


def scaled_type_convert(dtype: DTypeLike, x: Operand, scale: Operand) -> Any:
    """CK's cast with a block's scale: to a float of 8 bits or fewer it divides, and from one it
    multiplies. `scale` is an e8m0, or a float of which only the exponent counts."""
    return _scaled(x, scale, dtype=as_dtype(dtype))


def _is_small_float(dtype: DType) -> bool:
    return dtype.is_float8 or (dtype.is_float and dtype.is_sub_byte)


@elementwise
def _scaled(x: Any, scale: Any, *, dtype: DType) -> Any:
    source, scale_type = (as_dtype(getattr(each, "dtype", type(each))) for each in (x, scale))
    narrows = _is_small_float(dtype)
    if narrows == _is_small_float(source) or not dtype.is_float:
        raise KernelError(
            f"a scaled cast is between a float of 8 bits or fewer and a wider one, not from "
            f"{source} to {dtype}"
        )
    if scale_type is dt.uint8:
        raise KernelError("a scale's byte is no number yet. Pass ck.bit_cast(ck.e8m0, scale)")
    byte = cast(dt.int32, bit_cast(dt.uint8, cast(dt.e8m0, scale)))
    wide = cast(dt.fp32, x)
    with np.errstate(all="ignore"):
        scaled = lang.ldexp(wide, SCALE_BIAS - byte if narrows else byte - SCALE_BIAS)
    signed_nan = bit_cast(dt.fp32, bit_cast(dt.int32, wide) | 0x7FC00000)
    return cast(dtype, where((byte == NAN_SCALE) | lang.isnan(wide), signed_nan, scaled))
