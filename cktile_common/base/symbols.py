"""C++ symbols as people read them."""

from __future__ import annotations

import functools
import re

_LONGEST_NAME = 60
_NAMESPACE = re.compile(r"\(anonymous namespace\)::|\b\w+::")


@functools.lru_cache(maxsize=1024)
def demangle(symbol: str) -> str:
    """In full. Whatever is no C++ symbol stays as it is."""
    if not symbol.startswith("_Z"):
        return symbol
    try:
        import pycxxfilt

        return pycxxfilt.demangle(symbol) or symbol
    except (ImportError, ValueError):
        return symbol


def _down_to(name: str, deepest: int) -> str:
    """With `...` for what lies within more than so many brackets."""
    kept, depth = [], 0
    for character in name:
        depth -= character in ">)"
        if depth <= deepest:
            kept.append(character)
        depth += character in "<("
        if character in "<(" and depth == deepest + 1:
            kept.append("...")
    return "".join(kept)


def _without_signature(name: str) -> str:
    name, depth = name.removeprefix("void "), 0
    for index in reversed(range(len(name)) if name.endswith(")") else ()):
        depth += (name[index] == ")") - (name[index] == "(")
        if depth == 0:
            return name[:index]
    return name


@functools.lru_cache(maxsize=1024)
def short_name(symbol: str) -> str:
    """With no parameters, and as many template arguments as fit: `kentry<1, GemmKernel<...>>`."""
    name = _without_signature(demangle(symbol))
    if len(name) <= _LONGEST_NAME:
        return name
    name = _NAMESPACE.sub("", name)
    for deepest in (3, 2, 1):
        if len(shorter := _down_to(name, deepest)) <= _LONGEST_NAME:
            return shorter
    start, comma, _ = shorter[: _LONGEST_NAME - len("...>")].rpartition(", ")
    return f"{start}, ...>" if comma else _down_to(name, 0)
