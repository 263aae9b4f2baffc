"""Every dense MFMA instruction as a C function over the wave machine's registers."""

from __future__ import annotations

import functools

from cktile_common.hardware.mfma import MfmaInstruction
from cktile_emulator.native import Local, Vec, for_range, if_, load, native, stack, store, u8, u64
from cktile_emulator.numerics.any_size import AlignedAnySize
from cktile_emulator.numerics.arithmetic import ARITHMETICS, Aligned
from cktile_emulator.numerics.modifiers import Modifiers
from cktile_emulator.numerics.registers import accumulator_bytes
from cktile_emulator.numerics.tuned import emit_tuned
from cktile_emulator.numerics.walk import emit_walk


def _safe_from(d: Vec, c: Vec, size: int) -> Vec:
    """`c`, or a copy of it where writing `d` would change outputs' addends before they are read."""
    source = Local(c)
    with if_((d != c) & (d - c + size - 1 < 2 * size - 1), likely=False):
        source.set(stack(size))
        with for_range(0, size, 64) as offset:
            store(source.get() + offset, load(u8[64], c + offset))
    return source.get()


@native(None, u64, u64, u64, u64)
def mfma(
    d: Vec,
    a: Vec,
    b: Vec,
    c: Vec,
    *,
    instruction: MfmaInstruction,
    modifiers: Modifiers,
    plain: bool,
) -> None:
    a, b, c = modifiers.apply(instruction, a, b, c)
    c = _safe_from(d, c, accumulator_bytes(instruction))
    arithmetic = ARITHMETICS[instruction.arithmetic]
    if issubclass(arithmetic, Aligned) and not plain:
        if instruction.n >= 16:
            emit_tuned(instruction, d, a, b, c)
        arithmetic = AlignedAnySize
    emit_walk(arithmetic(instruction), d, a, b, c)


@functools.cache
def mfma_address(
    instruction: MfmaInstruction,
    cbsz: int = 0,
    abid: int = 0,
    blgp: int = 0,
    *,
    plain: bool = False,
) -> int:
    """The address of `void f(d, a, b, c)`, whose arguments are addresses of first registers.

    A register is 64 dwords, one per lane. Narrow elements are packed little-endian, and an fp64
    takes a low register and then a high one. Operands may overlap. `plain` leaves out the tuned
    paths, which give the same bits.
    """
    instruction.check_modifiers(cbsz, abid, blgp)
    return mfma.address(instruction=instruction, modifiers=Modifiers(cbsz, abid, blgp), plain=plain)
