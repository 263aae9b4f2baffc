"""Two async copies are in flight, and the wait covers only the first."""

import numpy as np

import cktile as ck


@ck.kernel(block_size=64)
def add(a: ck.Tensor, b: ck.Tensor, c: ck.Tensor, *, mended):
    t = ck.get_thread_id()
    a_lds, b_lds = ck.shared(ck.fp32, 64, name="a_lds"), ck.shared(ck.fp32, 64, name="b_lds")
    ck.Buffer(a.data, 64).load_to_lds(a_lds, t, 1)
    ck.Buffer(b.data, 64).load_to_lds(b_lds, t, 1)  # fault
    ck.block_sync_lds_direct_load(vmcnt=0 if mended else 1)
    c[t] = a_lds[t] + b_lds[t]  # fault


def call(mended=False):
    a, b, c = np.ones((3, 64), np.float32)
    return add.bind(a, b, c, grid=1, mended=mended)


if __name__ == "__main__":
    call().run()
