"""Turns pasted C++ into tokens."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from cktile_common.base.errors import InputError

MAX_CHARACTERS = 250_000
MAX_DEPTH = 48
MAX_EXPANSION = 50_000

# What terminals, editors and web pages add. Each replacement keeps the line numbers.
CLEANUPS = (
    (r"\r\n?", "\n"),
    (r"\x1b\[[0-9;]*[mK]|[\ufeff\u200b-\u200d\u2060]", ""),
    (r"&lt;", "<"),
    (r"&gt;", ">"),
    (r"^[ \t]*\d+ \|(?= |$)|^[ \t]+\|[ \t~^]*$", ""),
)
COMMENT_MARKS = r'^[ \t]*(?://+|/?\*+)|(?<=[\w:.])//(?=\w)|"'
_TOKEN = re.compile(
    r"""(?P<skip>//[^\n]*|/\*.*?(?:\*/|\Z)|"[^"\n]*"|\\\n|[^\S\n]+)
    |\d(?:[\w.]|'(?=\d))*|\w+|::|\.\.\.
    |\+\+|--|<<=|>>=|<<|[-+*/%&|^<=!]=|&&|\|\||.""",
    re.VERBOSE | re.DOTALL,
)


class Token(NamedTuple):
    text: str
    line: int
    follows_space: bool = True


def clean(text: str) -> str:
    """`text` without colour codes, invisible characters and a compiler's line gutters."""
    if len(text) > MAX_CHARACTERS:
        raise InputError(
            f"the text is too long: the limit is {MAX_CHARACTERS:,} characters; "
            "paste only the encoding and its constants"
        )
    for pattern, replacement in CLEANUPS:
        text = re.sub(pattern, replacement, text, flags=re.MULTILINE)
    if all(line.startswith("+") for line in text.split("\n") if line.strip()):
        text = re.sub(r"(?m)^\+", "", text)  # The added lines of a patch.
    return text


def uncomment(text: str) -> str:
    """For an encoding that is commented out or quoted, or that follows a path with `//` in it."""
    return re.sub(COMMENT_MARKS, " ", text, flags=re.MULTILINE)


def _live_lines(lines: list[list[Token]]) -> Iterator[list[Token]]:
    """Drops what `#if 0` and `#if 1` switch off. Other conditions keep both branches."""
    branches: list[bool | None] = []
    for line in lines:
        words = [token.text for token in line[:4]]
        directive = words[1] if len(words) > 1 and words[0] == "#" else ""
        if directive.startswith("if") and len(branches) < MAX_DEPTH:
            branches.append({"0": False, "1": True}.get(" ".join(words[2:])))
        elif directive == "endif" and branches:
            branches.pop()
        elif directive in ("else", "elif") and branches and branches[-1] is not None:
            branches[-1] = False if branches[-1] else None
        elif False not in branches:
            yield line


def tokenize(text: str) -> list[Token]:
    """The tokens, with macros expanded. `>>` stays two tokens, as it mostly closes templates."""
    lines: list[list[Token]] = [[]]
    number = 1
    for match in _TOKEN.finditer(text):
        if match[0] == "\n":
            lines.append([])
        elif not match["skip"]:
            follows_space = text[match.start() - 1].isspace()
            lines[-1].append(Token(match[0], number, follows_space))
        number += match[0].count("\n")
    lines = list(_live_lines(lines))

    macros: dict[str, list[str]] = {}
    tokens: list[Token] = []
    work = 0

    def expand(token: Token, active: tuple[str, ...]) -> None:
        nonlocal work
        work += bool(active)
        if len(active) > MAX_DEPTH or work > MAX_EXPANSION:
            raise InputError(f"line {token.line}: the macros expand too far")
        if token.text in macros and token.text not in active:
            for word in macros[token.text]:
                expand(Token(word, token.line), (*active, token.text))
        else:
            tokens.append(token)

    defines = [line[2:] for line in lines if [t.text for t in line[:2]] == ["#", "define"]]
    disputed = set()
    for name, *body in ([token.text for token in line] for line in defines if line):
        if macros.setdefault(name, body) != body:
            disputed.add(name)
    for name in disputed:  # The branches of an #if disagree, so the name will be asked for.
        del macros[name]
    for line in lines:
        if line and line[0].text != "#":
            for token in line:
                expand(token, ())
    return tokens
