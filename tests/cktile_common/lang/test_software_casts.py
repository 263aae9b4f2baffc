"""CK's software casts against the tables that the real CK computed."""

import numpy as np
import pytest

import cktile as ck
from tests.cktile_common.lang.elementwise import bits, in_kernel, on_host
from tests.support.paths import DATA

TABLES = dict(np.load(DATA / "ck" / "casts.npz"))
FORMATS = {
    "e4m3fnuz": ck.fp8_fnuz,
    "e5m2fnuz": ck.bf8_fnuz,
    "e4m3ocp": ck.fp8_ocp,
    "e5m2ocp": ck.bf8_ocp,
}
WIDE = {"f32": np.float32, "f16": np.float16}
ENCODED = {
    ("f32", "rne"): (TABLES["f32_in"],),
    ("f32", "sr"): (TABLES["f32_in"], TABLES["f32_rng"]),
    ("f16", "rne"): (np.arange(65536, dtype=np.uint16),),
    ("f16", "sr"): (TABLES["f16_sr_in"], TABLES["f16_rng"]),
}

anywhere = pytest.mark.parametrize("apply", [on_host, in_kernel])
every_format = pytest.mark.parametrize("name", FORMATS)
clipped_or_not = pytest.mark.parametrize("clip", ["clip", "noclip"])


@anywhere
@every_format
@clipped_or_not
@pytest.mark.parametrize(("source", "rounding"), ENCODED)
def test_encoding(apply, name, clip, source, rounding):
    def encode(x, rng=None):
        return ck.cast_to_f8(x, FORMATS[name], clip=clip == "clip", rng=rng)

    x, *rng = ENCODED[source, rounding]
    found = apply(encode, FORMATS[name], x.view(WIDE[source]), *rng)
    np.testing.assert_array_equal(bits(found), TABLES[f"{source}_to_{name}_{clip}_{rounding}"])


@anywhere
@every_format
@clipped_or_not
@pytest.mark.parametrize("result", WIDE)
def test_decoding(apply, name, clip, result):
    def decode(x):
        return ck.cast_from_f8(x, FORMATS[name], clip=clip == "clip", out_dtype=WIDE[result])

    codes = np.arange(256, dtype=np.uint8)
    for given in (codes, codes.view(FORMATS[name])):
        found = apply(decode, WIDE[result], given)
        np.testing.assert_array_equal(bits(found), TABLES[f"{name}_to_{result}_{clip}"])


@anywhere
@pytest.mark.parametrize("source", WIDE)
def test_the_random_word(apply, source):
    x = TABLES[f"prand_{source}_in"].view(WIDE[source])
    for seed, expected in zip(TABLES["prand_seeds"], TABLES[f"prand_{source}"], strict=True):
        found = apply(
            lambda i, x, s=seed: ck.prand_generator(i, x, s), ck.uint32, TABLES["prand_id"], x
        )
        np.testing.assert_array_equal(found, expected)


@anywhere
@pytest.mark.parametrize("mode", ["standard", "truncate_with_nan", "truncate"])
def test_bf16_modes_that_have_a_table(apply, mode):
    found = apply(lambda x: ck.bf16(x, rounding=mode), ck.bf16, TABLES["bf16_in"].view(np.float32))
    np.testing.assert_array_equal(bits(found), TABLES[f"bf16_{mode}"])


@anywhere
@pytest.mark.parametrize("mode", ["standard_asm", "rta_asm"])
def test_bf16_modes_written_in_assembly(apply, mode):
    patterns = TABLES["bf16_in"]
    expected = TABLES["bf16_standard"].copy()
    ties = patterns & 0xFFFF == 0x8000
    assert ties.any()
    if mode == "rta_asm":
        expected[ties] = TABLES["bf16_truncate"][ties] + 1
    expected[np.isnan(patterns.view(np.float32))] = 0x7FFF
    found = apply(lambda x: ck.bf16(x, rounding=mode), ck.bf16, patterns.view(np.float32))
    np.testing.assert_array_equal(bits(found), expected)


@anywhere
def test_rounding_to_bf16_against_truncating(apply):
    x = np.array([0x3F80C000], np.uint32).view(np.float32)
    assert bits(apply(ck.bf16, ck.bf16, x)) == 0x3F81
    assert bits(apply(lambda x: ck.bf16(x, rounding="truncate"), ck.bf16, x)) == 0x3F80


def test_plain_numbers_lists_and_strided_arrays():
    assert float(ck.cast_to_f8(1000.0, ck.fp8_ocp)) == 448
    assert float(ck.cast_to_f8(1.0625, ck.fp8_ocp, rng=2**19)) == 1.125
    assert ck.cast_from_f8(0x38, ck.fp8_fnuz) == 0.5
    assert ck.cast_from_f8([0x38, 0xFE], ck.fp8_ocp).tolist() == [1, -448]
    x = np.arange(12, dtype=np.float32).reshape(3, 4).T[::2]
    assert (ck.cast_from_f8(ck.cast_to_f8(x, ck.fp8), ck.fp8) == x).all()
    assert ck.prand_generator(-1, 0.0, 0) == (0x13371337 ^ -229791) % 2**32


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ck.cast_to_f8(1.0, ck.fp16), "names the 8-bit type"),
        (lambda: ck.cast_from_f8(np.ones(1, ck.fp8_ocp), ck.fp8_fnuz), "fp8_ocp.*fp8_fnuz"),
        (lambda: ck.cast_from_f8(256, ck.fp8), "has 8 bits"),
        (lambda: ck.cast_from_f8(1, ck.fp8, out_dtype=ck.bf16), "fp32 or fp16"),
        (lambda: ck.bf16(1.0, rounding="up"), "truncate_with_nan"),
    ],
)
def test_misuse_is_explained(call, message):
    with pytest.raises(ck.KernelError, match=message):
        call()
