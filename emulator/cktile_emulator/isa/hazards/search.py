"""Walks on from each instruction, along every path, for as long as a rule could apply."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from cktile_common.hardware.hazards import Excuse
from cktile_emulator.isa.decoding import Instruction
from cktile_emulator.isa.decoding.instruction import CALLS, per_encoding
from cktile_emulator.isa.hazards.facts import facts_of
from cktile_emulator.isa.hazards.rules import Need, needs

_NOP_COUNT = 0xF
_CALL_WAIT_STATES = 32


class Hazard(NamedTuple):
    first: Instruction
    second: Instruction
    given: int
    """The wait states between them, on the shortest path."""
    need: Need


@per_encoding
def wait_states_of(instruction: Instruction) -> int:
    if instruction.name in CALLS:  # The function's own instructions come between.
        return _CALL_WAIT_STATES
    return 1 + (instruction.fields["imm"] & _NOP_COUNT if instruction.name == "s_nop" else 0)


def _after(first: Instruction, instructions: Mapping[int, Instruction]) -> Iterator[Hazard]:
    one = facts_of(first)
    # `busy` is when the matrix core can take another MFMA, and `time` allows for waiting on it.
    paths = [
        (address, 0, 0, one.matrix.passes - 1 if one.matrix else 0, -1)
        for address in first.successors
    ]
    seen: set[tuple[int, int, int, int, int]] = set()
    while paths:
        address, given, time, busy, live = paths.pop()
        while given < one.horizon and (second := instructions.get(address)):
            other = facts_of(second)
            if other.matrix:
                time = max(time, busy)
                busy = time + other.matrix.passes
            if one.leaves & live & other.touches:
                unmet = [need for need in needs(first, second, live) if need.wait_states > given]
                if unmet:
                    need = max(unmet, key=lambda need: (not need.excuse, need.wait_states))
                    if not need.excuse and time >= need.wait_states:
                        need = need._replace(excuse=Excuse.BUSY_MATRIX_CORE)
                    yield Hazard(first, second, given, need)
            if one.matrix and other.matrix:
                live &= ~(other.writes | (other.matrix.addend & ~one.writes))
            given, time = given + wait_states_of(second), time + wait_states_of(second)
            following = second.successors
            if len(following) != 1:
                fresh = {(place, given, time, busy, live) for place in following} - seen
                seen |= fresh
                paths += sorted(fresh)
                break
            address = following[0]


def find_hazards(instructions: Mapping[int, Instruction]) -> list[Hazard]:
    """Of the instructions of a kernel, by address. Calls and returns are not followed."""
    found: dict[tuple[int, int], Hazard] = {}
    for first in instructions.values():
        if facts_of(first).leaves:
            for hazard in _after(first, instructions):
                pair = first.address, hazard.second.address
                if pair not in found or hazard.given < found[pair].given:
                    found[pair] = hazard
    return list(found.values())
