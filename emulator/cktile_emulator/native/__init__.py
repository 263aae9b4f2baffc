"""Explicit-vector native code, written in Python and compiled by numba's LLVM.

    @native(None, u64, u64, u64)
    def add(d, a, b, *, element):
        store(d, load(element[64], a) + load(element[64], b))

    add.address(element=f32)

The body runs once, to emit IR. Python's `if` and `for` therefore choose and unroll; `if_`,
`loop` and `for_range` act at run time. Cached code must not embed an address: pass it in.
"""

from cktile_emulator.native.control import (
    emitting,
    for_range,
    ieee_arithmetic,
    if_,
    if_else,
    loop,
    return_,
    switch,
)
from cktile_emulator.native.cpu import has_feature
from cktile_emulator.native.functions import (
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
from cktile_emulator.native.jit import NativeFunction, native
from cktile_emulator.native.memory import (
    Local,
    atomic,
    call,
    gather,
    load,
    scatter,
    stack,
    store,
    table,
)
from cktile_emulator.native.printing import print_
from cktile_emulator.native.scopes import run_time_block
from cktile_emulator.native.values import (
    ScopeError,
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
