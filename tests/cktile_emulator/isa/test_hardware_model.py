"""Behaviour that others have measured, or that LLVM counts on. The manual has the sources."""

import numpy as np
import pytest

import cktile as ck
from tests.cktile_emulator.isa.assembly import assemble, bits, needs_assembler, run

pytestmark = needs_assembler


@pytest.mark.parametrize(
    ("target", "product"), [("gfx90a", 0), ("gfx942", 2**-5), ("gfx950", 2**-5)]
)
def test_only_gfx90a_flushes_fp16_in_a_dot_product(target, product):
    halves = bits(2.0**-15, np.float16), bits(1024, np.float16)
    found = run("v_dot2_f32_f16 v3, v1, v2, v3; v_dot2c_f32_f16 v4, v1, v2", *halves, target=target)
    assert found.v[3][0] == found.v[4][0] == bits(product)


@pytest.mark.parametrize(("addend", "result"), [(1, 7 * 2.0**-64), (2, 8 * 2.0**64)])
def test_the_last_step_of_a_division_scales_as_its_addend_says(addend, result):
    text = "s_mov_b64 vcc, -1; v_div_fmas_f32 v4, v1, v2, v3"
    assert run(text, bits(2), bits(3), bits(addend)).v[4][0] == bits(result)


@pytest.mark.parametrize(
    ("numerator", "denominator", "scaled", "flag"),
    [
        (1, 4, 1, 0),
        (1, 0, np.nan, 1),
        (0, 1, np.nan, 1),
        (2.0**-126, 1, 2.0**-62, 1),
        (1, 2.0**127, 1, 1),
    ],
)
def test_the_first_step_of_a_division(numerator, denominator, scaled, flag):
    text = "v_div_scale_f32 v3, vcc, v1, v2, v1; s_nop 4; v_cndmask_b32 v4, 0, 1, vcc"
    found = run(text, bits(numerator), bits(denominator))
    np.testing.assert_equal((found.v[3].copy().view(np.float32)[0], found.v[4][0]), (scaled, flag))


@ck.kernel(block_size=1)
def add_atomically(x: ck.Tensor, terms: ck.Tensor):
    for index in range(x.lengths[0]):
        x.data.atomic_add(index, terms[index])


@pytest.mark.parametrize("on", ["emulator", "compiled"])
def test_an_atomic_add_flushes_its_inputs_and_keeps_its_sum(on):
    x, terms = np.array([[0x00800001, 1], [0x80800000, 1]], np.uint32)
    add_atomically.launch(x.view(np.float32), terms.view(np.float32), on=on)
    assert x.tolist() == [1, 0]


def test_a_kernel_with_preloaded_arguments_starts_256_bytes_in():
    body = "s_trap 2; .p2align 8; v_mov_b32 v1, 7; global_store_dword v0, v1, s[2:3]"
    image = assemble(body, directives=".amdhsa_user_sgpr_kernarg_preload_length 2")
    x = np.zeros(1, np.int32)
    ck.load_code_object(image)["k"].launch(x, None, block=1)
    assert x == 7


@pytest.mark.parametrize(
    ("features", "low", "high"),
    [
        ("+sramecc", 0x5678, 0x5678 << 16),
        ("", 0x5678, 0x5678 << 16),
        ("-sramecc", 0xAAAA5678, 0x5678BBBB),
    ],
)
def test_without_ecc_a_load_of_16_bits_keeps_the_other_half(features, low, high):
    text = "global_load_short_d16 v1, v0, s[8:9]; global_load_short_d16_hi v2, v0, s[8:9]"
    memory, before = np.array([0x12345678], np.uint32), 0xAAAABBBB
    found = run(text, before, before, target="gfx90a", features=features, memory=memory, block=1)
    assert (found.v[1][0], found.v[2][0]) == (low, high)
