"""Profiling: CPU time of `call.profile()` and its table, over that of a checked run of the blocks
that it samples. Both have their code compiled and translated"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

import cktile as ck
from benchmarks.measure import Figure, best_seconds, normal, rounded

_AT_MOST = 3


@ck.kernel(block_size=256)
def polynomial(x: ck.Tensor, out: ck.Tensor, degree: ck.int32) -> None:
    i, total = ck.get_block_id() * 256 + ck.get_thread_id(), ck.fp32(0)
    for _ in range(degree):
        total = total * x[i] + 1
    out[i] = total


def _figure(name: str, call: Any) -> Figure:
    backend = ck.CompiledEmulator(blocks=call.profile().sampled, threads=1)
    profiled, checked = best_seconds(lambda: str(call.profile()), lambda: call.run(backend))
    return Figure(name, profiled / checked, "x", _AT_MOST, detail=f"{rounded(profiled * 1e3)} ms")


def figures() -> Iterator[Figure]:
    a, q = normal(np.float16, 1024, 1024), normal(np.float16, 1, 2, 1024, 128)
    x, out = np.zeros((2, 1 << 20), np.float32)
    yield _figure("fp16 GEMM, 1024^3", ck.ops.gemm.bind(a, a.T))
    attention = ck.ops.fmha_fwd.bind(q, q, q, window=(-1, 0), math="hardware")
    yield _figure("causal attention, 1,024 x 128", attention)
    yield _figure("a VALU loop, 8 blocks per CU", polynomial.bind(x, out, 2000, grid=4096))
    yield _figure("a short kernel", polynomial.bind(x, out, 1, grid=4096))
