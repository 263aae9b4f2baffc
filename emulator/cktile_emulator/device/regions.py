"""The records by which native code finds an argument's memory, and its shadow."""

from cktile_emulator.native import f64
from cktile_emulator.native.records import Field, Record

MAX_GAP_LEVELS = 16
REGION_BITS = 40
"""Each argument has 2**40 virtual addresses, so the bits above them name it."""


class Region(Record):
    """The virtual addresses of one argument."""

    start = Field()
    size = Field()
    memory = Field()
    writable = Field()
    shadow = Field()
    """Its `Shadow`, or 0 if nothing can write it or checks are off."""
    shadow_offset = Field()
    run = Field()
    """With gaps: the bytes in each contiguous piece."""
    gap_levels = Field()
    gap_strides = Field(f64[MAX_GAP_LEVELS])
    gap_lengths = Field(f64[MAX_GAP_LEVELS])


class Shadow(Record):
    """Who last touched each cell of some host memory. Aliased arguments share one."""

    lock = Field()
    shift = Field()
    """A cell has 2**shift bytes. They are split when an access covers only part of one."""
    finest_shift = Field()
    size = Field()
    low = Field()
    high = Field()
    """The range of bytes that have been touched."""
    foremost = Field()
    readers = Field()
    second_readers = Field()
    atomics = Field()
    """These four arrays of stamps are also indexed as a group."""
    has_readers = Field()
    has_atomics = Field()
    memory = Field()
    saved = Field()
    """What each written cell held before the launch, or 0 if that is not kept."""
