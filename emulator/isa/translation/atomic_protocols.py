"""Finds the plain loads and stores that stand for atomic ones, and so do not race with atomics."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from emulator.isa.decoding import Instruction
from emulator.isa.translation.memory import access_size

_SWAP_LOOP_LENGTH = 100


def _is_load_for(swap: Instruction, item: Instruction) -> bool:
    # A compiler loads from an address that all lanes share with a scalar instruction.
    is_load = item.encoding == swap.encoding or item.name.startswith("s_load")
    fits = "dst" in item.operands and "read2" not in item.name
    return is_load and fits and access_size(item) == access_size(swap)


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
        if not item.name.startswith(("v_mov_b", "s_mov_b")):
            break
        kind, number = item.sources[0].kind, item.sources[0].number + number - result.number
    alike = (item for item in reversed(earlier) if item.encoding == swap.encoding)
    return next((item for item in alike if _is_load_for(swap, item)), None)


def swap_seeds(instructions: Sequence[Instruction]) -> Iterator[int]:
    """The loads that give compare-and-swap loops their first guess, for which any value will do."""
    for index, item in enumerate(instructions):
        if "cmpswap" in item.name or "cmpst" in item.name:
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
        if item.encoding == "FLAT" and not item.name.startswith("scratch")
        if (item.fields["sc0"] or item.fields["sc1"]) and not item.fields["nt"]
    ]
    stores = any("store" in item.name for item in scoped)
    signals = stores or any("atomic" in item.name for item in instructions)
    return [item.address for item in scoped if signals]
