"""Functions with run-time control flow: reads their source, and compiles its rewritten form."""

from __future__ import annotations
import __future__

import ast
import functools
import linecache
from collections.abc import Callable
from types import CellType, CodeType, FunctionType
from typing import Any, TypeVar

from cktile_common.base.errors import KernelError
from cktile_common.base.source import Location
from cktile_common.lang import statements
from cktile_common.lang.contents import count_as_users
from cktile_common.lang.rewrite import RUNTIME, rewrite
from cktile_common.lang.trace import is_tracing

Function = TypeVar("Function", bound=Callable[..., Any])


class Traceable:
    """A Python function and its source, which is read now, before the file can change."""

    def __init__(self, function: Any, is_kernel: bool) -> None:
        if not isinstance(function, FunctionType):
            raise KernelError(f"expected a function, not {function!r}")
        count_as_users(function)
        self.original = function
        self._is_kernel = is_kernel
        file = function.__code__.co_filename
        linecache.checkcache(file)
        self._lines = linecache.getlines(file, function.__globals__)

    @functools.cached_property
    def rewritten(self) -> Callable[..., Any]:
        """The function with run-time control flow, or as it is if it has no source."""
        original, code = self.original, self.original.__code__
        if RUNTIME in code.co_freevars:
            return original  # It was defined inside a function that is rewritten already.
        new_code = _compile(code, code.co_filename, "".join(self._lines), self._is_kernel)
        if new_code is None:
            return original
        cells = dict(zip(code.co_freevars, original.__closure__ or (), strict=True))
        cells[RUNTIME] = CellType(statements)
        closure = tuple(cells[name] for name in new_code.co_freevars)
        function = FunctionType(
            new_code, original.__globals__, original.__name__, original.__defaults__, closure
        )
        function.__kwdefaults__ = original.__kwdefaults__
        return function


@functools.lru_cache(maxsize=16)
def _definitions(source: str) -> list[ast.FunctionDef | ast.Lambda]:
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError):
        return []
    return [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef | ast.Lambda)]


def _defines(node: ast.FunctionDef | ast.Lambda, code: CodeType) -> bool:
    arguments = [*node.args.posonlyargs, *node.args.args, *node.args.kwonlyargs]
    if (
        tuple(a.arg for a in arguments)
        != code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    ):
        return False
    if isinstance(node, ast.Lambda):
        return (code.co_name, code.co_firstlineno) == ("<lambda>", node.lineno)
    first_line = min(part.lineno for part in (node, *node.decorator_list))  # type: ignore[attr-defined]
    return node.name == code.co_name and first_line <= code.co_firstlineno <= node.lineno


@functools.lru_cache(maxsize=512)
def _compile(code: CodeType, file: str, source: str, is_kernel: bool) -> CodeType | None:
    found = [node for node in _definitions(source) if _defines(node, code)]
    if len(found) != 1:
        return None
    try:
        definition = rewrite(found[0], file, is_kernel)
    except RecursionError:
        where = (Location(file, code.co_firstlineno, code.co_name),)
        raise KernelError("this function nests too deeply. Split it", where) from None
    if isinstance(definition, ast.FunctionDef):
        definition.name = f"{RUNTIME}rewritten"  # Its own name must not become a closure cell.
    # The wrapper makes the same names free, and a class around it mangles private ones alike.
    owner = ["", *code.co_qualname.split(".")][-2]
    wrapper: Any = ast.parse(f"def wrapper({', '.join((RUNTIME, *code.co_freevars))}): pass")
    wrapper.body[0].body = [definition]
    depth = 2
    if owner.isidentifier():
        outer: Any = ast.parse(f"class {owner}: pass")
        outer.body[0].body, wrapper, depth = wrapper.body, outer, 3
    flags = code.co_flags & __future__.annotations.compiler_flag
    compiled = compile(ast.fix_missing_locations(wrapper), file, "exec", flags, dont_inherit=True)
    for _ in range(depth):
        compiled = next(c for c in compiled.co_consts if isinstance(c, CodeType))
    return _renamed(compiled, compiled.co_qualname, code.co_qualname).replace(co_name=code.co_name)


def _renamed(code: CodeType, old: str, new: str) -> CodeType:
    """Python's own errors name nested functions, and must not show the wrapper."""
    parts = (_renamed(x, old, new) if isinstance(x, CodeType) else x for x in code.co_consts)
    return code.replace(co_consts=tuple(parts), co_qualname=code.co_qualname.replace(old, new, 1))


def device(function: Function) -> Function:
    """Let a helper use `if`, `for`, `while` and `return` on run-time values.

    It is inlined where a kernel calls it. On the host it stays an ordinary Python function.
    """
    traceable = Traceable(function, is_kernel=False)

    @functools.wraps(function)
    def wrapper(*arguments: Any, **options: Any) -> Any:
        return (traceable.rewritten if is_tracing() else function)(*arguments, **options)

    return wrapper  # type: ignore[return-value]
