"""What Python's operators mean on run-time values."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from cktile_common.base.errors import KernelError
from cktile_common.hardware import dtypes as dt
from cktile_common.ir.typing_rules import widened
from cktile_common.lang.casts import cast, unify
from cktile_common.lang.value import OPERATORS, Value, apply, as_value, fits, is_literal


def compute(name: str, *operands: Any, wrapping: bool = False) -> Value:
    """An arithmetic op in the operands' common type. Narrow types go through a wide one."""
    values = unify(operands, wrapping=wrapping)
    dtype = values[0].dtype
    if dtype.is_float and dtype.bits <= 8:
        raise KernelError(f"there is no arithmetic on {dtype}. Cast it first, as in ck.fp32(x)")
    wide = widened(dtype)
    if wide is dtype:
        return apply(name, values, dtype)
    result = apply(name, [cast(wide, value) for value in values], wide)
    return result if dtype is dt.bool_ and name not in ("min", "max") else cast(dtype, result)


def integers(what: str, *operands: Any, wrapping: bool = False) -> list[Value]:
    values = unify(operands, wrapping=wrapping)
    if values[0].dtype.is_float:
        raise KernelError(f"{what} needs integers, not {values[0].dtype}")
    return values


def floats(*operands: Any) -> list[Value]:
    """The operands in their common type, or in fp32 if that is no float."""
    values = [x if is_literal(x) else as_value(x) for x in operands]
    if not any(isinstance(x, Value) and x.dtype.is_float for x in values):
        values = [cast(dt.fp32, x) for x in values]
    return unify(values)


def _bitwise(name: str, symbol: str, *operands: Any) -> Value:
    values = integers(symbol, *operands, wrapping=True)
    if values[0].dtype is dt.bool_:
        return apply(name, values, dt.bool_)
    return compute(name, *values)


def _shift(name: str, symbol: str, x: Any, count: Any) -> Value:
    """The result has the left operand's type, whatever the count's."""
    value = integers(symbol, x, count)[0] if is_literal(x) else integers(symbol, x)[0]
    if is_literal(count) and not isinstance(count, float):
        width = widened(value.dtype).bits
        if isinstance(count, int) and not 0 <= count < width:
            raise KernelError(f"{value.dtype} shifts by 0 to {width - 1} bits, not by {count}")
    wide = widened(value.dtype)
    result = apply(name, (cast(wide, value), cast(wide, integers(symbol, count)[0])), wide)
    return result if value.dtype is dt.bool_ else cast(value.dtype, result)


def _compare(name: str, a: Any, b: Any) -> Value:
    # A literal outside the other operand's range still compares as the number that it is.
    for value, other in ((a, b), (b, a)):
        if isinstance(value, Value) and value.dtype.is_integer and type(other) is int:
            if value.dtype.bits < 64 and not fits(other, value.dtype):
                return _compare(name, cast(dt.int64, a), cast(dt.int64, b))
    values = [cast(widened(value.dtype), value) for value in unify((a, b))]
    return apply(name, values, dt.bool_)


def _float_divmod(a: Value, b: Value) -> tuple[Value, Value]:
    """Exact while the quotient is a whole number that the type can hold."""
    x, y = (cast(widened(a.dtype), value) for value in (a, b))
    quotient = compute("floor", x / y)
    rest = compute("fma", -quotient, y, x)
    # A quotient that was rounded up to a whole number leaves a rest of the wrong sign.
    quotient = quotient - cast(x.dtype, ((rest < 0) & (y > 0)) | ((rest > 0) & (y < 0)))
    return cast(a.dtype, quotient), cast(a.dtype, compute("fma", -quotient, y, x))


def _floor_division(name: str, a: Any, b: Any) -> Value:
    x, y = unify((a, b))
    if x.dtype.is_float:
        return _float_divmod(x, y)[name == "rem_floor"]
    if is_literal(b) and isinstance(b, int) and b == 0:
        raise KernelError("integer division by zero")
    return compute(name, x, y)


def _power(base: Any, exponent: Any) -> Value:
    if isinstance(exponent, np.generic):
        exponent = exponent.item()
    if isinstance(exponent, float) and exponent == 0.5:
        return compute("sqrt", *floats(base))
    if type(base) is int and base == 2 and not as_value(exponent).dtype.is_float:
        return 1 << exponent
    if not isinstance(exponent, int | float) or not float(exponent).is_integer():
        raise KernelError(
            "** takes a compile-time whole exponent, or 0.5. Use ck.rsqrt(x), or "
            "ck.exp2(y * ck.log2(x))"
        )
    square = floats(base)[0] if exponent < 0 or isinstance(exponent, float) else as_value(base)
    factors, count = [], abs(int(exponent))
    while count:
        if count & 1:
            factors.append(square)
        count >>= 1
        square = square * square if count else square
    if not factors:
        return cast(square.dtype, 1)[[0] * len(square)]
    product = functools.reduce(operator.mul, factors)
    return 1 / product if exponent < 0 else product


_MEANINGS: dict[Callable[..., Any], Callable[..., Any]] = {
    operator.add: functools.partial(compute, "add", wrapping=True),
    operator.sub: functools.partial(compute, "sub", wrapping=True),
    operator.mul: functools.partial(compute, "mul", wrapping=True),
    operator.truediv: lambda a, b: compute("div", *floats(a, b)),
    operator.floordiv: functools.partial(_floor_division, "div_floor"),
    operator.mod: functools.partial(_floor_division, "rem_floor"),
    operator.pow: _power,
    operator.neg: functools.partial(compute, "neg"),
    operator.pos: lambda x: x,
    operator.abs: functools.partial(compute, "abs"),
    operator.and_: functools.partial(_bitwise, "and", "&"),
    operator.or_: functools.partial(_bitwise, "or", "|"),
    operator.xor: functools.partial(_bitwise, "xor", "^"),
    operator.invert: functools.partial(_bitwise, "not", "~"),
    operator.lshift: functools.partial(_shift, "shl", "<<"),
    operator.rshift: functools.partial(_shift, "shr", ">>"),
    operator.eq: functools.partial(_compare, "eq"),
    operator.ne: functools.partial(_compare, "ne"),
    operator.lt: functools.partial(_compare, "lt"),
    operator.le: functools.partial(_compare, "le"),
}
OPERATORS.update(_MEANINGS)
