import numpy as np
import pytest

import cktile as ck
from tests.support.tile_kernels import assert_same_bits, random_values, tile_result
from tests.support.tile_tables import named_distribution


def half_gemm(*shape):
    return ck.WarpGemmDispatcher(ck.fp16, ck.fp16, ck.fp32, *shape)


def staged(tile):
    """A window onto LDS that holds `tile`."""
    lengths = tile.get_lengths()
    view = ck.make_naive_tensor_view_packed(ck.shared(tile.dtype, int(np.prod(lengths))), lengths)
    window = ck.make_tile_window(view, lengths, (0, 0))
    ck.store_tile(window, tile)
    ck.block_sync_lds()
    return window


def dealt(array):
    pattern = ck.tile_distribution_encoding_pattern_2d(256, *array.shape, 4)
    return array, pattern.make_2d_static_tile_distribution()


def chain(a, b):
    """a @ b.T by 32x32x8 instructions in rising k."""
    c = np.zeros((len(a), len(b)), np.float32)
    for m, n, k in np.ndindex(len(a) // 32, len(b) // 32, a.shape[1] // 8):
        rows, columns, ks = np.s_[32 * m : 32 * m + 32, 32 * n : 32 * n + 32, 8 * k : 8 * k + 8]
        operands = a[None, rows, ks], b.T[None, ks, columns], c[None, rows, columns]
        c[rows, columns] = ck.emulate_mfma("v_mfma_f32_32x32x8_f16", *operands)[0]
    return c


@pytest.mark.parametrize(
    ("name", "warp_gemm", "tile", "warps"),
    [
        ("32x32x16", half_gemm(32, 32, 16), (128, 128, 32), (2, 2)),
        ("16x16x16_tc", half_gemm(16, 16, 16, True), (128, 48, 32), (4, 1, 1)),
    ],
)
def test_distributions_match_ck(name, warp_gemm, tile, warps):
    block_gemm = ck.BlockGemmARegBRegCRegV1(warp_gemm, tile, warps)
    for x in "abc":
        expected = named_distribution(f"gemm_block_{x}_{name}")
        assert getattr(block_gemm, f"{x}_distribution") == expected


@pytest.mark.parametrize(
    "variant",
    ["ASmemBSmemCRegV1", "ARegBSmemCRegV1", "ARegBSmemCRegV2", "ASmemBRegCRegV1", "ARegBRegCRegV1"],
)
def test_every_variant_takes_k_in_rising_order(variant):
    block_gemm = getattr(ck, f"BlockGemm{variant}")(half_gemm(32, 32, 8), (128, 64, 32), (2, 2))
    a, b = random_values((128, 32), np.float16, 1), random_values((64, 32), np.float16, 2)
    a_in_lds, b_in_lds = "ASmem" in variant, "BSmem" in variant
    found = tile_result(
        lambda a, b: block_gemm(staged(a) if a_in_lds else a, staged(b) if b_in_lds else b),
        dealt(a) if a_in_lds else (a, block_gemm.a_distribution),
        dealt(b) if b_in_lds else (b, block_gemm.b_distribution),
        shape=(128, 64),
        dtype=np.float32,
    )
    assert_same_bits(found, chain(a, b))


def two_products(transpose_c):
    gemm = ck.BlockGemmARegBSmemCRegV2(half_gemm(32, 32, 8, transpose_c), (128, 32, 32), (4, 1))
    q, k = random_values((128, 32), np.float16, 1), random_values((32, 32), np.float16, 2)

    def twice(q, k):
        k_lds = staged(k)
        return gemm(ck.cast_tile(ck.fp16, gemm(q, k_lds)), k_lds)

    found = tile_result(twice, (q, gemm.a_distribution), dealt(k), dtype=np.float32)
    return found, chain(chain(q, k).astype(np.float16), k)


def test_a_transposed_c_is_the_next_a():
    assert_same_bits(*two_products(transpose_c=True))


def test_a_plain_c_is_refused_as_the_next_a():
    with pytest.raises(ck.KernelError, match=r"(?s)A of BlockGemm.*wrong distribution.*it needs"):
        two_products(transpose_c=False)


def test_a_tile_that_the_warps_do_not_cover_is_refused():
    with pytest.raises(ck.KernelError, match="N = 96, which must be a multiple of 64"):
        ck.BlockGemmASmemBSmemCRegV1(half_gemm(32, 32, 8), (64, 96, 32), (2, 2))
