"""Compiled code gives the bits of the IR. `python -m tests.isa.agreement` runs 2,000 programs."""

import importlib
from pathlib import Path

import pytest

from cktile_common.ir.random_programs import random_program
from cktile_common.targets import as_target
from tests.hip.op_kernels import FAMILIES, family_launch
from tests.isa.agreement import disagreements

EXAMPLES = sorted(path.stem for path in (Path(__file__).parents[2] / "examples").glob("*.py"))


@pytest.mark.parametrize("seed", range(10))
def test_random_programs(seed, isa_target):
    assert not disagreements(random_program(seed, isa_target))


def test_variables_survive_jumps_out_of_nested_scopes():
    """clang 22 miscompiles this program if it is given lifetime markers."""
    assert not disagreements(random_program(1847, "gfx942", statements=14))


@pytest.mark.parametrize("target", ["gfx90a", "gfx950"])
def test_a_random_program_on_the_other_targets(target):
    assert not disagreements(random_program(1, target))


@pytest.mark.parametrize("family", FAMILIES, ids=lambda family: family.__name__)
def test_every_op_on_edge_values(family, isa_target):
    assert not disagreements(family_launch(family, as_target(isa_target)))


@pytest.mark.parametrize("name", EXAMPLES)
def test_examples(name):
    calls = list(importlib.import_module(f"examples.{name}").calls())
    assert calls
    for call in calls:
        assert not disagreements(call.launch_for("gfx942"))
