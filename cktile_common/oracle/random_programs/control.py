"""Random control flow, and the choice of each next statement.

Every labelled region decides beforehand how far threads may differ in leaving it. That is how a
barrier or an MFMA early in a loop can know who will reach it in later iterations.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator

from cktile_common.hardware.dtypes import bool_, fp16, fp32, int32, int64
from cktile_common.ir.nodes import Type
from cktile_common.ir.ops import OPS
from cktile_common.ir.uniformity import Spread
from cktile_common.oracle.random_programs import accessing, computing, operands as any_, tuning
from cktile_common.oracle.random_programs.program import Exit, Program, Unavailable

PLAIN_STATEMENTS = computing.STATEMENTS | accessing.STATEMENTS | tuning.STATEMENTS
_MAX_DEPTH = 4
_MAX_VISITS = 32
_WEIGHTS = {"cast": 8, "mfma": 4, "barrier": 4, "shuffle": 2, "declare": 3, "select": 2}


def _plain(p: Program) -> None:
    names = list(PLAIN_STATEMENTS)
    (name,) = p.random.choices(names, [_WEIGHTS.get(name, 1) for name in names])
    dtypes = OPS[name].dtypes
    # Leaning to a few types lets results feed one another.
    common = [dtype for dtype in (int32, fp32) if dtype in dtypes]
    PLAIN_STATEMENTS[name](
        p, p.random.choice(common if common and p.chance(0.3) else dtypes or [None])
    )


def add_statements(p: Program, count: int) -> None:
    """Add `count` statements to the open region, counting those nested in them."""
    while count > 0:
        kind = p.random.random()
        with contextlib.suppress(Unavailable), p.statement():
            size = 1
            if kind < 0.25 and count > 2 and len(p.scopes) <= _MAX_DEPTH:
                size = p.random.randint(2, min(count, 14))
                p.random.choice((_if, _if, _loop, _loop, _scope))(p, size - 1)
            elif kind < 0.33:
                _early_exit(p)
            elif kind < 0.48:
                computing.update_variable(p)
            else:
                _plain(p)
            count -= size


def _fill(p: Program, count: int) -> None:
    add_statements(p, count)
    p.observe_the_rest()


@contextlib.contextmanager
def _joined_result(p: Program) -> Iterator[Callable[[], None]]:
    """A variable that is first set as each thread leaves a region, as a helper's result is.

    Nothing reads it meanwhile, so only the threads that have left keep it alive.
    """
    type_ = Type(p.random.choice((int32, int32, fp32, int64, fp16, bool_)), any_.any_length(p))
    variable = p.emit("declare", (), type_, spread=Spread.VARYING)

    def set_result() -> None:
        p.emit("write", (variable, any_.value(p, type_)), start=0)

    yield set_result
    p.offer(p.emit("read", (variable,), type_, start=0))


def _if(p: Program, count: int) -> None:
    spread = any_.any_spread(p)
    first = p.random.choice((count, p.random.randint(0, count)))
    joins = p.chance(0.5)
    with _joined_result(p) if joins else contextlib.nullcontext(lambda: None) as set_result:
        op = p.emit("if", (any_.condition(p, spread),), regions=2)
        for region, share in zip(op.regions, (first, count - first), strict=True):
            with p.inside(region, spread):
                _fill(p, share)
                set_result()


def _loop(p: Program, count: int) -> None:
    most = p.random.randint(2, 4)
    p.require(p.visits * most <= _MAX_VISITS)
    spread = any_.any_spread(p)
    trips = any_.index(p, spread, most + 1) if p.chance(0.7) else p.constant(most)
    with (
        _joined_result(p) as set_result,
        p.counted_loop(trips, spread, set_result, test_last=p.chance(0.4)) as index,
    ):
        p.scope.indices.append(index)
        p.visits *= most
        with p.statement():
            computing.update_variable(p)
        if p.chance(0.4):
            with p.statement():
                _scope(p, count)  # Leaving this one is `continue`.
        else:
            add_statements(p, count)
        with contextlib.suppress(Unavailable), p.statement():
            _early_exit(p)
        p.observe_the_rest()
        p.visits //= most


def _scope(p: Program, count: int) -> None:
    label = next(p.serial)
    with _joined_result(p) as set_result:
        region = p.emit("scope", regions=1, label=label).regions[0]
        with p.inside(region, any_.any_spread(p)) as scope:
            scope.exit = Exit(label, scope.parted, set_result)
            if count > 1 and p.chance(0.5):  # Leaving from this loop is a helper's `return`.
                with contextlib.suppress(Unavailable), p.statement():
                    _loop(p, count // 2)
            else:
                add_statements(p, count // 2)
            with p.statement():
                _exit_if(p, scope.exit)
            _fill(p, count - count // 2)
            set_result()


def _early_exit(p: Program) -> None:
    exits = [scope.exit for scope in p.scopes if scope.exit]
    if len(p.scopes) == 1 and p.chance(0.25):  # Outside all loops, so it binds only what follows.
        p.returns = max(p.returns, any_.any_spread(p))
    if p.returns is not Spread.BLOCK or p.chance(0.1):
        exits.append(Exit(None, p.returns))
    allowed = [exit_ for exit_ in exits if exit_.spread >= p.scope.parted]
    p.require(allowed)
    _exit_if(p, p.random.choice([*allowed, *allowed[:-1]]))  # Far jumps are the harder ones.


def _exit_if(p: Program, exit_: Exit) -> None:
    """Few threads go, so that most still test what follows."""
    condition = p.apply("and", any_.condition(p, exit_.spread), any_.condition(p, exit_.spread))
    with p.inside(p.emit("if", (condition,), regions=2).regions[0], exit_.spread):
        _fill(p, p.random.choice((0, 0, 1)))
        exit_.on_leaving()
        if exit_.label is None:
            p.emit("return")
        else:
            p.emit("leave", label=exit_.label)


def _return(p: Program, _: None) -> None:
    p.returns = max(p.returns, any_.any_spread(p))
    _exit_if(p, Exit(None, p.returns))
    _fill(p, 3)


CONTROL_STATEMENTS: dict[str, computing.Statement] = {
    "if": lambda p, _: _if(p, 4),
    "loop": lambda p, _: _loop(p, 3),
    "scope": lambda p, _: _scope(p, 4),
    "leave": lambda p, _: _scope(p, 2),
    "return": _return,
}
"""For a program about one control op. These stand only outside all other regions."""
