"""Meeting points: where lanes that took different paths rejoin, and what names then hold."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from cktile_common.base.source import current_call_chain
from cktile_common.ir.nodes import Op, Region, walk
from cktile_common.lang.mutation_guard import MutationGuard
from cktile_common.lang.trace import Trace, current_trace
from cktile_common.lang.trees import Merge, Mismatch, Tree, Unbound, Undefined, snapshot, storage_of

Bindings = dict[str, Any]


@dataclass
class Path:
    """One way to reach a meeting point: by the `leave` op `end`, or off the end of a region."""

    end: Op | Region
    trees: dict[str, Tree]

    @classmethod
    def here(cls, end: Op | Region, bindings: Mapping[str, Any]) -> Path:
        return cls(end, {name: snapshot(value) for name, value in bindings.items()})


def join(owner: Op, paths: Sequence[Path], before: Mapping[str, Any], what: str) -> Bindings:
    """What each name holds after `owner`, the last op traced, which contains all the paths."""
    builder = current_trace().builder
    merges: dict[str, Merge] = {}
    result: Bindings = {}
    at = f"the run-time {what} at {owner.source[0]}" if owner.source else f"a run-time {what}"
    for name in paths[0].trees:
        trees = [path.trees[name] for path in paths]
        undefined = [tree.whole for tree in trees if isinstance(tree.whole, Undefined)]
        if any(isinstance(each, Unbound) for each in undefined):
            result[name] = Undefined(
                f"`{name}` is set on only some paths through {at}. Give it a value before that"
            )
        elif name in before and all(tree.whole is before[name] for tree in trees):
            result[name] = before[name]
        elif _is_one_storage(trees):
            result[name] = trees[0].whole
        elif undefined:
            result[name] = undefined[0]
        else:
            try:
                merges[name] = Merge(trees, name, owner)
            except Mismatch as mismatch:
                one, other = mismatch.args
                result[name] = Undefined(
                    f"`{name}` is {one} on one path through {at}, and {other} on another. Give it "
                    "one type, and let only numbers, tiles and pointers differ at run time"
                )
    variables = [entry for merge in merges.values() for entry in merge.variables]
    builder.region[-1:-1] = [variable for variable, _ in variables]
    builder.visible.update(variable for variable, _ in variables)
    homes = {r[-1]: r for op in walk([owner]) for r in op.regions if r} if variables else {}
    for index, path in enumerate(paths if variables else ()):
        writes = [
            Op("write", (variable, values[index]), None, {"start": 0}, source=owner.source)
            for variable, values in variables
        ]
        if isinstance(path.end, Op):
            homes[path.end][-1:-1] = writes
        else:
            path.end.extend(writes)
    return result | {name: merge.result() for name, merge in merges.items()}


def _is_one_storage(trees: Sequence[Tree]) -> bool:
    """Whether every path brings the same tile or window, and it outlives them."""
    first = trees[0].whole
    variables = storage_of(first)
    outlives = bool(variables) and current_trace().builder.visible.issuperset(variables)
    return outlives and all(tree.whole is first for tree in trees)


def share_storage(body: Region, copy: Any, original: Any) -> None:
    """Make the ops of a loop's body use `original` in place of the copy made at its top."""
    replaced = dict(zip(storage_of(copy), storage_of(original), strict=True))
    first_writes = {op.operands[0]: op for op in reversed(body) if op.name == "write"}
    copying = {*replaced, *(first_writes[variable] for variable in replaced)}
    body[:] = [op for op in body if op not in copying]
    for op in walk(body):
        if op.operands and op.operands[0] in replaced:
            op.operands = (replaced[op.operands[0]], *op.operands[1:])


class Exits:
    """The end of a loop, an iteration or a function, to which `break` and its kin jump.

    Unless it is a run-time loop's, it becomes a `scope` op only if some lanes jump and others do
    not. So a plain Python loop or helper leaves no trace in the IR. `guard` is called at the first
    such jump, as all that follows it is conditional.
    """

    def __init__(
        self,
        trace: Trace,
        before: Mapping[str, Any],
        what: str,
        guard: Callable[[], MutationGuard] | None = None,
    ) -> None:
        self._make_guard = guard
        self._guard: MutationGuard | None = None
        self.trace = trace
        self.before = before
        self.what = what
        self.label = next(trace.labels)
        self.paths: list[Path] = []
        self.loop: Op | None = None
        self.jumped_statically = False
        self._region = trace.builder.region
        self._start = len(self._region)
        trace.open_exits.append(self)

    def jump(self, bindings: Mapping[str, Any]) -> None:
        """All lanes that are here go to this exit, and take these values with them."""
        trace = self.trace
        inner = trace.open_exits[trace.open_exits.index(self) + 1 :]
        if trace.builder.region is self._region and not any(exits.paths for exits in inner):
            self.jumped_statically = True
        else:
            path = Path.here([], bindings)
            path.end = trace.emit("leave", label=self.label)
            self.paths.append(path)
            if self._guard is None and self._make_guard:
                self._guard = self._make_guard()
        trace.alive = False

    def close(self, bindings: Mapping[str, Any]) -> Bindings | None:
        """What the names hold from here on, or None if they keep what they have."""
        trace = self.trace
        del trace.open_exits[trace.open_exits.index(self) :]
        if self._guard:
            self._guard.check()
        falls_through = self.loop is None and (trace.alive or self.jumped_statically)
        trace.alive = falls_through or bool(self.paths)
        if not self.paths:
            return None
        last = [Path.here([], bindings)] if falls_through else []
        owner = self.loop or self._wrap_in_scope()
        for path in last:
            path.end = owner.regions[0]
        return join(owner, self.paths + last, self.before, self.what)

    def _wrap_in_scope(self) -> Op:
        region, first_leave = self._region, self.paths[0].end
        start = next(
            index
            for index in range(self._start, len(region))
            if any(op is first_leave for op in walk([region[index]]))
        )
        body = region[start:]
        scope = Op("scope", (), None, {"label": self.label}, (body,), current_call_chain())
        region[start:] = [scope]
        self.trace.builder.visible.difference_update(body)
        return scope
