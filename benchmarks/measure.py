"""Timing, child processes, and the record of one figure."""

from __future__ import annotations

import functools
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

ROOT = Path(__file__).parents[1]
Action = Callable[[], object]


@dataclass(frozen=True)
class Figure:
    name: str
    value: float | None
    """None if it cannot be measured here; `detail` then says why."""
    unit: str = ""
    at_most: float | None = None
    at_least: float | None = None
    detail: str = ""

    @property
    def is_missed(self) -> bool:
        if self.value is None:
            return False
        return not (self.at_least or -np.inf) <= self.value <= (self.at_most or np.inf)

    def as_row(self) -> str:
        measured = "skipped" if self.value is None else f"{rounded(self.value)} {self.unit}"
        bounds = (("at most", self.at_most), ("at least", self.at_least))
        target = ", ".join(f"{word} {rounded(bound)}" for word, bound in bounds if bound)
        verdict = " **missed**" if self.is_missed else ""
        return f"| {self.name} | {measured} | {target}{verdict} | {self.detail} |"


def rounded(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def seconds(action: Action, clock: Callable[[], float] = time.process_time) -> float:
    start = clock()
    action()
    return clock() - start


def best_seconds(
    *actions: Action, rounds: int = 5, clock: Callable[[], float] = time.process_time
) -> list[float]:
    """Each action's best time. They take turns, so a busy spell slows all of them alike."""
    times = [[seconds(action, clock) for action in actions] for _ in range(rounds)]
    return [min(column) for column in zip(*times, strict=True)]


def normal(dtype: Any, *shape: int, seed: int = 0) -> NDArray[Any]:
    return np.random.default_rng(seed).standard_normal(shape, np.float32).astype(dtype)


@functools.cache
def _blas_operands() -> NDArray[np.float32]:
    return normal(np.float32, 3, 1024, 1024)


def against_blas(
    name: str, action: Action, multiply_adds: int, at_most: float | None = None, rounds: int = 5
) -> Figure:
    """The action's CPU time, over that of as many multiply-adds at numpy's fp32 1024^3 rate."""
    a, b, c = _blas_operands()
    blas = functools.partial(np.matmul, a, b, out=c)
    *blas_times, ours = best_seconds(blas, blas, action, rounds=rounds)
    ratio = ours / multiply_adds / (min(blas_times) / 1024**3)
    detail = f"{rounded(ours * 1e3)} ms, {multiply_adds / ours / 1e9:.2g} G/s"
    return Figure(name, ratio, "x BLAS", at_most, detail=detail)


def require_close(result: Any, expected: Any, tolerance: float) -> None:
    """A wrong answer has no speed. The tolerance is relative to the largest finite value."""
    expected = np.asarray(expected, np.float64)
    scale = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    np.testing.assert_allclose(
        np.asarray(result).astype(np.float64), expected, 0, tolerance * scale
    )


def run_python(code: str, **environment: str) -> str:
    """What a fresh interpreter prints for `code`."""
    one_thread = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
    environment = {**os.environ, **one_thread, **environment}
    command = [sys.executable, "-c", code]
    return subprocess.check_output(command, cwd=ROOT, env=environment, text=True)


def in_child(module: str, function: str, *arguments: Any, **environment: str) -> Any:
    """Call a function of `benchmarks` in a fresh process. Arguments and result are plain data."""
    code = f"import json, benchmarks.{module} as m; print(json.dumps(m.{function}(*{arguments!r})))"
    return json.loads(run_python(code, **environment).splitlines()[-1])
