"""CK's software casts to and from the 8-bit floats, for the host and for kernels on any target.

They differ from the hardware's converts: overflow is judged before rounding, infinity counts as
overflow, and stochastic rounding uses the low bits of the random word.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from cktile_common import lang
from cktile_common.base.errors import KernelError
from cktile_common.hardware import dtypes as dt
from cktile_common.hardware.dtypes import DType, DTypeLike, as_dtype, unsigned_of
from cktile_common.hardware.float_formats import FloatFormat
from cktile_common.lang import bit_cast, cast, elementwise, where
from cktile_common.lang.elementwise import Operand
from cktile_common.lang.value import is_literal


def _pattern(number: float, dtype: DType) -> int:
    return int(np.array(number, dtype.dtype).view(unsigned_of(dtype).dtype))


def _float8(spec: Any) -> DType:
    dtype = as_dtype(spec)
    if not dtype.is_float8:
        names = ", ".join(map(str, dt.FLOAT8S))
        raise KernelError(f"dtype names the 8-bit type (fp8, bf8, {names}), and cannot be {dtype}")
    return dtype


def _source_bits(x: Any) -> tuple[Any, DType]:
    """The uint32 pattern of an fp16, or of anything else as fp32, and which of them it is."""
    given = x.dtype.type if isinstance(x, np.ndarray) else getattr(x, "dtype", None)
    source = dt.fp16 if dt.fp16 == given else dt.fp32
    return cast(dt.uint32, bit_cast(unsigned_of(source), cast(source, x))), source


def cast_to_f8(
    x: Operand, dtype: DTypeLike, *, clip: bool = True, rng: Operand | None = None
) -> Any:
    """CK's software cast of fp32 or fp16 to the 8-bit `dtype`. Other types go through fp32.

    It rounds to nearest even, or stochastically with the 32-bit random words `rng`. A magnitude
    above the largest value gives the largest with `clip`, and otherwise infinity or NaN.
    """
    if rng is not None and lang.is_static((x, rng)):
        words = np.asarray(rng)
        fitting = all(
            1 in pair or pair[0] == pair[1]
            for pair in zip(words.shape[::-1], np.shape(x)[::-1], strict=False)
        )
        if words.dtype.kind not in "iu" or not fitting:
            raise KernelError(
                f"rng is one 32-bit random word, or one per element of the shape {np.shape(x)}, "
                f"not {words.dtype} of shape {words.shape}"
            )
    return _encode(x, rng, dtype=_float8(dtype), clip=clip)


@elementwise
def _encode(x: Any, rng: Any, *, dtype: DType, clip: bool) -> Any:
    bits, source_type = _source_bits(x)
    source, target = FloatFormat(source_type), FloatFormat(dtype)
    size = cast(dt.int32, bits & (source.sign_bit - 1))
    sign = cast(dt.int32, (bits >> (source_type.bits - 8)) & target.sign_bit)
    largest = _pattern(float(dtype.finfo.max), source_type)
    code = rounded_code(lang.min(size, largest), rng, source, target)
    if not clip:
        code = where(size > largest, target.overflow_code, code)
    code = where(
        size > source.overflow_code, 0x7F if not target.negative_zero_is_nan else 0x80, code
    )
    code = code | sign if not target.negative_zero_is_nan else where(code == 0, 0, code | sign)
    return bit_cast(dtype, cast(dt.uint8, code))


def rounded_code(size: Any, rng: Any, source: FloatFormat, target: FloatFormat) -> Any:
    """The code for a magnitude that does not overflow."""
    field = size >> source.fraction_bits
    significand = size - ((lang.max(field, 1) - 1) << source.fraction_bits)
    if target.bias > source.bias:  # The least binade of E5M2 FNUZ is subnormal in fp16.
        significand = where(field == 0, significand << 1, significand)
    else:
        field = lang.max(field, 1)
    field = field + (target.bias - source.bias)
    dropped = source.fraction_bits - target.fraction_bits
    # Below the normal range there is more to drop. Past this many bits, nothing is left.
    vanishes = target.fraction_bits + 2
    extra = lang.clamp(1 - field, 0, vanishes)
    if rng is None:
        shift = extra + dropped
        kept = (significand + (1 << (shift - 1)) - 1 + ((significand >> shift) & 1)) >> shift
    else:
        noise = cast(dt.int32, cast(dt.uint32, rng) & ((1 << dropped) - 1))
        kept = where(extra == vanishes, 0, ((significand >> extra) + noise) >> dropped)
    return ((lang.max(field, 1) - 1) << target.fraction_bits) + kept


def cast_from_f8(
    x: Operand, dtype: DTypeLike, *, clip: bool = True, out_dtype: DTypeLike = dt.fp32
) -> Any:
    """CK's exact software cast from the 8-bit `dtype` to fp32 or fp16.

    `x` has that type, or holds its codes as integers. NaN becomes a signalling NaN. With `clip`,
    the infinities of `bf8_ocp` become its largest values.
    """
    result = as_dtype(out_dtype)
    if result not in (dt.fp32, dt.fp16):
        raise KernelError(f"cast_from_f8 gives fp32 or fp16, not {result}. Cast its result")
    return _decode(x, dtype=_float8(dtype), clip=clip, result=result)


def _codes(x: Any, dtype: DType) -> Any:
    if not isinstance(x, lang.Value):
        x = np.asarray(x)[()]
    given = as_dtype(x.dtype)
    if given is dtype:
        return cast(dt.int32, bit_cast(dt.uint8, x))
    if not given.is_integer:
        raise KernelError(f"cast_from_f8 got {given}, and needs {dtype} or its codes as integers")
    if is_literal(x) and np.any((x < -128) | (x > 255)):
        raise KernelError(f"a code of {dtype} has 8 bits, and {np.abs(x).max()} needs more")
    return cast(dt.int32, x) & 0xFF


def magnitude_of(size: Any, source: FloatFormat) -> Any:
    """The fp32 that the int32 code of a finite magnitude stands for."""
    wide = FloatFormat(dt.fp32)
    subnormal = cast(dt.fp32, size) * 2.0 ** (1 - source.bias - source.fraction_bits)
    rebiased = size + ((wide.bias - source.bias) << source.fraction_bits)
    normal = bit_cast(
        dt.fp32, cast(dt.int32, rebiased << (wide.fraction_bits - source.fraction_bits))
    )
    return where(size < (1 << source.fraction_bits), subnormal, normal)


@elementwise
def _decode(x: Any, *, dtype: DType, clip: bool, result: DType) -> Any:
    source, code = FloatFormat(dtype), _codes(x, dtype)
    value = magnitude_of(lang.min(code & 0x7F, source.largest_code), source)
    if source.has_infinity and not clip:
        value = where((code & 0x7F) == source.overflow_code, np.float32(np.inf), value)
    value = cast(result, where(code > 0x7F, -value, value))
    if not source.negative_zero_is_nan:
        is_nan = (code & 0x7F) > source.largest_code + source.has_infinity
    else:
        is_nan = code == source.sign_bit
    raw = unsigned_of(result)
    signalling = raw.dtype.type(FloatFormat(result).overflow_code + 1)
    return bit_cast(result, where(is_nan, signalling, bit_cast(raw, value)))


@elementwise
def _prand(id: Any, x: Any, seed: Any) -> Any:
    bits, _ = _source_bits(x)
    half = (bits ^ (bits >> 16)) & 0xFFFF
    turned = ((half & 31) << 11) | (half >> 5)
    with np.errstate(over="ignore"):
        mixed = (turned * 0x7000149) ^ 0x13371337 ^ (cast(dt.uint32, id) * 229791)
    return mixed ^ cast(dt.uint32, seed)


def prand_generator(id: Operand, x: Operand, seed: Operand = 42) -> Any:
    """The uint32 that CK's `prand_generator_t` makes of an id and an fp32 or fp16 value.

    CK's own stochastic cast takes an address for `id`, so it cannot be reproduced. Use an
    element's index.
    """
    return _prand(id, x, seed)
