"""Many idiomatic programs in one kernel, since starting a compiler costs more than they do."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cktile_common.hardware import dtypes as dt
from cktile_common.hardware.dtypes import DType
from cktile_common.hardware.targets import TargetLike, as_target
from cktile_common.ir.nodes import Op, Type
from cktile_common.ir.uniformity import Spread
from cktile_common.oracle.random_programs.idioms import Expression
from cktile_common.oracle.random_programs.program import Options, Program
from cktile_common.oracle.random_programs.values import random_values
from cktile_common.runtime.launch import Launch

_THREADS = 128
_STARTS = 512
"""The number of places in an input at which a read may start."""
_RESULTS = (*[dt.int32] * 5, *[dt.uint32] * 4, dt.int64, dt.uint64, *[dt.fp32] * 3, dt.fp64)


@functools.cache
def _input(dtype: DType) -> NDArray[Any]:
    rng, count = np.random.default_rng(list(dtype.name.encode())), _STARTS + _THREADS
    values, is_replaced = random_values(rng, dtype, count), rng.random(count) < 0.3
    if dtype.is_float:  # A select goes wrong at a NaN or at its constant, a sign at a zero.
        others = rng.choice(np.array([np.nan, 0.0, -0.0, 1.0, 2.75]), count).astype(dtype.dtype)
    else:
        others = np.frombuffer(rng.bytes(count * dtype.itemsize), dtype.dtype)
    values[is_replaced] = others[is_replaced]
    return values


class _Batch:
    def __init__(self, name: str, count: int, target: TargetLike) -> None:
        self.p = Program(name, 0, as_target(target), _THREADS, (1, 1, 1), Options())
        self._addresses: dict[str, Op] = {}
        self._count = count
        with self.p.setup():
            self._wanted = self.p.argument("programs", np.int32(count))

    def _element(self, name: str, array: NDArray[Any], start: int, *, uniform: bool = False) -> Op:
        """The address of the element at `start`, plus the thread's index unless it is uniform."""
        p, own = self.p, f"{name}[thread]"
        if name not in self._addresses:
            with p.setup():
                first = self._addresses[name] = p.argument(name, array.copy())
                self._addresses[own] = p.offset(first, p.apply("mul", p.thread, array.itemsize))
        return p.offset(self._addresses[name if uniform else own], start * array.itemsize)

    def add(self, row: int, seed: int) -> None:
        p = self.p
        p.random.seed(seed)
        # Uniform values go to the scalar unit, which has patterns of its own.
        share_uniform = p.random.choice((0, 0, 0, 0.3, 0.3, 1))

        def read(dtype: DType) -> Op:
            start, uniform = p.random.randrange(_STARTS), p.chance(share_uniform)
            address = self._element(f"in_{dtype}", _input(dtype), start, uniform=uniform)
            return p.emit("global_load", (address,), Type(dtype))

        with p.statement():
            # A branch of its own keeps the compiler's time linear in the number of programs.
            guard = p.emit("if", (p.apply("lt", row, self._wanted, to=dt.bool_),), regions=2)
            with p.inside(guard.regions[0], Spread.BLOCK):
                dtype = p.random.choice(_RESULTS)
                result = Expression(p, read).value(dtype, p.random.choice((1, 1, 2, 2, 3)))
                rows = np.zeros((self._count, _THREADS), dtype.dtype)
                address = self._element(f"out_{dtype}", rows, row * _THREADS)
                p.emit("global_store", (address, result))


def idiom_programs(seeds: Sequence[int], target: TargetLike = None) -> Launch:
    """One kernel with a program for each seed. A program is the same in any company.

    That of `seeds[i]` fills row i of the tensor `out_<its type>`. Other rows are not written.
    """
    batch = _Batch(f"idioms_{seeds[0]}", len(seeds), target)
    for row, seed in enumerate(seeds):
        batch.add(row, seed)
    return batch.p.finish()
