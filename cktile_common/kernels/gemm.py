"""C = A @ B through swizzled LDS, for any lengths and strides."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from cktile_common import lang
from cktile_common.dtypes import int32
from cktile_common.layout.descriptor import (
    make_naive_tensor_descriptor,
    make_naive_tensor_descriptor_packed,
    transform_tensor_descriptor,
)
from cktile_common.layout.distribution import TileDistribution, make_static_tile_distribution
from cktile_common.layout.encoding import TileDistributionEncoding
from cktile_common.layout.encoding_algebra import transpose_encoding
from cktile_common.layout.sweeps import get_x_indices_from_distributed_indices, sweep_tile
from cktile_common.layout.transforms import (
    make_merge_transform,
    make_pass_through_transform,
    make_xor_transform,
)
from cktile_common.targets import MAX_ACCESS_BYTES, WAVE_SIZE
from cktile_common.tile.block_gemm import BlockGemmASmemBSmemCRegV1
from cktile_common.tile.elementwise import cast_tile
from cktile_common.tile.load_store import load_tile, store_tile
from cktile_common.tile.make_window import make_tile_window
from cktile_common.tile.reshaping import transpose_tile2d
from cktile_common.tile.tile import Tile, clear_tile, make_static_distributed_tensor
from cktile_common.tile.view import (
    TensorView,
    make_tensor_view,
    pad_tensor_view,
)
from cktile_common.tile.warp_gemm import WarpGemmDispatcher

Pair = tuple[int, int]


@dataclass(frozen=True)
class Access:
    """How a matrix may be read or written."""

    windowed: bool
    """Whether buffer instructions reach all of it: no negative stride, and under 2 GiB."""
    vector: int = 1
    """How many elements one access may move along `dim`."""
    dim: int = 1


@dataclass(frozen=True)
class GemmPlan:
    """Everything about a GEMM that is fixed at compile time, bar its types."""

    block_tile: tuple[int, int, int]
    block_warps: Pair
    warp_tile: tuple[int, int, int]
    acc_dtype: Any
    a: Access
    b: Access
    c: Access

    @property
    def block_size(self) -> int:
        return WAVE_SIZE * math.prod(self.block_warps)


def gemm(a: lang.Tensor, b: lang.Tensor, c: lang.Tensor, *, plan: GemmPlan) -> None:
    kM, kN, kK = plan.block_tile
    # Transposed, a lane's accumulators run along a row of C, so they can be stored as vectors.
    warp_gemm = WarpGemmDispatcher(a.dtype, b.dtype, plan.acc_dtype, *plan.warp_tile, True)
    block_gemm = BlockGemmASmemBSmemCRegV1(warp_gemm, plan.block_tile, plan.block_warps)
    tiles_per_row = int32(lang.integer_divide_ceil(c.lengths[1], kN))
    i_m = lang.get_block_id() // tiles_per_row * kM
    i_n = lang.get_block_id() % tiles_per_row * kN

    pack = min(warp_gemm.kKPerThread, MAX_ACCESS_BYTES // a.dtype.itemsize)
    a_lds = swizzled_lds_window(a.dtype, kM, kK, pack, "a_lds")
    b_lds = swizzled_lds_window(b.dtype, kN, kK, pack, "b_lds")

    load_a = operand_loader(a, plan.a, 1, i_m, (kM, kK), pack, plan.block_size)
    load_b = operand_loader(b, plan.b, 0, i_n, (kN, kK), pack, plan.block_size)

    acc = block_gemm.make_c_block_tile()
    clear_tile(acc)
    for step in range(int32(lang.integer_divide_ceil(a.lengths[1], kK))):
        a_tile, b_tile = load_a(step * kK), load_b(step * kK)
        store_tile(a_lds, a_tile)
        store_tile(b_lds, b_tile)
        lang.block_sync_lds()
        block_gemm(acc, a_lds, b_lds)
        lang.block_sync_lds()

    c_tile = cast_tile(c.dtype, acc)
    if plan.c.windowed:
        store_tile(make_tile_window(padded_view(c, plan.c, (kM, kN)), (kM, kN), (i_m, i_n)), c_tile)
    else:
        store_by_pointer(c, (i_m, i_n), c_tile)


def swizzled_lds_window(dtype: Any, rows: int, k: int, pack: int, name: str) -> Any:
    """A (rows, k) tile whose packs are XORed with the row, so that a column spans all banks."""
    packs = k // pack
    swizzled = packs & -packs  # XOR stays within a power of two.
    keep = make_pass_through_transform
    desc = transform_tensor_descriptor(
        make_naive_tensor_descriptor_packed((rows, packs // swizzled, swizzled, pack)),
        (make_xor_transform((rows, swizzled)), keep(packs // swizzled), keep(pack)),
        ((0, 2), (1,), (3,)),
        ((0, 2), (1,), (3,)),
    )
    desc = transform_tensor_descriptor(
        desc,
        (keep(rows), make_merge_transform((packs // swizzled, swizzled, pack))),
        ((0,), (1, 2, 3)),
        ((0,), (1,)),
    )
    smem = lang.shared(dtype, rows * k, name=name)
    return make_tile_window(make_tensor_view(smem, desc), (rows, k), (0, 0))


def operand_loader(
    t: lang.Tensor, access: Access, k_dim: int, row: Any, lengths: Pair, pack: int, threads: int
) -> Callable[[Any], Tile]:
    """A function from k to the (rows, K) tile at (row, k), which is zero past the end of K.

    K is dimension `k_dim` of `t`.
    """
    share = math.prod(lengths) // threads
    if access.dim == k_dim:
        chunk = (1, math.gcd(share, lengths[1], access.vector))
    else:
        # Vectors from a few consecutive k, which a transpose in registers turns into packs.
        vector = math.gcd(share, lengths[0], access.vector)
        chunk = (vector, math.gcd(share // vector, pack))
    dstr = copy_distribution(lengths, chunk, threads)
    if not access.windowed:
        return lambda k: load_by_pointer(t, k_dim, (row, k), dstr)
    if access.dim == k_dim:
        view = padded_view(t, access, lengths)
        return lambda k: load_tile(make_tile_window(view, lengths, (row, k), dstr))
    view = padded_view(t, access, lengths[::-1])
    flipped = make_static_tile_distribution(transpose_encoding(dstr.encoding, sort_registers=True))
    return lambda k: transpose_tile2d(
        dstr, load_tile(make_tile_window(view, lengths[::-1], (k, row), flipped))
    )


def copy_distribution(lengths: Pair, chunk: Pair, threads: int) -> TileDistribution:
    """Deal a (rows, K) tile to the threads in chunks, with neighbouring lanes along K."""
    rows, k = lengths[0] // chunk[0], lengths[1] // chunk[1]
    k_lanes = math.gcd(k, WAVE_SIZE)
    row_lanes = WAVE_SIZE // k_lanes
    row_warps = math.gcd(rows // row_lanes, threads // WAVE_SIZE)
    k_warps = threads // WAVE_SIZE // row_warps
    encoding = TileDistributionEncoding.from_names(
        x=[
            dict(M0=rows // (row_warps * row_lanes), M1=row_warps, M2=row_lanes, M3=chunk[0]),
            dict(K0=k // (k_warps * k_lanes), K1=k_warps, K2=k_lanes, K3=chunk[1]),
        ],
        p=["M1 K1", "M2 K2"],
        y="M0 M3 K0 K3",
    )
    return make_static_tile_distribution(encoding)


def padded_view(t: lang.Tensor, access: Access, tile: Pair) -> TensorView:
    """A view of `t` with the dimension of its vectors last, padded to whole tiles."""
    order = 1 if access.dim else -1
    lengths, strides = t.lengths[::order], t.strides[::order]
    # The plan has checked the vector promise, so the kernel need not assert it.
    if access.vector > 1:
        desc = make_naive_tensor_descriptor(lengths, (strides[0], 1), access.vector, 1)
    else:
        desc = make_naive_tensor_descriptor(lengths, strides)
    return pad_tensor_view(make_tensor_view(t.data, desc), tile, (True, True))


def load_by_pointer(
    t: lang.Tensor, k_dim: int, origin: Any, distribution: TileDistribution
) -> Tile:
    """Element by element, with 64-bit addresses. Indices are clamped, so that no lane branches."""
    rows, ks = t.lengths[1 - k_dim], t.lengths[k_dim]
    tile = make_static_distributed_tensor(t.dtype, distribution)
    for index in sweep_tile(tile):
        row, k = get_x_indices_from_distributed_indices(distribution, index)
        row, k = origin[0] + row, origin[1] + k
        clamped = (lang.min(row, rows - 1), lang.min(k, ks - 1))
        tile[index] = lang.where(k < ks, t[clamped if k_dim else clamped[::-1]], 0)
    return tile


@lang.device
def store_by_pointer(t: lang.Tensor, origin: Any, tile: Tile) -> None:
    """Element by element, with 64-bit addresses."""
    for index in sweep_tile(tile):
        row, column = get_x_indices_from_distributed_indices(tile, index)
        row, column = origin[0] + row, origin[1] + column
        if (row < t.lengths[0]) & (column < t.lengths[1]):
            t[row, column] = tile[index]
