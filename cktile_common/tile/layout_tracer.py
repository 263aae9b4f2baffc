"""Lets the layout algebra compute on traced values: the `Tracer` of `layout/tracing.py`."""

from __future__ import annotations

from typing import Any

from cktile_common import lang
from cktile_common.hardware.dtypes import int32, int64
from cktile_common.lang.value import fits
from cktile_common.tile.threads import get_partition_index

is_tracing = lang.is_tracing
launch_value = lang.launch_value
partition_index = get_partition_index


def is_traced(value: object) -> bool:
    return isinstance(value, lang.Value)


def as_index(value: object) -> lang.Value | None:
    if isinstance(value, lang.Value | lang.Variable) and value.dtype.is_integer and len(value) == 1:
        # Index arithmetic passes through negative numbers, so it must be signed.
        return lang.cast(int64 if value.dtype.bits == 64 else int32, lang.as_value(value))
    return None


def add_static(traced: Any, static: int) -> lang.Value | None:
    if isinstance(traced, lang.Value) and traced.dtype is int32 and not fits(static, int32):
        return traced + lang.cast(int32, lang.as_value(static))
    return None


def divide(value: Any, divisor: Any) -> tuple[Any, Any]:
    return lang.div_trunc(value, divisor), lang.rem_trunc(value, divisor)


def var(value: Any) -> lang.Variable:
    return lang.var(value)
