"""Where an integer op of the IR does not give the number that its author meant."""

from __future__ import annotations

from collections.abc import Sequence

from cktile_common.hardware import dtypes as dt
from cktile_common.hardware.dtypes import DType
from cktile_emulator.machine.lanes import ballot, spread
from cktile_emulator.machine.state import REGISTER, Wave
from cktile_emulator.machine.taints import Taint, kind_of, new_taints
from cktile_emulator.native import Type, Vec, f32, i64, if_, load, select, store

WRAPPING = frozenset({"add", "sub", "mul", "neg", "shl"})
DIVISIONS = frozenset({"div_trunc", "div_floor", "rem_trunc", "rem_floor"})


def is_wrong(name: str, dtype: DType, bits: Vec, a: Vec, b: Vec | None = None) -> Vec:
    """The lanes whose result, `bits`, has wrapped, was divided by zero or is no valid index."""
    is_signed = dtype.kind == "int"
    result = bits.to(Type("i" if is_signed else "u", dtype.bits))
    if name == "cast":
        return result.to(i64) != a.to(i64)
    if b is None:
        return (a & result) < 0 if is_signed else a != 0
    if name == "checked_index":
        return (a < 0) | (a >= b)
    if name in DIVISIONS:
        return b == 0
    if name == "mul":
        # A true wrap is off by a multiple of 2**32, far more than a float's rounding.
        return abs(a.to(f32) * b.to(f32) - result.to(f32)) > 2.0**30
    if name == "shl":
        return (result >> (b & 31)) != a
    if not is_signed:
        return result < a if name == "add" else a < b
    return ((a ^ result) & ((b ^ result) if name == "add" else (a ^ b))) < 0


def mark_wrong(
    wave: Wave,
    kind: Taint,
    name: str,
    dtype: DType,
    targets: Sequence[Vec],
    bits: Vec,
    operands: Sequence[Vec],
) -> None:
    """Taint those lanes of the registers `targets`, unless they have an earlier cause."""
    lanes = ballot(is_wrong(name, dtype, bits, *operands)) & wave.exec
    with if_((lanes != 0) & (wave.worker.tracks_values != 0)):
        fresh = new_taints(wave, kind, *operands)
        for target in targets:
            inherited = load(REGISTER, wave.taint(target))
            is_doubtful = kind_of(inherited) == Taint.DOUBTFUL
            marked = select(inherited == 0, fresh, inherited)
            if kind is not Taint.DOUBTFUL:
                marked = select(is_doubtful, fresh, marked)
            elif (name, dtype) == ("add", dt.uint32):
                # Adding a negative number as a uint32 wraps twice, and the sum is right.
                marked = select(is_doubtful, 0, marked)
            store(wave.taint(target), select(spread(lanes), marked, inherited))
