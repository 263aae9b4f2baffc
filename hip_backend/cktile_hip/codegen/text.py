"""Users' text inside C++, where it must stay text."""

from __future__ import annotations

import os
import re


def string_literal(text: str) -> str:
    """A quoted C++ string of `text`'s bytes as a file name."""
    plain = re.compile(r"[\w ./<>:+-]", re.ASCII)
    escaped = (chr(b) if plain.match(chr(b)) else f"\\{b:03o}" for b in os.fsencode(text))
    return f'"{"".join(escaped)}"'


def comment(text: str) -> str:
    """A `//` comment that cannot end early or swallow the next line."""
    printable = "".join(c if c.isprintable() else " " for c in text)
    return "// " + re.sub(r"(\\|\?\?/|\s)+$", "", printable)


def identifier(text: str) -> str:
    """The part of `text` that may appear in a C++ name. It may be empty or a keyword."""
    return "_".join(re.findall(r"[A-Za-z0-9]+", text))[:48]
