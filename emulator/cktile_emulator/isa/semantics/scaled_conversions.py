"""What `v_cvt_scalef32_*` makes of one element. Only the exponent field of its scale counts."""

from __future__ import annotations

from cktile_common.hardware.dtypes import DType, fp32
from cktile_common.hardware.matrix import NAN_SCALE, SCALE_BIAS
from cktile_common.hardware.targets import FP16_OVFL_BIT
from cktile_emulator.native import Vec, f32, maximum, minimum, select, u32
from cktile_emulator.numerics import casts
from cktile_emulator.numerics.formats import NativeFormat, scale_factor

_NAN_BITS = 0xFFC00000


def _mode_bit(mode: Vec, place: int) -> Vec:
    return ((mode >> place) & 1) != 0


def _flushed(bits: Vec, dtype: DType, mode: Vec, *, is_result: bool) -> Vec:
    """Each width has two MODE bits, which let subnormals in and out."""
    form = NativeFormat(dtype)
    is_kept = _mode_bit(mode, (4 if dtype is fp32 else 6) + is_result)
    is_subnormal = (bits & (form.sign_bit - 1)) < (1 << form.fraction_bits)
    return select(is_subnormal, select(is_kept, bits, bits & form.sign_bit), bits)


def widened(code: Vec, scale: Vec, source: DType, result: DType, mode: Vec) -> Vec:
    """The bits of the small float `code` times the scale."""
    field = (scale >> 23) & 0xFF
    value = casts.widen(code, source) * scale_factor(field)
    bits = select((value != value) | (field == NAN_SCALE), _NAN_BITS, value.view(u32))
    if result is not fp32:
        plain, saturated = (casts.narrow(bits.view(f32), result, saturate=s) for s in (False, True))
        bits = select(_mode_bit(mode, FP16_OVFL_BIT), saturated, plain)
    return _flushed(bits, result, mode, is_result=True)


def _rounded_at_random(value: Vec, random: Vec, form: NativeFormat) -> Vec:
    """The code of the magnitude: the top bits of `random` are added below its last bit."""
    size, lowest_field = value.view(u32) & 0x7FFFFFFF, 127 + form.min_exponent
    field = maximum(minimum(size >> 23, lowest_field), 1)
    # A result below the normal range shows its implicit one, and loses a bit per binade.
    aligned = (size - ((field - 1) << 23)) >> minimum(lowest_field - field, 31)
    dropped = 23 - form.fraction_bits
    return (aligned + (random >> (32 - dropped))) >> dropped


def narrowed(
    bits: Vec, scale: Vec, random: Vec | None, source: DType, result: DType, mode: Vec
) -> Vec:
    """The code of the float `bits` divided by the scale."""
    form, field = NativeFormat(result), (scale >> 23) & 0xFF
    given = casts.widen(_flushed(bits, source, mode, is_result=False), source)
    value = given * scale_factor(2 * SCALE_BIAS - minimum(field, 2 * SCALE_BIAS))
    if random is None:
        code = casts.nearest_code(value, form)
    else:
        code = _rounded_at_random(value, random, form)
    sign = (bits >> (source.bits - result.bits)) & form.sign_bit
    is_nan = (given != given) | (field == NAN_SCALE)
    if not form.has_nan:
        return select(is_nan, form.largest_code, minimum(code, form.largest_code)) | sign
    limit = form.overflow_code - _mode_bit(mode, FP16_OVFL_BIT).to(u32)
    return select(is_nan, 0xFE if form.has_infinity else 0xFF, minimum(code, limit) | sign)
