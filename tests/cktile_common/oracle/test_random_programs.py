"""The emulator after the passes against the reference evaluator before them."""

import dataclasses

import pytest

import cktile as ck
from cktile_common.ir.passes import optimize
from cktile_common.ir.printer import format_kernel
from cktile_common.oracle.random_programs import edge_cases, edge_program, random_program, shrink
from cktile_common.oracle.reference import Reference
from tests.support.agreement import differences, tensors_after
from tests.support.matrices import is_sampled
from tests.support.seeds import seeds

TARGETS = ("gfx942", "gfx950", "gfx90a")
EDGE_CASES = [("gfx942", case) for case in edge_cases("gfx942") if is_sampled(case)]
EDGE_CASES += [
    ("gfx950", case)
    for case in (
        "cast",
        "cast_stochastic",
        "buffer_atomic",
        "buffer_load_lds",
        "lds_load_transpose",
        "v_mfma_scale_f32_16x16x128_f8f6f4",
    )
]
EDGE_CASES.remove(("gfx942", "lds_load_transpose"))


def disagreement(launch, checks=True):
    target = launch.kernel.target
    optimized = dataclasses.replace(launch, kernel=optimize(launch.kernel))
    found = tensors_after(ck.Emulator(target, checks=checks), optimized)
    return differences(found, tensors_after(Reference(target), launch))


def assert_agreement(launch, checks=True):
    if disagreement(launch, checks):
        small = shrink(launch, lambda candidate: bool(disagreement(candidate, checks)))
        pytest.fail("\n".join([*disagreement(small, checks), format_kernel(small.kernel)]))


@pytest.mark.parametrize("seed", seeds(48))
def test_random_programs(seed):
    assert_agreement(random_program(seed, TARGETS[seed % 3]), checks=seed % 4 != 0)


@pytest.mark.parametrize(("target", "case"), EDGE_CASES)
def test_each_op_on_edge_values(target, case):
    assert_agreement(edge_program(case, target))
