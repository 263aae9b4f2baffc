"""Fences and flags. Memory is coherent here, so they only tell the checks what is ordered."""

from __future__ import annotations

from cktile_emulator.machine.handlers import Instruction, handler
from cktile_emulator.machine.state import Wave
from cktile_emulator.native import Vec, if_


@handler
def fence(wave: Wave, instruction: Instruction) -> None:
    """Operands: `Flag`s for its order and scope.

    In machine code a write-back of the cache is a release, and an invalidation an acquire.
    """
    with if_(wave.worker.clocks != 0):
        wave.service("pass_fence", instruction[0])


def pass_flag(wave: Wave, is_atomic: Vec, read: Vec | int, written: Vec | int) -> None:
    """After the access at `worker.addresses`, which these lanes have read and written."""
    with if_(is_atomic & (wave.worker.clocks != 0), likely=False):
        wave.service("pass_flag", read, written)
