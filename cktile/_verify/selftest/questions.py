"""Probes for what published sources leave open about the hardware, as kernels.

The emulator follows one reading of each. `native_questions.py` has those that the IR cannot ask.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cktile._verify.crosscheck.editing import Editor
from cktile._verify.running import run_copy
from cktile._verify.selftest.cases import Case
from cktile_common.hardware import dtypes as dt
from cktile_common.hardware.targets import WAVE_SIZE, Target
from cktile_common.ir.nodes import Kernel, Op, SharedBuffer, Type
from cktile_common.oracle.random_programs import APPROXIMATE_OUTPUT
from cktile_common.runtime.launch import Backend, Launch

_SAMPLE = 1 << 12
_EVERY = 1 << 24


class _Probe(Editor):
    """A kernel of one wave per block, written op by op."""

    def __init__(self, name: str, target: Target, threads: int, lds_bytes: int = 0) -> None:
        shared = (SharedBuffer("lds", dt.uint8, lds_bytes, 0),) * bool(lds_bytes)
        kernel = Kernel(name, target, WAVE_SIZE, (), shared)
        super().__init__(Launch(kernel, (threads // WAVE_SIZE, 1, 1), ()))
        self.lane = self.emit("lane_id", (), Type(dt.int32))
        self._thread = self.global_thread()
        self._threads = threads

    def own(self, name: str, array: NDArray[Any], pitch: int) -> Op:
        return self.apply("add", self.argument(array, name), self.apply("mul", self._thread, pitch))

    def read(self, name: str, array: NDArray[Any]) -> Op:
        type_ = Type(dt.as_dtype(array.dtype), array.size // self._threads)
        return self.emit("global_load", (self.own(name, array, type_.nbytes),), type_)

    def write(self, name: str, value: Op) -> None:
        array = np.ones((self._threads, value.result.length), value.result.dtype.dtype)
        self.emit("global_store", (self.own(name, array, value.result.nbytes), value))


def _function(op: str, inputs: NDArray[np.float32], target: Target) -> Launch:
    p = _Probe(f"ask_{op}", target, inputs.size // 4)
    p.write(APPROXIMATE_OUTPUT, p.apply(op, p.read("x", inputs)))
    return p.finish()


def _stochastic_subnormals(target: Target) -> Launch | None:
    if not target.has_float8:
        return None
    p, random = _Probe("ask_stochastic", target, _SAMPLE), np.random.default_rng(0)
    words = p.read("random", random.integers(0, 1 << 32, _SAMPLE, np.uint32))
    for dtype in (target.fp8, target.bf8):
        x = float(dtype.finfo.smallest_normal) * 2 ** random.uniform(-6, 0.5, _SAMPLE)
        operands = p.read(f"x_{dtype}", x.astype(np.float32)), words
        p.write(f"out_{dtype}", p.emit("cast_stochastic", operands, Type(dtype)))
    return p.finish()


def _straddling_dword(target: Target) -> Launch:
    p = _Probe("ask_straddling", target, WAVE_SIZE)
    base = p.argument(np.arange(1, 2 * WAVE_SIZE + 1, dtype=np.uint16), "x")
    where = base, p.constant(126), p.apply("mul", p.lane, 4), p.constant(True, dt.bool_)
    p.write("out", p.emit("buffer_load", where, Type(dt.uint16, 2)))
    return p.finish()


def _unaligned(target: Target) -> Launch:
    p, vector = _Probe("ask_unaligned", target, WAVE_SIZE, 32 * WAVE_SIZE), Type(dt.uint32, 4)
    data = np.random.default_rng(0).integers(0, 256, 32 * WAVE_SIZE, np.uint8)
    base, aligned = p.argument(data, "x"), p.apply("mul", p.lane, 32)
    for half in (0, 16):
        at = p.apply("add", aligned, half)
        loaded = p.emit("global_load", (p.apply("add", base, p.cast(at, dt.int64)),), vector)
        p.emit("lds_store", (at, loaded), buffers=(0,))
    at = p.apply("add", aligned, p.apply("and", p.lane, 15))
    buffer = base, p.constant(data.size), at, p.constant(True, dt.bool_)
    p.write("global", p.emit("global_load", (p.apply("add", base, p.cast(at, dt.int64)),), vector))
    p.write("buffer", p.emit("buffer_load", buffer, vector))
    p.write("lds", p.emit("lds_load", (at,), vector, buffers=(0,)))
    return p.finish()


def _atomic_subnormal_results(target: Target) -> Launch:
    """Both terms are normal, and their sum is not."""
    p, least = _Probe("ask_atomic_subnormals", target, WAVE_SIZE), np.finfo(np.float32).tiny
    start = (least * (1 + np.arange(1, WAVE_SIZE + 1) / 128)).astype(np.float32)
    operands = p.own("sum", start, 4), p.constant(-least, dt.fp32)
    p.write("old", p.emit("global_atomic", operands, Type(dt.fp32), kind="add"))
    return p.finish()


def _atomic_past_4_gib(target: Target) -> Launch:
    """Odd lanes aim at the last offset of a range of 4 GiB - 1 bytes, so they are out of it."""
    p = _Probe("ask_atomic_range", target, WAVE_SIZE)
    is_odd = p.apply("ne", p.apply("and", p.lane, 1), 0)
    offset = p.apply("select", is_odd, -4, p.apply("mul", p.lane, 4))
    base = p.argument(np.zeros(WAVE_SIZE, np.int32), "sum")
    operands = base, p.constant(-1), offset, p.constant(True, dt.bool_), p.constant(1)
    p.emit("buffer_atomic", operands, Type(dt.int32), kind="add")
    return p.finish()


def question_cases(target: Target, *, risky: bool) -> Iterator[Case]:
    """`risky` adds the one that is reported to fault on some GPUs, last."""
    ramp = np.linspace(0, 1, _SAMPLE, endpoint=False, dtype=np.float32)
    for op, inputs in {
        "hw_exp2": -16 * ramp,
        **dict.fromkeys(("hw_log2", "hw_rcp", "hw_rsqrt"), 0.5 + 3.5 * ramp),
    }.items():
        yield Case("open", f"{op}_rounding", functools.partial(_function, op, inputs, target))
    asks = _stochastic_subnormals, _straddling_dword, _unaligned, _atomic_subnormal_results
    for ask in (*asks, *[_atomic_past_4_gib] * risky):
        yield Case("open", ask.__name__.lstrip("_"), functools.partial(ask, target))


def digest(words: NDArray[np.uint32]) -> int:
    """FNV-1a, a 32-bit word at a time."""
    state = 14695981039346656037
    for word in words.reshape(-1).data:
        state = ((state ^ word) * 1099511628211) & 0xFFFFFFFFFFFFFFFF
    return state


def transcendental_digests(backend: Backend, count: int = _EVERY) -> tuple[str, dict[str, str]]:
    """Whether exp2 and log2 have the digests that rocjitsu's tests give for RDNA3 and RDNA4."""
    steps = np.arange(count, dtype=np.uint32)
    fractions = steps.astype(np.float32) / np.float32(_EVERY)
    found, alike = {}, []
    for name, op, inputs, published in (
        ("exp2 on [0, 1)", "hw_exp2", fractions, 0x68959BB684F42E5F),
        ("exp2 on (-1, 0]", "hw_exp2", -fractions, 0x88B75684494DB8D3),
        ("log2 on [0.5, 2)", "hw_log2", (steps + 0x3F000000).view(np.float32), 0xC33A54EFBAE098BE),
    ):
        results: Any = run_copy(backend, _function(op, inputs, backend.target))[0].arguments[-1]
        value = digest(results.view(np.uint32))
        found[name] = f"{value:#018x}"
        alike.append(f"{name} is {'' if value == published else 'not '}RDNA's")
    return "; ".join(alike), found
