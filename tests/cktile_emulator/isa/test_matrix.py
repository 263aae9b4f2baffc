"""The matrix instructions in compiled code."""

import numpy as np
import pytest

import cktile as ck
from cktile_common.hardware.mfma import find_mfma, mfma_instructions
from cktile_common.hardware.targets import GFX942, GFX950
from tests.cktile_emulator.isa.building import build_source, check_against_objdump, needs_objdump
from tests.support.matrices import (
    CAPTURE_FILES,
    EVERYTHING,
    VECTORS,
    capture_cases,
    is_sampled,
    needs_captures,
    random_case,
    vector_case,
)

SOME = "fp4_bf6", "bf6_fp8", "32x32x64_f8f6f4.fp8_fp4", "gfx950.v_mfma_f32_32x32x16_fp8_bf8"
GFX950_VECTORS = [
    path
    for path in VECTORS
    if path.stem.startswith("gfx950") and (EVERYTHING or path.stem.endswith(SOME))
]
SPARSE = [
    (target, found)
    for target in (GFX942, GFX950)
    for found in mfma_instructions(target).values()
    if found.is_sparse and is_sampled(found.name)
]


@pytest.mark.parametrize("path", GFX950_VECTORS, ids=lambda path: path.stem)
def test_vectors(path):
    case = vector_case(path)
    case.check(case.launched("compiled:gfx950"))


@needs_captures
@pytest.mark.parametrize("stem", CAPTURE_FILES)
def test_captures(stem):
    for case in capture_cases(stem):
        if EVERYTHING or case.fp16_ovfl or stem == "mi300x_underflow":
            case.check(case.launched(f"compiled:{case.target}"))


@pytest.mark.parametrize(("target", "found"), SPARSE, ids=lambda x: x.name)
def test_sparse_instructions_agree_with_the_emulator(target, found):
    case = random_case(target, found, 16)
    d = case.launched(f"compiled:{target}")
    np.testing.assert_array_equal(d.view("u4"), case.emulated().view("u4"))


SOURCE = """
using f4 = vec<f32, 4>;
using i8x = vec<i32, 8>;
#define SCALED(name, a_byte, b_byte)                                                           \\
  KERNEL name(const vec<i32, 4>* a, const vec<i32, 4>* b, f4* c, const i32* x, const i32* y) { \\
    const i8x p = a[THREAD].xyzwxyzw, q = b[THREAD].xyzwxyzw;                                  \\
    c[THREAD] = __builtin_amdgcn_mfma_scale_f32_16x16x128_f8f6f4(                              \\
        p, q, c[THREAD], 4, 4, a_byte, x[THREAD], b_byte, y[THREAD]);                          \\
  }
SCALED(scaled_1_2, 1, 2)
SCALED(scaled_3_0, 3, 0)
#define SPARSE(name, cbsz, abid)                                                        \\
  KERNEL name(const vec<i16, 4>* a, const vec<i16, 8>* b, f4* c, const i32* x) {        \\
    c[THREAD] = __builtin_amdgcn_smfmac_f32_16x16x32_bf16(a[THREAD], b[THREAD], c[THREAD], \\
                                                          x[THREAD], cbsz, abid);       \\
  }
SPARSE(sparse_0_2, 0, 2)
SPARSE(sparse_0_7, 0, 7)
SPARSE(sparse_1_2, 1, 2)
"""


@pytest.fixture(scope="module")
def code():
    return build_source(SOURCE, "gfx950")


def in_byte(values, byte):
    """The low bytes of `values`, moved to that byte of words that are otherwise noise."""
    words = np.random.default_rng(1).integers(0, 256, (64, 4), np.uint8)
    words[:, byte] = values.reshape(64)
    return words.view(np.int32)


@pytest.mark.parametrize(("a_byte", "b_byte"), [(1, 2), (3, 0)])
def test_op_sel_picks_the_byte_of_a_scale(code, a_byte, b_byte):
    case = vector_case(next(path for path in VECTORS if path.stem.endswith("128_f8f6f4.fp4_fp4")))
    a, b, c, x, y = (each[0] for each in case.registers())
    kernel = ck.load_code_object(code)[f"scaled_{a_byte}_{b_byte}"]
    assert not kernel.launch(a, b, c, in_byte(x, a_byte), in_byte(y, b_byte), block=64).findings
    np.testing.assert_array_equal(case.collected(c[None]).view("u4")[0], case.expected[0])


@pytest.mark.parametrize(("cbsz", "abid", "byte"), [(0, 2, 2), (0, 7, 3), (1, 2, 0)])
def test_abid_picks_a_set_of_indices(code, cbsz, abid, byte):
    case = random_case(GFX950, find_mfma("v_smfmac_f32_16x16x32_bf16", GFX950), 1)
    a, b, c, x = (each[0] for each in case.registers())
    ck.load_code_object(code)[f"sparse_{cbsz}_{abid}"].launch(a, b, c, in_byte(x, byte), block=64)
    np.testing.assert_array_equal(case.collected(c[None]).view("u4"), case.emulated().view("u4"))


@needs_objdump
def test_they_read_as_in_objdump(code):
    check_against_objdump(code)
