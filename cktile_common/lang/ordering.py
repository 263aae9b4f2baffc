"""Fences, and the checking of the `order` and `scope` that they share with atomics."""

from __future__ import annotations

from cktile_common.base.errors import KernelError
from cktile_common.ir.ordering import ORDERS, SCOPES, Order, Scope
from cktile_common.lang.trace import current_trace

_OUR_WORDS = {
    "workgroup": "block",
    "cta": "block",
    "agent": "device",
    "gpu": "device",
    "sys": "system",
}
"""The scopes of LLVM and Triton."""


def check_ordering(
    what: str, order: Order, scope: Scope, orders: tuple[Order, ...] = ORDERS
) -> None:
    """Refuse an order that `what` cannot have, or an unknown scope."""
    for keyword, given, known in (("order", order, orders), ("scope", scope, SCOPES)):
        if not isinstance(given, str) or given not in known:
            ours = _OUR_WORDS.get(given) if isinstance(given, str) else None
            hint = f". That is called {ours!r} here" if ours in known else ""
            choices = ", ".join(map(repr, known))
            raise KernelError(f"the {keyword} of {what} is one of {choices}, not {given!r}{hint}")


def fence(order: Order = "acq_rel", scope: Scope = "device") -> None:
    """Order this wave's accesses around a relaxed atomic, for the waves within `scope`.

    A release goes between writing data and raising a flag, and an acquire between seeing the flag
    and reading the data. It waits for no other wave. A relaxed fence does nothing.
    """
    check_ordering("a fence", order, scope)
    trace = current_trace()
    if order != "relaxed":
        trace.emit("fence", order=order, scope=scope)
