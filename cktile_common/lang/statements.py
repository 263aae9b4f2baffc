"""What rewritten functions call in place of Python's own control flow. See `rewrite.py`.

Each construct reads the function's names from its frame. After a method that returns true, the
rewritten code assigns `values` back to those names.
"""

from __future__ import annotations

import builtins
import sys
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

from cktile_common.base.errors import KernelError
from cktile_common.base.packages import is_library_object
from cktile_common.ir.limits import MAX_OPS
from cktile_common.lang import breakpoints, debugging, expressions as expressions
from cktile_common.lang.contents import names_in
from cktile_common.lang.control import leave_unless, next_index, open_if, open_loop
from cktile_common.lang.elementwise import Elementwise, Storage, refuse_modular_power
from cktile_common.lang.exits import Bindings, Exits, Path, join, share_storage
from cktile_common.lang.loops import Counter, RuntimeRange
from cktile_common.lang.mutation_guard import MutationGuard
from cktile_common.lang.trace import current_trace
from cktile_common.lang.trees import Carried, Mismatch, Unbound, Undefined, snapshot, storage_of
from cktile_common.lang.value import as_value, is_static

PREFIX = "_ck_"
_RESULT = "the returned value"


def alive() -> bool:
    return current_trace().alive


def step() -> None:
    """Comes before each statement, so that the debugger can stop there."""
    trace = current_trace()
    trace.aliases.check()
    if trace.is_steppable:
        breakpoints.step(sys._getframe(1), PREFIX)


def _guard_after(
    jump: str, frame: FrameType, rebound: tuple[str, ...]
) -> Callable[[], MutationGuard]:
    """Once some lanes have jumped, what exists by now must stay as they last saw it."""
    existing = names_in(frame)
    where, iterates = f"after a run-time {jump}", jump == "`break`"
    return lambda: MutationGuard(existing, where, frame, rebound, iterates)


def rebound(name: str, value: Any, *constructs: _Construct) -> Any:
    """What `name = value` assigns. A name that a run-time region carries has its own storage."""
    if is_library_object(value) and hasattr(value, "copy"):
        if any(construct.carries(name) for construct in constructs):
            return value.copy()
    return value


class _Construct:
    """`names` are those that it may rebind; `augmented` ones only by `+=` and the like."""

    def __init__(self, frame: FrameType, names: tuple[str, ...], augmented: tuple[str, ...]):
        self.trace = current_trace()
        self.values: list[Any] = []
        self._frame = frame
        self._names = names
        self._augmented = augmented
        self._carried_names = names
        self._before: Bindings = {}
        self.is_runtime = False

    def carries(self, name: str) -> bool:
        """Whether `name` held a tile, window or variable when this run-time region began."""
        return self.is_runtime and hasattr(type(self._before.get(name)), "__ck_flatten__")

    def _bindings(self) -> Bindings:
        found = self._frame.f_locals
        return {
            name: found[name] if name in found else Unbound(name) for name in self._carried_names
        }

    def _start(self) -> Bindings:
        """`tile += x` changes storage that others may share, and rebinds nothing."""
        found = self._frame.f_locals
        in_place = {name for name in self._augmented if isinstance(found.get(name), Storage)}
        self._carried_names = tuple(name for name in self._names if name not in in_place)
        return self._bindings()

    def _rebind(self, bindings: Bindings | None) -> bool:
        if bindings is None:
            return False
        found = self._frame.f_locals
        self.values = [bindings[name] if name in bindings else found[name] for name in self._names]
        return True


class If(_Construct):
    def __init__(self, condition: Any, names: tuple[str, ...], augmented: tuple[str, ...]) -> None:
        super().__init__(sys._getframe(1), names, augmented)
        self.is_runtime = isinstance(condition, Elementwise)
        if not self.is_runtime:
            self._holds = bool(condition)
            return
        self._before = self._start()
        self._guard = MutationGuard.of(self._frame, names, "inside this run-time `if`")
        self._op = open_if(condition)
        self._paths: list[Path] = []

    def then(self) -> bool:
        if self.is_runtime:
            self.trace.builder.enter(self._op.regions[0])
        return self.is_runtime or self._holds

    def otherwise(self) -> bool:
        if not self.is_runtime:
            return not self._holds
        self._end_branch()
        self.trace.builder.enter(self._op.regions[1])
        return self._rebind(self._before)

    def finish(self) -> bool:
        if not self.is_runtime:
            return False
        self._end_branch()
        self.trace.alive = bool(self._paths)
        return self._rebind(
            join(self._op, self._paths, self._before, "`if`") if self._paths else None
        )

    def _end_branch(self) -> None:
        self._guard.check()
        if self.trace.alive:
            self._paths.append(Path.here(self.trace.builder.region, self._bindings()))
        self.trace.builder.exit()
        self.trace.alive = True


class While:
    """Stands for the iterable of a `while` loop."""


class Loop(_Construct):
    """A `for` or `while`. `live` names may be read before an iteration has set them."""

    def __init__(
        self, items: Any, names: tuple[str, ...], augmented: tuple[str, ...], live: tuple[str, ...]
    ) -> None:
        super().__init__(sys._getframe(1), names, augmented)
        self.rebinds = False
        self._items = items
        self._live = live
        self._settled: Bindings = {}
        """What some names hold after the loop, whichever way lanes leave it."""
        self._before = self._start()

    def __iter__(self) -> Iterator[Any]:
        self.is_runtime = self._items is While or isinstance(self._items, range | RuntimeRange)
        return self._once_at_run_time() if self.is_runtime else self._unrolled()

    def _unrolled(self) -> Iterator[Any]:
        self._exits = Exits(self.trace, self._before, "`break`", self._guard_after("`break`"))
        for count, item in enumerate(self._items):
            if count > MAX_OPS:
                raise KernelError(f"a loop unrolls at most {MAX_OPS:,} times. Use range")
            guard = self._guard_after("`continue`")
            self._iteration = Exits(self.trace, self._bindings(), "`continue`", guard)
            yield item
            if not self.trace.alive:
                return

    def _guard_after(self, jump: str) -> Callable[[], MutationGuard]:
        return _guard_after(jump, self._frame, self._names)

    def _once_at_run_time(self) -> Iterator[Any]:
        guard = MutationGuard.of(self._frame, self._names, "inside this run-time loop")
        counter = None if self._items is While else Counter(self._items)
        meeting = object()
        carried = {name: Carried(snapshot(x), name, meeting) for name, x in self._before.items()}
        self._exits = open_loop(self._before)
        top = {name: storage.read() for name, storage in carried.items()}
        self.rebinds = self._rebind(top)
        index = counter and next_index(counter, self._exits, top)
        self._iteration = Exits(self.trace, top, "`continue`", self._guard_after("`continue`"))
        yield index
        guard.check()
        if self.trace.alive:
            ends = {name: snapshot(x) for name, x in self._bindings().items()}
            for name, storage in carried.items():
                try:
                    storage.write(ends[name])
                except Mismatch as mismatch:
                    self._cannot_carry(name, ends[name].whole, *mismatch.args)
        self._keep_aliases(top)
        self.trace.builder.exit()

    def _keep_aliases(self, top: Bindings) -> None:
        """A name that kept its tile after all, as in `acc = gemm(acc, a, b)`, needs no copy."""
        last = self._bindings() if self.trace.alive else top
        for name, copy in top.items():
            kept = all(path.trees[name].whole is copy for path in self._exits.paths)
            if kept and last[name] is copy and storage_of(copy) and storage_of(self._before[name]):
                share_storage(self.trace.builder.region, copy, self._before[name])
                self._settled[name] = self._before[name]

    def _cannot_carry(self, name: str, last: Any, before: str, after: str) -> None:
        if isinstance(self._before[name], Undefined):
            return
        is_tile = getattr(last, "_rank", 0) > 2
        starts = ["ck.full(distribution, 0.0)"] if is_tile else ["0.0", "ck.int64(0)"]
        examples = " or ".join(f"`{name} = {start}`" for start in starts)
        reason = (
            last.reason
            if isinstance(last, Undefined)
            else (
                f"`{name}` is {before} before this run-time loop, and {after} at the end of its "
                "body. A name keeps one type across iterations: start it with that type, as in "
                f"{examples}, or unroll with ck.static_range"
            )
        )
        if name in self._live:
            raise KernelError(reason)
        self._settled[name] = Undefined(reason)

    def test(self, condition: Any) -> bool:
        """A `while` loop's condition."""
        if isinstance(condition, Elementwise):
            leave_unless(condition, self._exits, self._bindings())
        elif not condition:
            self.break_()
        return self.trace.alive

    def break_(self) -> None:
        self._exits.jump(self._bindings())

    def continue_(self) -> None:
        self._iteration.jump(self._bindings())

    def end_iteration(self) -> bool:
        return self._rebind(self._iteration.close(self._bindings()))

    def finish(self) -> bool:
        after = self._exits.close(self._bindings())
        return self._rebind(after and after | self._settled)


class Function:
    """One call of a rewritten function."""

    def __init__(self, is_kernel: bool) -> None:
        self._trace = current_trace()
        self._is_kernel = is_kernel
        guard = _guard_after("`return`", sys._getframe(1), ())
        self._exits = Exits(self._trace, {}, "`return`", guard)
        self._result: Any = None
        if is_kernel:
            self._trace.is_steppable = breakpoints.may_stop(sys._getframe(1))

    def return_(self, value: Any = None) -> None:
        if self._is_kernel:
            if value is not None:
                raise KernelError("a kernel returns nothing. Write its results into a tensor")
            self._trace.emit("return")
            self._trace.returns += 1
            self._trace.alive = False
            return
        self._exits.jump({_RESULT: value})
        if self._exits.jumped_statically:
            self._result = value

    def finish(self) -> Any:
        self._trace.aliases.check()
        merged = self._exits.close({_RESULT: self._result})
        self._trace.aliases.return_to_caller()
        self._trace.alive = True
        result = self._result if merged is None else merged[_RESULT]
        if merged and isinstance(result, Undefined):
            return Undefined(result.reason.replace(f"`{_RESULT}`", _RESULT))
        return result


def raise_(branch: If | None) -> None:
    """Comes before a `raise`. `branch` is the `if` in which that stands directly."""
    if branch and branch.is_runtime:
        raise KernelError(
            "both branches of a run-time `if` are traced, so this would always raise. Use `assert "
            "condition, message`, which each lane checks as it runs"
        )


class Finally:
    """A `finally` block, which is traced once, after a jump that all lanes take or after none."""

    def __init__(self) -> None:
        self._trace = current_trace()
        self._outer = list(self._trace.open_exits)
        self._jumps = self._count_jumps()

    def _count_jumps(self) -> int:
        return self._trace.returns + sum(len(exits.paths) for exits in self._outer)

    def enter(self) -> None:
        if self._count_jumps() != self._jumps:
            raise KernelError(
                "a run-time `return`, `break` or `continue` cannot leave a `try` that has a "
                "`finally`. Set a flag, and jump after the statement"
            )
        self._was_alive, self._trace.alive = self._trace.alive, True

    def exit(self) -> None:
        self._trace.alive &= self._was_alive


def assert_(condition: Any, message: Callable[[], Any], text: str, branch: If | None) -> None:
    if isinstance(condition, Elementwise) or (branch and branch.is_runtime and not condition):
        given = message()
        holds = condition if isinstance(condition, Elementwise) else as_value(False)
        debugging.device_assert(holds, text if given is None else str(given))
    elif not condition:
        raise AssertionError(text if (given := message()) is None else given)


def call(function: Any, /, *arguments: Any, **options: Any) -> Any:
    """A call through the name of a built-in that has a meaning of its own in kernels."""
    if function is builtins.range and not is_static(arguments):
        return RuntimeRange.of(*arguments)
    if function is builtins.print:
        return debugging.device_print(*arguments, **options)
    if function is builtins.breakpoint:
        return breakpoints.stop(sys._getframe(1), PREFIX)
    if function is builtins.min or function is builtins.max:
        return expressions.extreme(function, *arguments, **options)
    if (function is builtins.any or function is builtins.all) and len(arguments) == 1:
        return expressions.any_or_all(iter(arguments[0]), stops_if=function is builtins.any)
    if function is builtins.isinstance:
        return expressions.is_instance(*arguments, **options)
    if function is builtins.pow and len(arguments) + len(options) == 3:
        if not is_static([*arguments, *options.values()]):
            refuse_modular_power()
    return function(*arguments, **options)
