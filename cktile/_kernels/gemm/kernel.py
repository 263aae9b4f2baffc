"""C = A @ B through swizzled LDS, for any lengths and strides."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import cktile as ck

Pair = tuple[int, int]
SCALE_BLOCK = 32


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
        return ck.get_warp_size() * math.prod(self.block_warps)


def gemm(a: ck.Tensor, b: ck.Tensor, c: ck.Tensor, *, plan: GemmPlan) -> None:
    multiply(a, b, c, plan)


def scaled_gemm(
    a: ck.Tensor,
    b: ck.Tensor,
    c: ck.Tensor,
    scale_a: ck.Tensor,
    scale_b: ck.Tensor,
    *,
    plan: GemmPlan,
) -> None:
    """Each 32 k of a row of A, and of a column of B, have a scale."""
    multiply(a, b, c, plan, (scale_a, scale_b))


@ck.device
def multiply(
    a: ck.Tensor, b: ck.Tensor, c: ck.Tensor, plan: GemmPlan, scales: tuple[ck.Tensor, ...] = ()
) -> None:
    kM, kN, kK = plan.block_tile
    # Transposed, a lane's accumulators run along a row of C, so they can be stored as vectors.
    warp_gemm = ck.WarpGemmDispatcher(
        a.dtype, b.dtype, plan.acc_dtype, *plan.warp_tile, True, scaled=bool(scales)
    )
    block_gemm = ck.BlockGemmASmemBSmemCRegV1(warp_gemm, plan.block_tile, plan.block_warps)
    tiles_per_row = ck.int32(ck.integer_divide_ceil(c.lengths[1], kN))
    i_m = ck.get_block_id() // tiles_per_row * kM
    i_n = ck.get_block_id() % tiles_per_row * kN

    a_pack, b_pack = (pack_of(t.dtype, warp_gemm.kKPerThread) for t in (a, b))
    a_lds = swizzled_lds_window(a.dtype, kM, kK, a_pack, "a_lds")
    b_lds = swizzled_lds_window(b.dtype, kN, kK, b_pack, "b_lds")

    load_a = operand_loader(a, plan.a, 1, i_m, (kM, kK), a_pack, plan.block_size)
    load_b = operand_loader(b, plan.b, 0, i_n, (kN, kK), b_pack, plan.block_size)

    def load_scales(k: Any) -> dict[str, ck.Tile]:
        """Each lane fetches the few that it hands to the matrix core."""
        if not scales:
            return {}
        first = k // SCALE_BLOCK
        return {
            "scale_a": load_by_pointer(scales[0], 1, (i_m, first), block_gemm.scale_a_distribution),
            "scale_b": load_by_pointer(scales[1], 0, (i_n, first), block_gemm.scale_b_distribution),
        }

    acc = block_gemm.make_c_block_tile()
    ck.clear_tile(acc)
    for step in range(ck.int32(ck.integer_divide_ceil(a.lengths[1], kK))):
        a_tile, b_tile = load_a(step * kK), load_b(step * kK)
        scale_tiles = load_scales(step * kK)
        ck.store_tile(a_lds, a_tile)
        ck.store_tile(b_lds, b_tile)
        ck.block_sync_lds()
        block_gemm(acc, a_lds, b_lds, **scale_tiles)
        ck.block_sync_lds()

    c_tile = ck.cast_tile(c.dtype, acc)
    if plan.c.windowed:
        ck.store_tile(
            ck.make_tile_window(padded_view(c, plan.c, (kM, kN)), (kM, kN), (i_m, i_n)), c_tile
        )
    else:
        store_by_pointer(c, (i_m, i_n), c_tile)


def pack_of(dtype: Any, k_per_thread: int) -> int:
    """How many consecutive k a lane reads from LDS, where small elements share bytes."""
    if dtype.is_sub_byte:
        return k_per_thread
    return int(min(k_per_thread, ck.get_target().max_access_bytes // dtype.itemsize))


def swizzled_lds_window(dtype: Any, rows: int, k: int, pack: int, name: str) -> Any:
    """A (rows, k) tile whose packs are XORed with the row, so that a column spans all banks."""
    packs = k // pack
    swizzled = packs & -packs  # XOR stays within a power of two.
    keep = ck.make_pass_through_transform
    desc = ck.transform_tensor_descriptor(
        ck.make_naive_tensor_descriptor_packed((rows, packs // swizzled, swizzled, pack)),
        (ck.make_xor_transform((rows, swizzled)), keep(packs // swizzled), keep(pack)),
        ((0, 2), (1,), (3,)),
        ((0, 2), (1,), (3,)),
    )
    desc = ck.transform_tensor_descriptor(
        desc,
        (keep(rows), ck.make_merge_transform((packs // swizzled, swizzled, pack))),
        ((0,), (1, 2, 3)),
        ((0,), (1,)),
    )
    smem = ck.shared(dtype, rows * k, name=name)
    return ck.make_tile_window(ck.make_tensor_view(smem, desc), (rows, k), (0, 0))


def operand_loader(
    t: ck.Tensor, access: Access, k_dim: int, row: Any, lengths: Pair, pack: int, threads: int
) -> Callable[[Any], ck.Tile]:
    """A function from k to the (rows, K) tile at (row, k), which is zero past the end of K.

    K is dimension `k_dim` of `t`.
    """
    share = math.prod(lengths) // threads
    least = t.dtype.packed_size  # A thread writes whole bytes to LDS.
    if access.dim == k_dim:
        chunk = (1, math.gcd(share, lengths[1], max(access.vector, least)))
    else:
        # Vectors from a few consecutive k, which a transpose in registers turns into packs.
        vector = math.gcd(share // least, lengths[0], access.vector)
        chunk = (vector, math.gcd(share // vector, pack))
    dstr = copy_distribution(lengths, chunk, threads)
    if not access.windowed:
        return lambda k: load_by_pointer(t, k_dim, (row, k), dstr)
    if access.dim == k_dim:
        view = padded_view(t, access, lengths)
        return lambda k: ck.load_tile(ck.make_tile_window(view, lengths, (row, k), dstr))
    view = padded_view(t, access, lengths[::-1])
    flipped = ck.make_static_tile_distribution(
        ck.transpose_encoding(dstr.encoding, sort_registers=True)
    )
    return lambda k: ck.transpose_tile2d(
        dstr, ck.load_tile(ck.make_tile_window(view, lengths[::-1], (k, row), flipped))
    )


def copy_distribution(lengths: Pair, chunk: Pair, threads: int) -> ck.TileDistribution:
    """Deal a (rows, K) tile to the threads in chunks, with neighbouring lanes along K."""
    rows, k = lengths[0] // chunk[0], lengths[1] // chunk[1]
    k_lanes = math.gcd(k, ck.get_warp_size())
    row_lanes = ck.get_warp_size() // k_lanes
    row_warps = math.gcd(rows // row_lanes, threads // ck.get_warp_size())
    k_warps = threads // ck.get_warp_size() // row_warps
    encoding = ck.tile_distribution_encoding.from_names(
        x=[
            dict(M0=rows // (row_warps * row_lanes), M1=row_warps, M2=row_lanes, M3=chunk[0]),
            dict(K0=k // (k_warps * k_lanes), K1=k_warps, K2=k_lanes, K3=chunk[1]),
        ],
        p=["M1 K1", "M2 K2"],
        y="M0 M3 K0 K3",
    )
    return ck.make_static_tile_distribution(encoding)


def padded_view(t: ck.Tensor, access: Access, tile: Pair) -> ck.TensorView:
    """A view of `t` with the dimension of its vectors last, padded to whole tiles."""
    order = 1 if access.dim else -1
    lengths, strides = t.lengths[::order], t.strides[::order]
    # The plan has checked the vector promise, so the kernel need not assert it.
    if access.vector > 1:
        desc = ck.make_naive_tensor_descriptor(lengths, (strides[0], 1), access.vector, 1)
    else:
        desc = ck.make_naive_tensor_descriptor(lengths, strides)
    return ck.pad_tensor_view(ck.make_tensor_view(t.data, desc), tile, (True, True))


def load_by_pointer(
    t: ck.Tensor, k_dim: int, origin: Any, distribution: ck.TileDistribution
) -> ck.Tile:
    """Element by element, with 64-bit addresses. Indices are clamped, so that no lane branches."""
    rows, ks = t.lengths[1 - k_dim], t.lengths[k_dim]
    tile = ck.make_static_distributed_tensor(t.dtype, distribution)
    for index in ck.sweep_tile(tile):
        row, k = ck.get_x_indices_from_distributed_indices(distribution, index)
        row, k = origin[0] + row, origin[1] + k
        clamped = (ck.min(row, rows - 1), ck.min(k, ks - 1))
        tile[index] = ck.where(k < ks, t[clamped if k_dim else clamped[::-1]], 0)
    return tile


@ck.device
def store_by_pointer(t: ck.Tensor, origin: Any, tile: ck.Tile) -> None:
    """Element by element, with 64-bit addresses."""
    for index in ck.sweep_tile(tile):
        row, column = ck.get_x_indices_from_distributed_indices(tile, index)
        row, column = origin[0] + row, origin[1] + column
        if (row < t.lengths[0]) & (column < t.lengths[1]):
            t[row, column] = tile[index]
