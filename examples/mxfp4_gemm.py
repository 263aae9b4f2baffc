"""An MXFP4 GEMM for gfx950: C = A B^T, where each 32 values of a row share a power of two.

The operands stay packed, two to a byte, from global memory through LDS to the matrix core.
"""

import numpy as np

import cktile as ck

TARGETS = ("gfx950",)
M, N, K = 64, 64, 256
BLOCK = 32  # The k that share a scale. They are also one 16-byte access.

COPY = ck.make_static_tile_distribution(
    ck.tile_distribution_encoding.from_names(
        x=[dict(Repeat=2, Warp=4, Row=8), dict(Block=K // BLOCK, Element=BLOCK)],
        p=["Warp", "Row Block"],
        y="Repeat Element",
    )
)


def window(view, origin, distribution):
    lengths = distribution.get_lengths()
    padded = ck.pad_tensor_view(view, lengths, (True, True))
    return ck.make_tile_window(padded, lengths, origin, distribution)


def plain(t):
    return ck.make_naive_tensor_view(t.data, t.lengths, t.strides)


def fp4_view(packed):
    """The elements in rows of bytes. Lengths and strides count elements, as everywhere."""
    rows, size = packed.lengths
    return ck.make_naive_tensor_view(
        packed.data.view(ck.fp4), (rows, 2 * size), (2 * packed.strides[0], 1), BLOCK
    )


def lds_window(rows, name):
    view = ck.make_naive_tensor_view_packed(ck.shared(ck.fp4, rows * K, name), (rows, K))
    return ck.make_tile_window(view, (rows, K), (0, 0))


@ck.kernel(block_size=256)
def mxfp4_gemm(a: ck.Tensor, b: ck.Tensor, a_scales: ck.Tensor, b_scales: ck.Tensor, c: ck.Tensor):
    warp_gemm = ck.WarpGemmDispatcher(ck.fp4, ck.fp4, ck.fp32, 16, 16, 128, scaled=True)
    block_gemm = ck.BlockGemmASmemBSmemCRegV1(warp_gemm, block_tile=(M, N, K), block_warps=(2, 2))
    i_m, i_n = ck.block_idx.x * M, ck.block_idx.y * N
    a_lds, b_lds = lds_window(M, "a_lds"), lds_window(N, "b_lds")

    acc = ck.full(block_gemm.c_distribution, 0.0, ck.fp32)
    for i_k in range(0, 2 * a.lengths[1], K):
        ck.store_tile(a_lds, ck.load_tile(window(fp4_view(a), (i_m, i_k), COPY)))
        ck.store_tile(b_lds, ck.load_tile(window(fp4_view(b), (i_n, i_k), COPY)))
        of_a = window(plain(a_scales), (i_m, i_k // BLOCK), block_gemm.scale_a_distribution)
        of_b = window(plain(b_scales), (i_n, i_k // BLOCK), block_gemm.scale_b_distribution)
        ck.block_sync_lds()
        block_gemm(acc, a_lds, b_lds, scale_a=ck.load_tile(of_a), scale_b=ck.load_tile(of_b))
        ck.block_sync_lds()
    ck.store_tile(window(plain(c), (i_m, i_n), acc.distribution), acc)


def quantise(x):
    """fp4 values and e8m0 scales. A block's largest value lands in fp4's top binade, from 4."""
    blocks = x.reshape(len(x), -1, BLOCK)
    scales = ck.e8m0(np.abs(blocks).max(-1) / 4)
    return ck.scaled_type_convert(ck.fp4, blocks, scales[..., None]).reshape(x.shape), scales


def problem(m, n, k):
    rng = np.random.default_rng(0)
    (a, a_scales), (b, b_scales) = (quantise(rng.standard_normal((r, k))) for r in (m, n))
    c = np.zeros((m, n), np.float32)
    grid = ck.integer_divide_ceil(m, M), ck.integer_divide_ceil(n, N)
    call = mxfp4_gemm.bind(ck.pack(a), ck.pack(b), a_scales, b_scales, c, grid=grid)
    return (a, a_scales), (b, b_scales), c, call


def calls():
    yield problem(70, 33, 288)[-1]


def main():
    def values(x, scales):
        return x.astype(float) * scales.astype(float).repeat(BLOCK, axis=1)

    a, b, c, call = problem(100, 130, 416)
    call.run("emulator:gfx950")
    np.testing.assert_allclose(c, values(*a) @ values(*b).T, atol=1e-4)
    print("mxfp4_gemm: 100x130x416 agrees with numpy's product of the quantised inputs")


if __name__ == "__main__":
    main()
