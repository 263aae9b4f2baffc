"""Tracing for the debugger: where a kernel can stop, and what its names hold there.

A kernel that calls `breakpoint()` also gets a dormant stop before each statement, for stepping.
"""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import dataclass
from types import CodeType, FrameType, FunctionType
from typing import Any

from cktile_common.base.errors import KernelError
from cktile_common.base.source import TRACE_ROOT, Location, user_file
from cktile_common.ir.nodes import Op
from cktile_common.lang.trace import current_trace
from cktile_common.lang.trees import Tree, Undefined, flatten
from cktile_common.lang.value import Value

_MOST_STEPS = 2000
"""Past this many stops, unrolled code gets no more dormant ones."""


@dataclass(frozen=True, eq=False)
class Frame:
    """One Python frame, as it was while tracing."""

    location: Location
    first_line: int
    globals: dict[str, Any]
    locals: dict[str, Tree]


@dataclass(frozen=True, eq=False)
class Scope:
    frames: tuple[Frame, ...]
    """Innermost first."""
    operands: dict[Op, int]
    """Where the `breakpoint` op has each run-time value of the frames."""
    is_dormant: bool


def are_enabled() -> bool:
    return os.environ.get("PYTHONBREAKPOINT") != "0"


def may_stop(kernel: FrameType) -> bool:
    """Whether a kernel, or a function of the user's that it names, mentions `breakpoint`."""
    pending: list[tuple[Any, dict[str, Any]]] = [(kernel.f_code, kernel.f_globals)]
    pending += [(value, {}) for value in kernel.f_locals.values()]
    seen: set[CodeType] = set()
    while pending:
        code, names = pending.pop()
        if isinstance(code, FunctionType):
            if wrapped := getattr(code, "__wrapped__", None):
                pending.append((wrapped, {}))
            names, code = code.__globals__, code.__code__
        if isinstance(code, CodeType) and code not in seen and user_file(code.co_filename):
            if "breakpoint" in code.co_names:
                return are_enabled()
            seen.add(code)
            pending += [(each, names) for each in (*code.co_consts, *map(names.get, code.co_names))]
    return False


def stop(frame: FrameType, hidden_prefix: str) -> None:
    """`breakpoint()` in this frame."""
    if are_enabled():
        current_trace().is_steppable = True
        _emit(frame, hidden_prefix, is_dormant=False)


def step(frame: FrameType, hidden_prefix: str) -> None:
    trace = current_trace()
    if trace.alive and len(trace.scopes) < _MOST_STEPS and user_file(frame.f_code.co_filename):
        _emit(frame, hidden_prefix, is_dormant=True)


def _emit(innermost: FrameType, hidden_prefix: str, is_dormant: bool) -> None:
    trace, frames = current_trace(), []
    frame: FrameType | None = innermost
    while frame and frame.f_code.co_name != TRACE_ROOT:
        code = frame.f_code
        if file := user_file(code.co_filename):
            names = {
                n: _take(x) for n, x in frame.f_locals.items() if not n.startswith(hidden_prefix)
            }
            at = Location(file, frame.f_lineno, code.co_name)
            frames.append(Frame(at, code.co_firstlineno, frame.f_globals, names))
        frame = frame.f_back
    ops = dict.fromkeys(op for f in frames for tree in f.locals.values() for op in _ops(tree))
    operands = {op: index for index, op in enumerate(ops)}
    trace.emit("breakpoint", list(ops), names=tuple(frames[0].locals), scope=len(trace.scopes))
    trace.scopes.append(Scope(tuple(frames), operands, is_dormant))


def _take(x: Any) -> Tree:
    """A snapshot, unless the object belongs to a branch or loop that has ended."""
    try:
        # Asking an Undefined for anything raises.
        tree = Tree(x) if isinstance(x, Undefined) else flatten(x)
        if current_trace().builder.visible.issuperset(_ops(tree)):
            return tree
    except KernelError:
        pass
    return Tree(Undefined("it belongs to a branch or loop that has ended"))


def _ops(tree: Tree) -> Iterator[Op]:
    if isinstance(tree.whole, Value):
        yield tree.whole.op
    for child in tree.children:
        yield from _ops(child)
