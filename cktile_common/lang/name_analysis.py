"""Which names a piece of Python source binds, and which it may read before binding them."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator, Sequence

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)


def own_nodes(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """The nodes that belong to the same Python scope as `nodes`."""
    pending = list(nodes)
    while pending:
        node = pending.pop()
        yield node
        if isinstance(node, ast.comprehension):
            pending += [node.iter, *node.ifs]
        elif not isinstance(node, _FUNCTIONS):
            pending += ast.iter_child_nodes(node)


def _bound_by(node: ast.AST) -> str | None:
    if isinstance(node, ast.Name):
        return None if isinstance(node.ctx, ast.Load) else node.id
    if isinstance(node, ast.alias):
        return node.asname or node.name.partition(".")[0]
    name = getattr(node, "rest" if isinstance(node, ast.MatchMapping) else "name", None)
    return name if isinstance(name, str) else None


def bound_names(nodes: Iterable[ast.AST]) -> tuple[set[str], set[str]]:
    """All names bound in this scope, and those bound only by augmented assignment."""
    found = list(own_nodes(nodes))
    targets = {id(node.target): node for node in found if isinstance(node, ast.AugAssign)}
    plain: set[str] = set()
    augmented: set[str] = set()
    for node in found:
        if name := _bound_by(node):
            (augmented if id(node) in targets else plain).add(name)
    return plain | augmented, augmented - plain


def shared_with_closures(function: ast.FunctionDef) -> tuple[set[str], set[str]]:
    """The function's names that its nested functions may read, and those they may assign."""
    nested = [node for node in own_nodes(function.body) if isinstance(node, _FUNCTIONS)]
    inside = [node for scope in nested for node in ast.walk(scope)]
    arguments = {node.arg for node in ast.walk(function.args) if isinstance(node, ast.arg)}
    own = bound_names(function.body)[0] | arguments
    assigned = {name for node in inside if isinstance(node, ast.Nonlocal) for name in node.names}
    read: set[str] = set()
    for scope in nested:
        parameters = {node.arg for node in ast.walk(scope) if isinstance(node, ast.arg)}
        read |= _reads(scope) - parameters
    return (read | assigned) & own, assigned & own


def _reads(node: ast.AST) -> set[str]:
    names = set()
    for child in ast.walk(node):
        if isinstance(child, ast.Name) and isinstance(child.ctx, ast.Load):
            names.add(child.id)
        elif isinstance(child, ast.AugAssign) and isinstance(child.target, ast.Name):
            names.add(child.target.id)
    return names


def read_before_set(statements: Sequence[ast.stmt], already_set: set[str]) -> set[str]:
    """A safe over-estimate. Adds to `already_set` the names that every path sets."""
    live: set[str] = set()
    for statement in statements:
        if isinstance(statement, ast.If):
            live |= _reads(statement.test) - already_set
            branches = already_set.copy(), already_set.copy()
            live |= read_before_set(statement.body, branches[0])
            live |= read_before_set(statement.orelse, branches[1])
            already_set |= branches[0] & branches[1]
        elif isinstance(statement, ast.For):
            live |= _reads(statement.iter) - already_set
            targets = bound_names([statement.target])[0]
            live |= read_before_set(statement.body, already_set | targets)
            live |= read_before_set(statement.orelse, already_set.copy())
        else:
            own = [n.target for n in ast.walk(statement) if isinstance(n, ast.comprehension)]
            live |= _reads(statement) - already_set - bound_names(own)[0]
            if isinstance(statement, ast.Assign | ast.AnnAssign | ast.FunctionDef):
                already_set |= bound_names([statement])[0]
    return live


def contains(nodes: Iterable[ast.AST], *kinds: type[ast.AST]) -> bool:
    return any(isinstance(node, kinds) for node in own_nodes(nodes))
