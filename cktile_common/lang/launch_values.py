"""Evaluates, while tracing, the values that follow from the launch's arguments alone."""

from __future__ import annotations

from typing import Any

import numpy as np

from cktile_common.ir.constants import integer_of, wrap
from cktile_common.ir.folding import exact_integer
from cktile_common.ir.nodes import Op
from cktile_common.ir.ops import OPS
from cktile_common.lang.trace import current_trace
from cktile_common.lang.value import Value


def launch_value(x: Any) -> int | None:
    """The integer that `x` is in this launch, or None if it depends on a thread or on memory.

    It is for refusing a launch early. The traced code itself must not depend on the answer.
    """
    if isinstance(x, int | np.integer):
        return int(x)
    if not isinstance(x, Value):
        return None
    known: dict[Op, int] = {}
    pending = [x.op]
    while pending:
        op = pending[-1]
        missing = [operand for operand in op.operands if operand not in known]
        if missing and OPS[op.name].elementwise:
            pending += missing
            continue
        number = None if missing else _evaluate(op, [known[operand] for operand in op.operands])
        if number is None:
            return None
        known[pending.pop()] = number
    return known[x.op]


def _evaluate(op: Op, arguments: list[int]) -> int | None:
    dtype, length = op.result
    if dtype.is_float or length > 1:
        return None
    if op.name == "parameter":
        number: int | None = current_trace().slot_values[op.attrs["slot"]]
        return number
    if op.name == "constant":
        return integer_of(op)
    exact = exact_integer(op.name, arguments, dtype)
    return None if exact is None else wrap(exact, dtype)
