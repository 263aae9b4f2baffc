"""The faults that native code can report. Each has its wording in `emulator.checks`."""

from enum import IntEnum


class Fault(IntEnum):
    """What an event records. From `MISALIGNED_GLOBAL` on they are warnings."""

    LDS_RACE = 1
    LDS_COLLISION = 2
    GLOBAL_RACE = 3
    GLOBAL_COLLISION = 4
    PENDING_LDS = 5
    PENDING_REGISTER = 6
    PARTIAL_BARRIER = 7
    DIFFERENT_BARRIERS = 8
    INACTIVE_SOURCE = 9
    PARTIAL_EXEC = 10
    OUTSIDE_ARGUMENT = 11
    READ_ONLY = 12
    OUTSIDE_LDS = 13
    OUTSIDE_SCRATCH = 14
    TAINTED_USE = 15
    ASSERTION = 16
    STEP_LIMIT = 17
    OVERTAKEN_ACCESS = 18
    UNNAMED_LDS_RACE = 19
    MISALIGNED_GLOBAL = 20
    MISALIGNED_LDS = 21
    STRADDLE = 22
