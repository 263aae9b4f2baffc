"""Launching: host time of a launch on a stream, without the calls of the GPU's runtime, and for
arrays that are already described. Each torch tensor adds its export through DLPack"""

from __future__ import annotations

import contextlib
import statistics
import time
from collections.abc import Iterator
from typing import Any

import numpy as np

import cktile as ck
from benchmarks.measure import Action, Figure, seconds
from cktile_common.runtime.arguments import DeviceArray
from cktile_hip.amd.driver import DeviceProperties

_AT_MOST_MS = 0.3


class _IdleDriver:
    properties = DeviceProperties("no GPU", "gfx942", 64)
    current = contextlib.nullcontext

    def load(self, *arguments: Any) -> Any:
        return contextlib.nullcontext()

    def enqueue(self, *arguments: Any) -> None:
        pass


class _IdleHip(ck.Hip):
    driver: Any = _IdleDriver()

    def compile(self, kernel: Any) -> bytes:
        return b""


@ck.kernel(block_size=256)
def add(a: ck.Tensor, b: ck.Tensor, c: ck.Tensor) -> None:
    i, j = ck.get_block_id(), ck.get_thread_id()
    c[i, j] = a[i, j] + b[i, j]


def _on_device(count: int, *shape: int) -> list[DeviceArray]:
    like = np.empty(shape, np.float16)
    addresses = (number << 32 for number in range(1, count + 1))
    return [DeviceArray(at, shape, like.strides, like.dtype, "hip", 0, None) for at in addresses]


def _figure(name: str, action: Action) -> Figure:
    action()
    median = statistics.median(seconds(action, time.perf_counter) for _ in range(501))
    return Figure(name, 1e3 * median, "ms", _AT_MOST_MS)


def figures() -> Iterator[Figure]:
    gpu = _IdleHip(stream=0)
    a, b, c = _on_device(3, 256, 256)
    call = add.bind(a, b, c, grid=256)
    yield _figure("`rebind` and `run`, three tensors", lambda: call.rebind(b, a, c).run(gpu))
    gemm = ck.ops.gemm.bind(a, b, out=c)
    yield _figure("the same for `ops.gemm`", lambda: gemm.rebind(b, a, out=c).run(gpu))
    q, k, v, o = _on_device(4, 1, 8, 256, 64)
    fmha = ck.ops.fmha_fwd.bind(q, k, v, out=o)
    yield _figure("the same for `ops.fmha_fwd`", lambda: fmha.rebind(k, q, v, out=o).run(gpu))
