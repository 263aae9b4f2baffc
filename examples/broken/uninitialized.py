"""A histogram counts into LDS that nobody cleared."""

import numpy as np

import cktile as ck


@ck.kernel(block_size=64)
def histogram(x: ck.Tensor, out: ck.Tensor, *, mended):
    t, bins = ck.get_thread_id(), ck.shared(ck.int32, 64, name="bins")
    if mended:
        bins[t] = 0
    ck.block_sync_lds()
    bins.atomic_add(x[t] % 64, 1)  # fault
    ck.block_sync_lds()
    out[t] = bins[t]  # fault


def call(mended=False):
    x = np.arange(64, dtype=np.int32) ** 2
    return histogram.bind(x, np.zeros_like(x), grid=1, mended=mended)


if __name__ == "__main__":
    call().run()
