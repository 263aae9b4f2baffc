"""A run with something for each part of a report, under a name that looks like markup."""

import numpy as np

import cktile as ck

NAME = "</script><b>"


def put(stage, t, value):
    stage[t * 32] = value


@ck.kernel(block_size=128)
def faulty(x: ck.Tensor, out: ck.Tensor):
    t, stage = ck.get_thread_id(), ck.shared(ck.fp32, 128 * 32, name="</script><b>")
    put(stage, t, x[t])
    if t < 100:
        ck.probe(NAME, x[t])
    out[t] = stage[(127 - t) * 32]


def faulty_run():
    x = np.arange(128, dtype=np.float32)
    x[1:3] = np.nan, -np.inf
    return faulty.launch(x, np.zeros_like(x), on=ck.Emulator(on_error="collect"))
