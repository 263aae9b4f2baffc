"""The kernel with which `cktile demo` shows a race."""

from __future__ import annotations

import cktile as ck

THREADS = 128


def reverse(x: ck.Tensor, out: ck.Tensor, *, synchronised: bool) -> None:
    """Reverses `x` through LDS. Each wave reads what the other wrote, which takes a barrier."""
    t = ck.get_thread_id()
    lds = ck.shared(x.dtype, THREADS, name="lds")
    lds[t] = x[t]
    if synchronised:
        ck.block_sync_lds()
    out[t] = lds[THREADS - 1 - t]
