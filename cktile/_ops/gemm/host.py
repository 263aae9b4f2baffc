"""Choosing the GEMM kernel's tiles and access widths from its arguments, on the host."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any

from cktile._kernels.gemm.kernel import Access, GemmPlan, Pair
from cktile_common.base.errors import InputError, KernelError
from cktile_common.hardware.dtypes import DType, as_dtype, bf16, fp16, fp32, int8, int32
from cktile_common.hardware.targets import MAX_ACCESS_BYTES, TARGETS, WAVE_SIZE
from cktile_common.layout.encoding import static_ints
from cktile_common.runtime.arguments import Array, address_of, element_strides
from cktile_common.tile.warp_gemm import WARP_TILES, check_warp_tile

MAX_TILE_SIDE = 1024
MAX_ACCUMULATORS = 512
"""A lane's registers."""
MAX_LENGTH = 2**31 - 1 - MAX_TILE_SIDE
BUFFER_REACH = 2**31
_LARGEST_LDS = max(target.lds_bytes for target in TARGETS.values())
_TILE_SIDES = (128, 64, 32)
_K_BYTES = (128, 64)
_TOLERATED_PADDING = 1.15


def accumulator_of(a: DType, b: DType) -> DType:
    """The type in which products are summed. Refuses pairs that no matrix core multiplies."""
    if (a.is_float8 and b.is_float8) or (a is b and a in (fp16, bf16, fp32, int8)):
        return int32 if a is int8 else fp32
    raise InputError(
        f"cannot multiply {a} by {b}. Convert both to one of fp16, bf16, fp32 and int8, or each "
        "to one of fp8 and bf8"
    )


def product_shape(a: Array, b: Array) -> Pair:
    if a.ndim != 2 or b.ndim != 2 or a.shape[1] != b.shape[0]:
        raise InputError(f"gemm multiplies (M, K) by (K, N), not {a.shape} by {b.shape}")
    if max(*a.shape, *b.shape) > MAX_LENGTH:
        raise InputError(f"M, N and K are at most {MAX_LENGTH}; got {a.shape} by {b.shape}")
    return a.shape[0], b.shape[1]


def plan_gemm(a: Array, b: Array, c: Array, block_tile: Any, warp_tile: Any) -> GemmPlan:
    dtype = as_dtype(a.dtype)
    warp = (
        _default_warp(dtype, block_tile) if warp_tile is None else _triple(warp_tile, "warp_tile")
    )
    check_warp_tile(warp, dtype)
    if block_tile is None:
        depths = [size // dtype.itemsize for size in _K_BYTES]
        kM, kN, kK = map(_fit, (*c.shape, a.shape[1]), (_TILE_SIDES, _TILE_SIDES, depths), warp)
    else:
        kM, kN, kK = _triple(block_tile, "block_tile")
    tile = kM, kN, kK
    if (staged := (kM + kN) * kK * dtype.itemsize) > _LARGEST_LDS:
        raise InputError(
            f"block_tile {tile} stages {staged} bytes in LDS, and no target has more than "
            f"{_LARGEST_LDS}. Use a smaller tile"
        )
    return GemmPlan(
        tile,
        _block_warps(tile, warp),
        warp,
        accumulator_of(dtype, as_dtype(b.dtype)),
        _access(a, (kM, kK), dims=(1, 0)),
        _access(b, (kK, kN), dims=(0, 1)),
        _access(c, (kM, kN), dims=(1,)),
    )


def _default_warp(dtype: DType, block_tile: Any) -> tuple[int, int, int]:
    """The first warp tile that divides the block tile."""
    shapes = WARP_TILES[dtype.bits]
    tile = shapes[0] if block_tile is None else _triple(block_tile, "block_tile")
    return next((warp for warp in shapes if not any(map(operator.mod, tile, warp))), shapes[0])


def _triple(given: Any, name: str) -> tuple[int, int, int]:
    try:
        m, n, k = static_ints(given, name)
    except (KernelError, ValueError):
        raise InputError(f"{name} is three integers (M, N, K), not {given!r}") from None
    if not 1 <= min(m, n, k) <= max(m, n, k) <= MAX_TILE_SIDE:
        raise InputError(f"each side of {name} is from 1 to {MAX_TILE_SIDE}, not {given!r}")
    return m, n, k


def _fit(length: int, sides: Sequence[int], step: int) -> int:
    """The largest side that pads `length` little more than the smallest does."""
    padded = {side: -(-max(length, 1) // side) * side for side in sides if side % step == 0}
    return max(side for side in padded if padded[side] <= _TOLERATED_PADDING * min(padded.values()))


def _block_warps(tile: tuple[int, int, int], warp: tuple[int, int, int]) -> Pair:
    """Up to 2x2 warps, such that every thread has a share of the A and B tiles to copy."""
    kM, kN, kK = tile
    if any(length % step for length, step in zip(tile, warp, strict=True)):
        raise InputError(f"block_tile {tile} must be a multiple of warp_tile {warp}")
    for m_warps, n_warps in ((2, 2), (2, 1), (1, 2), (1, 1)):
        threads = m_warps * n_warps * WAVE_SIZE
        even = kM % (m_warps * warp[0]) == 0 == kN % (n_warps * warp[1])
        if even and math.gcd(kM, kN) * kK % threads == 0:
            break
    if kM * kN > MAX_ACCUMULATORS * threads:
        raise InputError(
            f"block_tile {tile} gives each of {threads} threads {kM * kN // threads} accumulators, "
            f"and a lane has {MAX_ACCUMULATORS} registers. Use a smaller tile"
        )
    return m_warps, n_warps


def _access(array: Array, tile: Pair, dims: tuple[int, ...]) -> Access:
    """The widest access along any of `dims`; among equals, the first."""
    strides = element_strides(array)
    # Offsets are computed for the padding too, and must not overflow there either.
    reach = sum((n + pad) * s for n, pad, s in zip(array.shape, tile, strides, strict=True))
    if array.size == 0 or min(strides) < 0 or reach * array.itemsize >= BUFFER_REACH:
        return Access(windowed=False, dim=min(dims, key=lambda dim: abs(strides[dim])))
    alignment = math.gcd(MAX_ACCESS_BYTES, address_of(array)) // array.itemsize or 1
    options = [
        Access(True, math.gcd(alignment, array.shape[dim], strides[1 - dim]), dim)
        for dim in dims
        if strides[dim] == 1
    ]
    return max(options, key=lambda access: access.vector, default=Access(True, dim=dims[0]))
