"""A histogram counts with a plain `+=`, and lanes of one wave share a bin."""

import numpy as np

import cktile as ck


@ck.kernel(block_size=64)
def histogram(keys: ck.Tensor, bins: ck.Tensor, *, mended):
    key = keys[ck.get_thread_id()]
    if mended:
        bins.data.atomic_add(key, 1)
    else:
        bins[key] += 1  # fault


def call(mended=False):
    keys, bins = np.arange(64, dtype=np.int32) % 4, np.zeros(4, np.int32)
    return histogram.bind(keys, bins, mended=mended)


if __name__ == "__main__":
    call().run()
