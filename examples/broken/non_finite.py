"""Softmax of a row that is all masked computes -inf - -inf."""

import numpy as np

import cktile as ck


@ck.kernel(block_size=64)
def weights(scores: ck.Tensor, out: ck.Tensor, visible: ck.int32, *, mended):
    t = ck.get_lane_id()
    score = ck.where(t < visible, scores[t], -ck.inf)
    top = ck.wave_reduce(score, ck.max)
    if mended:
        top = ck.where(top == -ck.inf, 0.0, top)
    shifted = score - top  # fault
    out[t] = ck.exp2(shifted)  # fault


def call(mended=False):
    scores = np.ones(64, np.float32)
    return weights.bind(scores, np.zeros_like(scores), 0, grid=1, mended=mended)


if __name__ == "__main__":
    call().run(ck.Emulator(nan_origin=True))
