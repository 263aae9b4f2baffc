"""Refuses what Python would get wrong in the `with` blocks of explicit control flow.

Such a block is traced once and is not rewritten, so a plain assignment in it holds for all lanes.
"""

from __future__ import annotations

import dis
import functools
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from types import CodeType, FrameType
from typing import Any

from cktile_common.base.errors import KernelError
from cktile_common.base.source import user_file
from cktile_common.lang.mutation_guard import MutationGuard


def guarded_block(repeats: bool) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Guard the `with` block of a function, unless cktile's own code opens it."""

    def decorate(opener: Callable[..., AbstractContextManager[Any]]) -> Callable[..., Any]:
        @functools.wraps(opener)
        def wrapper(*arguments: Any, **options: Any) -> AbstractContextManager[Any]:
            frame, block = sys._getframe(1), opener(*arguments, **options)
            if user_file(frame.f_code.co_filename) is None:
                return block
            return _guarded(block, frame, f"`with ck.{opener.__name__}`", repeats)

        return wrapper

    return decorate


@contextmanager
def _guarded(
    block: AbstractContextManager[Any], frame: FrameType, what: str, repeats: bool
) -> Iterator[Any]:
    code, start, before = frame.f_code, frame.f_lasti, dict(frame.f_locals)
    guard = MutationGuard.of(frame, code.co_cellvars, f"inside this {what}")
    with block as item:
        yield item
    guard.check()
    for name, value in dict(frame.f_locals).items():
        if name.startswith("_ck_") or (name in before and before[name] is value):
            continue
        carried = repeats and name in before and _is_read_next(code, start, name)
        if carried or (name in before and _is_read_next(code, frame.f_lasti, name)):
            raise KernelError(
                f"`{name}` is assigned inside this {what}, and its old value matters. Python "
                "assigns it once, while tracing, for all lanes. Keep it in a ck.var made before "
                "the block, and change it with .set() or +="
            )


def _is_read_next(code: CodeType, offset: int, name: str) -> bool:
    """Whether the first mention of a local name after `offset` reads it."""
    return next(
        (reads for at, each, reads in _mentions(code) if at > offset and each == name), False
    )


@functools.lru_cache(maxsize=64)
def _mentions(code: CodeType) -> tuple[tuple[int, str, bool], ...]:
    mentions = []
    for instruction in dis.get_instructions(code):
        if instruction.opcode in dis.haslocal or instruction.opcode in dis.hasfree:
            # Since 3.13 one instruction may do two things, as STORE_FAST_LOAD_FAST does.
            names = instruction.argval
            verbs = [word for word in instruction.opname.split("_") if word in ("LOAD", "STORE")]
            for name, verb in zip(
                [names] if isinstance(names, str) else names, verbs, strict=False
            ):
                mentions.append((instruction.offset, name, verb == "LOAD"))
    return tuple(mentions)
