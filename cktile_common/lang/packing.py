"""Elements of 4 or 6 bits, to and from the bytes that they share in memory and in registers."""

from __future__ import annotations

import functools
import math
import operator
from typing import Any

import numpy as np

from cktile_common.base.errors import Error, InputError, KernelError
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


def _check_packable(dtype: DType, count: int, error: type[Error]) -> None:
    if not dtype.is_sub_byte:
        names = ", ".join(str(each) for each in dt.CODED if each.is_sub_byte)
        raise error(f"only {names} are packed, not {dtype}")
    if count % dtype.packed_size:
        raise error(
            f"{count} elements of {dtype} do not fill whole bytes. Pad them to a multiple of "
            f"{dtype.packed_size}"
        )


def _count_in(held: DType, length: int, element: DType, error: type[Error]) -> int:
    """How many packed elements `length` integers hold."""
    _check_packable(element, 0, error)
    if held not in dt.INTEGERS:
        raise error(f"packed elements come as integers such as uint8, not as {held}")
    count, rest = divmod(length * held.bits, element.bits)
    if rest:
        size = length * held.itemsize
        raise error(f"{size} bytes are no whole number of {element}, of which 3 bytes hold 4")
    return count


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
    if isinstance(x, Elementwise):
        value = as_value(x)
        _check_packable(value.dtype, len(value), KernelError)
        return _regrouped(bit_cast(dt.uint8, value), value.dtype.bits, 8)
    array = _last(as_array(x, "what is packed"), axis)
    _check_packable(dtype := as_dtype(array.dtype), array.shape[-1], InputError)
    return np.ascontiguousarray(np.moveaxis(pack_codes(array.view(np.uint8), dtype.bits), -1, axis))


def unpack(x: Operand, dtype: DTypeLike, axis: int = -1) -> Any:
    """The elements of `dtype` that `pack` made these integers of."""
    element = as_dtype(dtype)
    if isinstance(x, Elementwise):
        value = as_value(x)
        _count_in(value.dtype, len(value), element, KernelError)
        return bit_cast(element, _regrouped(bit_cast(dt.uint8, value), 8, element.bits))
    array = _last(as_array(x, "what is unpacked"), axis)
    count = _count_in(as_dtype(array.dtype), array.shape[-1], element, InputError)
    codes = unpack_codes(np.ascontiguousarray(array).view(np.uint8), element.bits, count)
    return np.ascontiguousarray(np.moveaxis(codes.view(element.dtype), -1, axis))
