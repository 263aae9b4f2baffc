"""Finds the plain loads and stores that stand for atomic ones, and so do not race with atomics."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from cktile_emulator.isa.decoding import Instruction
from cktile_emulator.isa.decoding.opcodes.traits import Trait

_SWAP_LOOP_LENGTH = 100
_MOVES = ("v_mov_b32", "v_mov_b64", "s_mov_b32", "s_mov_b64")


def _is_load_for(swap: Instruction, item: Instruction) -> bool:
    # A compiler loads from an address that all lanes share with a scalar instruction.
    is_scalar = item.encoding == "SMEM" and item.has(Trait.LOADS) and not item.has(Trait.DESCRIPTOR)
    is_load = item.encoding == swap.encoding or is_scalar
    fits = "dst" in item.operands and not item.has(Trait.PAIR)
    return is_load and fits and item.opcode.size == swap.opcode.size


def _seed(swap: Instruction, earlier: Sequence[Instruction]) -> Instruction | None:
    """The load whose result the swap compares with; if that trail is lost, the last one like it."""
    data = swap.operands["data"]
    kind, number = data.kind, data.number + (0 if swap.encoding == "DS" else data.length // 2)
    for item in reversed(earlier):
        result = item.operands.get("dst")
        if not result or result.kind != kind or not 0 <= number - result.number < result.length:
            continue
        if _is_load_for(swap, item):
            return item
        if item.name not in _MOVES:
            break
        kind, number = item.sources[0].kind, item.sources[0].number + number - result.number
    alike = (item for item in reversed(earlier) if item.encoding == swap.encoding)
    return next((item for item in alike if _is_load_for(swap, item)), None)


def swap_seeds(instructions: Sequence[Instruction]) -> Iterator[int]:
    """The loads that give compare-and-swap loops their first guess, for which any value will do."""
    for index, item in enumerate(instructions):
        if item.has(Trait.ATOMIC) and item.has(Trait.COMPARES):
            earlier = instructions[max(index - _SWAP_LOOP_LENGTH, 0) : index]
            if seed := _seed(item, earlier):
                yield seed.address


def scoped_accesses(instructions: Sequence[Instruction]) -> list[int]:
    """Atomic and volatile loads and stores, which carry scope bits.

    In a kernel that signals to nobody, such a load is an ordinary one.
    """
    scoped = [
        item
        for item in instructions
        if item.encoding == "FLAT" and not item.has(Trait.SCRATCH)
        if (item.fields["sc0"] or item.fields["sc1"]) and not item.fields["nt"]
    ]
    stores = any(item.has(Trait.STORES) for item in scoped)
    signals = stores or any(
        item.has(Trait.ATOMIC) and item.encoding != "DS" for item in instructions
    )
    return [item.address for item in scoped if signals]
