"""Assertions, printing and probes. None of them orders memory."""

from __future__ import annotations

import re
from typing import Any

from cktile_common.base.errors import KernelError
from cktile_common.ir.nodes import Op
from cktile_common.lang.casts import as_condition
from cktile_common.lang.elementwise import Elementwise
from cktile_common.lang.trace import current_trace
from cktile_common.lang.value import Value, as_value

_MARKER = re.compile(r"<run-time value #(\d+)>")


def observe(x: Any) -> tuple[Value, Any]:
    """(Value, view): a view is None, or says how the value forms a tile."""
    return x.__ck_observe__() if hasattr(x, "__ck_observe__") else (as_value(x), None)


def device_assert(condition: Any, message: str = "assertion failed") -> None:
    """Report an `assertion` finding where the condition, or any element of it, fails."""
    holds, *rest = as_condition(observe(condition)[0])
    for element in rest:
        holds &= element
    current_trace().emit("assert", (holds.op,), message=_MARKER.sub("<run-time value>", message))


def device_print(*items: Any, sep: str | None = " ", end: str | None = "\n", **_: Any) -> None:
    """`print` at run time: once per block, with a tile shown as a matrix."""
    trace = current_trace()
    text = (" " if sep is None else sep).join(map(_text, items)) + ("\n" if end is None else end)
    operands: list[Op] = []
    parts: list[Any] = []
    for position, piece in enumerate(_MARKER.split(text)):
        if position % 2 and int(piece) < len(trace.formatted):
            (value, view), spec = trace.formatted[int(piece)]
            parts.append((len(operands), spec, view))
            operands.append(value.op)
        elif piece:
            parts.append(piece)
    trace.emit("print", operands, parts=tuple(parts))


def _text(item: Any, nested: bool = False) -> str:
    """Containers show their items' repr, which says nothing of a run-time value."""
    if type(item) in (tuple, list):
        inner = ", ".join(_text(each, nested=True) for each in item)
        return f"[{inner}]" if type(item) is list else f"({inner}{(',' if len(item) == 1 else '')})"
    if isinstance(item, Elementwise):
        return Elementwise.__format__(item, "")
    return repr(item) if nested else str(item)


def static_print(*items: Any, **options: Any) -> None:
    """`print` once, while tracing."""
    print(*(repr(item) if isinstance(item, Elementwise) else item for item in items), **options)


def probe(name: str, value: Any) -> None:
    """Save a value or a tile each time a block passes here, as `run.probes[name][block, visit]`."""
    if not isinstance(name, str):
        raise KernelError(f"a probe's name comes first and is a string, not {name!r}")
    observed, view = observe(value)
    current_trace().emit("probe", (observed.op,), name=name, encoding=view and view[0])
