"""A barrier inside the guard for a ragged edge, which some lanes do not pass."""

import numpy as np

import cktile as ck


@ck.kernel(block_size=128)
def reverse(x: ck.Tensor, y: ck.Tensor, *, mended):
    t, n, stage = ck.get_thread_id(), x.lengths[0], ck.shared(x.dtype, 128, name="stage")
    if t < n:
        stage[t] = x[t]
        if not mended:
            ck.block_sync_lds()  # fault
    if mended:
        ck.block_sync_lds()
    if t < n:
        y[t] = stage[n - 1 - t]


def call(mended=False):
    x = np.arange(100, dtype=np.float32)
    return reverse.bind(x, np.zeros_like(x), grid=1, mended=mended)


if __name__ == "__main__":
    call().run()
