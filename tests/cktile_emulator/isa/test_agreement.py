"""Compiled code gives the bits of the IR. `make test-agreement` runs 2,000 programs."""

import importlib
from pathlib import Path

import pytest

import cktile as ck
from cktile_common.code_object import read_code_object
from cktile_common.hardware.targets import GFX950
from cktile_common.ir.ops import OPS
from cktile_common.oracle.random_programs import (
    edge_cases,
    edge_program,
    fresh_copy,
    random_program,
)
from cktile_hip.amd.compilers import code_object
from tests.cktile_emulator.isa.agreement import disagreements
from tests.support.matrices import is_sampled
from tests.support.paths import ROOT
from tests.support.targets import COMPILABLE, targets_of

EXAMPLES = sorted(path.stem for path in (ROOT / "examples").glob("*.py"))


@pytest.mark.parametrize("seed", range(10))
def test_random_programs(seed, isa_target):
    assert not disagreements(random_program(seed, isa_target))


def test_variables_survive_jumps_out_of_nested_scopes():
    """clang 22 miscompiles this program if it is given lifetime markers."""
    stored = ck.load_recording(Path(__file__).with_name("jumps_out_of_scopes.ckrun"))
    assert not disagreements(fresh_copy(stored.before))


@pytest.mark.parametrize("target", ["gfx90a", "gfx950"])
def test_a_random_program_on_the_other_targets(target):
    assert not disagreements(random_program(1, target))


@pytest.mark.parametrize(
    ("target", "case"),
    [(t, case) for t in COMPILABLE for case in edge_cases(t) if is_sampled(case)],
    ids=str,
)
def test_every_op_on_edge_values(target, case):
    launch = edge_program(case, target)
    if launch is None:
        assert case in OPS and target is not GFX950, "gfx950 lacks no op"
        return
    assert not disagreements(launch)
    # A second function would be a call, which the prelude never means to make.
    found = read_code_object(code_object(launch.kernel))
    assert found.target is target and len(found.functions) == 1


@pytest.mark.parametrize("name", EXAMPLES)
def test_examples(name):
    example = importlib.import_module(f"examples.{name}")
    calls, targets = list(example.calls()), targets_of(example)
    assert calls
    for call in calls:
        assert not disagreements(call.launch_for("gfx942" if "gfx942" in targets else targets[0]))
