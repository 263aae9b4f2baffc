"""`ck.ops.gemm` with each pipeline, with batches and with a split K."""

import functools
import re

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import cktile as ck
from cktile_common.tile.warp_gemm_dispatch import WARP_TILES
from tests.cktile.kernels.test_gemm import assert_exact, integers, operands, scattered
from tests.support.gemms import PIPELINES
from tests.support.tile_kernels import assert_same_bits
from tests.support.tile_tables import DATA

SMALL = dict(block_tile=(64, 64, 32), out_dtype=ck.fp32)
each_pipeline = pytest.mark.parametrize("pipeline", PIPELINES)

pytestmark = pytest.mark.filterwarnings("error::cktile.CheckWarning")


@functools.cache
def gpt2():
    """A corner of the projection, with K contiguous in both, and its stored result."""
    x, w, expected = (np.load(DATA / "gpt2" / f"{name}.npy") for name in ("x", "w", "xw_gfx942"))
    return x[:40], w[:, :72].copy("F"), expected[:40, :72]


@each_pipeline
@pytest.mark.parametrize("on", ["emulator", "compiled"])
def test_every_pipeline_gives_the_stored_bits(pipeline, on):
    x, w, expected = gpt2()
    assert_same_bits(ck.ops.gemm(x, w, pipeline=pipeline, on=on, **SMALL), expected)


@each_pipeline
def test_any_number_of_steps(pipeline):
    for steps in range(1, 11):  # The queue of "mem" holds four of these.
        a, b = operands(40, 72, 32 * steps - 8)
        assert_exact(a, b.copy("F"), pipeline=pipeline, **SMALL)
    assert_exact(*operands(3, 3, 0), pipeline=pipeline)


@pytest.mark.parametrize("seed", range(12))
def test_random_problems(seed):
    rng = np.random.default_rng(seed)
    dtype = (ck.fp16, ck.fp32, ck.int8, ck.bf16, ck.fp8_fnuz)[seed % 5]
    shape = rng.integers(1, 12, 3) * rng.choice([2, 4, 8, 16], 3)
    warp_tile = rng.choice(WARP_TILES[dtype.bits])
    tiles = dict(warp_tile=warp_tile, block_tile=warp_tile * rng.integers(1, 4, 3))
    a, b = (scattered(rng, x) for x in operands(*shape, dtype))
    assert_exact(a, b, pipeline=PIPELINES[seed % 4], split_k=rng.integers(1, 4), **tiles)


@pytest.mark.parametrize(("target", "size"), [("gfx942", 4), ("gfx950", 16)])
def test_async_copies_straight_to_lds_as_widely_as_the_target_can(target, size):
    a, b = operands(64, 64, 192)
    call = ck.ops.gemm.bind(a, b.copy("F"), pipeline="async", warp_tile=(32, 32, 16))
    loads = [line for line in call.ir(target).splitlines() if re.search(r"\bbuffer_load", line)]
    assert loads and all("buffer_load_lds" in x and f"bytes={size}" in x for x in loads)
    assert_array_equal(call.run(f"emulator:{target}").outputs["c"], a @ b)


@pytest.mark.parametrize(("pipeline", "split_k"), [("mem", 1), ("async", 3)])
def test_scales_follow_the_step_the_split_and_the_batch(pipeline, split_k):
    a, b = integers((2, 20, 300), ck.fp4, 1), integers((300, 24), ck.fp4, 2)
    rng = np.random.default_rng(0)
    scale_a, scale_b = (rng.integers(125, 130, n, np.uint8) for n in ((2, 20, 10), (10, 24)))
    wide_a = np.repeat(2.0 ** (scale_a - 127.0), 32, axis=2)[..., :300]
    wide_b = np.repeat(2.0 ** (scale_b - 127.0), 32, axis=0)[:300]
    options = dict(pipeline=pipeline, split_k=split_k, block_tile=(32, 32, 64))
    found = ck.ops.gemm(a, b, scale_a=scale_a, scale_b=scale_b, on="emulator:gfx950", **options)
    assert_array_equal(found, (a.astype(float) * wide_a) @ (b.astype(float) * wide_b))


@pytest.mark.parametrize(
    ("of_a", "of_b"), [((3,), (3,)), ((1,), (3,)), ((3,), ()), ((2, 1), (3,)), ((0,), (1,))]
)
def test_batches_broadcast(of_a, of_b):
    a, b = integers((*of_a, 70, 40), np.float16, 1), integers((*of_b, 40, 72), np.float16, 2)
    assert_array_equal(ck.ops.gemm(a, b, **SMALL), (a @ b).astype(np.float32), strict=True)


def test_batches_with_odd_and_negative_strides():
    a = integers((3, 32 * 32 + 1), np.float16, 1)[:, 1:].reshape(3, 32, 32)
    b, out = integers((3, 32, 32), np.float16, 2)[::-1], np.zeros((32, 3, 32), np.float32)
    ck.ops.gemm(a, b, out=out.transpose(1, 2, 0))
    assert_array_equal(out.transpose(1, 2, 0), a @ b)


def test_a_batch_may_span_more_than_four_gib():
    a, b = ck.sparse_buffer((2, 2**31 + 64, 8), ck.fp16)[:, :8], operands(8, 8, 8)[1]
    a[:] = integers(a.shape, np.float16, 1)
    assert_array_equal(ck.ops.gemm(a, b), a @ b)


@pytest.mark.parametrize(
    "on", ["emulator", "compiled", ck.Emulator(schedule="reverse"), ck.Emulator(schedule=7)]
)
def test_splits_are_added_in_rising_order_whatever_the_schedule(on):
    x, w, whole = gpt2()
    each = -(-len(w) // (5 * 32)) * 32
    parts = [ck.ops.gemm(x[:, k:][:, :each], w[k:][:each], **SMALL) for k in range(0, len(w), each)]
    expected = functools.reduce(np.add, parts)
    assert len(parts) == 5 and (expected != whole).any()
    assert_same_bits(ck.ops.gemm(x, w, split_k=5, on=on, **SMALL), expected)


def test_a_split_call_runs_again_even_after_a_partial_run():
    a, b = operands(40, 72, 88)
    call = ck.ops.gemm.bind(a, b.copy("F"), split_k=1000, **SMALL)
    call.run(ck.Emulator(blocks=[0]))
    for _ in range(2):
        c = call.run().outputs["c"]
        assert_array_equal(c, a @ b)
        c[:] = 0
    assert_array_equal(call.rebind(-a, b.copy("F")).run().outputs["c"], -a @ b)


def test_c_is_stored_in_whole_cache_lines():
    run = ck.ops.gemm.bind(*operands(128, 128, 64)).run()
    (store,) = (row for row in run.counters if "update_tile" in row.location.text)
    assert store.coalescing > 0.85  # numpy need not start C on a line.


@pytest.mark.parametrize("dtype", [ck.fp64, ck.int8, ck.fp8_fnuz, ck.fp4])
def test_outputs_of_every_width(dtype):
    a, b = np.eye(40, dtype=np.float16), integers((40, 48), np.float16, 1)
    assert_array_equal(ck.ops.gemm(a, b, out_dtype=dtype).astype(float), b)


HALVES = functools.partial(np.ones, dtype=np.float16)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (dict(pipeline="compv4"), "one of basic, mem, compv3, async, not 'compv4'"),
        (dict(pipeline=["mem"]), "pipeline is one of"),
        (dict(split_k=0), "split_k is an int from 1 up, not 0"),
        (dict(split_k=2.0), "split_k is an int"),
        (dict(split_k=True), "split_k is an int"),
        (dict(b=HALVES((3, 4, 4))), r"\(2, 4, 4\) and \(3, 4, 4\) are a batch"),
        (dict(out=HALVES((4, 4))), r"the result \(2, 4, 4\)"),
        (dict(pipeline="async", block_tile=(256, 256, 128)), "262144 bytes in LDS"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(ck.Error, match=message):
        ck.ops.gemm(**{"a": HALVES((2, 4, 4)), "b": HALVES((4, 4))} | options)


def test_scales_cannot_widen_the_batch():
    a = np.ones((32, 32), ck.fp4.dtype)
    with pytest.raises(ck.Error, match=r"scale_a, \(2,\), do not broadcast"):
        ck.ops.gemm.bind(a, a, scale_a=np.ones((2, 32, 1), np.uint8))


def test_the_bound_of_a_crowded_loop_is_not_recomputed_in_it():
    """Or clang would test it at the top, and copy the accumulators on every pass."""
    a, b = operands(128, 128, 128)
    source = ck.ops.gemm.bind(a, b.copy("F"), pipeline="async").hip_source()
    loop = source[source.rindex("for (;;)") :]
    exit_test, body = loop.split("break;", 1)
    assert "afresh(" in body and "afresh(" not in exit_test
