"""`ck.fp8(x)` and its kin in kernels, against ml_dtypes and the ISA's rules."""

import ml_dtypes
import numpy as np
import pytest

import cktile as ck
from tests.cktile_common.lang.elementwise import bits, in_kernel
from tests.support.agreement import same_bits

NATIVE = {ck.fp8_fnuz: "gfx942", ck.bf8_fnuz: "gfx942", ck.fp8_ocp: "gfx950", ck.bf8_ocp: "gfx950"}
CODES = np.arange(256, dtype=np.uint8)
HALVES = np.arange(65536, dtype=np.uint16).view(np.float16)

pytestmark = pytest.mark.filterwarnings("ignore:.* encountered in:RuntimeWarning")
every_format = pytest.mark.parametrize("dtype", NATIVE, ids=str)
# A target without the instructions must give the same results in software.
every_target = pytest.mark.parametrize("on", [f"emulator:gfx{n}" for n in ("942", "950", "90a")])


@every_format
@every_target
def test_all_codes_widen_exactly(dtype, on):
    codes = CODES.view(dtype)
    for wide in (ck.fp32, ck.fp16, ck.bf16):
        expected = codes.astype(np.float32).astype(wide)
        assert same_bits(in_kernel(wide, wide, codes, on=on), expected).all()


def test_four_bytes_read_in_each_flavour():
    codes = np.array([0x38, 0x7E, 0x7F, 0x80], np.uint8)
    for dtype, values in (
        (ck.fp8_ocp, [1, 448, np.nan, -0.0]),
        (ck.fp8_fnuz, [0.5, 224, 240, np.nan]),
    ):
        found = in_kernel(ck.fp32, ck.fp32, codes.view(dtype), on=f"emulator:{NATIVE[dtype]}")
        assert same_bits(found, np.array(values, np.float32)).all()


@every_format
@every_target
@pytest.mark.parametrize("saturate", [False, True])
def test_all_fp16_values_narrow(dtype, on, saturate):
    wide, largest = HALVES.astype(np.float32), float(ml_dtypes.finfo(dtype.dtype).max)
    if saturate:  # CK clamps finite values only.
        wide = np.where(np.isfinite(wide), np.clip(wide, -largest, largest), wide)
    found = in_kernel(lambda x: dtype(x, saturate=saturate), dtype, HALVES, on=on)
    assert same_bits(found, wide.astype(dtype)).all()


def test_the_hardware_judges_overflow_after_rounding_and_the_software_before():
    x = np.array([240, 247.9, 248, np.inf, -1e-9, -247], np.float32)
    hardware = in_kernel(lambda x: ck.fp8(x, saturate=False), ck.fp8_fnuz, x)
    assert bits(hardware).tolist() == [0x7F, 0x7F, 0x80, 0x80, 0x00, 0xFF]
    assert bits(ck.cast_to_f8(x, ck.fp8, clip=False)).tolist() == [0x7F, 0x80, 0x80, 0x80, 0, 0x80]


@every_format
def test_stochastic_rounding_adds_the_top_bits_of_the_word(dtype):
    info, rng = ml_dtypes.finfo(dtype.dtype), np.random.default_rng(0)
    wide = HALVES.astype(np.float32)
    x = wide[np.abs(wide) >= float(info.smallest_normal)]
    words = rng.integers(2**32, size=len(x), dtype=np.uint32)
    dropped = 23 - info.nmant
    expected = ((bits(x) + (words >> 32 - dropped)) >> dropped << dropped).view(np.float32)
    on = f"emulator:{NATIVE[dtype]}"
    found = in_kernel(lambda x, r: dtype(x, rng=r, saturate=False), dtype, x, words, on=on)
    assert same_bits(found, expected.astype(dtype)).all()


@pytest.mark.parametrize("wide", [ck.fp32, ck.fp64, ck.bf16], ids=str)
def test_all_fp16_values_convert(wide):
    assert same_bits(in_kernel(wide, wide, HALVES), HALVES.astype(np.float64).astype(wide)).all()


def beside_every_fp16():
    """Each fp16 value and each tie, with their neighbours in fp32."""
    exact = bits(HALVES[np.isfinite(HALVES)].astype(np.float32))
    values = np.unique(exact).view(np.float32)
    ties = (values + np.nextafter(values.astype(np.float16), np.float16(0))) / 2
    centres = bits(np.concatenate((values, ties, np.float32([65520, -65520, 1e9, np.inf]))))
    return np.concatenate((centres - 1, centres, centres + 1)).view(np.float32)


def test_fp32_narrows_to_the_nearest_fp16():
    x = beside_every_fp16()
    assert same_bits(in_kernel(ck.fp16, ck.fp16, x), x.astype(np.float16)).all()


def test_fp32_narrows_to_fp16_toward_zero():
    x = beside_every_fp16()
    sizes = HALVES[: 0x7C00 + 1]  # In rising order, up to infinity.
    below = sizes[np.searchsorted(sizes.astype(np.float32), np.abs(x), side="right") - 1]
    expected = np.where(np.isnan(x), x, np.copysign(below, x)).astype(np.float16)
    found = in_kernel(lambda x: ck.fp16(x, rounding="toward_zero"), ck.fp16, x)
    assert same_bits(found, expected).all()


def test_floats_become_integers_by_truncating_and_saturating():
    x = np.array([-2.9, 2.9, 3e9, -3e9, np.inf, np.nan], np.float32)
    top = 2**31 - 1
    assert in_kernel(ck.int32, ck.int32, x).tolist() == [-2, 2, top, -top - 1, top, 0]
    assert in_kernel(ck.uint8, ck.uint8, x).tolist() == [0, 2, 255, 0, 255, 0]
