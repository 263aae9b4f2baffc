"""Takes Python objects apart into run-time values, so that variables can carry them."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

from cktile_common.base.errors import KernelError
from cktile_common.base.packages import is_library_object
from cktile_common.base.source import current_call_chain
from cktile_common.ir.nodes import Op, Type
from cktile_common.lang.casts import common_dtype
from cktile_common.lang.trace import current_trace, escape_error
from cktile_common.lang.value import Value, as_value, fits, is_literal, is_number, literal_dtype
from cktile_common.lang.vectors import splat


class Undefined:
    """What a name holds when control flow leaves it with no one value. Any use is an error."""

    __array_ufunc__ = None

    def __init__(self, reason: str) -> None:
        self.reason = reason

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise KernelError(self.reason)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") and name not in ("__ck_value__", "__ck_observe__", "__array__"):
            raise AttributeError(name)
        self._refuse()

    def __repr__(self) -> str:
        return f"<undefined: {self.reason}>"


_BINARY = "add sub mul truediv floordiv mod divmod pow and or xor lshift rshift matmul"
_OTHERS = (
    "lt le gt ge eq ne neg pos abs invert bool index float len iter call getitem setitem format"
)
for _name in [*_OTHERS.split(), *_BINARY.split(), *(f"r{name}" for name in _BINARY.split())]:
    setattr(Undefined, f"__{_name}__", Undefined._refuse)


class Unbound(Undefined):
    """What a name holds before its first assignment."""

    def __init__(self, name: str) -> None:
        super().__init__(f"`{name}` is used before it is set. Give it a value before the region")


class Mismatch(Exception):
    """Two objects that cannot be the same variable. The message says what each is."""


@dataclass(eq=False)
class Tree:
    """A snapshot of an object. A leaf has no `rebuild`."""

    whole: Any
    static: Any = None
    children: Sequence[Tree] = ()
    rebuild: Callable[[list[Any]], Any] | None = None
    fixed: bool = False
    """Whether this is a number in a library object, which must stay known while tracing."""

    @property
    def is_numeric(self) -> bool:
        return isinstance(self.whole, Value) or is_number(self.whole)

    @property
    def is_static(self) -> bool:
        return not isinstance(self.whole, Value) and all(c.is_static for c in self.children)

    def __str__(self) -> str:
        if isinstance(self.whole, Value):
            return str(self.whole.type)
        if is_number(self.whole) and is_literal(self.whole) and not self.fixed:
            return f"{literal_dtype(self.whole)} ({self.whole})"
        if isinstance(self.whole, tuple | list):
            return f"a {type(self.whole).__name__} of {len(self.whole)}"
        return repr(self.whole)[:200]


def flatten(x: Any, fixed: bool = False, depth: int = 0) -> Tree:
    """Tuples, lists, dicts, dataclasses and classes with `__ck_flatten__` are taken apart."""
    kind: Any = type(x)
    rebuild: Callable[[list[Any]], Any]
    static: Any = None
    if depth > 32 or isinstance(x, type | Value):
        return Tree(x)
    if hasattr(kind, "__ck_flatten__"):
        parts, static = x.__ck_flatten__()
        rebuild = lambda children: kind.__ck_unflatten__(static, tuple(children))
    elif kind in (tuple, list) or hasattr(kind, "_make"):
        parts, rebuild = x, getattr(kind, "_make", kind)
    elif kind is dict:
        parts, static = x.values(), tuple(x)
        rebuild = lambda children: dict(zip(static, children, strict=True))
    elif dataclasses.is_dataclass(x):
        names = [field.name for field in dataclasses.fields(x)]
        parts = [getattr(x, name, None) for name in names]
        rebuild = lambda children: _replace(x, dict(zip(names, children, strict=True)))
    else:
        return Tree(x, fixed=fixed)
    in_library = is_library_object(x)
    tree = Tree(x, static, [flatten(p, fixed or in_library, depth + 1) for p in parts], rebuild)
    return Tree(x, fixed=True) if (fixed or in_library) and tree.is_static else tree


def storage_of(x: Any) -> list[Op]:
    """The `declare` ops in which a tile, window or other mutable object keeps its state."""
    return (
        [each.op for each in x.__ck_variables__()] if hasattr(type(x), "__ck_variables__") else []
    )


def _replace(original: Any, fields: dict[str, Any]) -> Any:
    """Unlike dataclasses.replace, this runs no constructor, and forgets cached properties."""
    changed = copy.copy(original)
    getattr(changed, "__dict__", {}).clear()
    for name, value in fields.items():
        object.__setattr__(changed, name, value)
    return changed


def _equal(a: Any, b: Any) -> bool:
    if a is b:
        return True
    if type(a) is not type(b) or isinstance(a, Value | Undefined):
        return False
    if isinstance(a, float):
        return a.hex() == b.hex()
    try:
        return bool(a == b)
    except (ValueError, KernelError):
        return False


def _check_same_shape(a: Tree, b: Tree) -> None:
    alike = type(a.whole) is type(b.whole) and len(a.children) == len(b.children)
    if not (a.rebuild and b.rebuild and alike and _equal(a.static, b.static)):
        raise Mismatch(f"{a}", f"{b}")


def _common_type(leaves: Sequence[Tree]) -> Type:
    """Literals adapt where that keeps their value; run-time values must agree exactly."""
    typed = [leaf for leaf in leaves if leaf.is_numeric and not is_literal(leaf.whole)]
    first = (typed or leaves)[0]
    for leaf in leaves:
        if not leaf.is_numeric or (leaf.fixed and not typed):
            raise Mismatch(f"{leaves[0]}", f"{leaves[-1] if leaf is leaves[0] else leaf}")
    if not typed:
        return Type(common_dtype([leaf.whole for leaf in leaves]))
    type_ = as_value(first.whole).type
    for leaf in leaves:
        if not _can_hold(type_, leaf.whole):
            raise Mismatch(*map(str, sorted((first, leaf), key=leaves.index)))
    return type_


def _can_hold(type_: Type, x: Any) -> bool:
    if not is_literal(x):
        return (isinstance(x, Value) or is_number(x)) and as_value(x).type == type_
    return type_.dtype.is_float or (not isinstance(x, float) and fits(x, type_.dtype))


def _as_type(x: Any, type_: Type) -> Op:
    return x.op if isinstance(x, Value) else splat(as_value(x, type_.dtype), type_.length).op


class Merge:
    """One object from several, each of which reaches a meeting point by its own path.

    `variables` lists what is needed: each is (a new `declare` op, the op that each path gives it).
    The merges of one meeting point share a `meeting`.
    """

    def __init__(self, trees: Sequence[Tree], name: str | None, meeting: Hashable) -> None:
        self.variables: list[tuple[Op, list[Op]]] = []
        self._name, self._meeting = name, meeting
        self._plan = self._visit(trees)

    def _visit(self, trees: Sequence[Tree]) -> Callable[[Callable[[Op], Value]], Any]:
        first = trees[0]
        if first.rebuild is not None:
            for tree in trees[1:]:
                _check_same_shape(first, tree)
            parts = [self._visit(group) for group in zip(*(t.children for t in trees), strict=True)]
            rebuild = first.rebuild
            sources, meeting = [tree.whole for tree in trees], self._meeting

            def rebuilt(read: Callable[[Op], Value]) -> Any:
                result = rebuild([part(read) for part in parts])
                current_trace().aliases.merged(result, sources, meeting)
                return result

            return rebuilt
        if isinstance(first.whole, Value):
            op = first.whole.op
            same = all(getattr(tree.whole, "op", None) is op for tree in trees)
            if same and op in current_trace().builder.visible:
                return lambda read: first.whole
        elif all(_equal(first.whole, tree.whole) for tree in trees):
            return lambda read: first.whole
        type_ = _common_type(trees)
        variable = Op("declare", (), type_, {"name": self._name}, source=current_call_chain())
        self.variables.append((variable, [_as_type(tree.whole, type_) for tree in trees]))
        return lambda read: read(variable)

    def result(self, read: Callable[[Op], Value] | None = None) -> Any:
        return self._plan(read or read_variable)


def read_variable(variable: Op) -> Value:
    return Value(current_trace().emit("read", (variable,), variable.type, start=0))


class Carried:
    """An object whose numbers live in variables, so that a loop can change them."""

    def __init__(self, tree: Tree, name: str, meeting: Hashable) -> None:
        self._tree, self._meeting = tree, meeting
        self._latest: Any = None
        self._children = [Carried(child, name, meeting) for child in tree.children]
        self._variable: Op | None = None
        if tree.is_numeric and not tree.fixed:
            value = as_value(tree.whole)
            self._variable = current_trace().emit("declare", (), value.type, name=name)
            current_trace().emit("write", (self._variable, value.op), start=0)

    def read(self) -> Any:
        if self._variable is not None:
            return read_variable(self._variable)
        if self._tree.rebuild is None:
            return self._tree.whole
        self._latest = self._tree.rebuild([child.read() for child in self._children])
        current_trace().aliases.merged(self._latest, [self._tree.whole], self._meeting)
        return self._latest

    def write(self, tree: Tree) -> None:
        if self._variable is not None:
            type_ = self._variable.result
            if not _can_hold(type_, tree.whole):
                raise Mismatch(f"{self._tree}", f"{tree}")
            current_trace().emit("write", (self._variable, _as_type(tree.whole, type_)), start=0)
        elif self._tree.rebuild is not None:
            _check_same_shape(self._tree, tree)
            current_trace().aliases.merged(self._latest, [tree.whole], self._meeting)
            for child, part in zip(self._children, tree.children, strict=True):
                child.write(part)
        elif not _equal(self._tree.whole, tree.whole):
            raise Mismatch(f"{self._tree}", f"{tree}")


def snapshot(x: Any) -> Tree:
    """`flatten`, but an object that can no longer be read becomes an error for whoever uses it."""
    visible = current_trace().builder.visible
    try:
        tree = flatten(x)
        pending = [tree]
        while pending:
            part = pending.pop()
            pending += part.children
            if isinstance(part.whole, Value) and part.whole.op not in visible:
                raise escape_error(part.whole.op)
    except KernelError as error:
        return Tree(Undefined(error.message))
    return tree
