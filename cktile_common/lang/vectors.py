"""Short per-lane vectors: their types, and ways to build them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from cktile_common.base.errors import KernelError
from cktile_common.hardware.dtypes import DType, DTypeLike, as_dtype
from cktile_common.ir.builder import check_vector_length
from cktile_common.lang.casts import cast, unify
from cktile_common.lang.value import Value, as_value, pick, static_int


def concat(*parts: Any) -> Value:
    """Scalars and vectors, or one list of them, laid end to end in one vector."""
    if len(parts) == 1 and not isinstance(parts[0], Value) and hasattr(parts[0], "__iter__"):
        parts = tuple(parts[0])
    check_vector_length(len(parts))
    return pick([(value, index) for value in unify(parts) for index in range(len(value))])


def splat(x: Any, length: int) -> Value:
    """A vector of `length` elements: `x` itself if it is one, or copies of a scalar."""
    value = as_value(x)
    if len(value) == check_vector_length(length):
        return value
    if len(value) != 1:
        raise KernelError(f"expected {length} elements or one, not {len(value)}")
    return value[[0] * length]


@dataclass(frozen=True)
class VectorType:
    """CK's `ext_vector_t`. Call it with nothing (zeros), one value, or one value per element."""

    element: DType
    length: int

    def __call__(self, *elements: Any) -> Value:
        if len(elements) == 1 and isinstance(elements[0], tuple | list):
            elements = tuple(elements[0])
        return splat(concat([cast(self.element, x) for x in elements or (0,)]), self.length)

    def __repr__(self) -> str:
        return f"{self.element}x{self.length}"


def ext_vector(dtype: DTypeLike, length: int) -> VectorType:
    """The type of `length` elements per lane. It builds vectors, and bit_cast takes it."""
    return VectorType(as_dtype(dtype), check_vector_length(static_int(length, "a vector's length")))
