"""Partitioners, pipelines and the epilogue, as a user's kernel calls them."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import cktile as ck
from tests.cktile.kernels.test_gemm import integers, operands

UNIT = (1, 1, 1)
KINDS = (
    ck.GemmPipelineAGmemBGmemCRegV1,
    ck.GemmPipelineAgBgCrMem,
    ck.GemmPipelineAgBgCrCompV3,
    ck.GemmPipelineAgBgCrCompAsync,
)

pytestmark = pytest.mark.filterwarnings("error::cktile.CheckWarning")


def tiles_of(partitioner):
    return [partitioner.get_output_tile_index(i) for i in range(partitioner.grid_size())]


def test_the_plain_partitioners():
    flat, square = (
        ck.GemmTile1DPartitioner((8, 4, 2), 9, 12),
        ck.GemmTile2DPartitioner((8, 4, 2), 9, 12),
    )
    assert tiles_of(flat) == [(0, 0), (0, 1), (0, 2), (1, 0), (1, 1), (1, 2)]
    assert (square.grid_size(), square.get_output_tile_index(1, 2)) == ((2, 3), (1, 2))
    assert flat.get_loop_num(5) == 3


def test_each_die_walks_down_the_columns_of_a_band():
    found = tiles_of(ck.GemmSpatiallyLocalTilePartitioner(UNIT, 5, 3, group_num=2, m01=2))
    assert found[0::2] == [(0, 0), (1, 0), (0, 1), (1, 1), (0, 2), (1, 2), (2, 0), (3, 0)]
    assert found[1::2] == [(2, 1), (3, 1), (2, 2), (3, 2), (4, 0), (4, 1), (4, 2)]


def test_spatially_local_gives_each_tile_to_one_block():
    for m, n, dies, band in itertools.product(range(7), range(7), (1, 3, 8), (1, 4)):
        found = tiles_of(ck.GemmSpatiallyLocalTilePartitioner(UNIT, m, n, dies, band))
        assert sorted(found) == list(itertools.product(range(m), range(n)))


def shares_of(partitioner):
    return [partitioner.get_iter_boundaries(i) for i in range(partitioner.grid_size())]


def test_stream_k_shares_a_round_of_tiles_and_the_odd_ones():
    found = shares_of(ck.StreamKTilePartitioner(UNIT, 7, 1, 2, grid=3))
    assert found == [(0, 2), (2, 4), (4, 6), (6, 9), (9, 12), (12, 14)]


def test_stream_k_gives_each_step_to_one_block_and_each_block_a_step():
    for tiles, steps, grid in itertools.product(range(12), range(1, 5), range(1, 7)):
        shares = shares_of(ck.StreamKTilePartitioner(UNIT, tiles, 1, steps, grid))
        assert [i for share in shares for i in range(*share)] == list(range(tiles * steps))
        assert all(first < end for first, end in shares)


def window(t, lengths, origin, vector=8, **options):
    view = ck.make_naive_tensor_view(t.data, t.lengths, t.strides, vector, **options)
    return ck.make_tile_window(ck.pad_tensor_view(view, lengths, (True, True)), lengths, origin)


def block_gemm(tile=(32, 64, 32), warps=(1, 2), transpose_c=False):
    warp_gemm = ck.WarpGemmDispatcher(ck.fp16, ck.fp16, ck.fp32, 16, 16, 16, transpose_c)
    return ck.BlockGemmASmemBSmemCRegV1(warp_gemm, tile, warps)


@ck.kernel(block_size=128)
def stream_k(a: ck.Tensor, b: ck.Tensor, c: ck.Tensor, grid: ck.int32, *, kind):
    pipeline, epilogue = kind(block_gemm()), ck.CShuffleEpilogue(block_gemm(), ck.fp32)
    smem = ck.shared(ck.uint8, max(pipeline.get_smem_size(), epilogue.get_smem_size()))
    partitioner = ck.StreamKTilePartitioner((32, 64, 32), *c.lengths, a.lengths[1], grid)
    step, end = partitioner.get_iter_boundaries(ck.get_block_id())
    while step < end:
        tile = partitioner.get_tile_index(step)
        first, after = partitioner.get_tile_boundaries(tile)
        row, column = partitioner.get_output_tile_index(tile)
        a_window = window(a, (32, 32), (row * 32, (step - first) * 32))
        b_window = window(b, (64, 32), (column * 64, (step - first) * 32))
        acc = pipeline(a_window, b_window, ck.min(end, after) - step, smem)
        corner = row * 32, column * 64
        epilogue(window(c, (32, 64), corner, memory_operation="atomic_add"), acc, smem)
        step = after


@pytest.mark.parametrize("kind", KINDS)
def test_the_parts_share_lds_in_a_loop(kind):
    (a, b), c = operands(100, 72, 168), np.zeros((100, 72), np.float32)
    grid = ck.StreamKTilePartitioner((32, 64, 32), 100, 72, 168, 3).grid_size()
    stream_k.launch(a, b.T.copy(), c, 3, grid=grid, kind=kind)
    assert_array_equal(c, a @ b)


@ck.kernel(block_size=192)
def fused(a: ck.Tensor, b: ck.Tensor, bias: ck.Tensor, c: ck.Tensor, *, kind):
    """Three warps, a column-major A, a B that the kernel changes, and a bias."""
    gemm = block_gemm((48, 96, 32), (3, 1), transpose_c=True)

    def doubled(step):
        assert step < 3, "no step past the last is fetched"
        source = window(b, (96, 32), (0, 32 * step))
        return ck.load_tile(ck.make_tile_window(source, layout)) * 2

    encoding = ck.tile_distribution_encoding.from_names(
        x=[dict(N0=2, Warp=3, N=16), dict(K0=4, K1=8)], p=["Warp", "N K0"], y="N0 K1"
    )
    layout = ck.make_static_tile_distribution(encoding)
    acc = kind(gemm, a_layout="column")(window(a, (32, 48), (0, 0)), doubled, 3)
    windows = [window(t, (48, 96), (0, 0)) for t in (c, bias)]
    ck.CShuffleEpilogue(gemm, ck.fp32)(windows[0], acc, ds=windows[1:], elementwise=ck.max)


@pytest.mark.parametrize("kind", KINDS)
def test_layouts_functions_and_a_fused_epilogue(kind):
    (a, b), bias = operands(40, 88, 96), integers((40, 88), np.float32, 3)
    c = np.zeros((40, 88), np.float16)
    fused.launch(a.T.copy(), b.T.copy(), bias, c, kind=kind)
    assert_array_equal(c, np.maximum(2 * a @ b, bias))


def _multiply(t, a=(32, 32), gemm=None, kind=ck.GemmPipelineAgBgCrCompV3, smem=None):
    first = window(t, a, (0, 0)) if isinstance(a, tuple) else a
    return kind(gemm or block_gemm())(first, window(t, (64, 32), (0, 0)), 2, smem)


def _store(t, lengths=(32, 64), **options):
    ck.CShuffleEpilogue(block_gemm(), ck.fp16)(window(t, lengths, (0, 0)), _multiply(t), **options)


MISUSES = {
    r"a must be a \(32, 32\) window": lambda t: _multiply(t, (32, 64)),
    "a must be a tile window, or a function": lambda t: _multiply(t, t),
    "function for a must give a": lambda t: _multiply(t, lambda step: step),
    "needs block_size=256, not 128": lambda t: _multiply(t, gemm=block_gemm(warps=(2, 2))),
    "cannot share": lambda t: _multiply(t, gemm=block_gemm((16, 48, 16), (1, 3))),
    "expected a block GEMM": lambda t: _multiply(t, gemm=(32, 64, 32)),
    "use a kind of GemmPipeline": lambda t: _multiply(t, kind=ck.GemmPipeline),
    "smem must be LDS": lambda t: _multiply(t, smem=t.data),
    '"row" or "column"': lambda t: ck.GemmPipelineAgBgCrMem(block_gemm(), b_layout="col"),
    r"needs \(32, 64\) windows": lambda t: _store(t, (64, 64)),
    "pass elementwise=": lambda t: _store(t, ds=[window(t, (32, 64), (0, 0))]),
    "whole bytes": lambda t: ck.CShuffleEpilogue(block_gemm(), ck.fp4),
    r"block_tile is \(M, N, K\)": lambda t: ck.GemmTile1DPartitioner((8, 8), 1, 1),
    "m01 must be": lambda t: ck.GemmSpatiallyLocalTilePartitioner(UNIT, 1, 1, m01=0),
    "grid must be": lambda t: ck.StreamKTilePartitioner(UNIT, 1, 1, 1, 0),
}


@pytest.mark.parametrize("message", MISUSES)
def test_misuse_is_refused_at_the_users_line(message):
    @ck.kernel(block_size=128)
    def wrong(t: ck.Tensor):
        MISUSES[message](t)

    with pytest.raises(ck.KernelError, match=message) as refusal:
        wrong.launch(np.ones((64, 64), np.float16))
    assert "test_gemm_parts.py" in str(refusal.value)


def test_too_little_lds_is_found():
    @ck.kernel(block_size=128)
    def cramped(t: ck.Tensor):
        _multiply(t, smem=ck.shared(ck.uint8, 4096))

    with pytest.raises(ck.CheckError, match="out-of-bounds"):
        cramped.launch(np.ones((64, 64), np.float16))
