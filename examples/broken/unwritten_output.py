"""The grid is rounded down, so no block writes the tail."""

import numpy as np

import cktile as ck


@ck.kernel(block_size=64)
def double(x: ck.Tensor, y: ck.Tensor):
    i = ck.get_block_id() * 64 + ck.get_thread_id()
    if i < x.lengths[0]:
        y[i] = 2 * x[i]  # fault


def call(mended=False):
    x = np.ones(100, np.float32)
    grid = ck.integer_divide_ceil(len(x), 64) if mended else len(x) // 64
    return double.bind(x, np.zeros_like(x), grid=grid)


if __name__ == "__main__":
    call().run()
