"""Run-time control flow, spelled out. It needs no source, and state must live in variables."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from cktile_common.base.errors import KernelError
from cktile_common.ir.nodes import Op, Region
from cktile_common.ir.ops import OPS
from cktile_common.lang.block_guard import guarded_block
from cktile_common.lang.casts import as_condition
from cktile_common.lang.elementwise import Operand
from cktile_common.lang.exits import Exits, Path, join
from cktile_common.lang.functions import where
from cktile_common.lang.loops import Counter, RuntimeRange
from cktile_common.lang.trace import current_trace
from cktile_common.lang.trees import Merge, Mismatch, Undefined
from cktile_common.lang.value import Value, as_value, is_static

_CHEAP_BRANCH = 32
"""Up to this many pure ops, an expression computes both sides and selects."""


def branch_condition(x: Any) -> Value:
    if getattr(x, "_rank", 0) > 1 or len(as_value(x)) != 1:
        raise KernelError(
            "a branch needs one condition per lane, not a vector or a tile. Use ck.where, or & "
            "and | in place of `and` and `or`"
        )
    return as_condition(x)


def open_if(condition: Any) -> Op:
    return current_trace().emit("if", (branch_condition(condition).op,))


@contextmanager
def inside(region: Region) -> Iterator[None]:
    trace = current_trace()
    trace.builder.enter(region)
    yield
    trace.builder.exit()
    trace.alive = True


def open_loop(before: dict[str, Any]) -> Exits:
    trace = current_trace()
    exits = Exits(trace, before, "loop")
    exits.loop = trace.emit("loop", label=exits.label)
    trace.builder.enter(exits.loop.regions[0])
    return exits


def leave_unless(condition: Any, exits: Exits, bindings: dict[str, Any]) -> None:
    with inside(open_if(condition).regions[1]):
        exits.jump(bindings)


@guarded_block(repeats=False)
@contextmanager
def if_(condition: Operand) -> Iterator[None]:
    """`with ck.if_(condition):` runs its body in the lanes where the condition holds."""
    op = open_if(condition)
    with inside(op.regions[0]):
        yield
    current_trace().last_if = op


@guarded_block(repeats=False)
@contextmanager
def else_() -> Iterator[None]:
    """`with ck.else_():` runs its body in the other lanes of the `ck.if_` just before it."""
    trace = current_trace()
    op, trace.last_if = trace.last_if, None
    if op is None or trace.builder.region[-1:] != [op]:
        raise KernelError("ck.else_() must directly follow a ck.if_() block")
    with inside(op.regions[1]):
        yield


@contextmanager
def _explicit_loop(step: Callable[[Exits], Any]) -> Iterator[Any]:
    trace = current_trace()
    exits = open_loop({})
    item = step(exits)
    iteration = Exits(trace, {}, "explicit iteration")
    yield item
    iteration.close({})
    trace.builder.exit()
    exits.close({})
    trace.alive = True


@guarded_block(repeats=True)
def for_(*bounds: Any) -> Any:
    """`with ck.for_(start, stop, step) as i:` is a run-time loop, with `range`'s arguments."""
    counter = Counter(RuntimeRange.of(*bounds))
    return _explicit_loop(lambda exits: next_index(counter, exits, {}))


def next_index(counter: Counter, exits: Exits, bindings: dict[str, Any]) -> Value:
    index, within = counter.step()
    leave_unless(within, exits, bindings)
    counter.advance(index)
    return index


@guarded_block(repeats=True)
def while_(condition: Callable[[], Any]) -> Any:
    """`with ck.while_(lambda: n.get() > 0):` repeats its body while the condition holds."""
    if not callable(condition):
        raise KernelError("ck.while_ takes a function, so that it can be evaluated on each pass")
    return _explicit_loop(lambda exits: leave_unless(condition(), exits, {}))


def _jump_in_explicit_loop(outward: int) -> None:
    trace = current_trace()
    for depth in reversed(range(len(trace.open_exits))):
        if trace.open_exits[depth].what == "explicit iteration":
            trace.open_exits[depth - outward].jump({})
            return
    raise KernelError("ck.break_() and ck.continue_() belong inside ck.for_ or ck.while_")


def break_() -> None:
    """The active lanes leave the innermost `ck.for_` or `ck.while_`."""
    _jump_in_explicit_loop(1)


def continue_() -> None:
    """The active lanes skip the rest of this pass through a `ck.for_` or `ck.while_`."""
    trace = current_trace()
    # Always from a branch: plain Python would go on tracing the rest of the pass.
    with if_(True):
        _jump_in_explicit_loop(0)
    trace.last_if = None


def return_() -> None:
    """The active lanes finish the kernel."""
    current_trace().emit("return")


def conditional(condition: Any, if_true: Callable[[], Any], if_false: Callable[[], Any]) -> Any:
    """`if_true() if condition else if_false()`, each evaluated only by its own lanes."""
    if is_static(condition) or isinstance(condition, tuple | list):
        return if_true() if condition else if_false()
    test = branch_condition(condition)
    op, name, paths = open_if(test), "the conditional expression", []
    for region, side in zip(op.regions, (if_true, if_false), strict=True):
        with inside(region):
            paths.append(Path.here(region, {name: side()}))
    work = [inner for region in op.regions for inner in region]
    cheap = len(work) <= _CHEAP_BRANCH
    if cheap and all(OPS[inner.name].effect == "pure" or inner.name == "read" for inner in work):
        try:
            merge = Merge([path.trees[name] for path in paths], None, op)
        except Mismatch:
            pass
        else:
            builder = current_trace().builder
            builder.region[-1:] = work
            builder.visible.update(work)
            sides = dict(merge.variables)
            return merge.result(lambda variable: where(test, *map(Value, sides[variable])))
    result = join(op, paths, {}, "branch")[name]
    if isinstance(result, Undefined):
        raise KernelError(result.reason.replace(f"`{name}`", name))
    return result
