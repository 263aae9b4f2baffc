"""Local simplification of pure ops. It never touches float arithmetic or hides an int32 wrap."""

from __future__ import annotations

import bisect
import itertools
import operator
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from cktile_common.hardware import dtypes as dt
from cktile_common.hardware.dtypes import DType
from cktile_common.ir.constants import elements_of, to_bits, wrap
from cktile_common.ir.nodes import Op, Type

if TYPE_CHECKING:
    from cktile_common.ir.builder import Builder


def truncating_quotient(a: int, b: int) -> int:
    return 0 if b == 0 else abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


_INTEGER_RULES: dict[str, Callable[..., int]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "neg": operator.neg,
    "abs": abs,
    "min": min,
    "max": max,
    "div_trunc": truncating_quotient,
    "rem_trunc": lambda a, b: a - b * truncating_quotient(a, b),
    "div_floor": lambda a, b: a // b if b else 0,
    "rem_floor": lambda a, b: a % b if b else a,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "eq": operator.eq,
    "ne": operator.ne,
    "lt": operator.lt,
    "le": operator.le,
    "select": lambda condition, a, b: a if condition else b,
}
_NEUTRAL = {"add": 0, "sub": 0, "or": 0, "xor": 0, "shl": 0, "shr": 0, "and": -1, "mul": 1}
_NEUTRAL |= {"div_trunc": 1, "div_floor": 1}
_COMMUTATIVE = frozenset({"add", "mul", "and", "or", "xor"})


def exact_integer(name: str, arguments: Sequence[int], dtype: DType) -> int | None:
    """An integer op's result before it wraps to `dtype`, or None for any other op."""
    if name in ("shl", "shr"):
        a, count = arguments[0], arguments[1] % dtype.bits
        return a << count if name == "shl" else a >> count
    if name == "not":
        return ~arguments[0]
    if name == "cast":
        return int(arguments[0] != 0) if dtype is dt.bool_ else arguments[0]
    rule = _INTEGER_RULES.get(name)
    return None if rule is None else int(rule(*arguments))


def simplify(
    builder: Builder, name: str, operands: tuple[Op, ...], type_: Type, attrs: dict[str, Any]
) -> Op | None:
    """An op that gives the same result more cheaply, or None."""
    if name == "pick":
        return _simplify_pick(builder, operands, type_, attrs["indices"])
    if name == "bitcast":
        return _simplify_bitcast(builder, operands[0], type_)
    if name == "select":
        condition = _splat(operands[0])
        if condition is not None or operands[1] is operands[2]:
            return builder.broadcast(operands[1 if condition else 2], type_.length)
    if name == "checked_index":
        index, length = map(_splat, operands)
        is_inside = index is not None and length is not None and 0 <= index < length
        return builder.broadcast(operands[0], type_.length) if is_inside else None
    if not operands or type_.dtype.is_float or operands[0].result.dtype.is_float:
        return None
    if all(operand.name == "constant" for operand in operands):
        return _fold(builder, name, operands, type_)
    if name in _COMMUTATIVE and operands[0].name == "constant":
        return builder.emit(name, operands[::-1], type_)
    if len(operands) == 2 and (right := _splat(operands[1])) is not None:
        return _simplify_with_constant(builder, name, operands[0], right, type_)
    return None


def _splat(op: Op) -> int | None:
    if op.name == "constant" and len(set(op.attrs["bits"])) == 1:
        return wrap(op.attrs["bits"][0], op.result.dtype)
    return None


def _fold(builder: Builder, name: str, operands: tuple[Op, ...], type_: Type) -> Op | None:
    dtype, length = type_
    columns = [
        [wrap(bits, op.result.dtype) for bits in op.attrs["bits"]] * (length // op.result.length)
        for op in operands
    ]
    results = []
    for arguments in zip(*columns, strict=True):
        exact = exact_integer(name, arguments, dtype)
        # The overflow check must still see an int32 that wraps.
        if exact is None or (dtype is dt.int32 and wrap(exact, dtype) != exact):
            return None
        results.append(exact & ((1 << dtype.bits) - 1))
    return builder.constant(dtype, tuple(results))


def _simplify_with_constant(
    builder: Builder, name: str, left: Op, right: int, type_: Type
) -> Op | None:
    dtype, length = type_

    def constant(number: int) -> Op:
        return builder.constant(dtype, (number & ((1 << dtype.bits) - 1),))

    if name in _NEUTRAL and right == wrap(_NEUTRAL[name], dtype):
        return builder.broadcast(left, length)
    if (name, right) in (("mul", 0), ("and", 0), ("rem_floor", 1), ("rem_trunc", 1)):
        return builder.broadcast(constant(0), length)
    if right > 0 and (right & (right - 1)) == 0 and left.result.length == length:
        unsigned = dtype.kind == "uint"
        if name == "div_floor" or (unsigned and name == "div_trunc"):
            return builder.emit("shr", (left, constant(right.bit_length() - 1)), type_)
        if name == "rem_floor" or (unsigned and name == "rem_trunc"):
            return builder.emit("and", (left, constant(right - 1)), type_)
    return None


def _simplify_bitcast(builder: Builder, source: Op, type_: Type) -> Op | None:
    if source.type == type_:
        return source
    if source.name == "bitcast":
        return builder.emit("bitcast", source.operands, type_)
    if source.name == "constant":
        return builder.constant(type_.dtype, to_bits(elements_of(source), type_.dtype))
    return None


def _picked(operands: tuple[Op, ...], indices: Sequence[int]) -> list[tuple[Op, int]]:
    """(operand, element) for each index."""
    if len(operands) == 1:
        return [(operands[0], index) for index in indices]
    starts = [0, *itertools.accumulate(operand.result.length for operand in operands)]
    owners = [bisect.bisect_right(starts, index) - 1 for index in indices]
    return [(operands[o], index - starts[o]) for o, index in zip(owners, indices, strict=True)]


def _simplify_pick(
    builder: Builder, operands: tuple[Op, ...], type_: Type, indices: tuple[int, ...]
) -> Op | None:
    elements = _picked(operands, indices)
    if any(operand.name == "pick" for operand in operands):
        wanted: dict[Op, list[int]] = {op: [] for op in operands if op.name == "pick"}
        for op, at in elements:  # Only these, as a long vector is sliced many times.
            if op in wanted:
                wanted[op].append(op.attrs["indices"][at])
        inner = {op: iter(_picked(op.operands, own)) for op, own in wanted.items()}
        return builder.gather([next(inner[op]) if op in inner else (op, at) for op, at in elements])
    used = tuple(dict.fromkeys(op for op, _ in elements))
    if all(op.name == "constant" for op in used):
        return builder.constant(type_.dtype, tuple(op.attrs["bits"][at] for op, at in elements))
    if used != operands:
        return builder.gather(elements)
    if len(used) == 1 and indices == tuple(range(used[0].result.length)):
        return used[0]
    return None
