"""Warp GEMMs: C (M, N) += A (M, K) * B (N, K)^T on one wave's registers."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from cktile_common import lang
from cktile_common.base.errors import KernelError
from cktile_common.base.pictured import Pictured
from cktile_common.hardware.dtypes import DType, DTypeLike, as_dtype, fp32, fp64
from cktile_common.hardware.mfma import MfmaInstruction, mfma_instructions
from cktile_common.hardware.targets import WAVE_SIZE, Target, TargetLike, as_target
from cktile_common.layout.distribution import TileDistribution
from cktile_common.layout.encoding import TileDistributionEncoding, static_ints
from cktile_common.layout.encoding_algebra import transpose_encoding
from cktile_common.tile.tile import Tile, full, operand_value

WarpTile = tuple[int, int, int]

WARP_TILES: dict[int, tuple[WarpTile, ...]] = {
    8: ((32, 32, 16), (32, 32, 32), (16, 16, 32), (16, 16, 64)),
    16: ((32, 32, 8), (32, 32, 16), (16, 16, 16), (16, 16, 32), (4, 64, 16), (64, 4, 16)),
    32: ((32, 32, 2), (32, 32, 4), (32, 32, 8), (16, 16, 4), (16, 16, 8), (16, 16, 16)),
    64: ((16, 16, 4), (16, 16, 16)),
}
"""The shapes on offer, by the bits of an input element. The first is one instruction."""

_from_names = TileDistributionEncoding.from_names


@dataclass(frozen=True)
class WarpGemm(Pictured):
    """One wave's matrix product, as `num_access` issues of one MFMA instruction.

    Issue i takes the i-th run of each lane's slots, so with several issues k is interleaved.
    """

    a_dtype: DType
    b_dtype: DType
    kM: int
    kN: int
    kK: int
    instruction: MfmaInstruction
    transpose_c: bool
    swizzle_factor: int
    """How many runs of 4 accumulator slots lie side by side in a lane; 1 without a swizzle."""

    @property
    def c_dtype(self) -> DType:
        return self.instruction.c_dtype

    @property
    def num_access(self) -> int:
        return self.kK // self.instruction.k

    @property
    def kKPerThread(self) -> int:
        return self.num_access * self.instruction.ab_per_lane

    @cached_property
    def a_distribution(self) -> TileDistribution:
        return TileDistribution(self._input_encoding(self.kM, "M", first=not self.transpose_c))

    @cached_property
    def b_distribution(self) -> TileDistribution:
        return TileDistribution(self._input_encoding(self.kN, "N", first=self.transpose_c))

    @cached_property
    def c_distribution(self) -> TileDistribution:
        rows, columns = (self.kN, self.kM) if self.transpose_c else (self.kM, self.kN)
        row, column = "NM" if self.transpose_c else "MN"
        groups = WAVE_SIZE // columns
        run = 1 if self.c_dtype is fp64 else 4 * self.swizzle_factor
        row_factors = {f"{row}0": rows // (groups * run), f"{row}1": groups, f"{row}2": run}
        encoding = _from_names(
            x=[row_factors, {f"{column}0": columns}], p=[f"{row}1 {column}0"], y=f"{row}0 {row}2"
        )
        return TileDistribution(transpose_encoding(encoding) if self.transpose_c else encoding)

    def _input_encoding(self, rows: int, x: str, first: bool) -> TileDistributionEncoding:
        """A's or B's layout; `first` says whether it is the instruction's first operand."""
        side, blocks, swizzle = self.instruction.m, self.instruction.blocks, self.swizzle_factor
        replicas: dict[str, int] = {}
        if blocks > 1 and rows == side:
            replicas, lengths, lane = {"R": blocks}, [side], f"R K0 {x}0"
        elif blocks > 1:
            lengths, lane = [blocks, side], f"{x}0 K0 {x}1"
        elif first and swizzle > 1:
            lengths, lane = [rows // (8 * swizzle), 2, swizzle, 4], f"K0 {x}0 {x}2 {x}1 {x}3"
        else:
            lengths, lane = [rows], f"K0 {x}0"
        row_factors = {f"{x}{i}": length for i, length in enumerate(lengths)}
        k_factors = dict(K0=self.kK // self.kKPerThread, K1=self.kKPerThread)
        return _from_names(r=replicas, x=[row_factors, k_factors], p=[lane], y="K1")

    def accumulate(self, c: lang.Value, a: lang.Value, b: lang.Value) -> lang.Value:
        """c + a * b^T on bare thread buffers."""
        instruction = self.instruction
        first, second = (b, a) if self.transpose_c else (a, b)
        # These change nothing, except where fp32 instructions stand in for 8-bit ones.
        first, second = instruction.a_dtype(first), instruction.b_dtype(second)
        run = instruction.ab_per_lane
        for start in range(0, self.kKPerThread, run):
            c = lang.mfma(
                instruction.name, first[start : start + run], second[start : start + run], c
            )
        return c

    def __call__(self, *tiles: Tile) -> Tile:
        """`warp_gemm(c, a, b)` adds to c in place; `warp_gemm(a, b)` starts from zero."""
        c, a, b = gemm_operands(tiles, self.c_distribution, self.c_dtype)
        c_value = operand_value(c, self.c_distribution, self.c_dtype, "C of this warp GEMM")
        a_value = operand_value(a, self.a_distribution, self.a_dtype, "A of this warp GEMM")
        b_value = operand_value(b, self.b_distribution, self.b_dtype, "B of this warp GEMM")
        return c.assign(Tile(self.c_distribution, self.accumulate(c_value, a_value, b_value)))

    def __repr__(self) -> str:
        options = (
            ", transposed C"
            if self.transpose_c
            else "" + (", swizzled" if self.swizzle_factor > 1 else "")
        )
        return (
            f"<WarpGemm {self.a_dtype} x {self.b_dtype} {self.kM}x{self.kN}x{self.kK}{options}: "
            f"{self.num_access} x {self.instruction.name}>"
        )


def gemm_operands(given: tuple[Any, ...], c: TileDistribution, dtype: DType) -> tuple[Any, ...]:
    """(c, a, b), with a zero c if only a and b were given."""
    if len(given) not in (2, 3):
        raise KernelError(f"a GEMM is called with (c, a, b) or (a, b), not {len(given)} arguments")
    return given if len(given) == 3 else (full(c, 0, dtype), *given)


def WarpGemmDispatcher(
    a_dtype: DTypeLike,
    b_dtype: DTypeLike,
    c_dtype: DTypeLike,
    m_per_wave: int,
    n_per_wave: int,
    k_per_wave: int,
    transpose_c: bool = False,
    swizzle_a: bool = False,
    *,
    swizzle_factor: int = 2,
    target: TargetLike = None,
) -> WarpGemm:
    """The warp GEMM of these types and this shape, for the target being traced.

    With `transpose_c` a lane holds part of one row of C, ready to be the next GEMM's A. With
    `swizzle_a` a lane's C slots come in runs of `4 * swizzle_factor` instead of 4.
    """
    target = as_target(target)
    a, b, c = (as_dtype(dtype, target) for dtype in (a_dtype, b_dtype, c_dtype))
    shape = static_ints((m_per_wave, n_per_wave, k_per_wave), "a warp GEMM's shape")
    expected = _instructions(a, b, target)[0].c_dtype
    if c is not expected:
        raise KernelError(f"products of {a} and {b} accumulate in {expected}, not {c}")
    check_warp_tile(shape, a)
    if swizzle_a and (shape[:2] != (32, 32) or swizzle_factor not in (2, 4)):
        raise KernelError(
            "swizzle_a needs a 32x32 warp GEMM and a swizzle_factor of 2 or 4, "
            f"not {_text(shape)} and {swizzle_factor}"
        )
    return _dispatch(a, b, shape, bool(transpose_c), swizzle_factor if swizzle_a else 1, target)


def check_warp_tile(shape: tuple[int, ...], dtype: DType) -> None:
    if shape not in WARP_TILES[dtype.bits]:
        known = ", ".join(map(_text, WARP_TILES[dtype.bits]))
        raise KernelError(
            f"there is no {_text(shape)} warp GEMM for {dtype}; the shapes are {known}"
        )


def _text(shape: tuple[int, ...]) -> str:
    return "x".join(map(str, shape))


def _instructions(a: DType, b: DType, target: Target) -> list[MfmaInstruction]:
    for dtype in (a, b):
        if dtype.is_float8 and dtype not in (target.fp8, target.bf8):
            raise KernelError(
                f"{target} multiplies {target.fp8} and {target.bf8} ({target.fp8.dtype} and "
                f"{target.bf8.dtype}), not {dtype} ({dtype.dtype}): the same byte means different "
                "numbers in FNUZ and OCP. Convert the values, or choose another target"
            )
    widened = a.is_float8 and b.is_float8 and not target.has_float8
    types = (fp32, fp32) if widened else (a, b)
    usable = [
        each
        for each in mfma_instructions(target).values()
        if not (each.is_xf32 or each.extras or each.blgp == "format")
    ]
    found = [each for each in usable if (each.a_dtype, each.b_dtype) == types]
    if not found:
        alike = dict.fromkeys(str(each.a_dtype) for each in usable if not each.a_dtype.is_float8)
        raise KernelError(
            f"{target} has no matrix instruction for {a} times {b}. Make both one of "
            f"{', '.join(alike)}, or each one of fp8 and bf8"
        )
    return found


@functools.cache
def _dispatch(
    a: DType, b: DType, shape: WarpTile, transpose_c: bool, swizzle: int, target: Target
) -> WarpGemm:
    m, n, k = shape
    side = min(m, n)
    # CK keeps the K = 8 instruction for an untransposed swizzle, even where a longer one exists.
    longest = 8 if swizzle > 1 and not transpose_c and a.bits == 16 else k
    fitting = [
        each
        for each in _instructions(*((b, a) if transpose_c else (a, b)), target)
        if (each.m, each.blocks) == (side, max(m, n) // side) and longest % each.k == 0
    ]
    return WarpGemm(a, b, m, n, k, max(fitting, key=lambda each: each.k), transpose_c, swizzle)
