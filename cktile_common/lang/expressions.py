"""What rewritten functions call in place of the operators that Python cannot overload."""

from __future__ import annotations

import builtins
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence, Set, ValuesView
from typing import Any

import numpy as np

from cktile_common.base.errors import KernelError
from cktile_common.hardware.dtypes import bool_
from cktile_common.lang import functions
from cktile_common.lang.casts import cast, common_dtype
from cktile_common.lang.control import conditional
from cktile_common.lang.elementwise import Elementwise
from cktile_common.lang.loops import RuntimeRange
from cktile_common.lang.mutation_guard import MutationGuard
from cktile_common.lang.trace import current_trace
from cktile_common.lang.trees import Undefined
from cktile_common.lang.value import Value, as_value, is_number, is_static

Side = Callable[[], Any]


def _guarded(*sides: Side) -> MutationGuard:
    return MutationGuard({f"<side {at}>": side for at, side in enumerate(sides)}, "in this branch")


def _short_circuit(first: Any, rest: Side, stops_if: bool) -> Any:
    if not isinstance(first, Elementwise):
        return first if bool(first) == stops_if else rest()
    left: Any = as_value(first) if first._rank < 2 else first
    is_bool = getattr(left, "dtype", None) is bool_
    meeting = []

    def right() -> Any:
        # Python gives one of the operands, so a bool must join the other's type.
        other = rest()
        if isinstance(other, Elementwise) and other._rank < 2:
            other = as_value(other)
        if not (isinstance(other, Value) or is_number(other)):
            return functions.logical_and(other, True) if is_bool else other
        if is_bool:
            meeting.append(common_dtype((left, other)))
            return cast(meeting[0], other)
        return cast(left.dtype, other) if common_dtype((other,)) is bool_ else other

    guard = _guarded(rest)
    decides = functions.logical_not(left) if stops_if and left._rank < 2 else left
    result = conditional(decides, right, lambda: cast(meeting[0], left) if meeting else left)
    guard.check()
    return result


def and_(first: Any, rest: Side) -> Any:
    return _short_circuit(first, rest, stops_if=False)


def or_(first: Any, rest: Side) -> Any:
    return _short_circuit(first, rest, stops_if=True)


def not_(x: Any) -> Any:
    return functions.logical_not(x) if isinstance(x, Elementwise) else not x


def truth(x: Any) -> Any:
    return functions.logical_and(x, True) if isinstance(x, Elementwise) else bool(x)


def choose(condition: Any, if_true: Side, if_false: Side, is_passed_on: bool) -> Any:
    """`a if c else b`. `is_passed_on` means that no name will hold the copy that this makes."""
    if not isinstance(condition, Elementwise):
        return if_true() if condition else if_false()
    trace, guard = current_trace(), _guarded(if_true, if_false)
    start = len(trace.builder.region)
    result = conditional(condition, if_true, if_false)
    guard.check()
    if is_passed_on:
        trace.nameless.update(op for op in trace.builder.region[start:] if op.name == "declare")
    return result


def chain(left: Any, *links: tuple[Callable[[Any, Any], Any], Side]) -> Any:
    """`a < b < c`: each link is a comparison and its right operand."""
    (compare, operand), *rest = links
    right = operand()
    result = compare(left, right)
    return and_(result, lambda: chain(right, *rest)) if rest else result


def is_(a: Any, b: Any) -> Any:
    for one, other in ((a, b), (b, a)):
        if isinstance(one, Undefined):
            raise KernelError(one.reason)
        if isinstance(one, Value) and one.dtype is bool_ and isinstance(other, bool):
            return one == other
    if current_trace().aliases.may_be_one(a, b):
        raise KernelError("whether these are one object depends on a run-time choice. Keep a flag")
    return a is b


def python_type(x: Any) -> type:
    """The class that `x` would have if the kernel ran as plain Python."""
    if not isinstance(x, Value) or len(x) != 1:
        return type(x)
    return bool if x.dtype is bool_ else float if x.dtype.is_float else int


def is_instance(x: Any, kinds: Any, /) -> bool:
    if isinstance(x, Undefined):
        raise KernelError(x.reason)
    return isinstance(x, kinds) or (isinstance(x, Value) and isinstance(_sample(x), kinds))


def _sample(x: Value) -> Any:
    kind = python_type(x)
    return x if kind is type(x) else kind()


def refuse_match(x: Elementwise, kind: type) -> bool:
    """A guard that never holds. It refuses where a pattern would miss that `x` is a `kind`."""
    if is_instance(x, kind) and not isinstance(x, kind):
        raise KernelError(
            "a `case` that takes its subject apart cannot test a run-time value. Match the value "
            "by itself, or use `if`"
        )
    return False


def contains(item: Any, items: Any) -> Any:
    if isinstance(items, RuntimeRange) or (isinstance(items, range) and not is_static(item)):
        start, stop, step = items.start, items.stop, items.step
        rising, falling = (start <= item) & (item < stop), (stop < item) & (item <= start)
        return functions.where(step > 0, rising, falling) & ((item - start) % step == 0)
    listed = isinstance(items, Sequence | Set | Mapping | ValuesView | Value)
    if isinstance(items, str) or not listed or (is_static(item) and is_static(list(items))):
        return item in items
    return functions.logical_or(False, False, *(item == each for each in items))


def extreme(function: Callable[..., Any], /, *arguments: Any, **options: Any) -> Any:
    """The built-in `min` or `max`."""
    if len(arguments) == 1:
        arguments = (list(arguments[0]),)
    items = arguments[0] if len(arguments) == 1 else arguments
    if options or len(items) < 2 or not any(isinstance(x, Elementwise) for x in items):
        return function(*arguments, **options)
    return getattr(functions, function.__name__)(*items)


def per_lane(function: Any) -> Any:
    """`min`, `max` or a numpy scalar type in a form that takes run-time values; else `function`."""
    if function is builtins.min or function is builtins.max:
        return functools.partial(extreme, function)
    if isinstance(function, type) and issubclass(function, np.generic):
        return lambda x: cast(function, x) if isinstance(x, Elementwise) else function(x)
    return function


def any_or_all(items: Iterator[Any], stops_if: bool) -> Any:
    """As in Python, a lane evaluates no item after the one that decides."""
    result: Any = not stops_if
    exhausted = False

    def following() -> Any:
        nonlocal exhausted
        for item in items:
            return truth(item)
        exhausted = True
        return not stops_if

    while not exhausted and result is not stops_if:
        undecided = not_(result) if stops_if else result
        result = conditional(undecided, following, lambda: stops_if)
    return result
