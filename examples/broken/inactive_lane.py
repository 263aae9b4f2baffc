"""Lanes past the end return early, and a reduction then shuffles from them."""

import numpy as np

import cktile as ck


@ck.kernel(block_size=64)
def total(x: ck.Tensor, out: ck.Tensor, *, mended):
    t, value = ck.get_lane_id(), 0.0
    if t < x.lengths[0]:
        value = x[t]
    elif not mended:
        return
    value = ck.wave_reduce(value, ck.add)  # fault
    if t == 0:
        out[0] = value


def call(mended=False):
    return total.bind(np.ones(50, np.float32), np.zeros(1, np.float32), grid=1, mended=mended)


if __name__ == "__main__":
    call().run()
