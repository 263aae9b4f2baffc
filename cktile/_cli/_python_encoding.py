"""Reads an encoding written in Python, as errors print it. The text is parsed, never executed."""

from __future__ import annotations

import ast
import re
from collections.abc import Mapping
from typing import Any

from cktile_common.base.errors import InputError, KernelError
from cktile_common.layout.encoding import TileDistributionEncoding

_START = re.compile(r"tile_distribution_encoding(\.from_names)?\(")
_LONGEST_CALL = 4000
_MOST_CALLS = 200


def read_python_encoding(
    text: str, constants: Mapping[str, int]
) -> TileDistributionEncoding | None:
    """The one encoding that `text` builds, or None if it has no such call."""
    starts = list(_START.finditer(text))
    if len(starts) > _MOST_CALLS:
        raise InputError(f"the text holds over {_MOST_CALLS} encodings; keep only one")
    found = {_read_at(text, start, constants) for start in starts}
    if len(found) > 1:
        raise InputError(f"the text holds {len(found)} different encodings; keep only one")
    return found.pop() if found else None


def _read_at(
    text: str, start: re.Match[str], constants: Mapping[str, int]
) -> TileDistributionEncoding:
    build: Any = TileDistributionEncoding.from_names if start[1] else TileDistributionEncoding
    try:
        call = _leading_call(text[start.start() : start.start() + _LONGEST_CALL])
        arguments = [_literal(node, constants) for node in call.args]
        encoding: TileDistributionEncoding = build(*arguments, **_keywords(call, constants))
    except (SyntaxError, TypeError, RecursionError, MemoryError) as error:
        raise InputError(f"cannot read {start[0]}...): {error}") from None
    except KernelError as error:
        raise InputError(error.message) from None
    return encoding


def _leading_call(text: str) -> ast.Call:
    depth = 0
    for bracket in re.finditer(r"#.*|[()]", text):
        depth += {"(": 1, ")": -1}.get(bracket[0], 0)
        if depth == 0:
            call = ast.parse(text[: bracket.end()], mode="eval").body
            if isinstance(call, ast.Call):
                return call
    raise SyntaxError(f"its bracket is not closed within {_LONGEST_CALL} characters")


def _keywords(call: ast.Call, constants: Mapping[str, int]) -> dict[Any, Any]:
    return {keyword.arg: _literal(keyword.value, constants) for keyword in call.keywords}


def _literal(node: ast.expr, constants: Mapping[str, int]) -> Any:
    match node:
        case ast.Constant(value):
            return value
        case ast.Tuple(items) | ast.List(items):
            return tuple(_literal(item, constants) for item in items)
        case ast.Call(ast.Name("dict"), []):
            return _keywords(node, constants)
        case ast.Dict(keys, values) if None not in keys:
            pairs = zip(keys, values, strict=True)
            return {_literal(k, constants): _literal(v, constants) for k, v in pairs if k}
    name = ast.unparse(node)
    if name not in constants:
        raise InputError(f"Python is read, not run. Give the value of {name}, as in -D '{name}=4'")
    return constants[name]
