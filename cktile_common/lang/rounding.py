"""CK's five ways from fp32 to bf16, in integer operations that run on the host and in kernels."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from cktile_common import lang
from cktile_common.base.errors import KernelError
from cktile_common.hardware.dtypes import bf16, fp32, uint16, uint32

_INFINITY = 0x7F800000


def _nearest_even(bits: Any) -> Any:
    return (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16


def _truncated(bits: Any) -> Any:
    return bits >> 16


def _still_nan(bits: Any) -> Any:
    """The top half, with its last bit set if any of the payload is in the bottom half."""
    return (bits >> 16) | lang.min(bits & 0xFFFF, 1)


# For each mode: what it does to a number, and what it does to a NaN.
_MODES: dict[str, tuple[Callable[[Any], Any], Callable[[Any], Any]]] = {
    "standard": (_nearest_even, _still_nan),
    "truncate_with_nan": (_truncated, _still_nan),
    "truncate": (_truncated, _truncated),
    "standard_asm": (_nearest_even, lambda bits: 0x7FFF),
    "rta_asm": (lambda bits: (bits + 0x8000) >> 16, lambda bits: 0x7FFF),
}


def to_bf16(x: Any, rounding: str = "standard") -> Any:
    """`x`, taken as fp32, narrowed to bf16 by one of CK's `bf16_rounding_mode`s.

    - `standard` and `standard_asm` round to nearest even.
    - `rta_asm` rounds to nearest with ties away from zero.
    - `truncate` and `truncate_with_nan` round toward zero. Only `truncate` can turn a NaN into
      infinity.
    """
    if not isinstance(rounding, str) or rounding not in _MODES:
        raise KernelError(f"bf16 has no rounding {rounding!r}; it has {', '.join(_MODES)}")
    of_number, of_nan = _MODES[rounding]
    bits = lang.bit_cast(uint32, lang.cast(fp32, x))
    with np.errstate(over="ignore"):  # Only a NaN's bits can wrap.
        top = of_number(bits)
    if of_nan is not of_number:
        top = lang.where((bits & 0x7FFFFFFF) > _INFINITY, of_nan(bits), top)
    return lang.bit_cast(bf16, lang.cast(uint16, top))
