"""The map of device addresses. They have 48 bits, which is what a buffer descriptor holds.

0x0100_0000_0000   the first arrays of a launch, 2**40 apart
0x2000_0000_0000   allocations and modules. Linux leaves this range free, so that a program
                   can map pinned memory at the same address
0x5000_0000_0000   left to the host, since arrays are reachable by their host addresses too
0x8000_0000_0000   the other arrays of a launch
"""

from __future__ import annotations

from typing import Literal

from cktile_common.hardware.targets import ALLOCATION_ALIGNMENT, MAX_ACCESS_BYTES

Placement = Literal["aligned", "straddle"]

ALLOCATIONS = range(0x2000_0000_0000, 0x5000_0000_0000)
MORE_ARRAYS = range(0x8000_0000_0000, 0xA000_0000_0000)
SLOT_BYTES = 1 << 40
SLOTS = ALLOCATIONS.start // SLOT_BYTES - 1
CARRY_LINE = 1 << 32
_STAGGER = 0x27_8DDE_6E00


def staggered(number: int, margin: int) -> int:
    """From one margin to two. Arrays lie no round distance apart, so 2**40 past one is no other."""
    return margin + number * _STAGGER % margin


def straddling(start: int, size: int, alignment: int = MAX_ACCESS_BYTES) -> int:
    """The first address from `start` on that puts a multiple of 4 GiB near the middle.

    It keeps a device's alignment where the size allows that, and always `alignment`.
    """
    step = max(ALLOCATION_ALIGNMENT, alignment)
    while step > alignment and step > size // 2:
        step //= 2
    below = max(size // 2 // step, 1) * step
    return start + -(start + below) % CARRY_LINE
