"""The orders and scopes of fences and atomics. They mean what they do in C++ and HIP."""

from __future__ import annotations

from typing import Literal, get_args

from cktile_common.ir.nodes import Op

Order = Literal["relaxed", "acquire", "release", "acq_rel"]
Scope = Literal["block", "device", "system"]
ORDERS: tuple[Order, ...] = get_args(Order)
SCOPES: tuple[Scope, ...] = get_args(Scope)
"""From the narrowest to the widest."""
LOAD_ORDERS: tuple[Order, ...] = ("relaxed", "acquire")
STORE_ORDERS: tuple[Order, ...] = ("relaxed", "release")
FENCE_ORDERS: tuple[Order, ...] = ("acquire", "release", "acq_rel")


def releases(order: Order) -> bool:
    return order in ("release", "acq_rel")


def acquires(order: Order) -> bool:
    return order in ("acquire", "acq_rel")


def is_atomic(op: Op) -> bool:
    return "_atomic" in op.name


def ordering_of(op: Op) -> tuple[Order, Scope]:
    """Of a fence or an atomic. Only its own block can see LDS, so that has no wider scope."""
    default: Scope = "block" if op.name.startswith("lds_") else "device"
    return op.attrs.get("order") or "relaxed", op.attrs.get("scope") or default
