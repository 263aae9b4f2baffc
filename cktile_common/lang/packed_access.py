"""Loads and stores of packed 4-bit and 6-bit elements, in terms of those of their bytes."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from cktile_common.base.errors import KernelError
from cktile_common.hardware import dtypes as dt
from cktile_common.hardware.dtypes import DType
from cktile_common.hardware.targets import MAX_ACCESS_BYTES
from cktile_common.ir.builder import check_vector_length
from cktile_common.ir.constants import integer_of
from cktile_common.lang.arithmetic import integers
from cktile_common.lang.casts import as_condition, bit_cast, cast
from cktile_common.lang.debugging import device_assert
from cktile_common.lang.packing import pack, unpack
from cktile_common.lang.value import Value, as_scalar, as_value, static_int
from cktile_common.lang.vectors import concat


def _split(dtype: DType, offset: Any) -> tuple[Value, Value]:
    """The first byte of an element's group, and the element's place in that group."""
    index = as_scalar(integers("an offset", offset)[0], "an offset")
    groups = index >> (dtype.packed_size.bit_length() - 1)
    return groups * dtype.packed_bytes(dtype.packed_size), index & (dtype.packed_size - 1)


def byte_offset(dtype: DType, offset: Any, valid: Any = True) -> Value:
    """Of an element that has to start a byte."""
    start, place = _split(dtype, offset)
    rule = (
        f"packed {dtype} is addressed in whole bytes, so this offset must be a multiple of "
        f"{dtype.packed_size}"
    )
    known = integer_of(place.op)
    if known is None or (known and valid is not True):
        device_assert((place == 0) | ~as_condition(valid), rule)
    elif known:
        raise KernelError(rule)
    return start


def _pieces(size: int) -> list[tuple[int, int]]:
    """Equal accesses, which are aligned wherever vectors of `size` bytes lie end to end."""
    length = math.gcd(size, MAX_ACCESS_BYTES)
    return [(start, length) for start in range(0, size, length)]


def _element(dtype: DType, offset: Any, read: Callable[[Value, int], Value]) -> Value:
    start, place = _split(dtype, offset)
    first_bit = cast(dt.int32, place) * dtype.bits
    bits = cast(dt.int32, read(start + (first_bit >> 3), 1))
    if 8 % dtype.bits:  # It may end in the next byte.
        bits |= cast(dt.int32, read(start + ((first_bit + dtype.bits - 1) >> 3), 1)) << 8
    code = (bits >> (first_bit & 7)) & ((1 << dtype.bits) - 1)
    return as_value(bit_cast(dtype, cast(dt.uint8, code)))


def load_packed(
    dtype: DType, offset: Any, count: int, valid: Any, read: Callable[[Value, int], Value]
) -> Value:
    """`read(offset, count)` loads bytes. Elements that fill no whole bytes come one by one."""
    count = check_vector_length(static_int(count, "the number of elements"))
    if count % dtype.packed_size:
        return concat([_element(dtype, offset + index, read) for index in range(count)])
    start = byte_offset(dtype, offset, valid)
    data = concat([read(start + at, length) for at, length in _pieces(dtype.packed_bytes(count))])
    return as_value(unpack(data, dtype))


def store_packed(
    dtype: DType, offset: Any, x: Any, valid: Any, write: Callable[[Value, Value], None]
) -> None:
    """`write(offset, vector)` stores bytes."""
    value = as_value(cast(dtype, x))
    if len(value) % dtype.packed_size:
        raise KernelError(
            f"packed {dtype} is stored in whole bytes, so {dtype.packed_size} elements at a time, "
            f"not {len(value)}. Give each thread neighbouring elements, and a view a vector_length"
        )
    start, data = byte_offset(dtype, offset, valid), pack(value)
    for at, length in _pieces(len(data)):
        write(start + at, data[at : at + length])
