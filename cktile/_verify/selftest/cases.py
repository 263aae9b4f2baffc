"""What the selftest runs."""

from __future__ import annotations

import functools
import math
import runpy
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from cktile import ops
from cktile._launch.kernel import Call
from cktile._verify.crosscheck.editing import Editor
from cktile_common.base.errors import InputError
from cktile_common.hardware import dtypes as dt
from cktile_common.hardware.mfma import mfma_instructions
from cktile_common.hardware.targets import Target
from cktile_common.ir.nodes import Op
from cktile_common.ir.ops import OPS
from cktile_common.ir.provenance import written_parameters
from cktile_common.oracle.random_programs import edge_cases, edge_program, random_program
from cktile_common.runtime.launch import Launch

GENERATED = ("op", "mfma", "random")


@dataclass(frozen=True)
class Case:
    group: str
    name: str
    build: Callable[[], Launch | None]
    """Gives None, or raises a KernelError, if the target lacks something."""

    def __str__(self) -> str:
        return f"{self.group}/{self.name}"


def _op_program(name: str, target: Target) -> Launch | None:
    """Where an op gives no value, what is compared is that every thread gets past it."""
    launch = edge_program(name, target)
    if launch is None or written_parameters(launch.kernel):
        return launch
    e, threads = Editor(launch), launch.kernel.block_size
    marks = e.argument(np.zeros(math.prod(launch.grid) * threads, np.int32), "out_finished")

    def mark(op: Op) -> None:
        if op is launch.kernel.body[-1]:
            address = e.apply("add", marks, e.apply("mul", e.global_thread(), 4))
            e.emit("global_store", (address, e.constant(1)))

    return e.finish(mark, keep=tuple(OPS))


def op_cases(target: Target) -> Iterator[Case]:
    for name in edge_cases(target):
        build = functools.partial(_op_program, name, target)
        yield Case("op" if name in OPS else "mfma", name, build)


def random_cases(target: Target, seeds: range, **options: Any) -> Iterator[Case]:
    for seed in seeds:
        yield Case("random", str(seed), functools.partial(random_program, seed, target, **options))


def _normal(dtype: dt.DType, *shapes: tuple[int, ...]) -> list[Any]:
    random, scale = np.random.default_rng(0), 1 if dtype.is_float else 20
    return [(scale * random.standard_normal(shape)).astype(dtype.dtype) for shape in shapes]


def kernel_cases(target: Target) -> Iterator[Case]:
    """Sizes are no multiple of any tile, so the edges run too."""

    def gemm(dtype: dt.DType) -> Launch:
        return ops.gemm.bind(*_normal(dtype, (70, 72), (72, 40))).launch_for(target)

    def scaled_gemm() -> Launch:
        scale_a, scale_b = _normal(dt.fp32, (70, 3), (3, 40))
        scales = {"scale_a": dt.e8m0(scale_a), "scale_b": dt.e8m0(scale_b)}
        return ops.gemm.bind(*_normal(dt.fp4, (70, 72), (72, 40)), **scales).launch_for(target)

    def attention(op: Any, dtype: dt.DType, dim: int, **options: Any) -> Launch:
        shape = (1, 2, 72, dim) if op is ops.fmha_fwd else (1, 9, 2, dim)
        launch: Launch = op.bind(*_normal(dtype, shape, shape, shape), **options).launch_for(target)
        return launch

    for dtype in (dt.fp16, dt.bf16, dt.fp32, dt.int8, *[target.fp8] * target.has_float8):
        yield Case("kernel", f"gemm_{dtype}", functools.partial(gemm, dtype))
    if any(each.is_scaled for each in mfma_instructions(target).values()):
        yield Case("kernel", "gemm_mxfp4", scaled_gemm)
    fmha = functools.partial(attention, ops.fmha_fwd)
    for name, build in {
        "fmha_fp16": lambda: fmha(dt.fp16, 64, return_lse=True),
        "fmha_bf16_causal": lambda: fmha(dt.bf16, 128, window=(-1, 0)),
        "fmha_async": lambda: fmha(dt.fp16, 64, pipeline="qr_ks_vs_async"),
        "fmha_hardware_math": lambda: fmha(dt.fp16, 64, math="hardware"),
        "naive_attention": lambda: attention(ops.naive_attention, dt.fp16, 64),
    }.items():
        yield Case("kernel", name, build)


def file_cases(path: Path, target: Target) -> Iterator[Case]:
    """The calls that `calls()` yields in a Python file, or in each file of a folder that has it."""
    found = 0
    for file in sorted(path.glob("[!_]*.py")) if path.is_dir() else [path]:
        sys.path.insert(0, folder := str(file.parent))  # As for a script: it may import its peers.
        try:
            calls = list(runpy.run_path(str(file)).get("calls", tuple)())
        except Exception as error:  # It is the user's code.
            raise InputError(f"{file} failed: {type(error).__name__}: {error}") from None
        finally:
            sys.path.remove(folder)
        for number, call in enumerate(calls):
            if not isinstance(call, Call):
                raise InputError(f"{file}: calls() must yield what kernel.bind(...) gives")
            found += 1
            yield Case("file", f"{file.stem}_{number}", functools.partial(call.launch_for, target))
    if not found:
        raise InputError(f"{path} has no function calls() that yields bound kernels")
