"""Finding a C++ function among mangled symbols, by the name that its author gave it."""

from __future__ import annotations

import re

_LENGTH = re.compile(r"L?([0-9]+)")
_ANONYMOUS = "_GLOBAL__N"


def scoped_name(symbol: str) -> tuple[str, ...]:
    """The namespaces and the name in an Itanium symbol, up to its first template argument."""
    if not symbol.startswith("_Z"):
        return ()
    is_nested = symbol.startswith("_ZN")
    parts: list[str] = []
    at = 3 if is_nested else 2
    while (is_nested or not parts) and (length := _LENGTH.match(symbol, at)):
        at = length.end() + int(length[1])
        parts.append(symbol[length.end() : at])
    return tuple(part for part in parts if not part.startswith(_ANONYMOUS))


def is_called(symbol: str, name: str) -> bool:
    """Whether `name`, with as many of its namespaces as it has, is that of the function."""
    wanted = tuple(name.split("::"))
    return scoped_name(symbol)[-len(wanted) :] == wanted
