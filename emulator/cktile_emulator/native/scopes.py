"""Keeps Python's names and values from leaking out of a run-time block.

A body runs once, to emit code. So `with if_(c): x = y` would leave `x` meaning `y` whether or not
`c` holds at run time. Both that, and any use of a value after its block, raise `ScopeError`.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from types import FrameType
from typing import Any, Generic, ParamSpec, TypeVar

from cktile_emulator.native.values import ScopeError, builder

P = ParamSpec("P")
T = TypeVar("T")


def _temporaries(frame: FrameType) -> dict[str, Any]:
    """What the frame's finished blocks left in its names. A later block may reuse such a name."""
    by_frame: dict[FrameType, dict[str, Any]] = vars(builder()).setdefault("temporaries", {})
    return by_frame.setdefault(frame, {})


class RunTimeBlock(Generic[T]):
    """A `with` block that may run any number of times. It refuses to rebind outer names."""

    def __init__(self, manager: AbstractContextManager[T]) -> None:
        self._manager = manager

    def __enter__(self) -> T:
        self._frame = sys._getframe(1)
        self._before = dict(self._frame.f_locals)
        self._reusable = dict(_temporaries(self._frame))
        return self._manager.__enter__()

    def __exit__(self, kind: Any, error: Any, traceback: Any) -> None:
        self._manager.__exit__(kind, error, traceback)
        if kind is not None:
            return
        for name, value in self._frame.f_locals.items():
            if name in self._before:
                old = self._before[name]
                if old is value:
                    continue
                if name not in self._reusable or self._reusable[name] is not old:
                    raise ScopeError(
                        f"{name!r} is assigned inside this run-time block, and was bound before "
                        "it. Python assigns once, whatever happens at run time: use a Local and "
                        ".set(), or select(), or another name"
                    )
            _temporaries(self._frame)[name] = value


def run_time_block(generator: Callable[P, Iterator[T]]) -> Callable[P, RunTimeBlock[T]]:
    """`contextmanager`, for a function that yields inside an `if_` or a loop."""
    manager = contextmanager(generator)

    @functools.wraps(generator)
    def start(*arguments: P.args, **options: P.kwargs) -> RunTimeBlock[T]:
        return RunTimeBlock(manager(*arguments, **options))

    return start


@contextmanager
def scope() -> Iterator[None]:
    """Values that are computed from here on cannot be used after the end."""
    blocks = builder().function.blocks
    first, count = builder().block, len(blocks)
    yield
    for block in (first, *blocks[count:]):
        block.is_out_of_scope = True
