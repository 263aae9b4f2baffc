"""The last block runs past the end of arrays whose length is no multiple of 64."""

import numpy as np

import cktile as ck


@ck.kernel(block_size=64)
def double(x: ck.Tensor, y: ck.Tensor, *, mended):
    i = ck.get_block_id() * 64 + ck.get_thread_id()
    if mended and i >= x.lengths[0]:
        return
    y[i] = 2 * x[i]  # fault


def call(mended=False):
    x = np.ones(100, np.float32)
    return double.bind(x, np.zeros_like(x), grid=2, mended=mended)


if __name__ == "__main__":
    call().run()
