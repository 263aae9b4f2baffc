"""Index arithmetic that works alike on Python ints, numpy arrays and traced values."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np

from cktile_common.base.errors import KernelError
from cktile_common.layout.tracing import tracer

Index: TypeAlias = Any
"""An int, an array of ints, a traced integer or a `Stepped`."""


class RuntimeInt(int):
    """A host int that layouts treat as unknown at compile time. Arithmetic keeps the mark."""

    __ck_runtime__ = True

    def __repr__(self) -> str:
        return f"runtime({int(self)})"

    def __str__(self) -> str:
        return str(int(self))


def _keeping_the_mark(name: str) -> Callable[..., Any]:
    def method(*operands: Any) -> Any:
        result = getattr(int, name)(*operands)
        return result if result is NotImplemented else RuntimeInt(result)

    return method


for _name in ("add", "sub", "mul", "floordiv", "mod"):
    for _method in (f"__{_name}__", f"__r{_name}__"):
        setattr(RuntimeInt, _method, _keeping_the_mark(_method))


def runtime(value: Any) -> Any:
    """Mark a host int, or each int of a sequence, as a run-time number: CK's `index_t`.

    A plain int is static, like CK's `number<>`. The difference shows in vector guarantees.
    """
    if isinstance(value, (tuple, list)):
        return tuple(runtime(entry) for entry in value)
    value = as_index(value, "the argument of runtime()")
    return RuntimeInt(value) if isinstance(value, int) else value


def is_constant(value: Index) -> bool:
    """Whether this is a compile-time int."""
    return isinstance(value, int) and not isinstance(value, RuntimeInt)


def as_index(value: Any, what: str) -> Index:
    """`value` as an index, or an error that calls it `what`."""
    if isinstance(value, np.integer):
        return int(value)
    if isinstance(value, np.ndarray) and value.dtype.kind in "iu":
        return value.astype(np.int64)
    if isinstance(value, (int, Stepped)):
        return value
    if (traced := tracer().as_index(value)) is not None:
        return traced
    raise KernelError(f"{what} must be an integer, not {value!r}")


def as_indices(values: Any, what: str, count: int | None = None) -> tuple[Index, ...]:
    """`values` as a tuple of indices, `count` of them if that is given."""
    if not isinstance(values, Iterable) or isinstance(values, str) or tracer().is_traced(values):
        raise KernelError(f"{what} must be a tuple of integers, one per dimension, not {values!r}")
    found = tuple(as_index(value, f"each entry of {what}") for value in values)
    if count is not None and len(found) != count:
        raise KernelError(f"{what} must have {count} entries, one per dimension, not {len(found)}")
    return found


def as_constants(values: Any, what: str, count: int | None = None) -> tuple[int, ...]:
    """`values` as a tuple of compile-time ints."""
    found = as_indices(values, what, count)
    if not all(isinstance(value, int) for value in found):
        raise KernelError(
            f"{what} must be known at compile time; use ints or keyword-only kernel parameters"
        )
    return tuple(int(value) for value in found)


def product(values: Iterable[Index]) -> Index:
    result: Index = 1
    for value in values:
        result = result * value
    return result


def _sum(a: Index, b: Index) -> Index:
    """a + b. A static part past int32 wraps in the kernel, where the overflow check sees it."""
    for static, traced in ((a, b), (b, a)):
        if isinstance(static, int) and (total := tracer().add_static(traced, static)) is not None:
            return total
    return a + b


def dot(left: Iterable[Index], right: Iterable[Index]) -> Index:
    result: Index = 0
    for a, b in zip(left, right, strict=True):
        result = _sum(result, a * b)
    return result


def add_indices(left: Iterable[Index], right: Iterable[Index]) -> tuple[Index, ...]:
    return tuple(a + b for a, b in zip(left, right, strict=True))


def flatten(digits: Sequence[Index], lengths: Sequence[Index]) -> Index:
    """The row-major number of `digits`."""
    result: Index = digits[0] if digits else 0
    for digit, length in zip(digits[1:], lengths[1:], strict=True):
        result = _sum(result * length, digit)
    return result


def unflatten(number: Index, lengths: Sequence[Index]) -> tuple[Index, ...]:
    """The row-major digits of `number`. The first is not wrapped."""
    digits = []
    for length in reversed(lengths[1:]):
        number, digit = divide(number, length)
        digits.append(digit)
    return (number, *reversed(digits)) if lengths else ()


def divide(value: Index, divisor: Index) -> tuple[Index, Index]:
    """Quotient and remainder, truncating as C++ does."""
    if isinstance(value, Stepped):
        return divmod(value, divisor)
    return tracer().divide(value, divisor)


def all_of(conditions: Iterable[Any]) -> Any:
    result: Any = True
    for condition in conditions:
        if result is True:
            result = condition
        elif condition is not True:
            result = result & condition
    return result


class Stepped:
    """`shared + step`, kept apart for as long as the arithmetic allows.

    The accesses of a window differ only by constant steps. Carrying the step through a descriptor
    makes the rest a common subexpression, so a thread computes it once for all of its accesses.
    """

    __slots__ = ("shared", "step")

    def __init__(self, shared: Index, step: Index = 0) -> None:
        self.shared, self.step = shared, step

    def __add__(self, other: Index) -> Stepped:
        if isinstance(other, Stepped):
            return Stepped(self.shared + other.shared, self.step + other.step)
        if isinstance(other, int):
            return Stepped(self.shared, self.step + other)
        return Stepped(self.shared + other, self.step)

    __radd__ = __add__

    def __sub__(self, other: Index) -> Stepped:
        return self + -other

    def __mul__(self, factor: Index) -> Stepped:
        return Stepped(self.shared * factor, self.step * factor)

    def __divmod__(self, divisor: Index) -> tuple[Stepped, Stepped]:
        if not (isinstance(divisor, int) and isinstance(self.step, int)):
            quotient, remainder = divide(joined(self), divisor)
            return Stepped(quotient), Stepped(remainder)
        # Flooring is a shift and a mask. It differs from C++ only at indices outside the tensor.
        carry, rest = divmod(self.step, divisor)
        value = self.shared + rest
        return Stepped(value // divisor, carry), Stepped(value % divisor)

    def __xor__(self, other: Index) -> Stepped:
        return Stepped(joined(self) ^ joined(other))

    def __lt__(self, bound: Index) -> Any:
        return self.shared < bound - self.step

    def __ge__(self, bound: Index) -> Any:
        return self.shared >= bound - self.step


def joined(value: Index) -> Index:
    """`value` as one number."""
    return value.shared + value.step if isinstance(value, Stepped) else value
