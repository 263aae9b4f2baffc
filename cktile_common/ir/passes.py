"""The optimiser: forwards variables, folds, merges, hoists and drops what is unused.

Only pure ops and variables are touched. Memory ops, waits, barriers, shuffles and MFMA stay where
they are, unless no lane can ever reach them.
"""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass, field

from cktile_common.base.source import Location
from cktile_common.ir.builder import Builder
from cktile_common.ir.constants import integer_of
from cktile_common.ir.nodes import Kernel, Op, Region, walk
from cktile_common.ir.ops import OPS, RAW_LOADS, TERMINATORS, is_pure

Contents = dict[int, tuple[Op, int]]
"""What is known of a variable: for some of its elements, the op and element that they equal."""


def optimize(kernel: Kernel) -> Kernel:
    """An equivalent kernel made of new ops."""
    body = _Rebuilder(kernel.body).run()
    _drop_unused(body)
    return dataclasses.replace(kernel, body=body)


class _HoistingBuilder(Builder):
    """Places each pure op ahead of the loops on which it does not depend."""

    def __init__(self) -> None:
        super().__init__(lambda: self.source)
        self.source: tuple[Location, ...] = ()
        self.owners: list[Op] = []
        self._depth: dict[Op, int] = {}

    def place(self, op: Op) -> None:
        depth = len(self.owners)
        if is_pure(op):
            needed = max((self._depth.get(operand, 0) for operand in op.operands), default=0)
            # Work under an `if` stays there: it may be rare, and it would hold registers.
            for outer in reversed(range(needed, depth)):
                if self.owners[outer].name == "if":
                    break
                if self.owners[outer].name == "loop":
                    depth = outer
        self._depth[op] = depth
        region = self.open_regions[depth]
        region.insert(len(region) - (depth < len(self.owners)), op)


@dataclass
class _Facts:
    """What holds at one point of one region."""

    outer: _Facts | None = None
    contents: dict[Op, Contents] = field(default_factory=dict)
    unread_writes: dict[Op, dict[tuple[int, int], Op]] = field(default_factory=dict)

    def of(self, variable: Op) -> Contents:
        if variable not in self.contents:
            self.contents[variable] = dict(self.outer.of(variable)) if self.outer else {}
        return self.contents[variable]


class _Rebuilder:
    def __init__(self, body: Region) -> None:
        self.body = body
        self.builder = _HoistingBuilder()
        self.new: dict[Op, Op] = {}
        self.overwritten: set[Op] = set()
        # A raw load lands at some later wait, so nothing is ever known of its variable.
        self.volatile = {op.operands[0] for op in walk(body) if op.name in RAW_LOADS}

    def run(self) -> Region:
        self._region(self.body, _Facts())
        body = self.builder.finish()
        _filter(body, set(walk(body)) - self.overwritten)
        return body

    def _region(self, region: Region, facts: _Facts) -> bool:
        """Returns whether the region's end can be reached."""
        for op in region:
            self.builder.source = op.source
            if op.name == "constant":
                self.new[op] = self.builder.constant(op.result.dtype, op.attrs["bits"])
            elif op.name == "if" and (fixed := integer_of(self.new[op.operands[0]])) is not None:
                if not self._region(op.regions[0 if fixed else 1], facts):
                    return False
            elif op.regions:
                self._nested(op, facts)
            elif op.name == "read" and op.operands[0] not in self.volatile:
                self._read(op, facts)
            elif op.name == "write" and op.operands[0] not in self.volatile:
                self._write(op, facts)
            else:
                self._copy(op)
                if op.name in TERMINATORS:
                    return False
        return True

    def _copy(self, op: Op) -> Op:
        operands = tuple(self.new[operand] for operand in op.operands)
        self.new[op] = self.builder.emit(op.name, operands, op.type, dict(op.attrs))
        return self.new[op]

    def _nested(self, op: Op, facts: _Facts) -> None:
        written = {o.operands[0] for r in op.regions for o in walk(r) if o.name == "write"}
        forgotten: dict[Op, Contents] = {variable: {} for variable in written}
        facts.unread_writes.clear()
        if op.name == "loop":
            facts.contents.update(forgotten)
        copy = self._copy(op)
        self.builder.owners.append(copy)
        for region, new_region in zip(op.regions, copy.regions, strict=True):
            self.builder.enter(new_region)
            self._region(region, _Facts(facts))
            self.builder.exit()
        self.builder.owners.pop()
        facts.contents.update(forgotten)

    def _read(self, op: Op, facts: _Facts) -> None:
        variable, start = op.operands[0], op.attrs["start"]
        span = range(start, start + op.result.length)
        contents = facts.of(variable)
        if all(index in contents for index in span):
            self.new[op] = self.builder.gather([contents[index] for index in span])
            return
        facts.unread_writes.pop(variable, None)
        snapshot = self._copy(op)
        for index in span:
            contents.setdefault(index, (snapshot, index - start))

    def _write(self, op: Op, facts: _Facts) -> None:
        variable, start = op.operands[0], op.attrs["start"]
        value = self.new[op.operands[1]]
        length = value.result.length
        facts.of(variable).update({start + index: (value, index) for index in range(length)})
        unread = facts.unread_writes.setdefault(variable, {})
        if length == variable.result.length:
            self.overwritten.update(unread.values())
            unread.clear()
        elif (start, length) in unread:
            self.overwritten.add(unread[start, length])
        unread[start, length] = self._copy(op)


def _drop_unused(body: Region) -> None:
    writes: dict[Op, list[Op]] = {}
    pending = []
    for op in walk(body):
        if op.name == "write":
            writes.setdefault(op.operands[0], []).append(op)
        elif OPS[op.name].effect not in ("pure", "variable"):
            pending.append(op)
    live: set[Op] = set()
    while pending:
        op = pending.pop()
        if op not in live:
            live.add(op)
            pending += [*op.operands, *writes.get(op, ())]
    _filter(body, live)


def _filter(region: Region, kept: set[Op]) -> None:
    region[:] = [op for op in region if op in kept]
    for op in region:
        for inner in op.regions:
            _filter(inner, kept)
