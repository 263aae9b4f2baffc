"""All 49 `v_cvt_scalef32_*`, through clang's builtins, against ml_dtypes.

The types and counts here are read from the builtins' names, not from the emulator's table.
"""

import functools

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import cktile as ck
from cktile_common.hardware.packing import pack_codes, unpack_codes
from cktile_emulator.isa.decoding.opcodes.scaled_conversions import CONVERSIONS
from tests.cktile_emulator.isa.building import build_source, check_against_objdump, needs_objdump
from tests.support.matrices import EVERYTHING

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
WIDE = {"f32": ck.fp32, "f16": ck.fp16, "bf16": ck.bf16}
SMALL = {"fp8": ck.fp8_ocp, "bf8": ck.bf8_ocp, "fp6": ck.fp6, "bf6": ck.bf6, "fp4": ck.fp4}
NAMES = [name.removeprefix("v_cvt_scalef32_") for name in CONVERSIONS]
TESTED = NAMES if EVERYTHING else NAMES[::2]
THREADS, WORDS, OLD = 1024, 32, 0xA5C3E781
FP16_OVFL, SUBNORMAL_BITS = 1 << 23, 0xF0


class Form:
    def __init__(self, name):
        self.name = name
        *self.prefixes, result, source = name.split("_")
        self.narrows, self.is_stochastic = result in SMALL, "sr" in self.prefixes
        self.wide, self.small = (source, result) if self.narrows else (result, source)
        self.count = {"pk": 2, "pk32": 32, "2xpk16": 32}.get(("", *self.prefixes)[-1], 1)
        self.small_bits = self.count * SMALL[self.small].bits
        self.place = {8: 2, 16: 1}.get(self.small_bits, 0)
        """The byte or half of the small side that the test selects."""

    def call(self):
        element = self.wide.replace("bf16", "__bf16")
        wide = element if self.count == 1 else f"vec<{element}, {self.count}>"
        if self.narrows:
            arguments = [f"as<{wide}>(in)"]
            if self.wide == "f32" and not self.is_stochastic:
                part = "f32" if self.count == 2 else "vec<f32, 16>"
                arguments = [f"as<{part}>(in)", f"as<{part}>(in + {self.count // 2})"]
            if self.count < 32:
                old = "vec<i16, 2>" if self.small_bits == 16 else "u32"
                arguments.insert(0, f"as<{old}>(out)")
        else:
            arguments = ["as<vec<u32, 6>>(in)" if self.count == 32 else "*in"]
        arguments += ["seed"] * self.is_stochastic + ["scale"] + [self.place] * (self.count < 32)
        if self.name in ("f16_fp8", "f16_bf8"):
            arguments = ["as<vec<f16, 2>>(out)", *arguments, "true"]
        return f"__builtin_amdgcn_cvt_scalef32_{self.name}({', '.join(map(str, arguments))})"


@functools.cache
def code():
    source = "template <class T> DEVICE T as(const u32* p) { return *(const T*)p; }\n"
    for name in NAMES:
        source += f"""KERNEL convert_{name}(
                const u32* x, u32* y, const f32* scales, const u32* seeds, u32 mode) {{
            const u32* in = x + {WORDS} * INDEX;
            u32* out = y + {WORDS} * INDEX;
            f32 scale = scales[INDEX];
            const u32 seed = seeds[INDEX];
            asm volatile("s_setreg_b32 hwreg(HW_REG_MODE), %1\\ns_nop 2" : "+v"(scale) : "s"(mode));
            auto result = {Form(name).call()};
            *(decltype(result)*)out = result;
        }}\n"""
    return build_source(source, "gfx950")


@functools.cache
def kernels():
    return ck.load_code_object(code())


def convert(form, data, exponents, seeds=0, flipped_mode_bits=0):
    """`data` is [thread, byte]. Gives the same of the result, with what was there before."""
    x, y = np.zeros((THREADS, WORDS), np.uint32), np.full((THREADS, WORDS), OLD, np.uint32)
    x.view(np.uint8)[:, : data.shape[1]] = data
    # Neither a scale's sign nor its fraction counts.
    noise = np.random.default_rng(2).integers(0, 1 << 32, THREADS, np.uint32) & 0x807FFFFF
    scales = (noise | (np.uint32(exponents) << 23)).view(np.float32)
    arguments = x, y, scales, np.zeros(THREADS, np.uint32) + seeds
    mode = np.uint32(0x3F0 ^ flipped_mode_bits)
    on = ck.CompiledEmulator("gfx950", checks=False)  # Most of y is left unwritten.
    run = kernels()[f"convert_{form.name}"].launch(
        *arguments, mode, grid=THREADS // 256, block=256, on=on
    )
    assert run.evidence[f"v_cvt_scalef32_{form.name}"] == "model"
    return y.view(np.uint8)


def narrow(form, values, exponents, **options):
    """The codes, [thread, element]."""
    given = np.broadcast_to(values, (THREADS, form.count)).astype(WIDE[form.wide].dtype)
    if "2xpk16" in form.prefixes:
        given = np.hstack([given[:, 0::2], given[:, 1::2]])
    result = convert(form, np.ascontiguousarray(given).view(np.uint8), exponents, **options)
    size = form.small_bits // 8
    written = np.arange(size) + form.place * size
    # For sr_pk_fp4, clang 22 does not put the old value into the register that is written.
    if size < 4 and not form.name.startswith("sr_pk_fp4"):
        before = np.array([OLD], np.uint32).view(np.uint8)
        assert (np.delete(result[:, :4], written, 1) == np.delete(before, written)).all()
    return unpack_codes(result[:, written], SMALL[form.small].bits, form.count)


def in_range(form, random, spread):
    """Values of the wide type, the exponents of their scales, and the quotients."""
    limits, exponents = (
        SMALL[form.small].finfo,
        random.integers(127 - spread, 127 + spread, THREADS),
    )
    shape, scales = (THREADS, form.count), 2.0 ** (exponents[:, None] - 127)
    sizes = 2.0 ** random.uniform(
        limits.minexp - limits.nmant - 3, np.log2(float(limits.max)), shape
    )
    sizes[::2] = sizes[::2].astype(ml_dtypes.bfloat16)  # Few bits make for many ties.
    sizes = np.minimum(sizes, float(limits.max))
    values = (random.choice([-1, 1], shape) * sizes * scales).astype(WIDE[form.wide].dtype)
    return values, exponents, values.astype(np.float64) / scales


def test_there_are_49():
    assert len(set(NAMES)) == 49


@needs_objdump
def test_they_read_as_in_objdump():
    check_against_objdump(code())


@pytest.mark.parametrize("name", [name for name in TESTED if not Form(name).narrows])
def test_widening_multiplies(name):
    form, random = Form(name), np.random.default_rng(0)
    small, wide = SMALL[form.small], WIDE[form.wide]
    codes = random.integers(0, 1 << small.bits, (THREADS, form.count), np.uint8)
    exponents = np.concatenate([np.arange(256), random.integers(110, 140, THREADS - 256)])
    packed = pack_codes(codes, small.bits)
    lead = random.integers(0, 256, (THREADS, form.place * packed.shape[1]), np.uint8)
    result = convert(form, np.hstack([lead, packed]), exponents).view(wide.dtype)
    if name in ("f16_fp8", "f16_bf8"):  # The test writes the high half.
        assert (result[:, 0].view(np.uint16) == (OLD & 0xFFFF)).all()
        result = result[:, 1:]
    scales = exponents.astype(np.uint8).view(ck.e8m0.dtype).astype(np.float64)[:, None]
    expected = (codes.view(small.dtype).astype(np.float64) * scales).astype(wide.dtype)
    found, expected = result[:, : form.count].astype("f4"), expected.astype("f4")
    assert_array_equal(found, expected)
    assert_array_equal(np.signbit(found)[found == 0], np.signbit(expected)[found == 0])


@pytest.mark.parametrize("name", [name for name in TESTED if Form(name).narrows])
def test_narrowing_divides_and_rounds(name):
    form, random = Form(name), np.random.default_rng(0)
    small, seeds = SMALL[form.small], random.integers(0, 1 << 32, THREADS, np.uint32)
    values, exponents, exact = in_range(form, random, 1 if form.wide == "f16" else 90)
    if form.is_stochastic:
        words = [seeds]
        while len(words) < form.count:
            words.append((words[-1] << 1) ^ np.where(words[-1] >> 31, 197, 0).astype(np.uint32))
        limits, dropped = small.finfo, 23 - small.finfo.nmant
        unit = 2.0 ** (np.maximum(np.frexp(exact)[1] - 1, limits.minexp) - limits.nmant)
        noise = (np.stack(words, 1) >> (32 - dropped)) / 2.0**dropped
        exact = np.copysign(np.floor(abs(exact) / unit + noise) * unit, exact)
    codes = narrow(form, values, exponents, seeds=seeds)
    assert_array_equal(codes, exact.astype(small.dtype).view(np.uint8))


@pytest.mark.parametrize(
    ("name", "value", "exponent", "mode", "code"),
    [
        ("pk_fp4_f32", -1e9, 127, 0, 0xF),
        ("pk_fp4_f32", np.inf, 127, 0, 0x7),
        ("pk_fp4_f32", np.nan, 127, 0, 0x7),
        ("pk_fp4_f32", -0.0, 255, 0, 0xF),
        ("pk_fp4_f32", 2.0**-127, 0, 0, 0x2),
        ("pk_fp4_f32", 2.0**-127, 0, SUBNORMAL_BITS, 0x0),
        ("pk_fp4_f32", -(2.0**127), 254, 0, 0xA),
        ("pk_fp8_f32", -465, 127, 0, 0xFF),
        ("pk_fp8_f32", 464, 127, 0, 0x7E),
        ("pk_fp8_f32", 465, 127, FP16_OVFL, 0x7E),
        ("pk_fp8_f32", np.nan, 127, FP16_OVFL, 0xFF),
        ("pk_fp8_f32", 1, 255, 0, 0xFF),
        ("pk_bf8_f16", 60000, 126, 0, 0x7C),
        ("pk_bf8_f16", -60000, 126, FP16_OVFL, 0xFB),
        ("pk_bf8_f16", np.nan, 127, 0, 0xFE),
    ],
)
def test_edges(name, value, exponent, mode, code):
    assert (narrow(Form(name), value, exponent, flipped_mode_bits=mode) == code).all()


@pytest.mark.parametrize(("byte", "kinds"), [(0, ["uninitialized"]), (1, [])])
def test_an_unwritten_value_is_followed_byte_by_byte(byte, kinds):
    source = f"""KERNEL half_written(f32* out) {{
        volatile SHARED f32 cells[64];
        auto packed = __builtin_amdgcn_cvt_scalef32_pk_fp4_f32(0, cells[THREAD], 1.0f, 1.0f, 0);
        packed = __builtin_amdgcn_cvt_scalef32_pk_fp4_f32(packed, 2.0f, 1.0f, 1.0f, 1);
        out[THREAD] = __builtin_amdgcn_cvt_scalef32_pk_f32_fp4(packed, 1.0f, {byte})[0];
    }}"""
    kernel = ck.load_code_object(build_source(source, "gfx950"))["half_written"]
    on = ck.CompiledEmulator("gfx950", on_error="collect")
    assert [f.kind for f in kernel.launch(np.zeros(64, "f4"), block=64, on=on).findings] == kinds
