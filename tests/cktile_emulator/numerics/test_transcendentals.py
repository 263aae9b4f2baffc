from decimal import Decimal, localcontext

import numpy as np
import pytest

from cktile_emulator.native import f32
from cktile_emulator.numerics.transcendentals import HARDWARE_FUNCTIONS
from tests.cktile_emulator.numerics.lanewise import lanewise

INF, NAN, SUBNORMAL = np.inf, np.uint32(0xFFC00000).view("f4"), 1e-40
# Each function in decimals, a range of bit patterns, and inputs whose results are all but ties.
CASES = {
    "hw_exp2": (
        lambda x: 2**x,
        (0xB0000000, 0xC2FC0000),
        [0x33B8AA3B, 0x36879CF7, 0x3B429D37, 0xB52D1F9A, 0xBCF3A937, 0x42FFFFFF],
    ),
    "hw_log2": (
        lambda x: x.ln() / Decimal(2).ln(),
        (0x00800000, 0x7F800000),
        [0x00914A90, 0x3F800001, 0x3F7FFFFF],
    ),
    "hw_rcp": (lambda x: 1 / x, (0x00800000, 0x7E800000), [0x3FFFFFFF]),
    "hw_rsqrt": (lambda x: 1 / x.sqrt(), (0x00800000, 0x7F800000), [0x403A18E3]),
}


def evaluate(name, x):
    return lanewise(lambda x, _: HARDWARE_FUNCTIONS[name](x.view(f32)), x).view("f4")


@pytest.mark.parametrize("name", CASES)
def test_results_are_correctly_rounded(name):
    exact, span, hard = CASES[name]
    x = np.uint32([*hard, *np.random.default_rng(0).integers(*span, 500)]).view("f4")
    with localcontext(prec=40), np.errstate(over="ignore"):
        for argument, result in zip(x, evaluate(name, x), strict=True):
            truth = exact(Decimal(float(argument)))
            candidates = [result, *np.nextafter(result, np.float32([-INF, INF]))]
            assert result == min(candidates, key=lambda y: abs(Decimal(float(y)) - truth))


@pytest.mark.parametrize(
    ("name", "table"),
    [
        (
            "hw_exp2",
            [(-INF, 0), (-126.5, 0), (-126, 2.0**-126), (SUBNORMAL, 1), (128, INF), (INF, INF)],
        ),
        ("hw_log2", [(-INF, NAN), (-1, NAN), (-SUBNORMAL, -INF), (0, -INF), (1, 0), (INF, INF)]),
        ("hw_rcp", [(-SUBNORMAL, -INF), (0, INF), (-(2.0**127), -0.0), (INF, 0)]),
        ("hw_rsqrt", [(-1, NAN), (-0.0, -INF), (SUBNORMAL, INF), (INF, 0)]),
    ],
)
def test_special_values(name, table):
    x, expected = np.float32(table).T.copy()
    np.testing.assert_array_equal(evaluate(name, x).view("u4"), expected.view("u4"))
    assert evaluate(name, np.uint32([0xFF800123])).view("u4") == 0xFFC00123
