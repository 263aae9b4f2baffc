import ml_dtypes
import numpy as np
import pytest

from cktile_common.hardware import dtypes as dt
from cktile_emulator.native import f32
from cktile_emulator.numerics.casts import narrow, narrow_stochastic, widen
from tests.cktile_emulator.numerics.lanewise import lanewise

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
NARROW = (dt.fp16, dt.bf16, *dt.FLOAT8S)
# Every sign, exponent and leading fraction, at and around each place where a tie can fall.
FLOATS = (
    (np.arange(2**19, dtype=np.uint32)[:, None] << 13 | np.uint32([0, 1, 0x1000, 0x1001, 0x1FFF]))
    .ravel()
    .view(np.float32)
)


def decoded(codes, dtype):
    return codes.astype(f"u{dtype.itemsize}").view(dtype.dtype).astype(np.float32)


def assert_same(actual, expected):
    nan = np.isnan(expected)
    np.testing.assert_array_equal(np.isnan(actual), nan)
    np.testing.assert_array_equal(actual[~nan].view("u4"), expected[~nan].view("u4"))


@pytest.mark.parametrize("dtype", NARROW, ids=str)
def test_widen_every_code(dtype):
    codes = np.arange(2**dtype.bits, dtype=np.uint32)
    wide = lanewise(lambda x, _: widen(x, dtype), codes | 0xABCD0000)
    assert_same(wide.view("f4"), decoded(codes, dtype))


@pytest.mark.parametrize("saturate", [False, True])
@pytest.mark.parametrize("dtype", NARROW, ids=str)
def test_narrow_matches_ml_dtypes(dtype, saturate):
    codes = lanewise(lambda x, _: narrow(x.view(f32), dtype, saturate=saturate), FLOATS)
    largest = float(ml_dtypes.finfo(dtype.dtype).max)
    clipped = saturate & (np.isfinite(FLOATS) | dtype.is_float8)
    expected = np.where(clipped, FLOATS.clip(-largest, largest), FLOATS).astype(dtype.dtype)
    assert codes.max() < 2**dtype.bits
    assert_same(decoded(codes, dtype), expected.astype(np.float32))


def test_fp16_toward_zero():
    codes = lanewise(lambda x, _: narrow(x.view(f32), dt.fp16, rounding="toward_zero"), FLOATS)
    sizes = decoded(np.arange(0x7C01), dt.fp16)
    below = np.copysign(sizes[np.searchsorted(sizes, abs(FLOATS), "right") - 1], FLOATS)
    assert_same(decoded(codes, dt.fp16), np.where(np.isnan(FLOATS), FLOATS, below))


@pytest.mark.parametrize("dtype", dt.FLOAT8S, ids=str)
def test_stochastic_rounding_adds_a_fraction_of_the_last_place(dtype):
    values = FLOATS[::7].copy()
    random = np.random.default_rng(0).integers(0, 2**32, len(values), np.uint32)
    codes = lanewise(lambda x, r: narrow_stochastic(x.view(f32), r, dtype), values, random)
    info = ml_dtypes.finfo(dtype.dtype)
    size = abs(values).astype(np.float64)
    place = 2.0 ** (np.maximum(np.frexp(size)[1] - 1, info.minexp) - info.nmant)
    rounded = np.floor(size / place + random / 2**32) * place * (size >= place / 2)
    assert_same(
        decoded(codes, dtype), np.copysign(rounded, values).astype(dtype.dtype).astype("f4")
    )
