"""Expressions that clang is known to get wrong, with each compiler. numpy gives the right values.

The numbers are those of SemiAnalysisAI/FuzzX's list.
"""

import os

import numpy as np
import pytest

import cktile as ck
from cktile_common.oracle.random_programs import idiom_programs
from cktile_common.oracle.reference import Reference
from cktile_hip.amd import toolchains
from tests.cktile_hip.codegen.sweep import wrong_seeds
from tests.support.agreement import same_bits
from tests.support.targets import each_target
from tests.support.unguarded import drop_guards


def blend(xp, a, b):  # m037
    product = (a & 255) * (b & 255)
    return product + (product >> 8)


def sign_bytes(xp, a, b):  # m039
    extended = xp.uint32(xp.int32(xp.int8(a * a)))
    return xp.int32(extended >> 24 | extended << 8 & 0xFF0000) | b & -0xFF0100


def shifted_bytes(xp, a, b):  # m041
    shifted = a >> 8
    return (shifted >> 16 & 255) | (a & 0xFF00) | (shifted >> 8 & 0xFF0000) | (a << 24)


def requantise(xp, a, b):
    w, x, y, z = (xp.min(xp.max(x >> 4, 0), 255) for x in (a, b, a + b, a - b))
    return w | x << 8 | y << 16 | z << 24


def bit_logic(xp, a, b):  # m026
    mixed = xp.uint32(a ^ (b + 5))
    larger = xp.max(mixed << 8, mixed)
    return xp.int32((larger ^ mixed) & larger) >> 31


def quotient(xp, a, b):  # m024
    return xp.int32(xp.uint32(a & 0xFFFFFF) // xp.uint32(b & 255 | 1))


def remainder(xp, a, b):  # m045
    even = xp.uint32(a & 0xFFFFFF)
    return xp.int32(even % (even | 1))


def wide_quotient(xp, a, b):
    return xp.int32(xp.uint64(a & 0xFFFFFF) // 11)


def pair_sum(xp, a, b):  # m054
    product = xp.int64(a & 0xFFFFFF) * xp.int64(b & 1023)
    total = (product << 32 | 0xFFFF) + product
    return xp.int32(total >> 32 ^ total)


def carry(xp, a, b):  # m101
    total = xp.uint32(a) + xp.uint32(b)
    following = total + xp.uint32(a < b)
    return xp.int32(following) ^ xp.int32(following < total)


def borrow(xp, a, b):
    rest = xp.uint32(a) - xp.uint32(b)
    following = rest - xp.uint32(a < b)
    return xp.int32(following) ^ xp.int32(rest < following)


def choose(xp, a, b):  # m092
    return xp.where((a < 2.75) | (a > 2.75), b, 2.75)


def negate(xp, a, b):  # m106
    return (0.0 - a) * b


def negate_and_add(xp, a, b):
    return (-a + 0.0) * b


class Numpy:
    int8, int32, uint32, int64, uint64 = np.int8, np.int32, np.uint32, np.int64, np.uint64
    min, max, where = np.minimum, np.maximum, staticmethod(np.where)


INTEGERS = np.random.default_rng(0).integers(-(2**31), 2**31, (2, 256), np.int32)
INTEGERS[:, :3] = [[200, 11909314, 0xFFFFFE], [100, 11, 1]]
INTEGERS[:, 128:] >>= 18
FLOATS = np.resize(np.float32([np.nan, 0.0, -0.0, 2.75, 1.0]), (2, 256))
ON_INTEGERS = (blend, sign_bytes, shifted_bytes, requantise, bit_logic, quotient, remainder)
ON_INTEGERS += (wide_quotient, pair_sum, carry, borrow)
ON_FLOATS = (choose, negate, negate_and_add)


@ck.kernel(block_size=256)
def each(inputs: ck.Tensor, out: ck.Tensor, *, cases):
    t = ck.get_thread_id()
    for row, case in enumerate(cases):
        out[row, t] = case(ck, inputs[0, t], inputs[1, t])


@pytest.mark.parametrize(
    ("compiler", "target"),
    [
        *(("zig", target) for target in ("gfx90a", "gfx942", "gfx950")),
        ("clang", "gfx950"),
        ("hiprtc", "gfx942"),
    ],
)
def test_known_miscompiles(compiler, target, monkeypatch):
    if compiler == "hiprtc" and (rocm := os.environ.get("CKTILE_TEST_ROCM")):
        monkeypatch.setenv("ROCM_PATH", rocm)
    if not toolchains.FINDERS[compiler]():
        pytest.skip(f"needs {compiler}: {toolchains.HOW_TO_GET[compiler]}")
    monkeypatch.setenv(toolchains.COMPILER_VARIABLE, compiler)
    assert not wrong_cases(target)


def test_the_guards_are_what_makes_them_right(monkeypatch):
    drop_guards(monkeypatch)
    never_seen = {"wide_quotient", "carry", "borrow"}
    assert {case.__name__ for case in (*ON_INTEGERS, *ON_FLOATS)} - never_seen == {
        *wrong_cases("gfx950")
    }


@pytest.mark.parametrize(
    ("case", "instruction"),
    [(blend, "v_dot4_u32_u8"), (shifted_bytes, "v_perm_b32"), (negate, "v_mul_f32")],
)
def test_the_crosscheck_blames_the_compiler(case, instruction, monkeypatch):
    drop_guards(monkeypatch)
    inputs = FLOATS if case in ON_FLOATS else INTEGERS
    call = each.bind(inputs, np.zeros((1, 256), inputs.dtype), cases=[case])
    result = ck.crosscheck(call, "emulator:gfx950", "compiled:gfx950")
    assert "the compiler is the suspect (zig" in str(result) and instruction in str(result)
    assert result.divergence.instructions[-1].startswith(instruction)
    assert result.divergence.locations[0].function == case.__name__


def wrong_cases(target):
    wrong = []
    for inputs, cases in ((INTEGERS, ON_INTEGERS), (FLOATS, ON_FLOATS)):
        out = np.zeros((len(cases), 256), inputs.dtype)
        each.launch(inputs, out, cases=cases, on=f"compiled:{target}")
        for case, found in zip(cases, out, strict=True):
            if not same_bits(found, case(Numpy, *inputs)).all():
                wrong.append(case.__name__)
    return wrong


@each_target
def test_idiomatic_programs(target):
    assert not wrong_seeds(range(250, 300), target)


def test_a_wide_or_with_a_half_of_ones(monkeypatch):
    """The one program in which the sweep found m031."""
    assert not wrong_seeds([20869], "gfx942")
    drop_guards(monkeypatch)
    assert wrong_seeds([20869], "gfx942")


def test_a_program_is_the_same_in_any_company():
    together, alone = idiom_programs(range(20)), idiom_programs([12])
    for launch in (together, alone):
        Reference().execute(launch)
    (name,) = (name for name in alone.tensors if name.startswith("out_"))
    assert alone.tensors[name].any()
    assert same_bits(together.tensors[name][12], alone.tensors[name][0]).all()
