"""Scalar bookkeeping, written as ordinary Python over records and compiled by numba.

    @logic
    def count_ready(worker: Worker) -> int:
        count = 0
        for index in range(worker.wave_count):
            count += worker.wave(index).state == WaveState.READY
        return count

Only an entry point needs the decorator. With `NUMBA_DISABLE_JIT=1` it all runs as Python.
"""

from cktile_emulator.native.logic.entries import Logic, logic
from cktile_emulator.native.logic.primitives import (
    allocate,
    as_byte,
    as_word,
    atomic_add,
    atomic_exchange,
    atomic_max,
    call,
    compare_exchange,
    count_bits,
    fill_bytes,
    highest_bit,
    items,
    load_shared,
    lowest_bit,
    move_bytes,
    release,
    set_bits,
    store_shared,
)

__all__ = [
    "Logic",
    "allocate",
    "as_byte",
    "as_word",
    "atomic_add",
    "atomic_exchange",
    "atomic_max",
    "call",
    "compare_exchange",
    "count_bits",
    "fill_bytes",
    "highest_bit",
    "items",
    "load_shared",
    "logic",
    "lowest_bit",
    "move_bytes",
    "release",
    "set_bits",
    "store_shared",
]
