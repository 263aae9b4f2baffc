"""A loop that ends on equality steps over its bound."""

import numpy as np

import cktile as ck


@ck.kernel(block_size=64)
def count_tiles(out: ck.Tensor, length: ck.int32, *, mended):
    done, tiles = 0, 0
    while done < length if mended else done != length:  # fault
        done += 64
        tiles += 1
    out[ck.get_thread_id()] = tiles


def call(mended=False):
    return count_tiles.bind(np.zeros(64, np.int32), 100, grid=1, mended=mended)


if __name__ == "__main__":
    call().run(ck.Emulator(max_steps=1_000_000))
