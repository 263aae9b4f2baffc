import numpy as np
import pytest

import cktile as ck
from cktile_common.hardware.mfma import mfma_instructions
from cktile_common.hardware.targets import as_target
from cktile_common.tile.warp_gemm_dispatch import WARP_TILES
from tests.support.tile_kernels import assert_same_bits, random_values, tile_result
from tests.support.tile_tables import arrays, distribution, name_of, table

CASES = table("warp_gemms")["cases"]
TYPES = dict(
    f16=ck.fp16, bf16=ck.bf16, f32=ck.fp32, fp8=ck.fp8, bf8=ck.bf8, i8=ck.int8, i32=ck.int32
)


def dispatch(case):
    return ck.WarpGemmDispatcher(
        *(TYPES[case[f"{x}_type"]] for x in "abc"),
        *(case[f"k{x}"] for x in "MNK"),
        case["transpose_c"],
        case["swizzle"],
        swizzle_factor=4 if case["name"].endswith("_sw4") else 2,
        target=case["arch"],
    )


def builtin_of(case, issue):
    """CK's instruction, or where CK decodes its operands in each other's format, the right one."""
    if not case["formats_swapped"]:
        return issue["builtin"]
    stem, first, second = issue["builtin"].rsplit("_", 2)
    return f"{stem}_{second}_{first}"


def run(warp_gemm, a, b, c, target):
    layouts = warp_gemm.c_distribution, warp_gemm.a_distribution, warp_gemm.b_distribution
    return tile_result(warp_gemm, *zip((c, a, b), layouts, strict=True), on=f"emulator:{target}")


@pytest.mark.parametrize("case", CASES, ids=name_of)
def test_layouts_and_instructions_match_ck(case):
    warp_gemm = dispatch(case)
    for x in "abc":
        found = getattr(warp_gemm, f"{x}_distribution")
        assert found == distribution(case[x])
        expected = arrays("warp_gemms")[f"{case['name']}.{x}"]
        np.testing.assert_array_equal(found.coordinates()[0], expected)
    assert warp_gemm.kKPerThread == case["kKPerThread"]
    assert warp_gemm.num_access == case["num_access"]
    builtins = [builtin_of(case, issue) for issue in case["issues"]]
    assert [warp_gemm.instruction.builtin] * warp_gemm.num_access == builtins


def chain_of_issues(case, matrices):
    """C after CK's recorded issues, from CK's register tables and the instructions' layouts."""
    places = {x: arrays("warp_gemms")[f"{case['name']}.{x}"].transpose(2, 0, 1) for x in "abc"}
    held = {x: matrices[x][tuple(places[x])] for x in "abc"}
    by_builtin = {i.builtin: i for i in mfma_instructions(as_target(case["arch"])).values()}
    for issue in case["issues"]:
        instruction = by_builtin[builtin_of(case, issue)]
        sources = [held[s["operand"]][:, s["slots"]] for s in (issue["src0"], issue["src1"])]
        operands = []
        for x, values in zip("abc", (*sources, held["c"]), strict=True):
            layout = instruction.layout(x)
            operands.append(np.zeros(layout.max((0, 1)) + 1, values.dtype))
            operands[-1][tuple(layout.transpose(2, 0, 1))] = values
        result = ck.emulate_mfma(instruction.name, *operands, target=case["arch"])
        held["c"] = result[tuple(instruction.layout("c").transpose(2, 0, 1))]
    c = np.zeros_like(matrices["c"])
    c[tuple(places["c"])] = held["c"]
    return c


def operands_of(warp_gemm):
    m, n, k = warp_gemm.kM, warp_gemm.kN, warp_gemm.kK
    return dict(
        a=random_values((m, k), warp_gemm.a_dtype, 1),
        b=random_values((n, k), warp_gemm.b_dtype, 2),
        c=random_values((m, n), warp_gemm.c_dtype, 3),
    )


@pytest.mark.parametrize("case", CASES, ids=name_of)
def test_result_is_the_chain_of_issues_in_every_bit(case):
    warp_gemm = dispatch(case)
    matrices = operands_of(warp_gemm)
    found = run(warp_gemm, **matrices, target=case["arch"])
    assert_same_bits(found, chain_of_issues(case, matrices))
    a, b, c = (matrices[x].astype(float) for x in "abc")
    np.testing.assert_allclose(found, c + a @ b.T, atol=1e-2)


@pytest.mark.parametrize("target", ["gfx90a", "gfx942", "gfx950"])
@pytest.mark.parametrize("dtype", [ck.bf16, ck.fp8, ck.int8, ck.fp32, ck.fp64], ids=str)
def test_every_shape_multiplies_on_every_target(target, dtype):
    c_dtype = {ck.int8: ck.int32, ck.fp64: ck.fp64}.get(dtype, ck.fp32)
    for number, shape in enumerate(WARP_TILES[8 * dtype.dtype.itemsize]):
        transposed, swizzled = number % 2 == 0, number == 1 and dtype is not ck.fp64
        warp_gemm = ck.WarpGemmDispatcher(
            dtype, dtype, c_dtype, *shape, transposed, swizzled, target=target
        )
        matrices = operands_of(warp_gemm)
        a, b, c = (matrices[x].astype(float) for x in "abc")
        # gfx950 keeps only 13 bits below the largest of eight such products.
        is_coarse = warp_gemm.instruction.arithmetic == "aligned_chunks"
        error = abs(run(warp_gemm, **matrices, target=target) - (c + a @ b.T))
        assert (error <= 1e-2 + is_coarse * 2.0**-10 * (abs(a) @ abs(b.T))).all()


def test_an_untransposed_swizzle_keeps_the_short_instruction_on_gfx950():
    warp_gemm = ck.WarpGemmDispatcher(
        ck.fp16, ck.fp16, ck.fp32, 32, 32, 16, False, True, target="gfx950"
    )
    assert (warp_gemm.instruction.k, warp_gemm.num_access) == (8, 2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((ck.fp16, ck.fp16, ck.fp32, 32, 32, 12), "no 32x32x12 .* 32x32x8, .*16x16x32, 4x64x16"),
        ((ck.fp16, ck.bf16, ck.fp32, 32, 32, 8), "fp16 times bf16"),
        ((ck.fp16, ck.fp16, ck.fp16, 32, 32, 8), "accumulate in fp32"),
        ((ck.fp8_ocp, ck.fp8, ck.fp32, 32, 32, 16), "fp8_fnuz.*not fp8_ocp"),
        ((ck.fp16, ck.fp16, ck.fp32, 16, 16, 16, False, True), "swizzle_a needs a 32x32"),
    ],
)
def test_refusals(arguments, message):
    with pytest.raises(ck.KernelError, match=message):
        ck.WarpGemmMfmaDispatcher(*arguments)


@pytest.mark.parametrize(
    ("target", "a", "b", "c", "expected"),
    [
        ("gfx942", 1, 1, 2**24, 16_777_224),
        ("gfx942", 2**-20, 128, 0, 2**-10),
        ("gfx90a", 2**-20, 128, 0, 0),
    ],
)
def test_rounding_and_flushing_are_the_targets(target, a, b, c, expected):
    warp_gemm = ck.WarpGemmDispatcher(ck.fp16, ck.fp16, ck.fp32, 32, 32, 8, target=target)
    a, b = np.full((32, 8), a, np.float16), np.full((32, 8), b, np.float16)
    assert (run(warp_gemm, a, b, np.full((32, 32), c, np.float32), target) == expected).all()
