"""Every dense MFMA instruction as a C function over the wave machine's registers."""

from __future__ import annotations

import functools

from cktile_common.mfma import MfmaInstruction
from emulator.native import Local, Vec, for_range, if_, load, native, stack, store, u8, u64
from emulator.numerics.plain import emit_plain
from emulator.numerics.registers import Modifiers, accumulator_bytes
from emulator.numerics.tuned import emit_tuned, is_tuned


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
    tuned: bool,
) -> None:
    c = _safe_from(d, c, accumulator_bytes(instruction))
    if tuned:
        emit_tuned(instruction, modifiers, d, a, b, c)
    emit_plain(instruction, modifiers, d, a, b, c)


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
    path, which gives the same bits.
    """
    instruction.check_modifiers(cbsz, abid, blgp)
    tuned = is_tuned(instruction) and not plain
    return mfma.address(instruction=instruction, modifiers=Modifiers(cbsz, abid, blgp), tuned=tuned)
