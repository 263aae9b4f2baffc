"""Which values and regions are the same in all active lanes of a wave, or of a block."""

from __future__ import annotations

from enum import IntEnum

from cktile_common.ir.nodes import Kernel, Op, Region
from cktile_common.ir.ops import RAW_LOADS
from cktile_common.ir.ordering import is_atomic


class Spread(IntEnum):
    """How far a value differs among threads. The maximum of two is their join."""

    BLOCK = 0
    WAVE = 1
    VARYING = 2


_VARYING = frozenset({"thread_id", "lane_id", "shuffle", "dpp", "mfma", "lds_load_transpose"})
_PER_WAVE = frozenset({"warp_id", "ballot", "readfirstlane"})
_RETURN = None


class Uniformity:
    """The analysis of one kernel.

    `value[op]` is the spread of an op's result, or of all that a variable ever holds.
    `control[op]` is the spread of reaching the op: at BLOCK all of a block's threads do or none,
    at WAVE all of a wave's or none.
    """

    def __init__(self, kernel: Kernel) -> None:
        self.value: dict[Op, Spread] = {}
        self.control: dict[Op, Spread] = {}
        self._depth: dict[Op, int] = {}
        self._loop_exits: dict[Op, dict[int | None, Spread]] = {}
        self._labels: dict[int | None, int] = {_RETURN: 0}
        self._path: list[Spread] = []
        self._changed = True
        while self._changed:
            self._changed = False
            self._visit(kernel.body, Spread.BLOCK)

    def _visit(self, region: Region, entry: Spread) -> dict[int | None, Spread]:
        """Returns the labels that lanes leave for, with the spread of that since the label."""
        # _path[d] is how lanes have parted between the start of depth d and depth d + 1.
        self._path.append(entry)
        exits: dict[int | None, Spread] = {}
        for op in region:
            self.control[op] = max(self._path)
            if op.regions:
                _join(exits, self._visit_nested(op))
                self._path[-1] = max(entry, *exits.values(), Spread.BLOCK)
            elif op.name in ("leave", "return"):
                label = op.attrs.get("label")
                _join(exits, {label: max(self._path[self._labels[label] :])})
            else:
                self._visit_plain(op)
        self._path.pop()
        return exits

    def _visit_nested(self, op: Op) -> dict[int | None, Spread]:
        if op.name == "if":
            exits: dict[int | None, Spread] = {}
            for region in op.regions:
                _join(exits, self._visit(region, self.value[op.operands[0]]))
            return exits
        label = op.attrs["label"]
        self._labels[label] = len(self._path)
        # Lanes that left in one iteration are missing from the start of the next.
        earlier = self._loop_exits.get(op, {})
        exits = self._visit(op.regions[0], max(earlier.values(), default=Spread.BLOCK))
        if op.name == "loop" and exits != earlier:
            self._loop_exits[op] = dict(exits)
            self._changed = True
        exits.pop(label, None)
        return exits

    def _visit_plain(self, op: Op) -> None:
        if op.name == "declare":
            self._depth[op] = len(self._path)
            self.value.setdefault(op, Spread.BLOCK)
        elif op.name == "write" or op.name in RAW_LOADS:
            variable = op.operands[0]
            # Lanes that parted in the variable's own region, or above it, never read it again.
            parted = self._path[self._depth[variable] :]
            spread = max(*(self.value[operand] for operand in op.operands), *parted)
            if spread > self.value[variable]:
                self.value[variable] = spread
                self._changed = True
        elif op.name in _VARYING or is_atomic(op):
            self.value[op] = Spread.VARYING
        elif op.name in _PER_WAVE:
            self.value[op] = Spread.WAVE
        elif op.name == "checked_index":
            self.value[op] = self.value[op.operands[0]]
        elif op.type is not None:
            self.value[op] = max(map(self.value.__getitem__, op.operands), default=Spread.BLOCK)


def _join(into: dict[int | None, Spread], other: dict[int | None, Spread]) -> None:
    for label, spread in other.items():
        into[label] = max(into.get(label, spread), spread)
