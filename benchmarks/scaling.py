"""Scaling: ten times the work, with checks on. Linear growth is 10, and quadratic 100"""

from __future__ import annotations

import ctypes
import gc
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

import cktile as ck
from benchmarks.gemm import emulator
from benchmarks.measure import Figure, best_seconds, in_child, rounded
from benchmarks.memory import STATUS, filled, megabytes

LIMIT = 13
NOISE_MB = 4
"""Growth is counted from at least this, as allocators take memory in lumps."""


@ck.kernel(block_size=64)
def long_kernel(x: ck.Tensor, *, length: int) -> None:
    t = ck.get_thread_id()
    value = x[0, t]
    for i in ck.static_range(length):
        value = (value * 3 + x[i, t]) ^ i
        if value > i:
            value -= t
        x[i, t] = value


@ck.kernel(block_size=128)
def faulty(x: ck.Tensor) -> None:
    t = ck.get_thread_id()
    lds = ck.shared(ck.int32, 128)
    lds[t] = t
    x[t] = lds[127 - t] + x.data[t + 128]


def _gemm(m: int, k: int) -> None:
    ck.ops.gemm(filled(m, k), filled(k, 256), on=emulator(checks=True))


def _long(length: int) -> None:
    long_kernel.launch(
        np.zeros((length, 64), np.int32), grid=1, length=length, on=emulator(checks=True)
    )


def _findings(kernel: ck.Kernel, blocks: int) -> int:
    on = ck.Emulator(on_error="collect", threads=1)
    findings = kernel.launch(np.zeros(128, np.int32), grid=blocks, on=on).findings
    if not findings:
        raise AssertionError("the faulty kernel ran clean")
    return len(findings)


def _faulty_lines(count: int) -> None:
    """Each line is out of bounds, so each is a finding of its own."""
    lines = "".join(f"    x.data[{128 + i}] = 0\n" for i in range(count))
    scope = {"ck": ck}
    exec(f"def kernel(x: ck.Tensor):\n{lines}", scope)
    _findings(ck.kernel(block_size=64)(scope["kernel"]), 1)


CASES: dict[str, tuple[Callable[[int], object], int]] = {
    "the grid: GEMM rows": (lambda m: _gemm(m, 256), 4096),
    "the K loop: GEMM depth": (lambda k: _gemm(256, k), 4096),
    "the kernel's length: unrolled steps": (_long, 200),
    "findings: faulty blocks": (lambda blocks: _findings(faulty, blocks), 2000),
    "findings: faulty lines": (_faulty_lines, 100),
}


def peak_growth(action: Callable[[], object]) -> float:
    """In megabytes."""
    # Forget warming up: its peak, and the free heap that would hide a small run's growth.
    gc.collect()
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    before = megabytes("VmRSS")
    action()
    return megabytes("VmHWM") - before


def cost(case: str, size: int) -> tuple[float, float]:
    """CPU seconds, and the megabytes by which the process grew at its peak."""
    run, usual = CASES[case]
    run(usual // 16)
    grown = peak_growth(lambda: run(size))
    # Both sizes are timed over equal spans, or the short one would more often catch a quiet spell.
    repeats = range(10 * usual // size)
    (spent,) = best_seconds(lambda: [run(size) for _ in repeats], rounds=2)
    return spent / len(repeats), grown


def figures() -> Iterator[Figure]:
    for case, (_, usual) in CASES.items():
        name = f"{case}, {usual:,} to {10 * usual:,}"
        if not STATUS.exists():
            yield Figure(name, None, detail="needs Linux")
            continue
        times, sizes = zip(
            *(in_child("scaling", "cost", case, n * usual) for n in (1, 10)), strict=True
        )
        detail = " to ".join(rounded(time * 1e3) for time in times)
        yield Figure(name, times[1] / times[0], "x time", LIMIT, detail=f"{detail} ms")
        detail = f"{sizes[0]:.1f} to {sizes[1]:.1f} MB"
        yield Figure(name, sizes[1] / max(sizes[0], NOISE_MB), "x memory", LIMIT, detail=detail)
