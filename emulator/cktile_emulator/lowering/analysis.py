"""What the lowering must know of a kernel before it starts."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable

from cktile_common.hardware import dtypes as dt
from cktile_common.ir.nodes import Kernel, Op, Region, walk
from cktile_common.ir.ops import OPS, RAW_LOADS, TERMINATORS

_MOVES = ("pick", "bitcast", "read")
_ADDRESS_OPERANDS = {"global": 1, "buffer": 3, "lds": 1}

Written = dict[Op, set[int]]
"""For each variable, the indices of some of its elements."""


def reach(roots: Iterable[Op], neighbours: Callable[[Op], Iterable[Op]]) -> set[Op]:
    reached, pending = set(), list(roots)
    while pending:
        if (op := pending.pop()) not in reached:
            reached.add(op)
            pending += neighbours(op)
    return reached


def address_operands(op: Op) -> tuple[Op, ...]:
    """Of a memory op: its address, or its buffer's base, size and offset; and any LDS address."""
    start = int(op.name in RAW_LOADS)
    found = op.operands[start : start + _ADDRESS_OPERANDS[op.name.partition("_")[0]]]
    return (*found, op.operands[-1]) if op.name == "buffer_load_lds" else found


class Analysis:
    def __init__(self, kernel: Kernel) -> None:
        self.ops = ops = list(walk(kernel.body))
        self.raw_targets = {op.operands[0] for op in ops if op.name in RAW_LOADS}
        self.written: dict[Op, Written] = {}
        """What each `if`, `loop` and `scope` may write."""
        self._collect_writes(kernel.body)

        self._stored: dict[Op, list[Op]] = defaultdict(list)
        moved_to: dict[Op, list[Op]] = defaultdict(list)
        for op in ops:
            if op.name == "write":
                self._stored[op.operands[0]].append(op.operands[1])
                moved_to[op.operands[1]].append(op.operands[0])
            elif op.name in _MOVES:
                for operand in op.operands:
                    moved_to[operand].append(op)
        loads = (op for op in ops if OPS[op.name].counter and op.type)
        self.holds_loads = reach(loads, lambda op: moved_to.get(op, ()))
        """Values and variables that may hold a load which nothing has waited for."""

        self.memory_ops = [op for op in ops if OPS[op.name].effect == "memory"]
        self._staged = [op.operands[1] for op in self.memory_ops if op.name == "lds_store"]
        roots = (operand for op in self.memory_ops for operand in address_operands(op))
        self.feeds_addresses = reach(roots, self._address_inputs)
        """Where an int32 overflow would matter."""

    @property
    def may_spin(self) -> bool:
        """Whether leaving some loop depends on a global load that is itself in a loop."""
        looping: set[Op] = set()
        for op in self.ops:
            if op.name == "loop" and op not in looping:
                looping.update(walk(op.regions[0]))
        conditions = (
            op.operands[0]
            for op in looping
            if op.name == "if" and any(part and part[-1].name in TERMINATORS for part in op.regions)
        )
        inputs = reach(conditions, self.inputs)
        return any(OPS[op.name].counter == "vmcnt" for op in inputs & looping)

    def inputs(self, op: Op) -> Iterable[Op]:
        """Its operands, or for a variable all that is written to it."""
        return (*op.operands, *self._stored.get(op, ()))

    def _address_inputs(self, op: Op) -> Iterable[Op]:
        if op.result.dtype is dt.bool_ or op.name.startswith("rem_"):
            return ()
        if op.name == "lds_load":
            staged, self._staged = self._staged, []
            return (value for value in staged if value.result.dtype.is_integer)
        if OPS[op.name].effect == "memory":
            return ()
        return self.inputs(op)

    def _collect_writes(self, region: Region) -> Written:
        written: Written = defaultdict(set)
        for op in region:
            if op.name == "write" and op.operands[0] not in self.raw_targets:
                start = op.attrs["start"]
                written[op.operands[0]].update(range(start, start + op.operands[1].result.length))
            elif op.regions:
                inner: Written = defaultdict(set)
                self.written[op] = inner
                for part in op.regions:
                    for variable, elements in self._collect_writes(part).items():
                        inner[variable] |= elements
                        written[variable] |= elements
        for op in region:
            if op.name == "declare":
                written.pop(op, None)
        return written
