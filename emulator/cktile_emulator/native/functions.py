"""Lanewise functions and rearrangements of vectors."""

from __future__ import annotations

from typing import Any

from llvmlite import ir

from cktile_emulator.native.cpu import has_feature
from cktile_emulator.native.values import Vec, builder, common, f32, intrinsic, u16, u32


def select(condition: Vec, if_true: Any, if_false: Any) -> Vec:
    """Choose per lane, or whole with a scalar condition. One of the choices must be a Vec."""
    first, second = common(if_true, if_false)
    result = first.type[condition.type.lanes or first.type.lanes]
    return Vec(builder().select(condition.llvm, result(first).llvm, result(second).llvm), result)


def minimum(left: Any, right: Any) -> Vec:
    """For floats, `right` if either is NaN."""
    left, right = common(left, right)
    return select(left < right, left, right)


def maximum(left: Any, right: Any) -> Vec:
    """For floats, `right` if either is NaN."""
    left, right = common(left, right)
    return select(left > right, left, right)


def fma(a: Vec, b: Any, c: Any) -> Vec:
    """`a * b + c` with one rounding, on every CPU."""
    return a.apply("fma", b, c)


def shift_left(value: Vec, count: Vec) -> Vec:
    """`value << count` for unsigned counts, and 0 once the count reaches the width."""
    lanes = value.type.lanes
    if has_feature("avx2") and value.type.bits == 32 and lanes and lanes % 8 == 0:
        parts = ((value[i : i + 8], count[i : i + 8]) for i in range(0, lanes, 8))
        return concat(*(intrinsic("llvm.x86.avx2.psllv.d.256", value.type[8], *p) for p in parts))
    return select(count < value.type.bits, value << count, 0)


def concat(*parts: Vec) -> Vec:
    """Scalars or vectors of one element type, end to end."""
    if len(parts) == 1:
        return parts[0] if parts[0].type.lanes else parts[0].splat(1)
    left, right = concat(*parts[: len(parts) // 2]), concat(*parts[len(parts) // 2 :])
    width = max(len(left), len(right))
    picks = [*range(len(left)), *range(width, width + len(right))]
    left, right = (
        x if len(x) == width else x.shuffle(lane % len(x) for lane in range(width))
        for x in (left, right)
    )
    return left.shuffle(picks, right)


def interleave(*parts: Vec) -> Vec:
    """Lane 0 of every part, then lane 1 of every part, and so on. `v[i::n]` undoes it."""
    width = len(parts[0])
    return concat(*parts).shuffle(p * width + l for l in range(width) for p in range(len(parts)))


def _half_type(like: Vec) -> ir.Type:
    return ir.VectorType(ir.HalfType(), len(like)) if like.type.lanes else ir.HalfType()


def half_to_float(bits: Vec) -> Vec:
    """The f32 values of u16 fp16 bit patterns. A NaN keeps its payload and becomes quiet."""
    result = f32[bits.type.lanes]
    # Without F16C, LLVM calls a helper that the process may not have.
    if has_feature("f16c"):
        half = builder().bitcast(bits.llvm, _half_type(bits))
        return Vec(builder().fpext(half, result.llvm), result)
    wide = bits.to(u32)
    size = wide & 0x7FFF
    subnormal = (size.to(f32) * 2.0**-24).view(u32)
    finite = select(size < 0x400, subnormal, (size << 13) + (112 << 23))
    special = select(size > 0x7C00, (size << 13) | 0x7FC00000, 0x7F800000)
    return (select(size < 0x7C00, finite, special) | ((wide & 0x8000) << 16)).view(f32)


def float_to_half(value: Vec) -> Vec:
    """u16 fp16 bit patterns, rounded to nearest even. A NaN keeps its top bits, and is quiet."""
    result = u16[value.type.lanes]
    if has_feature("f16c"):
        half = builder().fptrunc(value.llvm, _half_type(value))
        return Vec(builder().bitcast(half, result.llvm), result)
    bits = value.view(u32)
    size = bits & 0x7FFFFFFF
    # Adding 0.5 leaves a float whose last place is that of fp16's subnormals.
    subnormal = (abs(value) + 0.5).view(u32) - 0x3F000000
    normal = minimum((size - (112 << 23) + 0xFFF + ((size >> 13) & 1)) >> 13, 0x7C00)
    number = select(size < (113 << 23), subnormal, normal)
    code = select(size > 0x7F800000, ((size >> 13) & 0x3FF) | 0x7E00, number)
    return (code | ((bits >> 16) & 0x8000)).to(u16)
