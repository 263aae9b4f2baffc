"""Reads a `tile_distribution_encoding` out of pasted C++ or a compiler's message.

The text is parsed, never executed. The explorer's `cpp_*.js` follow the same rules.
"""

from __future__ import annotations

import operator
import re
from collections.abc import Mapping
from typing import Any

from cktile_common.base.errors import InputError
from cktile_common.layout.cpp.expressions import Folded, Folder
from cktile_common.layout.cpp.tokens import Source, clean, uncomment
from cktile_common.layout.encoding import TileDistributionEncoding

Arguments = tuple[Any, ...]
"""An encoding's six arguments, in CK's order, as nested tuples of ints."""

TEMPLATE = "tile_distribution_encoding"
ARGUMENT_DEPTHS = {
    "rs_lengths": 1,
    "hs_lengthss": 2,
    "ps_to_rhss_major": 2,
    "ps_to_rhss_minor": 2,
    "ys_to_rhs_major": 1,
    "ys_to_rhs_minor": 1,
}
MAX_ENCODINGS = 200


def read_encoding(
    text: str,
    constants: Mapping[str, Any] | None = None,
    *,
    how_to_give: str = "constants={{{name!r}: 4}}",
) -> TileDistributionEncoding:
    """The one encoding in `text`.

    `constants` gives values to names, spelled as in the text; they override its definitions.
    `how_to_give` is the caller's way to pass one, for the message that asks for a name.
    """
    found = _read_all(text, constants, how_to_give)
    if len(found) > 1:
        lines = ", ".join(str(line) for line in found.values())
        raise InputError(
            f"the text holds {len(found)} different encodings (lines {lines}); keep only one, "
            "or paste it all into `cktile explore` and choose there"
        )
    return TileDistributionEncoding(*next(iter(found)))


def _read_all(
    text: str, constants: Mapping[str, Any] | None, how_to_give: str
) -> dict[Arguments, int]:
    """Each distinct encoding in `text`, with the line where it first starts."""
    if not isinstance(text, str):
        raise InputError(f"expected C++ text as a str, not {type(text).__name__}")
    text = clean(text)
    source, starts = _locate(text)
    folder = Folder(source, _checked(constants))
    found: dict[Arguments, int] = {}
    errors = []
    for start in starts:
        try:
            found.setdefault(_read_one(folder, start, how_to_give), source.line(start))
        except InputError as error:
            errors.append(error)
    # A compiler also quotes source lines, cut short and with their names unresolved.
    if errors and not (found and re.search(r"\b(?:error|note|warning):", text)):
        raise errors[0]
    return found


def _locate(text: str) -> tuple[Source, list[int]]:
    """The tokens, and the `<` that opens each encoding."""
    if TEMPLATE not in text and re.match(r"\s*(?:ck_tile::)?sequence\s*<", text):
        text = f"{TEMPLATE}<{text}\n>"
    for attempt in (text, uncomment(text)):
        source = Source(attempt)
        starts = [
            index + 1
            for index, token in enumerate(source.tokens)
            if token.text == TEMPLATE and source.text(index + 1) == "<"
        ]
        if len(starts) > MAX_ENCODINGS:
            raise InputError(f"the text holds more than {MAX_ENCODINGS} encodings; keep only one")
        if starts:
            return source, starts
    raise InputError(f"found no {TEMPLATE}<...> in the text")


def _checked(constants: Mapping[str, Any] | None) -> dict[str, Folded]:
    if not isinstance(constants, Mapping | None):
        raise InputError(f"constants must map names to integers, not be {constants!r}")
    checked: dict[str, Folded] = {}
    for name, value in (constants or {}).items():
        spelling = Source(str(name))
        try:
            checked[spelling.spell(0, len(spelling.tokens))] = operator.index(value)
        except TypeError:
            raise InputError(f"the constant {name} must be an integer, not {value!r}") from None
    return checked


def _read_one(folder: Folder, start: int, how_to_give: str) -> Arguments:
    arguments = folder.arguments_at(start)
    where = f"line {folder.source.line(start)}"
    if folder.unknown:
        names = ", ".join(
            f"{name} (for {user})" if user else name for name, user in folder.unknown.items()
        )
        first = next(iter(folder.unknown))
        raise InputError(
            f"{where}: no value for {names}. Add a line such as `{first} = 4;` to the text, "
            f"or pass {how_to_give.format(name=first)}"
        )
    if len(arguments) != len(ARGUMENT_DEPTHS):
        raise InputError(
            f"{where}: an encoding has 6 arguments ({', '.join(ARGUMENT_DEPTHS)}), "
            f"not {len(arguments)}"
        )
    for (name, depth), argument in zip(ARGUMENT_DEPTHS.items(), arguments, strict=True):
        if not _has_depth(argument, depth):
            form = "sequence<...>" if depth == 1 else "tuple<sequence<...>, ...>"
            raise InputError(f"{where}: {name} must be a {form} of integers")
    return arguments


def _has_depth(value: Folded, depth: int) -> bool:
    if depth == 0:
        return isinstance(value, int)
    return isinstance(value, tuple) and all(_has_depth(item, depth - 1) for item in value)
