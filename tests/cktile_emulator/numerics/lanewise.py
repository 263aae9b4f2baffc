"""Run an emitter of u32 lanes over numpy arrays."""

import numpy as np

from cktile_emulator.native import for_range, load, native, store, u32, u64


@native(None, u64, u64, u64, u64)
def _apply(count, out, x, y, *, function):
    with for_range(0, 4 * count, 64) as i:
        store(out + i, function(load(u32[16], x + i), load(u32[16], y + i)))


def lanewise(function, x, y=0):
    """The bits of `function(x, y)`, which takes and gives vectors of 32-bit lanes."""
    count = len(x)
    buffers = np.zeros((3, count + 16), np.uint32)
    buffers[1, :count], buffers[2, :count] = x.view(np.uint32), y
    _apply.callable(function=function)(count, *(row.ctypes.data for row in buffers))
    return buffers[0, :count]
