"""The dense MFMA instructions of each target, and which lane holds which element."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from cktile_common.base.errors import KernelError
from cktile_common.hardware.dtypes import DType, bf16, fp16, fp32, fp64, int8, int32
from cktile_common.hardware.targets import (
    GFX90A,
    GFX908,
    GFX942,
    GFX950,
    WAVE_SIZE,
    Target,
    as_target,
)

Evidence = Literal["captured", "model", "specified", "approximate"]
Arithmetic = Literal["aligned", "aligned_pairs", "flushed_tree", "exact_steps", "fma", "integer"]
"""How products are summed.

- aligned (gfx942): truncated to the step's largest exponent, then added to c with one rounding.
- aligned_pairs (gfx942, 8-bit floats): the same, with even and odd k summed apart.
- flushed_tree (gfx90a): a tree of fp32 operations that flush subnormals.
- exact_steps (gfx908): each step is exact and rounded once.
- fma: one fused multiply-add per k.
- integer: exact, wrapped to 32 bits.
"""

Shape = tuple[int, int, int]
"""Side (M = N), K, and the number of independent blocks."""


@dataclass(frozen=True)
class MfmaInstruction:
    """One `v_mfma_*` instruction on one target."""

    name: str
    m: int
    k: int
    blocks: int
    a_dtype: DType
    b_dtype: DType
    c_dtype: DType
    arithmetic: Arithmetic
    step: int
    """Products summed between two roundings."""
    evidence: Evidence
    builtin: str
    """Clang's name for it, after `__builtin_amdgcn_`."""
    blgp: Literal["lanes", "negate", "none"]
    """What a non-zero blgp does: pick B's lanes, negate A, B and C, or nothing legal."""

    @property
    def n(self) -> int:
        return self.m

    @property
    def is_xf32(self) -> bool:
        """Whether the low 13 bits of its fp32 inputs are ignored."""
        return self.name.endswith("xf32")

    @property
    def accepts_cbsz(self) -> bool:
        return self.blocks > 1 and self.c_dtype is not fp64

    @property
    def ab_per_lane(self) -> int:
        return self.m * self.k * self.blocks // WAVE_SIZE

    @property
    def c_per_lane(self) -> int:
        return self.m * self.n * self.blocks // WAVE_SIZE

    def layout(self, operand: Literal["a", "b", "c"]) -> NDArray[np.int64]:
        """(block, row, column) of each [lane, element]. A is M x K, B is K x N, C is M x N."""
        count = self.c_per_lane if operand == "c" else self.ab_per_lane
        lane, element = np.indices((WAVE_SIZE, count))
        group, place = np.divmod(lane, self.m)
        if operand != "c":
            block, k = group % self.blocks, group // self.blocks * count + element
            return np.stack((block, place, k) if operand == "a" else (block, k, place), -1)
        if self.c_dtype is fp64 and self.blocks > 1:
            return np.stack((group % 4, lane // 16, place), -1)
        run = 1 if self.c_dtype is fp64 else 4
        row = (element // run * (WAVE_SIZE // self.n) + group) * run + element % run
        return np.stack((row // self.m, row % self.m, place), -1)

    def check_modifiers(self, cbsz: int, abid: int, blgp: int) -> None:
        """Refuse broadcast controls that the instruction lacks or that no source settles."""
        if (cbsz or abid) and not self.accepts_cbsz:
            raise KernelError(f"{self.name} takes no cbsz or abid")
        if not (0 <= cbsz < self.blocks.bit_length() and 0 <= abid < (1 << cbsz)):
            raise KernelError(
                f"{self.name} needs 2**cbsz <= {self.blocks} blocks and abid < 2**cbsz, "
                f"not cbsz={cbsz}, abid={abid}"
            )
        if 1 < (1 << cbsz) < self.blocks:
            raise KernelError(
                f"cbsz={cbsz} on {self.name} is not modelled: AMD's manual and its matrix "
                f"calculator disagree on it. Use 0 or {self.blocks.bit_length() - 1}"
            )
        if not 0 <= blgp <= 7:
            raise KernelError(f"blgp is from 0 to 7, not {blgp}")
        if blgp and self.blgp == "none":
            raise KernelError(f"{self.name} takes no blgp on this target")


@dataclass(frozen=True)
class _Family:
    suffix: str
    a_dtype: DType
    b_dtype: DType
    shapes: tuple[Shape, ...]
    arithmetic: Arithmetic
    step: int
    evidence: Evidence


def _square(k32: int) -> tuple[Shape, ...]:
    return (32, k32, 1), (16, 2 * k32, 1)


def _blocked(k: int) -> tuple[Shape, ...]:
    return (32, k, 2), (16, k, 4), (4, k, 16)


_F32 = _Family("f32", fp32, fp32, _square(2) + _blocked(1), "fma", 1, "model")
_F64 = _Family("f64", fp64, fp64, ((16, 4, 1), (4, 4, 4)), "fma", 1, "model")
_HALF_SHAPES = _square(8) + _blocked(4)
_OLD_BF16_SHAPES = _square(4) + _blocked(2)


def _integer(*shapes: Shape) -> _Family:
    return _Family("i8", int8, int8, shapes, "integer", 1, "specified")


def _aligned(target: Target, shapes: tuple[Shape, ...], evidence: Evidence) -> Iterator[_Family]:
    yield _Family("f16", fp16, fp16, shapes, "aligned", 8, evidence)
    yield _Family("bf16", bf16, bf16, shapes, "aligned", 8, evidence)
    for a, b in itertools.product(("fp8", "bf8"), repeat=2):
        types = getattr(target, a), getattr(target, b)
        yield _Family(f"{a}_{b}", *types, _square(16), "aligned_pairs", 16, evidence)


_FAMILIES = {
    GFX908: (
        _F32,
        _Family("f16", fp16, fp16, _HALF_SHAPES, "exact_steps", 4, "model"),
        _Family("bf16", bf16, bf16, _OLD_BF16_SHAPES, "exact_steps", 2, "model"),
        _integer(*_HALF_SHAPES),
    ),
    GFX90A: (
        _F32,
        _F64,
        _Family("f16", fp16, fp16, _HALF_SHAPES, "flushed_tree", 4, "model"),
        _Family("bf16_1k", bf16, bf16, _HALF_SHAPES, "flushed_tree", 4, "model"),
        _Family("bf16", bf16, bf16, _OLD_BF16_SHAPES, "flushed_tree", 2, "model"),
        _integer(*_HALF_SHAPES),
    ),
    GFX942: (
        _F32,
        _F64,
        *_aligned(GFX942, _HALF_SHAPES, "captured"),
        _Family("xf32", fp32, fp32, _square(4), "aligned", 4, "captured"),
        _integer(*_square(16), *_blocked(4)),
    ),
    # No bit-level model of gfx950's narrow floats is public, so gfx942's stands in.
    GFX950: (
        _F32,
        _F64,
        *_aligned(GFX950, _HALF_SHAPES + _square(16), "approximate"),
        _integer(*_square(16), *_square(32), *_blocked(4)),
    ),
}


def _instruction(target: Target, family: _Family, shape: Shape) -> MfmaInstruction:
    side, k, blocks = shape
    c_name, c_dtype = {int8: ("i32", int32), fp64: ("f64", fp64)}.get(family.a_dtype, ("f32", fp32))
    stem = f"mfma_{c_name}_{side}x{side}x{k}"
    since_cdna3 = target in (GFX942, GFX950)
    if since_cdna3:
        name = f"v_{stem}_{f'{blocks}b_' if blocks > 1 else ''}{family.suffix}"
    else:
        name = f"v_{stem}{family.suffix}"
    # Clang keeps the spelling of the generation that introduced the instruction.
    if family.suffix == "xf32" or (shape in _square(16) + _square(32)):
        builtin = f"{stem}_{family.suffix}"
    else:
        builtin = stem + ("bf16_1k" if since_cdna3 and family.suffix == "bf16" else family.suffix)
    blgp: Literal["lanes", "negate", "none"]
    if c_dtype is fp64:
        blgp = "negate" if since_cdna3 else "none"
    else:
        blgp = "lanes" if not since_cdna3 or blocks > 1 or family is _F32 else "none"
    types = family.a_dtype, family.b_dtype, c_dtype
    rounding = family.arithmetic, min(family.step, k), family.evidence
    return MfmaInstruction(name, side, k, blocks, *types, *rounding, builtin, blgp)


@functools.cache
def mfma_instructions(target: Target) -> dict[str, MfmaInstruction]:
    """Every dense MFMA instruction of `target`, by ISA mnemonic."""
    found = (_instruction(target, f, shape) for f in _FAMILIES[target] for shape in f.shapes)
    return {instruction.name: instruction for instruction in found}


def find_mfma(name: str, target: Any = None) -> MfmaInstruction:
    """The instruction with this mnemonic in any generation's spelling, as assemblers take it."""
    target = as_target(target)
    known = mfma_instructions(target)
    mnemonic = name.lower() if isinstance(name, str) else ""
    if mnemonic in known:
        return known[mnemonic]
    elsewhere = (mfma_instructions(other).get(mnemonic) for other in _FAMILIES)
    builtins = {instruction.builtin for instruction in elsewhere if instruction}
    for instruction in known.values():
        if instruction.builtin in builtins:
            return instruction
    raise KernelError(f"{target} has no instruction {name!r}. It has: {', '.join(known)}")
