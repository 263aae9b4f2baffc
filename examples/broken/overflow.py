"""A token's offset into an 8 GiB cache wraps in int32. A sparse buffer needs no 8 GiB."""

import numpy as np

import cktile as ck


@ck.kernel(block_size=64)
def fetch(cache: ck.Tensor, out: ck.Tensor, token: ck.int32, *, mended):
    t, row = ck.get_thread_id(), ck.int64(token) if mended else token
    offset = row * cache.strides[0]  # fault
    out[t] = cache.data[offset + t]  # fault


def call(mended=False):
    cache = ck.sparse_buffer((8_400_000, 512), np.float16)
    cache[-1] = 1
    return fetch.bind(cache, np.zeros(64, np.float16), 8_399_999, grid=1, mended=mended)


if __name__ == "__main__":
    call().run()
