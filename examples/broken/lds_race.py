"""The second tile overwrites LDS while a slower wave is still reading the first."""

import numpy as np

import cktile as ck


@ck.kernel(block_size=128)
def reverse_rows(x: ck.Tensor, y: ck.Tensor, *, mended):
    t, stage = ck.get_thread_id(), ck.shared(x.dtype, 128, name="stage")
    for row in range(x.lengths[0]):
        stage[t] = x[row, t]  # fault
        ck.block_sync_lds()
        y[row, t] = stage[127 - t]  # fault
        if mended:
            ck.block_sync_lds()


def call(mended=False):
    x = np.arange(256, dtype=np.float32).reshape(2, 128)
    return reverse_rows.bind(x, np.zeros_like(x), grid=1, mended=mended)


if __name__ == "__main__":
    call().run()
