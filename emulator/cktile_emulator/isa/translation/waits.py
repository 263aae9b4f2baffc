"""Checks that no instruction touches a register while a load is still filling it."""

from __future__ import annotations

from collections.abc import Iterable

from cktile_emulator.isa.decoding import Instruction, Operand
from cktile_emulator.isa.decoding.formats import wait_counts
from cktile_emulator.isa.decoding.opcodes.traits import Trait
from cktile_emulator.isa.handlers import memory
from cktile_emulator.isa.translation.writer import Writer
from cktile_emulator.machine import counters

_Register = tuple[str, int]
_LOADING = ("SMEM", "DS", "MUBUF", "FLAT")


def _registers(operands: Iterable[Operand]) -> set[_Register]:
    return {(item.kind, item.number + n) for item in operands for n in range(item.length)}


def _loaded(instruction: Instruction) -> set[_Register]:
    operands = instruction.operands
    if instruction.encoding not in _LOADING:
        return set()
    if (
        instruction.encoding == "MUBUF"
        and instruction.has(Trait.ATOMIC)
        and instruction.fields["sc0"]
    ):
        return _registers([operands["data"]])
    return _registers([operands["dst"]] if "dst" in operands else ())


class WaitChecker:
    """The checks happen at run time. This only leaves out those that cannot fail."""

    def __init__(self, writer: Writer, instructions: Iterable[Instruction]) -> None:
        self._writer = writer
        self._ever_loaded: set[_Register] = set().union(*map(_loaded, instructions))
        self._suspects: set[_Register] = set()

    def forget(self) -> None:
        """At a place that can be jumped to."""
        self._suspects = set(self._ever_loaded)

    def _numbers(self, registers: set[_Register]) -> list[int]:
        first = self._writer.first
        return sorted(first[kind] + number for kind, number in registers if kind in first)

    def check(self, instruction: Instruction) -> None:
        writer, loaded = self._writer, _loaded(instruction)
        if instruction.name == "s_waitcnt":
            counts = wait_counts(instruction.fields["imm"])
            if counts["lgkmcnt"] == 0:
                self._suspects = {
                    item for item in self._suspects if item[0] != "s" and counts["vmcnt"]
                }
        # Loads on one counter land in order, so one may follow another into the same register.
        is_ordered = bool(loaded) and instruction.encoding != "SMEM"
        used = (
            item for role, item in instruction.operands.items() if role != "dst" or not is_ordered
        )
        touched = _registers(used) & self._suspects
        if vectors := self._numbers(touched):
            writer.emit(counters.require_registers(), *vectors)
        if scalars := sorted(number for kind, number in touched if kind == "s"):
            writer.emit(memory.require_scalars(), *scalars)
        self._suspects -= touched
        if is_ordered and not instruction.has(Trait.ANY_SPACE):
            if vectors := self._numbers(loaded & self._suspects):
                writer.emit(memory.require_order(is_lgkm=instruction.encoding == "DS"), *vectors)
        self._suspects |= loaded
