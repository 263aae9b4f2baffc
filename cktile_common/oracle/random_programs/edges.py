"""Programs that each try one op, on every type that it has, on edge values."""

from __future__ import annotations

import contextlib
import math
import zlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from cktile_common.hardware import dtypes as dt
from cktile_common.hardware.dtypes import DType
from cktile_common.hardware.mfma import mfma_instructions
from cktile_common.hardware.targets import Target, as_target
from cktile_common.ir.nodes import Op, Type, walk
from cktile_common.ir.ops import OPS
from cktile_common.ir.typing_rules import ATOMICS
from cktile_common.oracle.random_programs import accessing, computing, control
from cktile_common.oracle.random_programs.program import (
    APPROXIMATE_OUTPUT,
    Options,
    Program,
    Unavailable,
)
from cktile_common.oracle.random_programs.values import edge_values, random_values
from cktile_common.runtime.launch import Launch

_BLOCK_SIZE = 128
_PER_THREAD = 4


def edge_cases(target: Any = None) -> list[str]:
    """What `edge_program` takes: the op names, with the MFMA instructions in place of `mfma`."""
    return [*(name for name in OPS if name != "mfma"), *mfma_instructions(as_target(target))]


def edge_program(
    case: str, target: Any = None, dtype: DType | None = None, **options: bool
) -> Launch | None:
    """The program for one op or MFMA instruction, on `dtype` or else on all its types.

    It is None if the target lacks the op, or if the options of `random_program` leave it out.
    """
    target = as_target(target)
    name = case if case in OPS else "mfma"
    row = OPS[name]
    blocks = 2
    if row.elementwise:
        every = (each for t in row.dtypes for each in computing.signatures(name, t, target))
        pairs = (math.prod(len(edge_values(t)) for t in sources[:2]) for sources, _ in every)
        blocks = max(pairs, default=0) // (_BLOCK_SIZE * _PER_THREAD) + 1
    seed = zlib.crc32(case.encode())
    p = Program(f"edge_{case}", seed, target, _BLOCK_SIZE, (blocks, 1, 1), Options(**options))
    for each in [dtype] if dtype else row.dtypes or [None]:  # type: ignore[list-item]
        with contextlib.suppress(Unavailable):
            _add_case(p, case, target, each)
    p.observe_the_rest()
    return p.finish() if any(op.name == name for op in walk(p.scope.ops)) else None


def edge_programs(target: Any = None, **options: bool) -> Iterator[Launch]:
    """The program of each case that the target has. Its kernel is named `edge_<case>`."""
    programs = (edge_program(case, target, None, **options) for case in edge_cases(target))
    return (launch for launch in programs if launch)


def _add_case(p: Program, case: str, target: Target, dtype: Any) -> None:
    if case not in OPS:
        for _ in range(4):
            with p.statement():
                computing.mfma(p, mfma_instructions(target)[case])
    elif OPS[case].elementwise:
        approximate = OPS[case].evidence == "approximate"
        p.require(p.options.approximate or not approximate)
        for sources, result in computing.signatures(case, dtype, target):
            with p.statement():
                operands = [_load(p, column) for column in _columns(p, case, sources)]
                op = p.apply(case, *operands, to=result)
            p.observe(op, APPROXIMATE_OUTPUT if approximate else None)
    elif case.endswith("_atomic"):
        for kind in 2 * next(kinds for type_, kinds in ATOMICS.items() if type_.dtype is dtype):
            with p.statement():
                accessing.atomic(case.removesuffix("_atomic"), p, dtype, kind)
    else:
        for _ in range(6 if dtype is None else 2):
            with p.statement():
                (control.PLAIN_STATEMENTS | control.CONTROL_STATEMENTS)[case](p, dtype)


def _columns(p: Program, name: str, sources: tuple[DType, ...]) -> list[Any]:
    """An array per operand: all pairs of edge values of the first two, then random values."""
    columns = [random_values(p.data, dtype, p.threads * _PER_THREAD) for dtype in sources]
    grids = np.meshgrid(*map(edge_values, sources[:2]))
    for column, grid in zip(columns, grids, strict=False):
        column[: grid.size] = grid.reshape(-1)
    if name == "fma":  # Cancelling the rounded product leaves only what fusing keeps.
        with np.errstate(all="ignore"):
            columns[2][::3] = -(columns[0] * columns[1])[::3]
    return columns


def _load(p: Program, column: Any) -> Op:
    if column.dtype == np.bool_:
        return p.apply("cast", _load(p, column.astype(np.int32)), to=dt.bool_)
    dtype = dt.as_dtype(column.dtype)
    half = Type(dtype, _PER_THREAD // 2)
    offset = p.apply("mul", p.global_thread, 2 * half.nbytes)
    start = p.offset(p.tensor("operand", column).address, offset)
    halves = tuple(p.emit("global_load", (p.offset(start, at),), half) for at in (0, half.nbytes))
    return p.pick(halves, range(_PER_THREAD))
