"""Elements of 4 or 6 bits, to and from the bytes that they share in memory and in registers."""

from __future__ import annotations

import functools
import math
import operator
from typing import Any

import numpy as np

from cktile_common.base.errors import InputError, KernelError
from cktile_common.hardware import dtypes as dt
from cktile_common.hardware.dtypes import DType, DTypeLike, as_dtype
from cktile_common.hardware.packing import pack_codes, unpack_codes
from cktile_common.lang.casts import bit_cast
from cktile_common.lang.elementwise import Elementwise, Operand
from cktile_common.lang.value import Value, as_value, pick
from cktile_common.runtime.arguments import as_array

_EVERY_BYTE = 0x01010101


def _regrouped(fields: Value, bits: int, new_bits: int) -> Value:
    """The same string of bits, cut anew. Each field lies in a uint8 of its own.

    The pattern repeats after a few fields, so each operation on a uint32 serves four repeats.
    Packing what was unpacked then moves no byte, and a compiler folds the rest away.
    """
    period = math.lcm(bits, new_bits)
    stride, repeats = period // bits, len(fields) * bits // period
    padded = [min(repeat, repeats - 1) for repeat in range(repeats + -repeats % 4)]
    columns = [
        bit_cast(dt.uint32, fields[[repeat * stride + place for repeat in padded]])
        for place in range(stride)
    ]
    results = []
    for start in range(0, period, new_bits):
        parts = []
        for place, column in enumerate(columns):
            shift = place * bits - start
            low, high = max(shift, 0), min(shift + bits, new_bits)
            if low < high:
                moved = column << shift if shift > 0 else column >> -shift if shift else column
                parts.append(moved & (((1 << high) - (1 << low)) * _EVERY_BYTE))
        results.append(bit_cast(dt.uint8, functools.reduce(operator.or_, parts)))
    return pick([(result, repeat) for repeat in range(repeats) for result in results])


def _sub_byte(dtype: DType, error: type[KernelError | InputError]) -> DType:
    if not dtype.is_sub_byte:
        names = ", ".join(str(each) for each in dt.CODED if each.is_sub_byte)
        raise error(f"only {names} are packed, not {dtype}")
    return dtype


def _last(array: Any, axis: int) -> Any:
    if not isinstance(array, np.ndarray):
        raise InputError(
            "arrays are packed and unpacked on the host: pass a copy there, as x.cpu()"
        )
    try:
        return np.moveaxis(array, operator.index(axis), -1)
    except (TypeError, np.exceptions.AxisError):
        raise InputError(f"an array of shape {array.shape} has no axis {axis!r}") from None


def pack(x: Operand, axis: int = -1) -> Any:
    """fp4, fp6, bf6 or pk_int4 elements as uint8: one little-endian string of bits along `axis`.

    It takes a host array or a lane's vector. The elements must fill whole bytes.
    """
    is_traced = isinstance(x, Elementwise)
    error = KernelError if is_traced else InputError
    given = as_value(x) if is_traced else _last(as_array(x, "what is packed"), axis)
    dtype = _sub_byte(as_dtype(given.dtype), error)
    count = len(given) if is_traced else np.shape(given)[-1]
    if count % dtype.packed_size:
        raise error(
            f"{count} elements of {dtype} do not fill whole bytes. Pad them to a multiple of "
            f"{dtype.packed_size}"
        )
    codes = bit_cast(dt.uint8, given) if is_traced else np.asarray(given).view(np.uint8)
    if is_traced:
        return _regrouped(codes, dtype.bits, 8)
    return np.ascontiguousarray(np.moveaxis(pack_codes(codes, dtype.bits), -1, axis))


def unpack(x: Operand, dtype: DTypeLike, axis: int = -1) -> Any:
    """The elements of `dtype` that `pack` made these integers of."""
    is_traced = isinstance(x, Elementwise)
    error = KernelError if is_traced else InputError
    element = _sub_byte(as_dtype(dtype), error)
    given = as_value(x) if is_traced else _last(as_array(x, "what is unpacked"), axis)
    if (held := as_dtype(given.dtype)) not in dt.INTEGERS:
        raise error(f"packed elements come as integers such as uint8, not as {held}")
    data = bit_cast(dt.uint8, given) if is_traced else np.ascontiguousarray(given).view(np.uint8)
    size = len(data) if is_traced else data.shape[-1]
    count, rest = divmod(8 * size, element.bits)
    if rest:
        raise error(f"{size} bytes are no whole number of {element}, of which 3 bytes hold 4")
    if is_traced:
        return bit_cast(element, _regrouped(data, 8, element.bits))
    codes = unpack_codes(data, element.bits, count).view(element.dtype)
    return np.ascontiguousarray(np.moveaxis(codes, -1, axis))
