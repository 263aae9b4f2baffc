"""Random operands that differ among threads no further than a given spread."""

from __future__ import annotations

from cktile_common.hardware.dtypes import DType, bool_, int32
from cktile_common.hardware.targets import ACCESS_BYTES
from cktile_common.ir.nodes import Op, Type
from cktile_common.ir.uniformity import Spread
from cktile_common.oracle.random_programs.program import CELL, INDEX_LIMIT, Program
from cktile_common.oracle.random_programs.values import random_values


def any_spread(p: Program) -> Spread:
    return p.random.choice((Spread.BLOCK, Spread.WAVE, Spread.VARYING, Spread.VARYING))


def any_length(p: Program) -> int:
    return p.random.choice((1, 1, 1, 1, 2, 2, 3, 4, 5, 8))


def access_type(p: Program, dtype: DType, least_bytes: int = 1) -> Type:
    """A vector that one instruction can move."""
    nbytes = p.random.choice([n for n in ACCESS_BYTES if n >= max(dtype.itemsize, least_bytes)])
    return Type(dtype, nbytes // dtype.itemsize)


def index(p: Program, spread: Spread = Spread.VARYING, limit: int = INDEX_LIMIT) -> Op:
    """An int32 from 0 to limit - 1. No overflow went into it, so it may be part of an address."""
    own = {
        Spread.BLOCK: [p.block],
        Spread.WAVE: [p.warp],
        Spread.VARYING: [p.global_thread, p.lane],
    }
    result = p.apply("mul", p.random.choice(own[spread]), p.random.choice((1, 1, 3, 7, 37)))
    counters = [op for scope in p.scopes for op in scope.indices if p.spread[op] <= spread]
    step = p.random.choice(counters) if counters and p.chance(0.7) else p.random.randrange(limit)
    result = p.apply("add", result, step)
    if p.chance(0.15):
        result = p.apply("select", condition(p, spread), result, p.random.randrange(limit))
    return p.apply("rem_trunc", result, limit)


def condition(p: Program, spread: Spread = Spread.VARYING) -> Op:
    kind = p.random.random()
    if kind < 0.2 and (known := _in_scope(p, bool_, spread)):
        return _resized(p, p.random.choice(known), 1)
    if kind < 0.45:
        return p.apply("lt", value(p, Type(int32), spread), p.random.randrange(40), to=bool_)
    limit = p.random.choice((2, 3, 5, 64) if spread is Spread.VARYING else (2, 3))
    return p.apply("lt", index(p, spread, limit), p.random.randrange(1, limit), to=bool_)


def _in_scope(p: Program, dtype: DType, spread: Spread) -> list[Op]:
    everything = (op for scope in p.scopes for op in (*scope.values, *scope.variables))
    return [op for op in everything if op.result.dtype is dtype and p.spread[op] <= spread]


def _resized(p: Program, op: Op, length: int) -> Op:
    if op.name == "declare":
        count = min(length, op.result.length)
        start = p.random.randint(0, op.result.length - count)
        op = p.emit("read", (op,), Type(op.result.dtype, count), start=start)
    if op.result.length == length:
        return op
    return p.pick((op,), [p.random.randrange(op.result.length) for _ in range(length)])


def constant(p: Program, type_: Type) -> Op:
    return p.constant(random_values(p.data, *type_), type_.dtype)


def value(p: Program, type_: Type, spread: Spread = Spread.VARYING) -> Op:
    """An earlier result, a variable's contents, a constant, or fresh input."""
    dtype, length = type_
    known = _in_scope(p, dtype, spread)
    if known and p.chance(0.7):
        return _resized(p, p.random.choice(known), length)
    if p.chance(0.2):
        return constant(p, type_)
    if dtype is bool_:
        return p.apply("lt", value(p, Type(int32, length), spread), 20, to=bool_)
    loaded = Type(dtype, min(1 << (length - 1).bit_length(), CELL // dtype.itemsize))
    address = p.offset(p.input(dtype).address, p.apply("mul", index(p, spread), CELL))
    return _resized(p, p.emit("global_load", (address,), loaded), length)
