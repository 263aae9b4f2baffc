"""Calls in a loop: `rebind`, `out=`, and torch's tensors and types."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import cktile as ck
from cktile_common.hardware.dtypes import DTYPES

RANDOM = np.random.default_rng(0)


def test_rebind_keeps_the_trace_the_template_and_the_grid():
    traces = []

    @ck.kernel(block_size=4)
    def fill(x: ck.Tensor, value: ck.int32, *, factor=1):
        traces.append(x.dtype)
        x[ck.get_block_id() * 4 + ck.get_thread_id()] = value * factor

    first, second, longer = (np.zeros(n, np.int32) for n in (8, 8, 24))
    call = fill.bind(first, 1, grid=2, factor=10)
    call.rebind(second, value=2).run()
    call.rebind(longer[::2], 3, grid=3).run()
    call.run()
    assert [x[::2].tolist() for x in (first, second, longer)] == [[10] * 4, [20] * 4, [30] * 12]
    assert traces == [ck.int32]

    floats = np.zeros(8, np.float32)
    call.rebind(floats, 4).run()
    assert (floats == 40).all() and traces == [ck.int32, ck.fp32]
    with pytest.raises(ck.KernelError, match="keeps the template arguments"):
        call.rebind(first, 1, factor=2)
    with pytest.raises(ck.KernelError, match="value"):
        call.rebind(first)


def test_rebind_holds_new_arrays_to_the_vector_promise():
    traces = []

    @ck.kernel(block_size=64)
    def promising(x: ck.Tensor):
        traces.append(1)
        ck.make_naive_tensor_view(x.data, x.lengths, x.strides, vector_length=4)

    call = promising.bind(np.zeros((2, 8), np.float32))
    call.run()
    call.rebind(np.zeros((3, 16), np.float32)).run()
    assert len(traces) == 1
    for _ in range(2):
        with pytest.raises(ck.KernelError, match="its length is 6"):
            call.rebind(np.zeros((2, 6), np.float32)).run()


def test_an_ops_call_is_rebound_with_the_ops_arguments():
    a, b = RANDOM.integers(-3, 4, (2, 32, 32)).astype(np.float16)
    out = np.zeros((32, 32), np.float32)
    call = ck.ops.gemm.bind(a, a, out_dtype=ck.fp32, out=out)
    again = call.rebind(a, b)
    assert again.launch_for("gfx942").kernel is call.launch_for("gfx942").kernel
    product = again.run().outputs["c"]
    assert product.dtype == np.float32 and (product == a @ b).all() and not out.any()


def test_gemm_fills_a_strided_out_beside_its_input():
    both = RANDOM.integers(-3, 4, (32, 64)).astype(np.float16)
    a, out = both[:, :32], both[:, 32:]
    assert ck.ops.gemm(a, a, out=out) is out
    assert_array_equal(out, a @ a)
    assert not ck.ops.gemm(a[:, :0], a[:0], out=out).any()


@pytest.mark.parametrize(
    ("op", "shape", "options"),
    [
        (ck.ops.naive_attention, (1, 3, 2, 8), {}),
        (ck.ops.fmha_fwd, (1, 2, 9, 32), {"window": (0, 0)}),
        (ck.ops.fmha_fwd, (2, 1, 9, 32), {"cu_seqlens_q": (0, 0, 5), "cu_seqlens_k": (0, 3, 3)}),
    ],
)
def test_attention_writes_all_of_out(op, shape, options):
    operands = RANDOM.standard_normal((3, *shape)).astype(np.float16)
    out = np.full(shape, np.nan, np.float32)
    assert op(*operands, out=out, **options) is out
    assert_array_equal(out, op(*operands, out_dtype=ck.fp32, **options))


def test_the_lse_may_have_an_out_too():
    operands = RANDOM.standard_normal((3, 9, 2, 32)).astype(np.float16)
    options = {"cu_seqlens_q": (0, 4, 9), "cu_seqlens_k": (0, 4, 9), "return_lse": True}
    expected = ck.ops.fmha_fwd(*operands, **options)
    out = tuple(np.full_like(x, np.nan) for x in expected)
    found = ck.ops.fmha_fwd(*operands, out=out, **options)
    for given, returned, right in zip(out, found, expected, strict=True):
        assert returned is given
        assert_array_equal(given, right)


A = np.ones((32, 32), np.float16)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"out": A[:8].copy()}, "shape"),
        ({"out": A.copy(), "out_dtype": ck.fp32}, "out holds fp16"),
        ({"out": A.T}, "overlaps a"),
        ({"out": np.lib.stride_tricks.as_strided(A.copy(), strides=(0, 2))}, "share memory"),
    ],
)
def test_an_out_that_cannot_hold_the_result_is_refused(options, words):
    with pytest.raises(ck.InputError, match=words):
        ck.ops.gemm(A, A, **options)


def test_torchs_tensors_and_types():
    torch = pytest.importorskip("torch")
    w = torch.ones(32, 32, dtype=torch.bfloat16)
    out = torch.empty_like(w)
    assert ck.ops.gemm(w, w, out=out) is out and (out == 32).all()
    assert ck.ops.gemm(w, w, out_dtype=torch.float32).dtype == np.float32
    for dtype in DTYPES:
        if hasattr(torch, name := dtype.dtype.name):
            assert ck.empty(1, getattr(torch, name)).dtype == dtype.dtype
    with pytest.raises(ck.KernelError, match="not an element type"):
        ck.ops.gemm(w, w, out_dtype=torch.complex64)


def test_a_lazily_negated_view_keeps_its_sign_and_takes_no_result():
    torch = pytest.importorskip("torch")
    ones = torch.ones(4, 4)
    negated = torch.complex(ones, ones).conj().imag
    assert negated.is_neg() and (ck.ops.gemm(negated, ones) == -4).all()
    with pytest.raises(ck.Error, match="read-only"):
        ck.ops.gemm(ones, ones, out=negated)
