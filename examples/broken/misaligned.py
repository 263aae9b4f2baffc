"""Padding each LDS row by one element breaks the alignment of its 16-byte vectors."""

import numpy as np

import cktile as ck


@ck.kernel(block_size=64)
def stage_rows(x: ck.Tensor, y: ck.Tensor, *, mended):
    t, pitch = ck.get_thread_id(), 8 + (8 if mended else 1)
    stage = ck.shared(ck.fp16, 64 * pitch, name="stage")
    stage.store(t * pitch, x[t].data.load(0, 8))  # fault
    ck.block_sync_lds()
    y[t] = stage[(63 - t) * pitch]


def call(mended=False):
    x, y = np.ones((64, 8), np.float16), np.zeros(64, np.float16)
    return stage_rows.bind(x, y, grid=1, mended=mended)


if __name__ == "__main__":
    call().run()
