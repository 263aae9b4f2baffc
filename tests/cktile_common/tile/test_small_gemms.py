"""Warp GEMMs on gfx950's small floats, with scales, and with a sparse A."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import cktile as ck
from tests.support.tile_kernels import tile_result, whole

GFX950 = "emulator:gfx950"


def integers(dtype, *shape, seed=0):
    """Every type holds them, and their sums are exact."""
    return np.random.default_rng(seed).integers(-4, 5, shape).astype("f4").astype(dtype.dtype)


def dispatch(*arguments, **options):
    return ck.WarpGemmDispatcher(*arguments, **{"target": "gfx950"} | options)


def product(gemm, a, b, on=GFX950):
    operands = (a, gemm.a_distribution), (b, gemm.b_distribution)
    return tile_result(gemm, *operands, shape=(gemm.kM, gemm.kN), dtype=gemm.c_dtype.dtype, on=on)


@pytest.mark.parametrize(
    ("a_type", "b_type", "shape", "options"),
    [
        (ck.fp4, ck.fp8_ocp, (16, 16, 128), {}),
        (ck.fp4, ck.fp8_ocp, (32, 32, 64), {"transpose_c": True, "swizzle_a": True}),
        (ck.fp8_ocp, ck.fp8_ocp, (32, 32, 64), {"attr_num_access": 4}),
        (ck.fp16, ck.fp16, (16, 16, 32), {"attr_num_access": 2}),
    ],
    ids=str,
)
def test_products(a_type, b_type, shape, options):
    gemm = dispatch(a_type, b_type, ck.fp32, *shape, **options)
    a, b = integers(a_type, shape[0], shape[2]), integers(b_type, shape[1], shape[2], seed=1)
    assert_array_equal(product(gemm, a, b), a.astype("f4") @ b.astype("f4").T)


def test_layouts_are_cks():
    """As `WarpGemmAttributeMfma` spells them, for one access and for four."""
    encoding = ck.tile_distribution_encoding
    single, quad = (
        dispatch(ck.fp8, ck.fp8, ck.fp32, 16, 16, 128, attr_num_access=n).a_distribution.encoding
        for n in (1, 4)
    )
    assert single == encoding((), ((16,), (4, 32)), ((2, 1),), ((0, 0),), (2,), (1,))
    assert quad == encoding((), ((16,), (4, 4, 8)), ((2, 1),), ((1, 0),), (2, 2), (0, 2))


@pytest.mark.parametrize("transpose_c", [False, True])
def test_a_scaled_warp_gemm_is_one_instruction_in_every_bit(transpose_c):
    a_type, b_type = (ck.fp8_ocp, ck.fp4)[:: -1 if transpose_c else 1]
    gemm = dispatch(a_type, b_type, ck.fp32, 32, 32, 64, transpose_c, transpose_c, scaled=True)

    @ck.kernel(block_size=64)
    def kernel(a: ck.Tensor, b: ck.Tensor, x: ck.Tensor, y: ck.Tensor, c: ck.Tensor):
        tiles = whole(a, gemm.a_distribution).load(), whole(b, gemm.b_distribution).load()
        scale_a = whole(x, gemm.scale_a_distribution).load()
        scale_b = whole(y, gemm.scale_b_distribution).load()
        whole(c, gemm.c_distribution).store(gemm(*tiles, scale_a=scale_a, scale_b=scale_b))

    random, c = np.random.default_rng(0), np.zeros((32, 32), "f4")
    a, b = ((3 * random.standard_normal((32, 64))).astype(t.dtype) for t in (a_type, b_type))
    x, y = random.integers(120, 135, (2, 32, 2), np.uint8)
    expected = ck.emulate_mfma(gemm.instruction.name, a, b.T, c, "gfx950", scale_a=x, scale_b=y.T)
    kernel.launch(a, b, x, y.view(ck.e8m0.dtype), c, on=GFX950)
    assert_array_equal(c, expected)


@pytest.mark.parametrize(
    ("scaled", "scale", "message"),
    [(True, None, "scale_a of .* must be a tile"), (False, 1, "scaled=True"), (True, 1, "e8m0")],
)
def test_scales_must_fit_the_warp_gemm(scaled, scale, message):
    gemm = dispatch(ck.fp4, ck.fp4, ck.fp32, 16, 16, 128, scaled=scaled)

    def multiply(a):
        return gemm(a, ck.Tile(gemm.b_distribution, a.value), scale_a=scale and a)

    with pytest.raises(ck.KernelError, match=message):
        tile_result(multiply, (integers(ck.fp4, 16, 128), gemm.a_distribution), on=GFX950)


def sparse_integers(dtype, m, k):
    """Every way to keep two, one or none of four."""
    patterns = [bits for bits in range(16) if bits.bit_count() <= 2]
    chosen = np.random.default_rng(2).choice(patterns, (m, k // 4, 1))
    is_kept = ((chosen >> np.arange(4)) & 1).reshape(m, k)
    return (integers(ck.fp32, m, k) * is_kept).astype(dtype.dtype)


@pytest.mark.parametrize(
    ("target", "dtype", "shape"),
    [
        ("gfx942", ck.bf16, (16, 16, 32)),
        ("gfx942", ck.fp8_fnuz, (32, 32, 32)),
        ("gfx950", ck.fp16, (32, 32, 32)),
        ("gfx950", ck.int8, (32, 32, 64)),
    ],
    ids=str,
)
def test_sparse_products(target, dtype, shape):
    m, n, k = shape
    c_type = ck.int32 if dtype is ck.int8 else ck.fp32
    gemm = dispatch(dtype, dtype, c_type, *shape, use_structured_sparsity=True, target=target)
    a, b = sparse_integers(dtype, m, k), integers(dtype, n, k, seed=1)
    expected = a.astype("f4") @ b.astype("f4").T
    assert_array_equal(product(gemm, a, b, f"emulator:{target}"), expected)
    c = np.zeros((m, n), c_type.dtype)
    assert_array_equal(ck.emulate_mfma(gemm.instruction.name, a, b.T, c, target), expected)

    a[3, 4:8] = 1, 0, 1, 1
    with pytest.raises(ck.CheckError, match="only 2 non-zero values"):
        product(gemm, a, b, f"emulator:{target}")
    with pytest.raises(ck.InputError, match=r"a\[3, 4:8\] has more"):
        ck.emulate_mfma(gemm.instruction.name, a, b.T, c, target)


@pytest.mark.parametrize(
    ("dtype", "shape"),
    [(ck.fp16, (32, 32, 16)), (ck.bf16, (16, 16, 32)), (ck.fp8_ocp, (16, 16, 128))],
    ids=str,
)
def test_a_transposing_load_feeds_gfx950s_own_shapes(dtype, shape):
    gemm, (m, n, k) = dispatch(dtype, dtype, ck.fp32, *shape), shape
    encoding = ck.make_transposed_load_input_encoding(gemm.b_distribution.encoding, dtype)
    read = ck.make_static_tile_distribution(encoding)

    def multiply(a, b):
        view = ck.make_naive_tensor_view_packed(ck.shared(dtype, k * n), (k, n))
        lds = ck.make_tile_window(view, (k, n), (0, 0), read)
        lds.store(b)
        return gemm(a, ck.load_tile_transpose(lds))

    a, b = integers(dtype, m, k), integers(dtype, k, n, seed=1)
    operands = (a, gemm.a_distribution), (b, read)
    found = tile_result(multiply, *operands, shape=(m, n), dtype="f4", on=GFX950)
    assert_array_equal(found, a.astype("f4") @ b.astype("f4"))


@pytest.mark.parametrize("is_async", [False, True])
def test_windows_over_packed_memory(is_async):
    rows = ck.make_static_tile_distribution(
        ck.tile_distribution_encoding.from_names(x=[dict(M=32), dict(K=2, V=32)], p=["M K"], y="V")
    )

    @ck.kernel(block_size=64)
    def kernel(packed: ck.Tensor, out: ck.Tensor):
        view = ck.make_naive_tensor_view(packed.data.view(ck.fp4), (30, 64), (64, 1), 32)
        source = ck.make_tile_window(
            ck.pad_tensor_view(view, (32, 64), (True, True)), (32, 64), (0, 0), rows
        )
        staged = ck.make_naive_tensor_view_packed(ck.shared(ck.fp4, 32 * 64), (32, 64))
        lds = ck.make_tile_window(staged, (32, 64), (0, 0), rows)
        if is_async:
            ck.async_load_tile(lds, source)
        else:
            lds.store(source.load())
        ck.block_sync_lds_direct_load()
        whole(out, rows).store(ck.cast_tile(ck.fp32, lds.load()))

    x, out = integers(ck.fp4, 30, 64), np.ones((32, 64), "f4")
    assert not kernel.launch(ck.pack(x), out, on=GFX950).findings
    assert_array_equal(out, np.pad(x.astype("f4"), [(0, 2), (0, 0)]))


def test_the_picture_shows_scales_and_packing():
    text = dispatch(ck.fp6, ck.fp8, ck.fp32, 16, 16, 128, scaled=True).show().to_text()
    assert "A's scales" in text and "32 of A into 6 dwords" in text and "of B into" not in text


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((ck.fp4, ck.fp4, ck.fp32, 16, 16, 128), {"target": "gfx942"}, "Run on gfx950"),
        ((ck.fp4, ck.fp4, ck.fp32, 32, 32, 16), {}, "the shapes are 32x32x64, 16x16x128"),
        ((ck.fp16, ck.pk_int4, ck.fp32, 32, 32, 16), {}, "or both to fp16"),
        ((ck.fp16, ck.fp16, ck.fp32, 32, 32, 16), {"scaled": True}, "no scaled matrix"),
        ((ck.fp16, ck.fp16, ck.fp32, 32, 32, 8, False, False, True), {}, "32x32x16, 16x16x32"),
        ((ck.fp16, ck.fp16, ck.fp32, 32, 32, 16, True, False, True), {}, "neither transpose_c"),
        ((ck.fp4, ck.fp8, ck.fp32, 32, 32, 64), {"attr_num_access": 2}, "fixes each lane's k"),
        ((ck.fp16, ck.fp16, ck.fp32, 32, 32, 16), {"attr_num_access": 3}, "1, 2 or 4"),
    ],
)
def test_refusals(arguments, options, message):
    with pytest.raises(ck.KernelError, match=message):
        dispatch(*arguments, **options)
