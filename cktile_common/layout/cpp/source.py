"""The structure of pasted C++: its brackets, functions, branches and definitions."""

from __future__ import annotations

import re
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from cktile_common.base.errors import InputError
from cktile_common.layout.cpp.tokens import MAX_DEPTH, tokenize

LONGEST_BRACKET = 400
MAX_BRANCHES = 4000
BEFORE_NAME = (",", "auto", "index_t", "int", "int32_t", "size_t", "uint32_t", "unsigned")
CHANGES = ("++", "--", "+=", "-=", "*=", "/=", "%=", "&=", "|=", "^=", "<<=", ">>=")
NOT_FUNCTIONS = ("if", "constexpr", "for", "while", "switch", "catch")
TOP = -1
"""The scope outside all braces. Any other is known by the token that opens it."""

_NOISE = ("typename", "template")
_OPENER = {")": "(", "]": "[", "}": "{", ">": "<"}


@dataclass(frozen=True)
class Definition:
    """Where a name's value starts, and the braces inside which it is known."""

    start: int
    scope: int
    in_template: bool
    is_given: bool
    """Whether it is a bare `M0 = 2` beside the code, which overrides the code's own."""


class Guard(NamedTuple):
    """Tokens `first` to `last` are reached only if the truth of a condition is `holds`."""

    condition: int
    """The `(` after the `if`."""
    holds: bool
    first: int
    last: int


class Source:
    """Tokens, and what can be told of them without knowing any value."""

    def __init__(self, text: str) -> None:
        self.tokens = tokenize(text)
        self.definitions: dict[str, list[Definition]] = defaultdict(list)
        self.changes: dict[Definition, int] = {}
        """The variables that are assigned to again, and where."""
        self.scope_of: list[int] = []
        self.scope_ends: dict[int, int] = {}
        self._functions = {TOP: ""}
        self._partners = self._pair_brackets()
        self._find_scopes()
        self._find_definitions()

    def text(self, index: int) -> str:
        return self.tokens[index].text if 0 <= index < len(self.tokens) else ""

    def line(self, index: int) -> int:
        return self.tokens[min(index, len(self.tokens) - 1)].line

    def find(self, *words: str) -> list[int]:
        return [index for index, token in enumerate(self.tokens) if token.text in words]

    def spell(self, start: int, end: int) -> str:
        """One spelling for a name, whatever its spacing and however it names CK's namespace."""
        words = "".join(t.text for t in self.tokens[start:end] if t.text not in _NOISE)
        return re.sub(r"^::|\b(?:ck_tile|ck|std)::", "", words)

    def quote(self, opener: int) -> str:
        """What stands in these brackets, as it was written but on one line."""
        inside = self.tokens[opener + 1 : self.partner(opener) or opener]
        words = "".join(" " * token.follows_space + token.text for token in inside)
        return re.sub(r"\b(?:ck_tile|std)::", "", words).strip(" ,")

    def partner(self, index: int) -> int | None:
        """The bracket that pairs with this one. None if there is none nearby, as for `a < b`."""
        return self._partners.get(index)

    def function_at(self, index: int) -> str:
        return self._functions[self.scope_of[index]]

    def encloses(self, scope: int, index: int) -> bool:
        return scope < index < self.scope_ends.get(scope, index + 1)

    def visible(self, name: str, at: int) -> list[Definition]:
        """The given values of `name`, else those in the innermost braces around `at`.

        Failing both, those outside functions count: a class may be pasted apart from its user.
        """
        found = self.definitions.get(name, [])
        if given := [d for d in found if d.is_given]:
            return given
        if around := [d for d in found if self.encloses(d.scope, at)]:
            innermost = max(d.scope for d in around)
            return [d for d in around if d.scope == innermost]
        return [d for d in found if not self._functions[d.scope]]

    def guards_at(self, index: int) -> list[Guard]:
        """The branches that token `index` lies in, outermost first."""
        return [guard for guard in self.guards if guard.first <= index <= guard.last]

    @cached_property
    def guards(self) -> list[Guard]:
        """Both branches of every `if`, in the text's order."""
        guards: list[Guard] = []
        # Going backwards, the end of whatever follows a token is already known.
        count = len(self.tokens)
        semicolons = [count] * (count + 2)
        ends = [count] * (count + 2)
        for index in reversed(range(count)):
            word = self.text(index)
            closer = self.scope_ends.get(index, count) if word == "{" else index
            semicolons[index] = index if word in (";", "}") else semicolons[closer + 1]
            ends[index] = closer if word == "{" else semicolons[index]
            condition = index + 1 + (self.text(index + 1) == "constexpr")
            if word == "if" and self.text(condition) == "(" and (end := self.partner(condition)):
                ends[index] = last = ends[end + 1]
                guards.append(Guard(condition, True, end + 1, last))
                if self.text(last + 1) == "else":
                    ends[index] = ends[last + 2]
                    guards.append(Guard(condition, False, last + 2, ends[index]))
        if len(guards) > MAX_BRANCHES:
            raise InputError(f"the text has over {MAX_BRANCHES} branches; paste only one function")
        return sorted(guards, key=lambda guard: guard.first)

    def name_start(self, end: int) -> int:
        """Walks back over `M0`, `Problem::kM`, `sizeof(T)` or `Shape::at(I0)`."""
        at = end - 1
        while end - at < MAX_DEPTH:
            if self.text(at) in (")", "]", ">") and (opener := self.partner(at)) is not None:
                at = opener - 1
            elif self.text(at - 1) == "template" and self.text(at - 2) == "::":
                at -= 3
            elif self.text(at - 1) in ("::", ".") and self.line(at - 1) == self.line(at):
                at -= 2
            else:
                break
        return max(at, end - MAX_DEPTH, 0)

    def _pair_brackets(self) -> dict[int, int]:
        partners = {}
        waiting: dict[str, list[int]] = defaultdict(list)
        for index, token in enumerate(self.tokens):
            word = token.text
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

    def _find_scopes(self) -> None:
        scopes = [TOP]
        for index, token in enumerate(self.tokens):
            self.scope_of.append(scopes[-1])
            if token.text == "{":
                self._functions[index] = self._functions[scopes[-1]] or self._function_name(index)
                scopes.append(index)
            elif token.text == "}" and len(scopes) > 1:
                self.scope_ends[scopes.pop()] = index

    def _function_name(self, brace: int) -> str:
        """The name of the function whose body opens here, or nothing."""
        closer = brace - 1 - (self.text(brace - 1) in ("const", "noexcept"))
        opener = self.partner(closer) if self.text(closer) == ")" else None
        name = "" if opener is None else self.text(opener - 1)
        if name == ")":
            return "operator()"
        return name if name.isidentifier() and name not in NOT_FUNCTIONS else ""

    def _find_definitions(self) -> None:
        parameters_end, template_scope = -1, TOP
        for index, token in enumerate(self.tokens):
            word, before, scope = token.text, self.text(index - 1), self.scope_of[index]
            in_template = index < parameters_end
            if word == "<" and before == "template":
                parameters_end = self.partner(index) or -1
                template_scope = self._template_scope(index)
            elif word in CHANGES:
                is_prefix = word in ("++", "--") and not before.isidentifier()
                self._note_change(self.text(index + 1) if is_prefix else before, index)
            elif word == "=" and before != ">":
                start = self.name_start(index)
                name, lead = self.spell(start, index), self.text(start - 1)
                is_given = scope == TOP and not lead.isidentifier() and lead != ","
                if scope != TOP and lead in (";", "{", "}", ")", "else"):
                    self._note_change(name, index)
                known_in = template_scope if in_template else scope
                self._add(name, Definition(index + 1, known_in, in_template, is_given))
            elif word == "{" and before.isidentifier() and self.text(index - 2) in BEFORE_NAME:
                if self.text(index + 1) != "}":
                    self._add(before, Definition(index, scope, in_template, False))

    def _template_scope(self, opener: int) -> int:
        """The body that a template's parameters belong to, or else the braces around them."""
        end = self.partner(opener) or opener
        for index in range(end, end + MAX_DEPTH):
            if self.text(index) == "{":
                return index
            if self.text(index) in (";", "="):
                break
        return self.scope_of[opener]

    def _add(self, name: str, definition: Definition) -> None:
        self.definitions[name].append(definition)
        scope = definition.scope
        if self.text(scope - 2) in ("struct", "class", "namespace"):
            self.definitions[f"{self.text(scope - 1)}::{name}"].append(definition)

    def _note_change(self, name: str, index: int) -> None:
        for definition in self.definitions.get(name, [])[:-MAX_DEPTH:-1]:
            if self.encloses(definition.scope, index) and not definition.is_given:
                self.changes.setdefault(definition, index)
                return
