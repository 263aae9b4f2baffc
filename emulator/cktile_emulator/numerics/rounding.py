"""Building blocks for exact float arithmetic."""

from __future__ import annotations

from cktile_emulator.native import Vec, f32, f64, i64, select, u32


def flush_subnormal(value: Vec) -> Vec:
    """A subnormal f32 becomes a zero of the same sign."""
    return select(abs(value) < 2.0**-126, (value.view(u32) & (1 << 31)).view(f32), value)


def two_sum(x: Vec, y: Vec) -> tuple[Vec, Vec]:
    """The rounded sum, and exactly what the rounding lost."""
    total = x + y
    y_part = total - x
    return total, (x - (total - y_part)) + (y - y_part)


def round_to_odd(total: Vec, lost: Vec) -> Vec:
    """A double for `total + lost` that a second rounding, to f32, cannot mistake for a tie."""
    bits = total.view(i64)
    toward_zero = bits + ((bits ^ lost.view(i64)) >> 63)
    return select(lost == 0, bits, toward_zero | 1).view(f64)
