"""A stencil reads one column too far, and so takes in the start of the next row."""

import numpy as np

import cktile as ck


@ck.kernel(block_size=64)
def differences(x: ck.Tensor, out: ck.Tensor, *, mended):
    column = ck.get_thread_id()
    right = ck.min(column + 1, x.lengths[1] - 1) if mended else column + 1
    out[column] = x[0, right] - x[0, column]  # fault


def call(mended=False):
    x = np.arange(128, dtype=np.float32).reshape(2, 64)
    return differences.bind(x, np.zeros(64, np.float32), grid=1, mended=mended)


if __name__ == "__main__":
    call().run()
