"""Kernels that lean on what an AMD wave has and two NVIDIA warps lack. `calls` binds them."""

import numpy as np

import cktile as ck


def exchange_without_a_barrier(block_size):
    @ck.kernel(block_size=block_size)
    def exchange(out: ck.Tensor, rounds: ck.int32):
        t = ck.get_thread_id()
        cells = ck.shared(ck.int32, block_size)
        partner = ck.min(t ^ 32, block_size - 1)
        x = t
        for step in range(rounds):
            cells[t] = x
            x = cells[partner] * 3 + step + ck.warp_shuffle(t, ck.get_lane_id() // 2)
        out[ck.get_block_id(), t] = x + ck.int32(ck.popcount(ck.ballot(x % 3 == 0)))

    return exchange.bind(np.zeros((2, block_size), np.int32), 20, grid=2)


@ck.kernel(block_size=128)
def divergent_exchange(out: ck.Tensor):
    t, lane = ck.get_thread_id(), ck.get_lane_id()
    cells = ck.shared(ck.int32, 128)
    cells[t] = -1
    x = t
    if lane >= 60:
        out[t] = 0
        return
    for step in range(lane % 7):
        cells[t] = x
        x += cells[t ^ 35] + ck.readfirstlane(t) + ck.int32(ck.ballot(step < 4) >> 30)
    if lane < 40:
        cells[t] = x
    else:
        x += cells[t - 40]
    out[t] = x


@ck.kernel(block_size=256)
def waves_that_finish_early(out: ck.Tensor):
    t = ck.get_thread_id()
    cells = ck.shared(ck.int32, 256)
    cells[t] = t
    out[t] = -1
    for step in range(ck.get_warp_id() + 1):
        ck.block_sync_lds()
        out[t] = cells[(t + 64 * step + 1) % 256]


@ck.kernel(block_size=64)
def vectors_off_their_alignment(x: ck.Tensor, out: ck.Tensor):
    t = ck.get_thread_id()
    out.data.store(8 * t, x.data.load(8 * t + 6, 8))


@ck.kernel(block_size=64)
def all_of_the_lds(out: ck.Tensor):
    t, cells = ck.get_thread_id(), ck.shared(ck.int32, 16384)
    cells[16383 - t] = t
    out[t] = cells[16320 + t]


@ck.kernel(block_size=128)
def mfma_below(out: ck.Tensor, limit: ck.int32):
    t = ck.get_thread_id()
    if t < limit:
        out[t] = ck.mfma("v_mfma_f32_16x16x4_f32", 1.0, 2.0, 0.0)[0]


@ck.kernel(block_size=64)
def constant_accumulator(x: ck.Tensor, out: ck.Tensor):
    """ptxas 13.0 gets this wrong if it sees the constant."""
    lane = ck.get_lane_id()
    a = x.data.load(8 * lane, 8)
    out.data.store(4 * lane, ck.mfma("v_mfma_f32_16x16x32_fp8_fp8", a, a, 2.8e10))


def calls():
    yield from map(exchange_without_a_barrier, (33, 128, 1000, 1024))
    yield divergent_exchange.bind(np.zeros(128, np.int32))
    yield waves_that_finish_early.bind(np.zeros(256, np.int32))
    yield vectors_off_their_alignment.bind(np.arange(520, dtype="f2"), np.zeros(514, "f2")[2:])
    yield all_of_the_lds.bind(np.zeros(64, np.int32))
    x = (np.arange(512) % 23 * 8).astype(ck.fp8_fnuz)
    yield constant_accumulator.bind(x, np.zeros(256, np.float32))
