"""The instructions for fences, and what order and scope add to an atomic."""

from __future__ import annotations

from cktile_common.ir.nodes import Op
from cktile_common.ir.ordering import Scope, ordering_of, releases
from cktile_emulator.lowering.emitter import Emitter
from cktile_emulator.machine import accesses, counters
from cktile_emulator.machine.atomics import combiner
from cktile_emulator.machine.handlers import Handler
from cktile_emulator.machine.transfers import Space
from cktile_emulator.native import Vec, select


def _wait(emitter: Emitter, scope: Scope) -> None:
    """A block's global accesses share one cache and keep their order, so it need not wait."""
    emitter.emit(counters.waitcnt(), [counters.NO_WAIT if scope == "block" else 0, 0])


def lower_fence(emitter: Emitter, op: Op) -> None:
    _wait(emitter, ordering_of(op)[1])


def before_atomic(emitter: Emitter, op: Op) -> None:
    order, scope = ordering_of(op)
    if releases(order):
        _wait(emitter, scope)


def _keep(old: Vec, unused: Vec) -> Vec:
    return old


def _replace(old: Vec, value: Vec) -> Vec:
    return value


def _swap_if_equal(old: Vec, expected: Vec, value: Vec) -> Vec:
    return select(old == expected, value, old)


def atomic_handler(op: Op, space: Space, size: int) -> Handler:
    form = {"space": space, "size": size}
    if op.name.endswith("_load"):
        return accesses.atomic_update(**form, combine=_keep, needs_old=False)
    if op.name.endswith("_store"):
        return accesses.atomic_update(**form, combine=_replace, returns=False, needs_old=False)
    if op.name.endswith("_cas"):
        return accesses.atomic_update(**form, combine=_swap_if_equal, operands=2)
    kind = op.attrs["kind"]
    combine = combiner(kind, op.result.dtype, space is not Space.LDS)
    return accesses.atomic_update(**form, combine=combine, needs_old=kind != "exchange")
