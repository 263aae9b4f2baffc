"""What the IR's atomics do to the u32 in memory."""

from __future__ import annotations

import functools
from collections.abc import Callable

from cktile_common.hardware import dtypes as dt
from cktile_common.hardware.dtypes import DType
from cktile_emulator.machine.alu import compute
from cktile_emulator.native import Vec, f32, i32, u16, u32
from cktile_emulator.numerics.casts import narrow, widen
from cktile_emulator.numerics.rounding import flush_subnormal


@functools.cache
def combiner(kind: str, dtype: DType, flushes: bool) -> Callable[[Vec, Vec], Vec]:
    """For `accesses.atomic_update`. `flushes` is for an fp32 add in global memory."""

    def add(a: Vec, b: Vec) -> Vec:
        return compute("add", dt.fp32, (), a, b).view(f32)

    def combine(old: Vec, value: Vec) -> Vec:
        if kind == "exchange":
            return value
        if dtype.is_integer:
            element = i32 if dtype is dt.int32 else u32
            return compute(kind, dtype, (), old.view(element), value.view(element))
        if dtype is not dt.fp32:
            # fp32 has over twice the digits, so rounding twice gives the same as rounding once.
            pairs = (widen(bits.view(u16).to(u32), dtype) for bits in (old, value))
            return narrow(add(*pairs), dtype).to(u16).view(u32)
        flush = flush_subnormal if flushes else lambda number: number
        return add(flush(old.view(f32)), flush(value.view(f32))).view(u32)

    return combine
