"""Memory: a whole process's peak with checks on. The target is 400 MB + 4 x the bytes touched"""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import cktile as ck
from benchmarks.measure import Figure, in_child, normal

STATUS = Path("/proc/self/status")


def megabytes(field: str) -> float:
    """`VmHWM` is the peak. Unlike `ru_maxrss`, it is not inherited from the parent process."""
    return int(re.findall(rf"{field}:\s*(\d+)", STATUS.read_text())[0]) * 1024 / 1e6


def filled(*shape: int) -> NDArray[Any]:
    """fp16 data, made without a wider temporary that would set the peak."""
    return np.resize(normal(ck.fp16, 10007), shape)


@ck.kernel(block_size=256)
def copy(x: ck.Tensor, y: ck.Tensor, stride: ck.int64) -> None:
    i = ck.block_idx.x * 256 + ck.get_thread_id()
    y.data[ck.int64(ck.block_idx.x) * stride + ck.get_thread_id()] = x[i]


@ck.kernel(block_size=256)
def increment(x: ck.Tensor) -> None:
    i = ck.block_idx.x * 256 + ck.get_thread_id()
    if i < x.lengths[0]:
        x[i] += 1


def _increment(count: int) -> int:
    increment.launch(np.ones(count, np.int8), grid=ck.integer_divide_ceil(count, 256))
    return count


def _gemm(m: int, n: int, k: int) -> int:
    a, b = filled(m, k), filled(k, n)
    return a.nbytes + b.nbytes + ck.ops.gemm(a, b).nbytes


def _attention() -> int:
    q, k, v = filled(3, 1, 8, 1024, 64)
    return 4 * ck.ops.fmha_fwd(q, k, v).nbytes


def _copy(count: int, stride: int) -> int:
    x, length = filled(count), count // 256 * stride
    y = np.empty_like(x) if stride == 256 else ck.sparse_buffer((length // stride, stride), ck.fp16)
    copy.launch(x, y, stride, grid=count // 256)
    return 2 * x.nbytes


CASES = {
    "GEMM 1024^3": lambda: _gemm(1024, 1024, 1024),
    "GEMM 8192x8192x32": lambda: _gemm(8192, 8192, 32),
    "attention, 8 heads of 1024 tokens": _attention,
    "copy of 2^27 fp16": lambda: _copy(2**27, 256),
    "2^27 + 3 int8 updated in place, a byte per lane": lambda: _increment(2**27 + 3),
    "1024 rows scattered over a 16 GiB sparse buffer": lambda: _copy(2**18, 2**23),
}


def peak_and_touched(case: str) -> tuple[float, float]:
    touched = CASES[case]() / 1e6
    return megabytes("VmHWM"), touched


def figures() -> Iterator[Figure]:
    for case in CASES:
        if not STATUS.exists():
            yield Figure(case, None, detail="needs Linux")
            continue
        peak, touched = in_child("memory", "peak_and_touched", case)
        yield Figure(case, peak, "MB", 400 + 4 * touched, detail=f"touches {touched:.0f} MB")
