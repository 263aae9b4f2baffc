"""Applying one elementwise function to arrays, on the host or inside a kernel."""

import numpy as np

import cktile as ck

WIDTH = 2


@ck.kernel(block_size=256)
def _apply(out: ck.Tensor, a: ck.Tensor, b: ck.Tensor, *, function, arity):
    first = (ck.get_block_id() * 256 + ck.get_thread_id()) * WIDTH
    if first < out.lengths[0]:
        operands = [tensor.data.load(first, WIDTH) for tensor in (a, b)[:arity]]
        out.data.store(first, function(*operands))


def in_kernel(function, dtype, *arrays, on="emulator"):
    count = len(arrays[0])
    padded = [np.resize(array, count + count % WIDTH) for array in arrays]
    out = np.zeros(len(padded[0]), dtype)
    grid = -(-len(out) // (256 * WIDTH))
    _apply.launch(
        out, padded[0], padded[-1], grid=grid, on=on, function=function, arity=len(arrays)
    )
    return out[:count]


def on_host(function, dtype, *arrays):
    result = function(*arrays)
    assert result.dtype == np.dtype(dtype)
    return result


def bits(array):
    return array.view(f"u{array.itemsize}")
