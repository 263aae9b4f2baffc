"""One set of operators and functions for scalars, vectors, variables and tiles."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any, NoReturn, TypeVar

import numpy as np
from numpy.typing import NDArray

from cktile_common.base.errors import KernelError
from cktile_common.lang.trace import current_trace, is_tracing

Function = TypeVar("Function", bound=Callable[..., Any])


def _forward(function: Callable[..., Any]) -> Callable[..., Any]:
    def method(self: Elementwise, *others: Any) -> Any:
        return dispatch(function, (self, *others))

    return method


def _reflected(function: Callable[..., Any]) -> Callable[..., Any]:
    def method(self: Elementwise, other: Any) -> Any:
        return dispatch(function, (other, self))

    return method


def _in_place(function: Callable[..., Any]) -> Callable[..., Any]:
    def method(self: Storage, other: Any) -> Any:
        self._assign(function(self, other))
        return self

    return method


def refuse_modular_power() -> NoReturn:
    raise KernelError(
        "pow with a modulus cannot take a run-time value. Write x**n % m, in ck.int64 if need be, "
        "or square and reduce in a loop"
    )


class Elementwise:
    """Gives a class every operator, and every elementwise `ck` function, through `_map`."""

    __slots__ = ()
    __array_ufunc__ = None  # Makes numpy scalars and arrays defer to our reflected operators.
    _rank = 2
    """Among mixed operands, the highest rank's `_map` is called: tile, variable, value."""

    def _map(self, function: Callable[..., Any], operands: tuple[Any, ...]) -> Any:
        """Apply `function` to the operands, of which self is one, unwrapped to Values."""
        raise NotImplementedError

    def __ck_observe__(self) -> tuple[Any, Any]:
        """(Value, view) for print and probe. The `print` row of the op table defines a view."""
        raise NotImplementedError

    __add__, __radd__ = _forward(operator.add), _reflected(operator.add)
    __sub__, __rsub__ = _forward(operator.sub), _reflected(operator.sub)
    __mul__, __rmul__ = _forward(operator.mul), _reflected(operator.mul)
    __truediv__, __rtruediv__ = _forward(operator.truediv), _reflected(operator.truediv)
    __floordiv__, __rfloordiv__ = _forward(operator.floordiv), _reflected(operator.floordiv)
    __mod__, __rmod__ = _forward(operator.mod), _reflected(operator.mod)
    __and__, __rand__ = _forward(operator.and_), _reflected(operator.and_)
    __or__, __ror__ = _forward(operator.or_), _reflected(operator.or_)
    __xor__, __rxor__ = _forward(operator.xor), _reflected(operator.xor)
    __lshift__, __rlshift__ = _forward(operator.lshift), _reflected(operator.lshift)
    __rshift__, __rrshift__ = _forward(operator.rshift), _reflected(operator.rshift)
    __lt__, __gt__ = _forward(operator.lt), _reflected(operator.lt)
    __le__, __ge__ = _forward(operator.le), _reflected(operator.le)
    __eq__, __ne__ = _forward(operator.eq), _forward(operator.ne)  # type: ignore[assignment]
    __neg__, __pos__ = _forward(operator.neg), _forward(operator.pos)
    __abs__, __invert__ = _forward(operator.abs), _forward(operator.invert)
    __hash__ = object.__hash__

    def __pow__(self, other: Any, modulus: Any = None) -> Any:
        return dispatch(operator.pow, (self, other)) if modulus is None else refuse_modular_power()

    def __rpow__(self, other: Any, modulus: Any = None) -> Any:
        return dispatch(operator.pow, (other, self)) if modulus is None else refuse_modular_power()

    def __divmod__(self, other: Any) -> tuple[Any, Any]:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> tuple[Any, Any]:
        return other // self, other % self

    def __bool__(self) -> bool:
        raise KernelError(
            "Python cannot branch on a run-time value here: decorate this helper with @ck.device, "
            "or use ck.where, ck.min or ck.max. Even in a kernel, sorted, a comparison of tuples "
            "or lists, a `case` that takes its subject apart, and := inside and, or and if-else "
            "need compile-time values: compare the elements, or assign first. In a function "
            "whose source cannot be read (exec, stdin, python -c), write "
            "`with ck.if_(condition):` or move it to a file"
        )

    def __index__(self) -> int:
        raise KernelError(
            "Python needs a compile-time number here, and this is a run-time value. For a loop, "
            "decorate this helper with @ck.device; to index a list, loop with ck.static_range or "
            "use ck.where; for a size, take a keyword-only parameter; to convert, use ck.int32(x) "
            "or ck.fp32(x). In a function whose source cannot be read (exec, stdin, python -c), "
            "write `with ck.for_(stop) as i:` or move it to a file"
        )

    def __float__(self) -> float:
        raise KernelError(
            "Python's float() and math module cannot take a run-time value. Use ck.fp32(x), and "
            "functions such as ck.sqrt and ck.exp"
        )

    def __round__(self, digits: Any = None) -> Any:
        raise KernelError("Python's round() cannot take a run-time value. Use ck.rint(x)")

    __trunc__ = __float__

    def __array__(self, *arguments: Any, **options: Any) -> Any:
        raise KernelError(
            "numpy works on the host, and cannot take a run-time value. Use ck's functions, and "
            "convert with ck.fp32(x) or ck.cast(np.float32, x)"
        )

    def __format__(self, spec: str) -> str:
        """A marker that `print` replaces with the run-time value."""
        if not is_tracing():
            return repr(self)
        formatted = current_trace().formatted
        formatted.append((self.__ck_observe__(), spec))
        return f"<run-time value #{len(formatted) - 1}>"

    def __str__(self) -> str:
        return format(self)


Operand = Elementwise | int | float | np.number[Any] | NDArray[Any]
"""A run-time value, a variable, a tile, or a host number or array.

A function of operands gives the kind of its greatest operand, so its result is left untyped.
"""


class Storage(Elementwise):
    """An Elementwise whose augmented assignments change it in place, as a numpy array's do."""

    __slots__ = ()

    def _assign(self, result: Any) -> None:
        raise NotImplementedError

    __iadd__, __isub__ = _in_place(operator.add), _in_place(operator.sub)
    __imul__, __itruediv__ = _in_place(operator.mul), _in_place(operator.truediv)
    __ifloordiv__, __imod__ = _in_place(operator.floordiv), _in_place(operator.mod)
    __iand__, __ior__ = _in_place(operator.and_), _in_place(operator.or_)
    __ixor__, __ipow__ = _in_place(operator.xor), _in_place(operator.pow)
    __ilshift__, __irshift__ = _in_place(operator.lshift), _in_place(operator.rshift)


def _leader(operands: tuple[Any, ...]) -> Elementwise | None:
    leader = None
    for operand in operands:
        if isinstance(operand, Elementwise) and (leader is None or operand._rank > leader._rank):
            leader = operand
    return leader


def dispatch(function: Callable[..., Any], operands: tuple[Any, ...]) -> Any:
    leader = _leader(operands)
    return function(*operands) if leader is None else leader._map(function, operands)


def elementwise(function: Function) -> Function:
    """Let a function of Values and host numbers take variables and tiles as well."""

    code = function.__code__
    positional = code.co_varnames[: code.co_argcount]

    @functools.wraps(function)
    def wrapper(*operands: Any, **options: Any) -> Any:
        while options and len(operands) < len(positional) and positional[len(operands)] in options:
            operands += (options.pop(positional[len(operands)]),)
        leader = _leader(operands)
        if leader is None or leader._rank == 0:
            return function(*operands, **options)
        return leader._map(functools.partial(wrapper, **options), operands)

    return wrapper  # type: ignore[return-value]
