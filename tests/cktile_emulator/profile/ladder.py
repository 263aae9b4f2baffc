"""The five GEMMs of ladder.hip. Run as a module, it prints their profiles beside the timings."""

import functools
from pathlib import Path

import ml_dtypes
import numpy as np

import cktile as ck
from cktile_hip.amd.compilers import compile_hip

SOURCE = Path(__file__).with_suffix(".hip")
MEASURED_TFLOPS = {"plain": 122, "padded": 245, "swizzled": 370, "prefetched": 421, "wide": 454}
"""On an MI300X, at 4096 x 4096 x 4096, as published in gau-nernst/learn-cuda."""


@functools.cache
def kernels():
    return ck.load_code_object(compile_hip(SOURCE.read_text(), "gfx942", file_name=str(SOURCE)))


def bind(name, a, b, c):
    (rows, columns), depth = c.shape, a.shape[1]
    return kernels()[name].bind(a, b, c, columns, depth, grid=rows * columns // 128**2, block=256)


@functools.cache
def profile(name):
    return bind(name, *(np.zeros((4096, 4096), ml_dtypes.bfloat16) for _ in "abc")).profile()


if __name__ == "__main__":
    print("step        TFLOPS  speed-up    cycles  speed-up  bound    waves per SIMD")
    for name, tflops in MEASURED_TFLOPS.items():
        found, gain = profile(name), tflops / MEASURED_TFLOPS["plain"]
        print(
            f"{name:11} {tflops:6} {gain:9.2f} {found.cycles:9,.0f} "
            f"{profile('plain').cycles / found.cycles:9.2f}  {found.bound:8} {found.waves_per_simd}"
        )
