"""The ways in which real kernels hand data over. `patterns.hip` has the same in HIP C++.

Each sums `x[block, thread]` over the blocks, with the fences that `how` gives it.
"""

from typing import NamedTuple

import numpy as np

import cktile as ck

BLOCKS, THREADS = 4, 128
NAMES = []


class How(NamedTuple):
    release: tuple = ("release", "device")
    acquire: tuple = ("acquire", "device")


def arrays():
    """x, the workspace, the flags and the output."""
    x = np.arange(BLOCKS * THREADS, dtype=np.int32).reshape(BLOCKS, THREADS) + 1
    return x, np.zeros_like(x), np.zeros(BLOCKS, np.int32), np.zeros(THREADS, np.int32)


def pattern(function):
    NAMES.append(function.__name__)
    body = ck.device(function)

    @ck.kernel(block_size=THREADS)
    def kernel(x, work, flags, out, *, how):
        body(x, work, flags.data, out, ck.get_block_id(), ck.get_thread_id(), how)

    return kernel


@ck.device
def wait_for(flags, at, value=1):
    while flags.atomic_load(at) < value:
        pass


@pattern
def last_block(x, work, flags, out, b, t, how):
    arrival = ck.shared(ck.int32, 1)
    work[b, t] = x[b, t]
    ck.fence(*how.release)
    ck.block_sync_lds()
    if t == 0:
        arrival[0] = flags.atomic_add(0, 1)
    ck.block_sync_lds()
    if arrival[0] == BLOCKS - 1:
        ck.fence(*how.acquire)
        out[t] = sum(work[other, t] for other in ck.static_range(BLOCKS))


@ck.device
def gather(x, work, flags, out, t, how):
    if t == 0:
        wait_for(flags, 0, BLOCKS - 1)
        ck.fence(*how.acquire)
    ck.block_sync_lds()
    out[t] = x[0, t] + sum(work[other, t] for other in ck.static_range(1, BLOCKS))


@pattern
def fence_then_barrier(x, work, flags, out, b, t, how):
    if b == 0:
        gather(x, work, flags, out, t, how)
        return
    work[b, t] = x[b, t]
    ck.fence(*how.release)
    ck.block_sync_lds()
    if t == 0:
        flags.atomic_add(0, 1)


@pattern
def barrier_then_fence(x, work, flags, out, b, t, how):
    if b == 0:
        gather(x, work, flags, out, t, how)
        return
    work[b, t] = x[b, t]
    ck.block_sync_lds()
    if t == 0:
        ck.fence(*how.release)
        flags.atomic_add(0, 1)


@pattern
def lock(x, work, flags, out, b, t, how):
    if t == 0:
        while flags.atomic_cas(0, 0, 1) != 0:
            pass
        ck.fence(*how.acquire)
    ck.block_sync_lds()
    out[t] += x[b, t]
    ck.block_sync_lds()
    if t == 0:
        ck.fence(*how.release)
        flags.atomic("exchange", 0, 0)


@pattern
def stream_k(x, work, flags, out, b, t, how):
    total = x[b, t]
    if b == 0:
        for other in range(1, BLOCKS):
            wait_for(flags, other)
            ck.fence(*how.acquire)
            total += work[other, t]
        out[t] = total
        return
    work[b, t] = total
    ck.fence(*how.release)
    ck.block_sync_lds()
    if t == 0:
        flags.atomic_store(b, 1)


@pattern
def chained_scan(x, work, flags, out, b, t, how):
    total = x[b, t]
    if b > 0:
        wait_for(flags, b - 1, THREADS // 64)
        ck.fence(*how.acquire)
        total += work[b - 1, t]
    if b == BLOCKS - 1:
        out[t] = total
        return
    work[b, t] = total
    ck.fence(*how.release)
    if t % 64 == 0:
        flags.atomic_add(b, 1)


@pattern
def grid_barrier(x, work, flags, out, b, t, how):
    @ck.device
    def meet(round_):
        ck.block_sync_lds()
        if t == 0:
            ck.fence(*how.release)
            flags.atomic_add(0, 1)
            wait_for(flags, 0, round_ * BLOCKS)
            ck.fence(*how.acquire)
        ck.block_sync_lds()

    total = x[b, t]
    for stage in range(2):
        work[b, t] = total
        meet(2 * stage + 1)
        total += work[b ^ (1 << stage), t]
        meet(2 * stage + 2)
    if b == 0:
        out[t] = total


@pattern
def write_through(x, work, flags, out, b, t, how):
    """No fence: the data itself goes past the caches. A scope of None is a plain access."""
    storing, loading = (None if order == "relaxed" else scope for order, scope in how)
    total = x[b, t]
    if b == 0:
        for other in range(1, BLOCKS):
            wait_for(flags, other)
            total += work[other].data.atomic_load(t, scope=loading) if loading else work[other, t]
        out[t] = total
        return
    if storing:
        work[b].data.atomic_store(t, total, scope=storing)
    else:
        work[b, t] = total
    ck.s_waitcnt(vmcnt=0)
    ck.s_barrier()
    if t == 0:
        flags.atomic_store(b, 1)
