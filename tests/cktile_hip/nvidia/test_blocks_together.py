"""Blocks and waves that wait for each other, on an NVIDIA GPU. Without one they only compile."""

import importlib

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import cktile as ck
from cktile_common.oracle.random_programs import edge_program
from cktile_common.oracle.reference import Reference
from tests.cktile_emulator.memory_model import patterns
from tests.cktile_hip.nvidia.test_gpu import gpu  # noqa: F401
from tests.cktile_hip.nvidia.test_without_a_gpu import compiler, compiles  # noqa: F401
from tests.support.agreement import differences, tensors_after

EXAMPLES = {
    "stream_k_gemm": (200, 300, 2000, 100),
    "single_pass_scan": (3_000_001,),
    "last_block_sum": (1_000_000, 2000),
}
"""Arguments of each `problem`: enough blocks for all multiprocessors, and for real contention."""
ROWS = [
    f"{space}_atomic{form}"
    for space in ("global", "lds")
    for form in ("", "_load", "_store", "_cas")
]
REPEATS = 50


@pytest.mark.parametrize("name", EXAMPLES)
def test_the_examples_compile(compiler, name):  # noqa: F811
    (call,) = importlib.import_module(f"examples.{name}").calls()
    assert compiles(call.launch_for(ck.get_target()).kernel)


@pytest.mark.parametrize("name", EXAMPLES)
def test_the_examples_give_the_emulators_bits_every_time(gpu, name):  # noqa: F811
    *_, out, call = importlib.import_module(f"examples.{name}").problem(*EXAMPLES[name])
    call.run(ck.Emulator(checks=False))
    expected = out.tobytes()
    for _ in range(REPEATS):
        out[...] = 0
        call.run(gpu)
        assert out.tobytes() == expected


@pytest.mark.parametrize("name", patterns.NAMES)
def test_the_patterns_give_the_sum_every_time(gpu, name):  # noqa: F811
    x, work, flags, out = patterns.arrays()
    call = getattr(patterns, name).bind(x, work, flags, out, grid=len(x), how=patterns.How())
    for _ in range(REPEATS):
        work[...] = flags[...] = out[...] = 0
        call.run(gpu)
        assert_array_equal(out, x.sum(axis=0))


@ck.kernel(block_size=256)
def relay(out: ck.Tensor):
    """From the last wave to the first, through LDS. One lane speaks for its whole wave."""
    t, wave, lane = ck.get_thread_id(), ck.get_warp_id(), ck.get_lane_id()
    data, turn = ck.shared(ck.int32, 64), ck.shared(ck.int32, 1)
    if wave == 0:
        data[lane], turn[0] = lane, 3
    ck.block_sync_lds()
    if lane == 0:
        while turn.atomic_load(order="acquire") != wave:
            pass
    out[t] = value = data[63 - lane]
    data[lane] = value + 1
    if lane == 63:
        turn.atomic_store(0, wave - 1, order="release")


def test_waves_hand_over_through_lds(gpu):  # noqa: F811
    out, lanes = np.zeros((4, 64), np.int32), np.arange(64)
    relay.launch(out.reshape(-1), on=gpu)
    assert_array_equal(out, [lanes + 3, lanes[::-1] + 2, lanes + 1, lanes[::-1]])


@pytest.mark.parametrize("row", [*ROWS, "fence", "dpp", "byte_permute"])
def test_each_op_on_edge_values(gpu, row):  # noqa: F811
    launch = edge_program(row, "gfx942")
    assert not differences(tensors_after(gpu, launch), tensors_after(Reference(), launch))
