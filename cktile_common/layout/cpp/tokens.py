"""Turns pasted C++ into tokens, and finds the names that it defines."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from cktile_common.base.errors import InputError

MAX_CHARACTERS = 250_000
MAX_DEPTH = 48
LONGEST_BRACKET = 400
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
    |\d(?:[\w.]|'(?=\d))*|\w+|::|\.\.\.|<<|[<=!]=|&&|\|\||.""",
    re.VERBOSE | re.DOTALL,
)
BEFORE_NAME = (",", "auto", "index_t", "int", "int32_t", "size_t", "uint32_t", "unsigned")
_NOISE = ("typename", "template")
_OPENER = {")": "(", "]": "[", "}": "{", ">": "<"}


class Token(NamedTuple):
    text: str
    line: int


@dataclass(frozen=True)
class Definition:
    """Where a name's value starts, and the braces inside which it is known."""

    start: int
    scope: int
    in_template: bool
    is_given: bool
    """Whether it is a bare `M0 = 2` beside the code, which overrides the code's own."""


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
            lines[-1].append(Token(match[0], number))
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


class Source:
    """Tokens, with their brace scopes and definitions."""

    def __init__(self, text: str) -> None:
        self.tokens = tokenize(text)
        self.definitions: dict[str, list[Definition]] = defaultdict(list)
        self.scope_ends: dict[int, int] = {}
        self._partners = self._pair_brackets()
        self._find_definitions()

    def text(self, index: int) -> str:
        return self.tokens[index].text if 0 <= index < len(self.tokens) else ""

    def line(self, index: int) -> int:
        return self.tokens[min(index, len(self.tokens) - 1)].line

    def spell(self, start: int, end: int) -> str:
        """One spelling for a name, whatever its spacing and however it names CK's namespace."""
        words = "".join(t.text for t in self.tokens[start:end] if t.text not in _NOISE)
        return re.sub(r"^::|\b(?:ck_tile|ck|std)::", "", words)

    def partner(self, index: int) -> int | None:
        """The bracket that pairs with this one. None if there is none nearby, as for `a < b`."""
        return self._partners.get(index)

    def _pair_brackets(self) -> dict[int, int]:
        partners = {}
        waiting: dict[str, list[int]] = defaultdict(list)
        for index, (word, _) in enumerate(self.tokens):
            if word == ";":
                waiting.clear()
            elif word in ("?", "&&", "||"):
                waiting["<"].clear()
            elif word in _OPENER.values():
                waiting[word].append(index)
            elif word in _OPENER and waiting[_OPENER[word]]:
                start = waiting[_OPENER[word]].pop()
                if index - start < LONGEST_BRACKET:
                    partners[start], partners[index] = index, start
        return partners

    def visible(self, name: str, at: int) -> list[Definition]:
        """The given values of `name`, else those in the innermost braces around `at`, else all."""
        found = self.definitions.get(name, [])
        if given := [d for d in found if d.is_given]:
            return given
        around = [d for d in found if d.scope < at < self.scope_ends.get(d.scope, at + 1)]
        innermost = max((d.scope for d in around), default=None)
        return [d for d in around if d.scope == innermost] or found

    def _find_definitions(self) -> None:
        scopes: list[tuple[int, str]] = [(-1, "")]
        parameters_end = -1
        for index, (word, _) in enumerate(self.tokens):
            before = self.text(index - 1)
            name, is_given = "", False
            if word == "<" and before == "template":
                parameters_end = self.partner(index) or -1
            elif word == "=" and before != ">":
                start = self._name_start(index)
                name, lead = self.spell(start, index), self.text(start - 1)
                is_given = len(scopes) == 1 and not lead.isidentifier() and lead != ","
            elif word == "{" and before.isidentifier() and self.text(index - 2) in BEFORE_NAME:
                name = before if self.text(index + 1) != "}" else ""
            if name:
                scope, owner = scopes[-1]
                definition = Definition(
                    index + (word == "="), scope, index < parameters_end, is_given
                )
                self.definitions[name].append(definition)
                if owner:
                    self.definitions[f"{owner}::{name}"].append(definition)
            if word == "{":
                is_named = self.text(index - 2) in ("struct", "class", "namespace")
                scopes.append((index, before if is_named else ""))
            elif word == "}" and len(scopes) > 1:
                self.scope_ends[scopes.pop()[0]] = index

    def _name_start(self, end: int) -> int:
        """Walks back over `M0`, `Problem::kM`, `sizeof(T)` or `Shape::at(I0)`."""
        at = end - 1
        while end - at < MAX_DEPTH:
            if self.text(at) in (")", "]", ">") and (opener := self.partner(at)) is not None:
                at = opener - 1
            elif self.text(at - 1) in ("::", ".") and self.line(at - 1) == self.line(at):
                at -= 2
            else:
                break
        return max(at, end - MAX_DEPTH, 0)
