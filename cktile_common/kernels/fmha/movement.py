"""How flash attention's tiles travel between global memory, LDS and registers."""

import contextlib
import dataclasses
import math
from contextlib import AbstractContextManager
from typing import Any

from cktile_common import lang
from cktile_common.dtypes import fp32
from cktile_common.kernels.fmha.policy import Access, chunk_distribution
from cktile_common.kernels.gemm import Pair
from cktile_common.layout.descriptor import TensorDescriptor, make_naive_tensor_descriptor
from cktile_common.layout.diff import diff
from cktile_common.layout.distribution import TileDistribution, make_static_tile_distribution
from cktile_common.layout.encoding_algebra import transpose_encoding
from cktile_common.targets import MAX_ACCESS_BYTES, WAVE_SIZE
from cktile_common.tile.block_gemm import BlockGemm
from cktile_common.tile.load_store import load_tile, store_tile
from cktile_common.tile.make_window import make_tile_window
from cktile_common.tile.reshaping import (
    get_slice_tile,
    set_slice_tile,
    shuffle_tile,
    transpose_tile2d,
)
from cktile_common.tile.tile import Tile, make_static_distributed_tensor
from cktile_common.tile.view import (
    TensorView,
    make_naive_tensor_view,
    make_tensor_view,
    pad_tensor_view,
)


def warps_of(distribution: TileDistribution) -> AbstractContextManager[Any]:
    """Leave out the warps that hold nothing of `distribution`. Usually there are none."""
    if distribution.num_warps * WAVE_SIZE == lang.get_block_size():
        return contextlib.nullcontext()
    return lang.if_(lang.get_warp_id() < distribution.num_warps)


def columns(tile: Tile, index: int, width: int) -> Tile:
    """The `index`-th run of `width` columns."""
    part: Tile = get_slice_tile(tile, (0, index * width), (-1, (index + 1) * width))
    return part


def resized(gemm: BlockGemm, *, k: int) -> BlockGemm:
    """The same GEMM with another K, for the distribution of an A that spans several chunks."""
    return dataclasses.replace(gemm, block_tile=(*gemm.block_tile[:2], k))


def padded_view(matrix: lang.Tensor, access: Access, tile: Pair) -> TensorView:
    """A view with the dimension of its vectors last, padded with zeros to whole tiles."""
    order = 1 if access.dim == 1 else -1
    lengths, strides = matrix.lengths[::order], matrix.strides[::order]
    if access.vector > 1:
        strides = (strides[0], 1)
    # The host has checked the vectors, so promise them in a descriptor, which checks nothing.
    desc = make_naive_tensor_descriptor(lengths, strides, access.vector, 1)
    view = dataclasses.replace(
        make_naive_tensor_view(matrix.data, lengths, strides), descriptor=desc
    )
    return pad_tensor_view(view, tile[::order], (True, access.pads_columns)[::order])


def lds_window(smem: lang.Pointer, desc: TensorDescriptor) -> Any:
    return make_tile_window(make_tensor_view(smem, desc), desc.get_lengths(), (0, 0))


class Chunks:
    """K or V in global memory, which a block GEMM takes as its (N, K) operand, chunk by chunk.

    The GEMM sums over dimension `k_dim` of the (token, dim) matrix.
    """

    def __init__(self, matrix: lang.Tensor, access: Access, gemm: BlockGemm, k_dim: int) -> None:
        self.lengths: Pair = gemm.block_tile[1], gemm.block_tile[2]
        self.along_k = access.dim == k_dim
        warps = lang.get_block_size() // WAVE_SIZE
        self.distribution = chunk_distribution(gemm, access.vector, self.along_k, warps)
        self.view = padded_view(matrix, access, self.lengths if k_dim else self.lengths[::-1])

    def load(self, n: Any, k: Any) -> Tile:
        """The chunk at (n, k), with zeros wherever the matrix has ended."""
        dstr = self.distribution
        chunk = make_static_distributed_tensor(self.view.dtype, dstr)
        with warps_of(dstr):
            if self.along_k:
                load_tile(chunk, make_tile_window(self.view, self.lengths, (n, k), dstr))
            else:
                encoding = transpose_encoding(dstr.encoding, sort_registers=True)
                flipped = make_static_tile_distribution(encoding)
                window = make_tile_window(self.view, self.lengths[::-1], (k, n), flipped)
                transpose_tile2d(chunk, load_tile(window))
        return chunk


def store_chunk(lds: Any, chunk: Tile) -> None:
    with warps_of(chunk.distribution):
        store_tile(lds, chunk)


def scores_for(gemm_1: BlockGemm, s: Tile, gemm_0: BlockGemm) -> Tile:
    """GEMM 0's result, laid out as GEMM 1 wants its A.

    With CK's default shapes each lane already has its scores. If the two GEMMs deal out rows or
    keys differently, the scores change hands in LDS, a few columns at a time.
    """
    rows, keys = s.get_lengths()
    wanted = resized(gemm_1, k=keys).a_distribution
    same_warps = gemm_0.block_warps == gemm_1.block_warps
    if same_warps and diff(s.distribution, wanted).cost in ("nothing", "registers"):
        return shuffle_tile(wanted, s)

    width = math.lcm(gemm_0.block_warps[1] * gemm_0.warp_gemm.kN, gemm_1.warp_gemm.kK)
    vector = MAX_ACCESS_BYTES // fp32.itemsize
    smem = lang.shared(fp32, rows * (width + vector), name="scores")
    view = make_naive_tensor_view(smem, (rows, width), (width + vector, 1), vector)
    lds = make_tile_window(view, (rows, width), (0, 0))
    moved = make_static_distributed_tensor(fp32, wanted)
    for i in lang.static_range(keys // width):
        if i:
            lang.block_sync_lds()
        with warps_of(s.distribution):
            store_tile(lds, columns(s, i, width))
        lang.block_sync_lds()
        part = load_tile(make_tile_window(lds, resized(gemm_1, k=width).a_distribution))
        set_slice_tile(moved, part, (0, i * width), (rows, (i + 1) * width))
    return moved
