"""Explicit-vector native code, written in Python and compiled by numba's LLVM.

    @native(None, u64, u64, u64)
    def add(d, a, b, *, element):
        store(d, load(element[64], a) + load(element[64], b))

    add.address(element=f32)

The body runs once, to emit IR. Python's `if` and `for` therefore choose and unroll; `if_`,
`loop` and `for_range` act at run time. Cached code must not embed an address: pass it in.
"""

from emulator.native.control import (
    emitting,
    for_range,
    ieee_arithmetic,
    if_,
    if_else,
    loop,
    return_,
    switch,
)
from emulator.native.cpu import has_feature
from emulator.native.functions import (
    concat,
    float_to_half,
    fma,
    half_to_float,
    interleave,
    maximum,
    minimum,
    select,
    shift_left,
)
from emulator.native.jit import NativeFunction, native
from emulator.native.memory import Local, atomic, call, gather, load, scatter, stack, store, table
from emulator.native.values import (
    Type,
    Vec,
    boolean,
    f32,
    f64,
    i8,
    i16,
    i32,
    i64,
    intrinsic,
    u8,
    u16,
    u32,
    u64,
)

__all__ = [
    "Local", "NativeFunction", "Type", "Vec", "atomic", "boolean", "call", "concat", "emitting",
    "f32", "f64", "float_to_half", "fma", "for_range", "gather", "half_to_float", "has_feature",
    "i8", "i16", "i32", "i64", "ieee_arithmetic",
    "if_", "if_else", "interleave", "intrinsic", "load", "loop",
    "maximum", "minimum", "native", "return_", "scatter", "select", "shift_left",
    "stack", "store", "switch", "table", "u8", "u16", "u32", "u64",
]  # fmt: skip
