"""An unused entry of a page table is followed."""

import numpy as np

import cktile as ck


@ck.kernel(block_size=64)
def first_tokens(pages: ck.Tensor, table: ck.Tensor, out: ck.Tensor, used: ck.int32):
    t = ck.get_thread_id()
    if t < used:
        page = table[t]
        assert page >= 0, "this entry of the page table is unused"  # fault
        out[t] = pages[ck.max(page, 0), 0]


def call(mended=False):
    table, used = np.array([2, 0, -1], np.int32), 2 if mended else 3
    pages, out = np.ones((4, 16), np.float32), np.zeros(used, np.float32)
    return first_tokens.bind(pages, table, out, used, grid=1)


if __name__ == "__main__":
    call().run()
