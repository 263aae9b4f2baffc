"""Every block adds its part to one total with a plain read and write."""

import numpy as np

import cktile as ck


@ck.kernel(block_size=64)
def total(x: ck.Tensor, out: ck.Tensor, *, mended):
    part = ck.wave_reduce(x[ck.get_block_id(), ck.get_lane_id()], ck.add)
    if ck.get_lane_id() == 0:
        if mended:
            out.data.atomic_add(0, part)
        else:
            out[0] += part  # fault


def call(mended=False):
    x, out = np.ones((4, 64), np.float32), np.zeros(1, np.float32)
    return total.bind(x, out, grid=4, mended=mended)


if __name__ == "__main__":
    call().run()
