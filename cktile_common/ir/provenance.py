"""Which arguments a kernel may write, from the flow of their addresses."""

from __future__ import annotations

import functools

from cktile_common.hardware import dtypes as dt
from cktile_common.ir.nodes import Kernel, Op, walk

_WRITERS = (
    *("global_store", "global_atomic", "global_atomic_store", "global_atomic_cas"),
    *("buffer_store", "buffer_atomic"),
)
_LOADS = ("global_load", "global_atomic_load", "buffer_load", "lds_load", "lds_atomic_load")


@functools.lru_cache(maxsize=256)
def written_parameters(kernel: Kernel) -> tuple[int, ...]:
    """The indices of the tensors from whose address that of some store or atomic is computed."""
    stored_in: dict[Op, list[Op]] = {}
    pending: list[Op] = []
    for op in walk(kernel.body):
        if op.name == "write":
            stored_in.setdefault(op.operands[0], []).append(op.operands[1])
        elif op.name in _WRITERS:
            pending.append(op.operands[0])
    reached: set[Op] = set()
    while pending:
        op = pending.pop()
        # What a load or a comparison gives is an index, whichever tensor it looked at.
        if op not in reached and op.name not in _LOADS and op.result.dtype is not dt.bool_:
            reached.add(op)
            pending += [*op.operands, *stored_in.get(op, ())]
    slots = (kernel.slots[op.attrs["slot"]] for op in reached if op.name == "parameter")
    return tuple(sorted({slot.parameter for slot in slots if slot.is_address}))
