"""Which arguments a kernel may write, from the flow of their addresses."""

from __future__ import annotations

import functools

from cktile_common.hardware import dtypes as dt
from cktile_common.ir.nodes import Kernel, Op, walk
from cktile_common.ir.ops import OPS, RAW_LOADS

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


@functools.lru_cache(maxsize=256)
def follows_pointers(kernel: Kernel) -> bool:
    """Whether some global address is computed from no tensor's, as one from a table is."""
    users: dict[Op, list[Op]] = {}
    addresses, pending = [], []
    for op in walk(kernel.body):
        if OPS[op.name].effect == "memory":
            if not op.name.startswith("lds_"):
                addresses.append(op.operands[int(op.name in RAW_LOADS)])
        elif op.name == "parameter" and kernel.slots[op.attrs["slot"]].is_address:
            pending.append(op)
        else:
            for operand in op.operands:
                users.setdefault(operand, []).append(op.operands[0] if op.name == "write" else op)
    from_tensors: set[Op] = set()
    while pending:
        if (op := pending.pop()) not in from_tensors:
            from_tensors.add(op)
            pending += users.get(op, ())
    return not from_tensors.issuperset(addresses)
