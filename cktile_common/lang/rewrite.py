"""Rewrites a function's control flow, in place, into calls of `statements.py`.

No statement moves into another function, so names, closures and line numbers behave as in Python.
A jump becomes a call that marks the trace as dead; the statements after it run only while it is
alive. So `if x > 0: y = 1` becomes

    _ck_1 = _ck_.If(x > 0, ("y",), ())
    if _ck_1.then(): y = 1
    if _ck_1.otherwise():
        if _ck_1.is_runtime: (y,) = _ck_1.values
    if _ck_1.finish(): (y,) = _ck_1.values
"""

from __future__ import annotations

import ast
import itertools
import pickle
from dataclasses import dataclass, field
from typing import Any

from cktile_common.base.errors import KernelError
from cktile_common.base.source import Location
from cktile_common.lang import matching, name_analysis as analysis
from cktile_common.lang.statements import PREFIX as RUNTIME

_JUMPS = (ast.Return, ast.Break, ast.Continue)
_SPECIAL_CALLS = ("range", "print", "breakpoint", "min", "max", "any", "all", "isinstance", "pow")
_PLACES = (ast.Name, ast.Attribute, ast.Subscript)
_FRAME = f"{RUNTIME}function"


def _at(position: Any, tree: Any) -> Any:
    """Put generated nodes on the first line of the statement that they stand for."""
    for node in ast.walk(tree):
        node.lineno = node.end_lineno = position.lineno  # type: ignore[attr-defined]
        node.col_offset = node.end_col_offset = position.col_offset  # type: ignore[attr-defined]
    return tree


def _fill(position: Any, template: str, **holes: Any) -> list[ast.stmt]:
    """Parse statements, with `_ck_` for the runtime. A hole takes an expression or a block."""

    class Filler(ast.NodeTransformer):
        def visit_Name(self, node: ast.Name) -> Any:
            return holes.get(node.id, node)

        def visit_Expr(self, node: ast.Expr) -> Any:
            block = holes.get(node.value.id) if isinstance(node.value, ast.Name) else None
            if block is None:
                return self.generic_visit(node)
            return block or _at(position, ast.Pass())

    # The user's own names are spliced in as text, so only our placeholders may be holes.
    holes = {f"_CK_{name.upper()}": value for name, value in holes.items()}
    body: list[ast.stmt] = Filler().visit(_at(position, ast.parse(template))).body
    return body


def _expression(position: Any, template: str, **holes: Any) -> ast.expr:
    statement: Any = _fill(position, template, **holes)[0]
    value: ast.expr = statement.value
    return value


def _is_steppable(statement: ast.stmt, previous: ast.stmt | None) -> bool:
    match statement:
        case ast.Expr(ast.Constant() | ast.Call(ast.Name("breakpoint"))):
            return False
        case ast.With():  # Nothing may come between ck.if_ and ck.else_.
            return not isinstance(previous, ast.With)
        case ast.Assign([ast.Name(name)]):
            return not name.startswith(RUNTIME)
    return True


@dataclass
class _Scope:
    """The function being rewritten."""

    read_by_closures: set[str]
    set_by_closures: set[str]
    global_names: set[str]
    loops: list[str] = field(default_factory=list)
    constructs: list[str] = field(default_factory=list)
    """The `if` statements and loops around the statement being rewritten."""

    @property
    def branch(self) -> str | None:
        """The innermost construct, if that is an `if`."""
        return next((each for each in self.constructs[-1:] if each not in self.loops), None)


class _Expressions(ast.NodeTransformer):
    """Operators that Python does not let a class overload."""

    def __init__(self) -> None:
        self.passed_on: set[ast.AST] = set()
        """Expressions whose result goes straight into a call."""

    def visit_BoolOp(self, node: ast.BoolOp) -> Any:
        self.generic_visit(node)
        if analysis.contains(node.values[1:], ast.NamedExpr):
            return node
        name = "and_" if isinstance(node.op, ast.And) else "or_"
        result = node.values[-1]
        for value in reversed(node.values[:-1]):
            result = _expression(
                node, f"_ck_.expressions.{name}(_CK_A, lambda: _CK_B)", a=value, b=result
            )
        return result

    def visit_UnaryOp(self, node: ast.UnaryOp) -> Any:
        if isinstance(node.op, ast.Not):
            return _expression(node, "_ck_.expressions.not_(_CK_A)", a=self.condition(node.operand))
        return self.generic_visit(node)

    def visit_IfExp(self, node: ast.IfExp) -> Any:
        if analysis.contains([node.body, node.orelse], ast.NamedExpr):
            return self.generic_visit(node)
        named = any(isinstance(side, _PLACES) for side in (node.body, node.orelse))
        lost = named and node in self.passed_on
        sides = {"a": self.visit(node.body), "b": self.visit(node.orelse)}
        template = f"_ck_.expressions.choose(_CK_TEST, lambda: _CK_A, lambda: _CK_B, {lost})"
        return _expression(node, template, test=self.condition(node.test), **sides)

    def visit_Compare(self, node: ast.Compare) -> Any:
        match node:
            case ast.Compare(ast.Call(ast.Name("type"), [_]) as asked, _, [kinds]):
                names = (each.id for each in ast.walk(kinds) if isinstance(each, ast.Name))
                if {"int", "float", "bool"}.intersection(names):
                    asked.func = _expression(node, "_ck_.expressions.python_type")
        self.generic_visit(node)
        if len(node.ops) == 1 and isinstance(node.ops[0], ast.In | ast.NotIn | ast.Is | ast.IsNot):
            test = "is_" if isinstance(node.ops[0], ast.Is | ast.IsNot) else "contains"
            found = _expression(
                node, f"_ck_.expressions.{test}(_CK_A, _CK_B)", a=node.left, b=node.comparators[0]
            )
            negated = isinstance(node.ops[0], ast.NotIn | ast.IsNot)
            return _expression(node, "_ck_.expressions.not_(_CK_A)", a=found) if negated else found
        if len(node.ops) == 1 or analysis.contains(node.comparators, ast.NamedExpr):
            return node
        call: Any = _expression(node, "_ck_.expressions.chain(_CK_A)", a=node.left)
        for comparison, operand in zip(node.ops, node.comparators, strict=True):
            link: Any = _expression(node, "(lambda a, b: a < b, lambda: _CK_B)", b=operand)
            link.elts[0].body.ops = [comparison]
            call.args.append(link)
        return call

    def visit_Call(self, node: ast.Call) -> Any:
        receiver = getattr(node.func, "value", node.func)
        self.passed_on.update((receiver, *node.args, *(each.value for each in node.keywords)))
        self.generic_visit(node)
        for at, argument in enumerate(node.args):
            if isinstance(argument, ast.Name) and argument.id in ("min", "max"):
                node.args[at] = _expression(node, "_ck_.expressions.per_lane(_CK_A)", a=argument)
        if isinstance(node.func, ast.Name) and node.func.id in _SPECIAL_CALLS:
            node.func, node.args = _expression(node, "_ck_.call"), [node.func, *node.args]
        elif len(node.args) == 1:
            node.func = _expression(node, "_ck_.expressions.per_lane(_CK_A)", a=node.func)
        return node

    def condition(self, node: ast.expr) -> ast.expr:
        """Where only truth matters, the operands of `and` and `or` need no common type."""

        def truths(part: ast.expr) -> ast.expr:
            if not isinstance(part, ast.BoolOp):
                return _expression(part, "_ck_.expressions.truth(_CK_A)", a=part)
            part.values = [truths(value) for value in part.values]
            return part

        visited: ast.expr = self.visit(truths(node) if isinstance(node, ast.BoolOp) else node)
        return visited


class _Statements(_Expressions):
    def __init__(self) -> None:
        super().__init__()
        self.numbers = itertools.count(1)
        self.scopes: list[_Scope] = []

    def function(self, node: ast.FunctionDef, is_kernel: bool) -> ast.FunctionDef:
        declarations = [
            n for n in analysis.own_nodes(node.body) if isinstance(n, ast.Global | ast.Nonlocal)
        ]
        global_names = {n for d in declarations if isinstance(d, ast.Global) for n in d.names}
        self.scopes.append(_Scope(*analysis.shared_with_closures(node), global_names))
        last = ast.Pass(lineno=node.end_lineno or node.lineno, col_offset=node.col_offset)
        node.body = [
            *declarations,
            *_fill(node, f"{_FRAME} = _ck_.Function({is_kernel})"),
            *self.block(node.body),
            *_fill(last, f"return {_FRAME}.finish()"),
        ]
        self.scopes.pop()
        return node

    def block(self, statements: list[ast.stmt]) -> list[ast.stmt]:
        result: list[ast.stmt] = []
        current = result
        for previous, statement in zip([None, *statements], statements, strict=False):
            if _is_steppable(statement, previous):
                current += _fill(statement, "_ck_.step()")
            may_jump = analysis.contains([statement], *_JUMPS, ast.While)
            visited = self.visit(statement)
            current += visited if isinstance(visited, list) else [visited]
            if may_jump and statement is not statements[-1]:
                guard: Any = _fill(statement, "if _ck_.alive(): pass")[0]
                result.append(guard)
                current = guard.body
        return result

    def generic_visit(self, node: ast.AST) -> ast.AST:
        """Statements that stay, such as `with` and `try`, hold blocks that may jump."""
        blocks = {
            name: value
            for name, value in ast.iter_fields(node)
            if isinstance(value, list) and value and isinstance(value[0], ast.stmt)
        }
        for name in blocks:
            setattr(node, name, [])
        super().generic_visit(node)
        for name, statements in blocks.items():
            setattr(node, name, self.block(statements))
        return node

    def visit_FunctionDef(self, node: ast.FunctionDef) -> Any:
        if analysis.contains(node.body, ast.Yield, ast.YieldFrom):
            return node
        return self.function(node, is_kernel=False)

    def _unchanged(self, node: ast.AST) -> Any:
        return node

    def _hoisted(self, node: ast.AST) -> Any:
        return _at(node, ast.Pass())

    visit_ClassDef = visit_AsyncFunctionDef = _unchanged
    visit_Global = visit_Nonlocal = _hoisted

    def _names(self, nodes: list[Any]) -> tuple[tuple[str, ...], tuple[str, ...]]:
        scope = self.scopes[-1]
        names, augmented = analysis.bound_names(nodes)
        if analysis.contains(nodes, ast.Call):
            augmented |= scope.set_by_closures - names
            names |= scope.set_by_closures
        return tuple(sorted(names - scope.global_names)), tuple(sorted(augmented))

    def _new_construct(self, names: tuple[str, ...]) -> tuple[str, str]:
        """A name for the construct, and the statement that takes its values back."""
        construct = f"{RUNTIME}{next(self.numbers)}"
        return construct, f"[{', '.join(names)}] = {construct}.values"

    def visit_If(self, node: ast.If) -> Any:
        names, augmented = self._names(node.body + node.orelse)
        it, rebind = self._new_construct(names)
        template = (
            f"{it} = _ck_.If(_CK_TEST, {names}, {augmented})\n"
            f"if {it}.then():\n _CK_THEN\n"
            f"if {it}.otherwise():\n if {it}.is_runtime: {rebind}\n _CK_OTHERWISE\n"
            f"if {it}.finish(): {rebind}"
        )
        test = self.condition(node.test)
        then, otherwise = (self._block_of(it, block) for block in (node.body, node.orelse))
        return _fill(node, template, test=test, then=then, otherwise=otherwise)

    def visit_Match(self, node: ast.Match) -> Any:
        if branches := matching.as_branches(node, f"{RUNTIME}subject{next(self.numbers)}"):
            return self.block(branches)
        self.generic_visit(node)
        node.cases = [each for case in node.cases for each in matching.with_refusals(case)]
        return node

    def _block_of(self, construct: str, statements: list[ast.stmt]) -> list[ast.stmt]:
        self.scopes[-1].constructs.append(construct)
        block = self.block(statements)
        self.scopes[-1].constructs.pop()
        return block

    def visit_Assign(self, node: ast.Assign) -> Any:
        self.generic_visit(node)
        if len(node.targets) == 1 and self.scopes[-1].constructs:
            node.value = self._rebound(node.targets[0], node.value, set())
        return node

    def _rebound(self, target: ast.expr, value: ast.expr, swapped: set[str]) -> ast.expr:
        """`b = a`, alone or in a tuple, may copy. Names that only trade places need not."""
        match target, value:
            case ast.Name(name), ast.Name(source) if source not in {name, *swapped}:
                around = ", ".join(self.scopes[-1].constructs)
                return _expression(value, f"_ck_.rebound({name!r}, _CK_A, {around})", a=value)
            case ast.Tuple(targets), ast.Tuple(parts) if len(targets) == len(parts):
                swapped = swapped | analysis.bound_names(targets)[0]
                parts[:] = [
                    self._rebound(*pair, swapped) for pair in zip(targets, parts, strict=True)
                ]
        return value

    def _loop(self, node: ast.For | ast.While) -> Any:
        if node.orelse:
            return self.block(self._without_else(node))
        scope = self.scopes[-1]
        if isinstance(node, ast.For):
            head: ast.stmt = ast.copy_location(ast.Assign([node.target], ast.Constant(0)), node)
        else:
            head = ast.copy_location(ast.Expr(node.test), node)
        names, augmented = self._names([head, *node.body])
        live = analysis.read_before_set([head, *node.body], set()) | scope.read_by_closures
        it, rebind = self._new_construct(names)
        scope.loops.append(it)
        body = self._block_of(it, node.body)
        scope.loops.pop()
        if isinstance(node, ast.For):
            items = self.visit(node.iter)
            body = _fill(node, f"_CK_TARGET = {it}_item", target=node.target) + body
        else:
            items = _expression(node, "_ck_.While")
            template = f"if {it}.test(_CK_TEST):\n _CK_BODY"
            body = _fill(node, template, test=self.condition(node.test), body=body)
        template = (
            f"{it} = _ck_.Loop(_CK_ITEMS, {names}, {augmented}, {tuple(sorted(live))})\n"
            f"for {it}_item in {it}:\n if {it}.rebinds: {rebind}\n _CK_BODY\n"
            f" if {it}.end_iteration(): {rebind}\n"
            f"if {it}.finish(): {rebind}"
        )
        return _fill(node, template, items=items, body=body)

    visit_For = visit_While = _loop

    def _without_else(self, node: ast.For | ast.While) -> list[ast.stmt]:
        """A loop's `else` runs unless a `break` has set a flag."""
        flag = f"{RUNTIME}broke{next(self.numbers)}"

        class Flagger(ast.NodeTransformer):
            def visit_Break(self, jump: ast.Break) -> Any:
                return _fill(jump, f"{flag} = True\nbreak")

            def visit_For(self, node: Any) -> Any:
                node.orelse = self.visit(ast.Module(node.orelse, [])).body
                return node

            visit_While = visit_For

        node.body = Flagger().visit(ast.Module(node.body, [])).body
        orelse, node.orelse = node.orelse, []
        template = f"{flag} = False\n_CK_LOOP\nif not {flag}:\n _CK_OTHERWISE"
        return _fill(node, template, loop=[node], otherwise=orelse)

    def visit_Break(self, node: ast.Break) -> Any:
        return _fill(node, f"{self.scopes[-1].loops[-1]}.break_()")

    def visit_Continue(self, node: ast.Continue) -> Any:
        return _fill(node, f"{self.scopes[-1].loops[-1]}.continue_()")

    def visit_Return(self, node: ast.Return) -> Any:
        value = self.visit(node.value) if node.value else _expression(node, "None")
        return _fill(node, f"{_FRAME}.return_(_CK_VALUE)", value=value)

    def visit_Raise(self, node: ast.Raise) -> Any:
        return [*_fill(node, f"_ck_.raise_({self.scopes[-1].branch})"), self.generic_visit(node)]

    def visit_Try(self, node: ast.Try) -> Any:
        self.generic_visit(node)
        if node.orelse:
            node.orelse = _fill(node, "if _ck_.alive():\n _CK_BODY", body=node.orelse)
        if not node.finalbody:
            return node
        it = f"{RUNTIME}{next(self.numbers)}"
        node.finalbody = _fill(node, f"{it}.enter()\n_CK_BODY\n{it}.exit()", body=node.finalbody)
        return [*_fill(node, f"{it} = _ck_.Finally()"), node]

    def visit_Assert(self, node: ast.Assert) -> Any:
        text, branch = ast.unparse(node.test), self.scopes[-1].branch
        template = f"_ck_.assert_(_CK_TEST, lambda: _CK_MESSAGE, {text!r}, {branch})"
        message = self.visit(node.msg) if node.msg else _expression(node, "None")
        return _fill(node, template, test=self.condition(node.test), message=message)


def rewrite(node: ast.FunctionDef | ast.Lambda, file: str, is_kernel: bool) -> ast.stmt:
    """A statement that defines the function, without its decorators, defaults or annotations."""
    node = pickle.loads(pickle.dumps(node))  # A deep copy, in a fraction of `deepcopy`'s time.
    node.args.defaults, node.args.kw_defaults = [], [None] * len(node.args.kwonlyargs)
    for argument in ast.walk(node.args):
        if isinstance(argument, ast.arg):
            argument.annotation = None
    if isinstance(node, ast.Lambda):
        return ast.copy_location(ast.Expr(_Expressions().visit(node)), node)
    if analysis.contains(node.body, ast.Yield, ast.YieldFrom):
        where = (Location(file, node.lineno, node.name),)
        raise KernelError(
            "a generator cannot hold run-time control flow: drop the decorator", where
        )
    node.decorator_list, node.returns = [], None
    return _Statements().function(node, is_kernel)
