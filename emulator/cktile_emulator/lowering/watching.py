"""Which integer ops are watched for a wrong result, and how much a wrong one would matter.

Only arithmetic that can reach an address or a guard is watched. An int32 wrap that reaches an
address is an error. The rest is doubtful, and is left alone where it looks like a hash.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator

from cktile_common.hardware import dtypes as dt
from cktile_common.ir.nodes import Op
from cktile_common.ir.ops import OPS, RAW_LOADS
from cktile_emulator.lowering.analysis import Analysis, reach
from cktile_emulator.machine.overflow import DIVISIONS, WRAPPING
from cktile_emulator.machine.taints import Taint

_LEAST_HASH_FACTOR = 1 << 16
"""Multipliers of hashes and random generators are odd and larger than this. Strides seldom are."""
_NARROW_INDICES = (dt.int8, dt.int16, dt.uint16)
_PACKED_SOURCES = ("bitcast", "pick", "shr", "and")


def _is_hash_product(op: Op) -> bool:
    if op.name != "mul" or not op.result.dtype.is_integer:
        return False
    factors = (x.attrs["bits"][0] for x in op.operands if x.name == "constant")
    span = 1 << op.result.dtype.bits
    return any(bits % 2 and min(bits, span - bits) > _LEAST_HASH_FACTOR for bits in factors)


def _conditions(op: Op) -> Iterator[Op]:
    """Those that decide whether something is done."""
    if op.name == "if":
        yield op.operands[0]
    elif op.name.startswith("buffer_"):
        yield op.operands[3 + (op.name in RAW_LOADS)]


def _takes_a_field(cast: Op) -> bool:
    """Whether it narrows a word to one of the numbers that are packed in it."""
    source = cast.operands[0]
    return source.name in _PACKED_SOURCES or OPS[source.name].effect == "memory"


class Watching:
    def __init__(self, analysis: Analysis) -> None:
        self._analysis = analysis
        self._hashed = self._find_hashes()
        conditions = (condition for op in analysis.ops for condition in _conditions(op))
        self._feeds_guards = reach(conditions, self._guard_inputs)

    def _find_hashes(self) -> set[Op]:
        products = list(filter(_is_hash_product, self._analysis.ops))
        users: dict[Op, list[Op]] = defaultdict(list)
        for op in self._analysis.ops if products else ():
            if op.type and op.result.dtype.is_integer and OPS[op.name].effect != "memory":
                for source in self._analysis.inputs(op):
                    users[source].append(op)
        return reach(products, lambda op: users.get(op, ()))

    def _is_order(self, op: Op) -> bool:
        """Unsigned comparisons are left out: `uint32(i - 1) < n` wraps on purpose."""
        is_signed = op.name in ("lt", "le") and op.operands[0].result.dtype.kind == "int"
        return is_signed and self._hashed.isdisjoint(op.operands)

    def _guard_inputs(self, op: Op) -> Iterable[Op]:
        inputs = self._analysis.inputs(op)
        if OPS[op.name].effect == "memory":
            return ()
        if op.result.dtype is dt.bool_:
            return (
                inputs if self._is_order(op) else (x for x in inputs if x.result.dtype is dt.bool_)
            )
        return inputs if op.result.dtype.kind == "int" and op.name != "xor" else ()

    def is_guard(self, op: Op) -> bool:
        """Whether it is a comparison that passes a wrap on to what it guards."""
        return op in self._feeds_guards and self._is_order(op)

    def taint_for(self, op: Op) -> Taint | None:
        """What a wrong result of an elementwise op gets, if it is watched."""
        dtype, source = op.result.dtype, op.operands[0].result.dtype
        in_address = op in self._analysis.feeds_addresses
        if not (in_address or op in self._feeds_guards) or not dtype.is_integer:
            return None
        is_cast = op.name == "cast" and source.is_integer
        if dtype is dt.int32 and (op.name in WRAPPING or (is_cast and source is dt.int64)):
            return Taint.OVERFLOW if in_address else Taint.DOUBTFUL
        if op.name in DIVISIONS or op.name == "checked_index":
            return Taint.DOUBTFUL
        wraps = dtype is dt.uint32 and (op.name in WRAPPING or (is_cast and source.bits >= 32))
        narrows = is_cast and dtype in _NARROW_INDICES and not _takes_a_field(op)
        return (
            Taint.DOUBTFUL if in_address and (wraps or narrows) and op not in self._hashed else None
        )
