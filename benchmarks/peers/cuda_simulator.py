"""numba's CUDA simulator, which gives every GPU thread a Python thread."""

import numpy as np
from numba import cuda

from benchmarks.measure import against_blas, normal, require_close

SIZE, SIDE = 48, 16


@cuda.jit
def matmul(a, b, c):
    staged = cuda.shared.array((2, SIDE, SIDE), np.float32)
    row, column = cuda.grid(2)
    i, j = row % SIDE, column % SIDE
    total = 0.0
    for first in range(0, SIZE, SIDE):
        staged[0, i, j], staged[1, i, j] = a[row, first + j], b[first + i, column]
        cuda.syncthreads()
        for k in range(SIDE):
            total += staged[0, i, k] * staged[1, k, j]
        cuda.syncthreads()
    c[row, column] = total


def cases():
    a, b, c = normal("f2", 3, SIZE, SIZE)
    launch = matmul[(SIZE // SIDE,) * 2, (SIDE, SIDE)]
    figure = against_blas("", lambda: launch(a, b, c), SIZE**3, rounds=2)
    require_close(c, a.astype("f4") @ b.astype("f4"), 0.01)
    return [("gemm", f"CUDA simulator, GEMM {SIZE}^3, per multiply-add", figure.value, None)]
