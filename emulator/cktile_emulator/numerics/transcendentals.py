"""Stand-ins for `v_exp_f32`, `v_log_f32`, `v_rcp_f32` and `v_rsq_f32`: correctly rounded.

The hardware promises 1 ulp, so these are approximate. They share its treatment of special values,
and use only IEEE operations, so that every host gives the same bits.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from cktile_emulator.native import Vec, f32, f64, fma, i32, i64, maximum, minimum, select, u32
from cktile_emulator.numerics.rounding import flush_subnormal, round_to_odd, two_sum

_LN2 = 0.6931471805599453
_EXP2_SERIES = [math.prod([_LN2] * n) / math.factorial(n) for n in range(1, 14)]
"""(2^x - 1) / x, by Taylor."""
_LOG2_SERIES = [2 / (_LN2 * n) for n in range(1, 22, 2)]
"""log2((1 + s) / (1 - s)) / s, in powers of s^2."""


def _polynomial(x: Vec, coefficients: Sequence[float]) -> Vec:
    total = x.type(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = fma(total, x, coefficient)
    return total


def _with_special_values(function: Callable[[Vec], Vec]) -> Callable[[Vec], Vec]:
    def hardware(x: Vec) -> Vec:
        result = flush_subnormal(function(flush_subnormal(x)))
        bits = select(result != result, 0xFFC00000, result.view(u32))
        return select(x != x, x.view(u32) | (1 << 22), bits).view(f32)

    return hardware


def _exp2(x: Vec) -> Vec:
    x = minimum(maximum(x, -128.0), 128.0)
    whole = x.apply("rint")
    fraction = (x - whole).to(f64)
    excess = fraction * _polynomial(fraction, _EXP2_SERIES)
    power = round_to_odd(*two_sum(fraction.type(1), excess))
    return (power.view(i64) + (whole.to(i32).to(i64) << 52)).view(f64).to(f32)


def _log2(x: Vec) -> Vec:
    whole = (x.view(i32) - 0x3F3504F3) >> 23  # Leaves a significand between sqrt(1/2) and sqrt(2).
    significand = (x.view(i32) - (whole << 23)).view(f32).to(f64)
    ratio = (significand - 1.0) / (significand + 1.0)
    fraction = ratio * _polynomial(ratio * ratio, _LOG2_SERIES)
    result = round_to_odd(*two_sum(whole.to(f64), fraction)).to(f32)
    result = select(x == 0, -math.inf, select(x == math.inf, x, result))
    return select(x < 0, math.nan, result)


HARDWARE_FUNCTIONS = {
    "hw_exp2": _with_special_values(_exp2),
    "hw_log2": _with_special_values(_log2),
    "hw_rcp": _with_special_values(lambda x: 1.0 / x),
    "hw_rsqrt": _with_special_values(lambda x: (1.0 / x.to(f64).apply("sqrt")).to(f32)),
}
