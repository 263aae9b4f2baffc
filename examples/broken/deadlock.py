"""A barrier over a grid that has more blocks than the GPU can hold at once."""

import numpy as np

import cktile as ck


@ck.kernel(block_size=1024)
def meet(arrived: ck.Tensor, blocks: ck.int32):
    if ck.get_thread_id() == 0:
        arrived.data.atomic_add(0, 1)
        while arrived.data.atomic_load(0) < blocks:  # fault
            pass
    ck.block_sync_lds()


def call(mended=False):
    blocks = 608 if mended else 640  # An MI300X has 304 CUs, and each holds two such blocks.
    return meet.bind(np.zeros(1, np.int32), blocks, grid=blocks)


if __name__ == "__main__":
    call().run()
