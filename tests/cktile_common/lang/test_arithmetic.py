"""Operators and casts against numpy, ml_dtypes and exact rational arithmetic."""

import operator
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest

import cktile as ck
from tests.cktile_common.lang.running import assert_as_in_python, per_thread

INTEGERS = [np.int8, np.int16, np.int32, np.int64, np.uint8, np.uint16, np.uint32, np.uint64]
FLOATS = [np.float16, ml_dtypes.bfloat16, np.float32, np.float64]
COMPARISONS = [operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne]
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def samples(dtype):
    if dtype in INTEGERS:
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        return np.array([low, low // 3, max(low, -7), max(low, -1), 1, 2, 7, 100, high], dtype)
    info = ml_dtypes.finfo(dtype)
    edges = [info.smallest_subnormal, info.max, np.inf, -np.inf, np.nan]
    return np.array([0, 1, -2.5, 0.1, 3, -300.7, 1e3, *edges]).astype(dtype)


def pairs(dtype):
    return [grid.ravel() for grid in np.meshgrid(samples(dtype), samples(dtype))]


def assert_same(found, expected):
    assert found.dtype == expected.dtype
    wide = object if found.dtype in INTEGERS else np.float64
    np.testing.assert_array_equal(found.astype(wide), expected.astype(wide))


@pytest.mark.parametrize("dtype", INTEGERS + FLOATS)
def test_operators_match_numpy(dtype):
    a, b = pairs(dtype)
    functions = [operator.add, operator.sub, operator.mul, *COMPARISONS]
    functions += [lambda x, y: -x, lambda x, y: abs(x)]
    if dtype in INTEGERS:
        functions += [operator.and_, operator.or_, operator.xor, lambda x, y: ~x]
        functions += [lambda x, y: x // (y | 1), lambda x, y: x % (y | 1)]
        functions += [lambda x, y: x << (y & 7), lambda x, y: x >> (y & 7)]
    else:
        functions += [operator.truediv]
    for function in functions:
        expected = function(a, b)
        found = per_thread(lambda x, y, f=function: f(x, y), a, b, dtype=expected.dtype)
        assert_same(found, expected)
    assert_same(per_thread(lambda x, y: ck.min(x, y), a, b, dtype=dtype), np.fmin(a, b))
    assert_same(per_thread(lambda x, y: ck.max(x, y), a, b, dtype=dtype), np.fmax(a, b))


@pytest.mark.parametrize("source", INTEGERS + FLOATS)
@pytest.mark.parametrize("result", INTEGERS + FLOATS)
def test_casts(source, result):
    x = samples(source)
    if source in FLOATS and result in INTEGERS:
        low, high = int(np.iinfo(result).min), int(np.iinfo(result).max)
        clipped = [0 if v != v else int(min(max(float(v), low), high)) for v in x]
        expected = np.array(clipped, result)
    else:
        expected = x.astype(np.float64 if result in FLOATS else source).astype(result)
    assert_same(per_thread(lambda v: ck.cast(result, v), x, dtype=result), expected)
    assert_same(ck.cast(result, x), expected)


@pytest.mark.parametrize(
    ("x", "dtype", "expected"),
    [
        (np.float64(1 + 2**-11 + 2**-40), ck.fp16, 1 + 2**-10),
        (np.float64(1 + 2**-8 + 2**-40), ck.bf16, 1 + 2**-7),
        (np.int32(2**30 + 2**22 + 1), ck.bf16, 2**30 + 2**23),
        (np.int64(2**62 + 2**54 + 1), ck.bf16, 2**62 + 2**55),
    ],
)
def test_narrowing_rounds_once(x, dtype, expected):
    assert per_thread(lambda v: dtype(v), np.array([x]), dtype=np.float64)[0] == expected
    assert float(dtype(x)) == expected


@pytest.mark.parametrize("dtype", FLOATS)
def test_fma_rounds_once(dtype):
    """(1 + e)**2 - (1 + 2e) is e**2, which a rounded product loses."""
    eps = Fraction(float(ml_dtypes.finfo(dtype).eps))
    a, c = (np.array([float(v)]).astype(dtype) for v in (1 + eps, -1 - 2 * eps))
    assert per_thread(lambda x, z: ck.fma(x, x, z), a, c, dtype=np.float64)[0] == eps**2
    assert per_thread(lambda x, z: x * x + z, a, c, dtype=np.float64)[0] == 0
    assert float(ck.fma(a, a, c)[0]) == eps**2


def test_fma_breaks_a_tie_by_a_far_addend():
    a, b, c = (np.array([v]).astype(ml_dtypes.bfloat16) for v in (1.5, 1 + 2**-7, -(2.0**-100)))
    assert per_thread(lambda x, y, z: ck.fma(x, y, z), a, b, c, dtype=float)[0] == 1.5 + 2**-7


def test_bf16_is_a_number_and_not_its_bits():
    a, b = (np.array(v, ml_dtypes.bfloat16) for v in ([2.5, -5], [2, -2]))
    assert per_thread(lambda x, y: x + y, a, b, dtype=float)[0] == 4.5
    assert per_thread(lambda x, y: x < y, a, b, dtype=bool).tolist() == [False, True]


def test_division_floors_for_constants_and_values_alike():
    assert_as_in_python(lambda t: (t - 50) // 8 * 1000 + (t - 50) % 8 + (t - 50) // -7 * 10)
    assert_as_in_python(lambda t: (t - 50.5) // 4 + (t - 50.5) % -4, np.float32)
    truncated = per_thread(lambda t: ck.div_trunc(t - 50, 8) * 100 + ck.rem_trunc(t - 50, 8))
    assert truncated[[0, 43, 59]].tolist() == [-602, -7, 101]


def test_literals_adapt_and_integers_widen():
    def types(t):
        found = [t + 1, t * 0.5, t / 2, ck.fp16(t) * 2.0, ck.fp16(t) + t, ck.int8(t) + 1]
        found += [t + ck.int64(1), t + ck.uint32(1), (t > 0) + (t > 1), t * np.prod((2, 3))]
        names = [
            "int32",
            "fp32",
            "fp32",
            "fp16",
            "fp16",
            "int8",
            "int64",
            "uint32",
            "int32",
            "int32",
        ]
        return [x.dtype.name for x in found] == names

    assert per_thread(types).all()


def test_a_literal_out_of_range_compares_as_itself():
    assert per_thread(lambda t: (t < 2**31) & (ck.uint32(t) > -1)).all()


def test_hash_constants_wrap():
    expected = (np.arange(96, dtype=np.uint32) * np.uint32(0x9E3779B1)).view(np.int32)
    np.testing.assert_array_equal(per_thread(lambda t: t * 0x9E3779B1 & 0xFFFFFFFF), expected)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_bit_counts(dtype):
    x = np.append(samples(dtype), dtype(0))
    width = x.itemsize * 8
    patterns = [int(v) % 2**width for v in x]
    assert per_thread(lambda v: ck.popcount(v), x).tolist() == [p.bit_count() for p in patterns]
    assert per_thread(lambda v: ck.clz(v), x).tolist() == [width - p.bit_length() for p in patterns]


def test_bit_cast_repacks_vectors():
    x = np.array([0x3C00C000, 0x7C000001], np.uint32)
    high = per_thread(lambda v: ck.bit_cast(ck.ext_vector(ck.fp16, 2), v)[1], x, dtype=np.float16)
    np.testing.assert_array_equal(high, x.view(np.float16)[1::2])


@pytest.mark.parametrize("dtype", [*INTEGERS, *FLOATS, np.bool_])
def test_shuffle_moves_any_type(dtype):
    x = np.random.default_rng(0).integers(0, 2 if dtype is np.bool_ else 100, 64).astype(dtype)
    found = per_thread(lambda v: ck.warp_shuffle_down(v, 5), x, dtype=dtype)
    np.testing.assert_array_equal(found, np.roll(x, -5))


def test_wave_sum_of_lane_ids():
    def total(t):
        v = ck.get_lane_id()
        for stage in ck.static_range(6):
            v += ck.warp_shuffle(v, ck.get_lane_id() ^ (1 << stage))
        return v

    assert per_thread(total, threads=128).tolist() == [2016] * 128


def test_ballot_counts_active_lanes():
    def votes(t):
        return ck.ballot(t % 3 == 0) if t % 2 == 0 else ck.uint64(0)

    found = per_thread(votes, dtype=np.uint64, threads=70)
    assert found[0] == sum(1 << lane for lane in range(0, 64, 6))
    assert found[64] == 1 << 2
