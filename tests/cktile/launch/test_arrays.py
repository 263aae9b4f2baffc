"""Awkward arrays work, or are refused by name."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided, sliding_window_view

import cktile as ck

N = 16
VALUES = np.random.default_rng(0).integers(-3, 4, 4 * N * N).astype(np.float16)
INPUTS = {
    "read-only": np.frombuffer(VALUES.tobytes(), np.float16, N * N).reshape(N, N),
    "empty": VALUES[:0].reshape(0, N),
    "negative": VALUES.reshape(2 * N, 2 * N)[::-2, ::-2],
    "broadcast": np.broadcast_to(VALUES[:N], (N, N)),
    "overlapping": sliding_window_view(VALUES[: 2 * N - 1], N),
    "unaligned": np.frombuffer(b"\0" + VALUES.tobytes(), np.float16, N * N, 1).reshape(N, N),
}
EACH = pytest.mark.parametrize("x", INPUTS.values(), ids=INPUTS)


@ck.kernel(block_size=N)
def copy(source: ck.Tensor, target: ck.Tensor):
    target[ck.get_block_id(), ck.get_thread_id()] = source[ck.get_block_id(), ck.get_thread_id()]


@EACH
def test_a_kernel_reads_it(x):
    out = np.full(x.shape, 9, np.float16)[::-1, ::-1]
    assert not copy.launch(x, out, grid=len(x)).findings
    assert (out == x).all()


@EACH
def test_gemm_reads_it(x):
    assert np.array_equal(ck.ops.gemm(x, x.T), x @ x.T)
    assert np.array_equal(ck.ops.gemm(x.T, x), x.T @ x)


def test_a_read_only_target_is_refused():
    with pytest.raises(ck.Error, match=r"(?s)target.*read-only"):
        copy.launch(INPUTS["negative"], INPUTS["read-only"], grid=N)


@pytest.mark.parametrize("strides", [(0, 2), (2, 2)], ids=["broadcast", "overlapping"])
def test_a_target_that_overlaps_itself_is_a_race(strides):
    target = as_strided(np.zeros(2 * N, np.float16), (N, N), strides)
    with pytest.raises(ck.CheckError, match=r"global-race.*target\["):
        copy.launch(INPUTS["negative"], target, grid=N)


def test_holes_in_a_broadcast_target_are_counted_without_listing_them():
    target = as_strided(np.zeros(2 * N, np.float16), (1 << 40, 2 * N), (0, 2))
    (holes,) = copy.launch(INPUTS["negative"], target, on=ck.Emulator(on_error="collect")).findings
    assert (holes.coordinates, holes.details["unwritten"]) == ((0, N), N << 40)
