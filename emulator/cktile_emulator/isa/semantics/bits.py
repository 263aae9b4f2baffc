"""Integer building blocks for scalars and vectors alike. Shift counts wrap, as on the GPU."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from cktile_emulator.native import Type, Vec, i32, maximum, minimum, select, u32

LOGIC: dict[str, Callable[[Vec, Vec], Vec]] = {
    "and": lambda a, b: a & b,
    "or": lambda a, b: a | b,
    "xor": lambda a, b: a ^ b,
    "nand": lambda a, b: ~(a & b),
    "nor": lambda a, b: ~(a | b),
    "xnor": lambda a, b: ~(a ^ b),
    "andn1": lambda a, b: ~a & b,
    "andn2": lambda a, b: a & ~b,
    "orn1": lambda a, b: ~a | b,
    "orn2": lambda a, b: a | ~b,
}

ORDERS: dict[str, Callable[[Vec, Vec], Vec]] = {
    "lt": lambda a, b: a < b,
    "le": lambda a, b: a <= b,
    "gt": lambda a, b: a > b,
    "ge": lambda a, b: a >= b,
    "eq": lambda a, b: a == b,
    "ne": lambda a, b: a != b,
    "lg": lambda a, b: (a < b) | (a > b),
}


def like(value: Vec, other: Vec) -> Vec:
    return value.to(other.type.element)


def doubled(value: Vec) -> Vec:
    return value.to(Type(value.type.kind, 2 * value.type.bits))


def shift_count(count: Vec, value: Vec) -> Vec:
    return like(count & (value.type.bits - 1), value)


def shift_left(value: Vec, count: Vec) -> Vec:
    return value << shift_count(count, value)


def shift_right(value: Vec, count: Vec) -> Vec:
    return value >> shift_count(count, value)


def multiply_high(a: Vec, b: Vec) -> Vec:
    return (doubled(a) * doubled(b)) >> 32


def bit_field(value: Vec, offset: Vec, width: Vec) -> Vec:
    """Extended as the type of `value` says. `width` may be zero, or more than there are bits."""
    size = value.type.bits
    spare = like(size - minimum(maximum(width, 1), size), value)
    return select(width == 0, 0, (shift_right(value, offset) << spare) >> spare)


def parts(value: Vec, width: int, signed: bool = False) -> list[Vec]:
    """The bytes, halves or nibbles of a dword, lowest first, each extended to a dword."""
    value = value.to(i32 if signed else u32)
    return [(value << (32 - width - low)) >> (32 - width) for low in range(0, 32, width)]


def joined(width: int, *pieces: Vec) -> Vec:
    shifted = [(p.to(u32) & ((1 << width) - 1)) << (width * n) for n, p in enumerate(pieces)]
    return sum(shifted[1:], shifted[0])


def first_one_from_top(value: Vec) -> Vec:
    return select(value == 0, -1, value.apply("ctlz", flag=False))


def first_one_from_bottom(value: Vec) -> Vec:
    return select(value == 0, -1, value.apply("cttz", flag=False))


def first_change_from_top(value: Vec) -> Vec:
    """The first bit of a signed value that differs from its sign."""
    return first_one_from_top(value ^ (value >> (value.type.bits - 1)))


def clamped(value: Vec, low: Any, high: Any) -> Vec:
    return minimum(maximum(value, low), high)


def saturated(value: Vec, type: str) -> Vec:
    """Limited to the range of a type such as `i16` or `u8`."""
    size = int(type[1:])
    low, high = (
        (-(1 << (size - 1)), (1 << (size - 1)) - 1) if type[0] == "i" else (0, (1 << size) - 1)
    )
    return minimum(value, high) if value.type.kind == "u" else clamped(value, low, high)
