"""Between a component of a typed buffer's element and the 32 bits that a register gets for it.

The component's width and number format are known only at run time, and are the same in all lanes.
"""

from __future__ import annotations

from cktile_emulator.isa.decoding.buffer_formats import NumberFormat
from cktile_emulator.isa.semantics.bits import clamped
from cktile_emulator.native import (
    Vec,
    f32,
    f64,
    float_to_half,
    half_to_float,
    i32,
    i64,
    maximum,
    select,
    u16,
    u32,
)

_HALF_MAGNITUDE_BITS = 15
"""The floats of 10 and 11 bits are the top of an fp16 that has no sign."""


def is_integer(number: Vec) -> Vec:
    return (number == NumberFormat.UINT) | (number == NumberFormat.SINT)


def _is_signed(number: Vec) -> Vec:
    return (number & 1) != 0


def _largest(width: Vec, number: Vec) -> Vec:
    return (i64(1) << (width - _is_signed(number).to(u32)).to(i64)) - 1


def _half_shift(width: Vec) -> Vec:
    return select(width < 16, _HALF_MAGNITUDE_BITS - width, 0)


def widened(bits: Vec, width: Vec, number: Vec) -> Vec:
    """`bits` has the component at its bottom, and anything above it."""
    top, spare = bits << (32 - width), 32 - width
    signed = (top.view(i32) >> spare.view(i32)).to(i64)
    integer = select(_is_signed(number), signed, (top >> spare).to(i64))
    scaled = integer.to(f64)
    normal = maximum(scaled / _largest(width, number).to(f64), -1)
    fixed = select(number <= NumberFormat.SNORM, normal, scaled).to(f32).view(u32)
    small = half_to_float(((top >> spare) << _half_shift(width)).to(u16)).view(u32)
    as_float = select(number == NumberFormat.FLOAT, select(width == 32, bits, small), fixed)
    return select(is_integer(number), integer.to(u32), as_float)


def narrowed(bits: Vec, width: Vec, number: Vec) -> Vec:
    """The component, with zeros above it. It saturates, and rounds to nearest even."""
    value, largest = bits.view(f32), _largest(width, number)
    lowest = select(_is_signed(number), -largest - 1, 0)
    normal = clamped(value, -1, 1).to(f64) * largest.to(f64)
    scaled = select(number <= NumberFormat.SNORM, normal, value.to(f64))
    fixed = select(value != value, 0, scaled.apply("rint").to(i64, saturate=True))
    integer = select(_is_signed(number), bits.view(i32).to(i64), bits.to(i64))
    limited = clamped(select(is_integer(number), integer, fixed), lowest, largest).to(u32)
    unsigned = select(value < 0, 0, float_to_half(abs(value)).to(u32) >> _half_shift(width))
    small = select(width == 16, float_to_half(value).to(u32), unsigned)
    found = select(number == NumberFormat.FLOAT, select(width == 32, bits, small), limited)
    return found & (u32(0xFFFFFFFF) >> (32 - width))


def to_half(bits: Vec, number: Vec) -> Vec:
    return select(is_integer(number), bits & 0xFFFF, float_to_half(bits.view(f32)).to(u32))


def from_half(bits: Vec, number: Vec) -> Vec:
    extended = select(_is_signed(number), ((bits << 16).view(i32) >> 16).view(u32), bits & 0xFFFF)
    return select(is_integer(number), extended, half_to_float(bits.to(u16)).view(u32))
