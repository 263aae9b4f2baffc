"""Restates a `match` statement, since Python's own would test a run-time value while tracing."""

from __future__ import annotations

import ast
import copy
from collections.abc import Iterator
from typing import Any

from cktile_common.lang.statements import PREFIX as RUNTIME

_MOST_CASES = 32
"""Each case nests in the one before it."""


def _test(pattern: ast.pattern, subject: str) -> str | None:
    """The condition that means the same, if the pattern takes nothing apart and binds nothing."""
    match pattern:
        case ast.MatchValue(value):
            return f"{subject} == {ast.unparse(value)}"
        case ast.MatchSingleton(value):
            return f"{subject} is {value}"
        case ast.MatchClass(kind, [], []):
            return f"{RUNTIME}.expressions.is_instance({subject}, {ast.unparse(kind)})"
        case ast.MatchAs(None, None):
            return "True"
        case ast.MatchOr(patterns):
            tests = [_test(each, subject) for each in patterns]
            return None if None in tests else " or ".join(map(str, tests))
    return None


def _parsed(text: str, position: ast.AST) -> list[ast.stmt]:
    tree = ast.parse(text)
    for node in ast.walk(tree):
        ast.copy_location(node, position)
    return tree.body


def as_branches(node: ast.Match, subject: str) -> list[ast.stmt] | None:
    """The statement as `if` and `else`, where its patterns allow. `subject` is an unused name."""
    if len(node.cases) > _MOST_CASES:
        return None
    rest: list[ast.stmt] = []
    for case in reversed(node.cases):
        pattern, binding = case.pattern, []
        if isinstance(pattern, ast.MatchAs) and pattern.name:
            binding = _parsed(f"{pattern.name} = {subject}", pattern)
            pattern = pattern.pattern or ast.MatchAs()
        test = _test(pattern, subject)
        if test is None or (binding and case.guard and test != "True"):
            return None
        (branch,) = _parsed(f"if {test}: pass", case.pattern)
        assert isinstance(branch, ast.If)
        branch.body, branch.orelse = case.body, rest
        if test != "True":
            branch.body = binding + case.body
            if case.guard:
                branch.test = ast.copy_location(
                    ast.BoolOp(ast.And(), [branch.test, case.guard]), case.pattern
                )
            rest = [branch]
        elif case.guard:
            branch.test = case.guard
            rest = [*binding, branch]
        else:
            rest = binding + case.body
    start = ast.Assign([ast.copy_location(ast.Name(subject, ast.Store()), node)], node.subject)
    return [ast.copy_location(start, node), *rest]


def with_refusals(case: ast.match_case) -> Iterator[ast.match_case]:
    """The case, after one for each part of its pattern that would misjudge a run-time value.

    Those are the parts that test identity or a class. A comparison refuses by itself.
    """
    for position, part in enumerate(ast.walk(case.pattern)):
        if isinstance(part, ast.MatchClass):
            kind = ast.unparse(part.cls)
        elif isinstance(part, ast.MatchSingleton) and part.value is not None:
            kind = "bool"
        else:
            continue
        text = (
            f"match 0:\n case {RUNTIME}.Elementwise() as {RUNTIME}part "
            f"if {RUNTIME}.expressions.refuse_match({RUNTIME}part, {kind}): pass"
        )
        (statement,) = _parsed(text, part)
        assert isinstance(statement, ast.Match)
        (refusal,), whole = statement.cases, copy.deepcopy(case.pattern)
        replaced = list(ast.walk(whole))[position]
        refusal.pattern = _Replacer(replaced, refusal.pattern).visit(whole)
        yield refusal
    yield case


class _Replacer(ast.NodeTransformer):
    """Replaces one part of a pattern, and keeps only the alternatives that lead to it."""

    def __init__(self, old: ast.AST, new: ast.pattern) -> None:
        self._old, self._new = old, new

    def visit(self, node: ast.AST) -> Any:
        if node is self._old:
            return self._new
        if isinstance(node, ast.MatchOr):
            for each in node.patterns:
                if any(inner is self._old for inner in ast.walk(each)):
                    return self.visit(each)
        return self.generic_visit(node)
