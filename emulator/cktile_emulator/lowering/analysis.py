"""What the lowering must know of a kernel before it starts."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Callable, Iterable

from cktile_common.hardware import dtypes as dt
from cktile_common.ir.nodes import Kernel, Op, Region, walk
from cktile_common.ir.ops import OPS, RAW_LOADS, TERMINATORS

_MOVES = ("pick", "bitcast", "read")
_SAME_IN_A_WAVE = ("readfirstlane", "ballot")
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


def _before_casts(op: Op) -> Op:
    return _before_casts(op.operands[0]) if op.name == "cast" else op


def _are_alike(ones: tuple[Op, ...], others: tuple[Op, ...], depth: int = 6) -> bool:
    """Whether they are the same values, or are computed in the same way."""
    return len(ones) == len(others) and all(
        one is other
        or (
            depth > 0
            and (one.name, one.attrs) == (other.name, other.attrs)
            and one.name != "declare"
            and _are_alike(one.operands, other.operands, depth - 1)
        )
        for one, other in zip(ones, others, strict=True)
    )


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

    @functools.cached_property
    def used(self) -> set[Op]:
        return {operand for op in self.ops for operand in op.operands}

    @functools.cached_property
    def _differs_by_lane(self) -> set[Op]:
        users: dict[Op, list[Op]] = defaultdict(list)
        for op in self.ops:
            for operand in self.inputs(op):
                users[operand].append(op)
        roots = (op for op in self.ops if op.name in ("thread_id", "lane_id"))
        return reach(roots, lambda op: (u for u in users[op] if u.name not in _SAME_IN_A_WAVE))

    def adds_to_its_place(self, store: Op) -> bool:
        """As `bins[key] += 1` does, where each lane has a key of its own.

        A tile may have copies of an element in several lanes, which all mean the same update.
        """
        total, place = _before_casts(store.operands[-1]), address_operands(store)
        if store.attrs.get("tile") or total.name not in ("add", "sub"):
            return False
        loads = (op for op in map(_before_casts, total.operands) if op.name.endswith("_load"))
        is_update = any(_are_alike(address_operands(load), place) for load in loads)
        return is_update and not self._differs_by_lane.isdisjoint(place)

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
