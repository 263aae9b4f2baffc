"""Nothing that we ship has a finding, on any target that can run it."""

import importlib

import pytest

import cktile as ck
from tests.support.paths import ROOT
from tests.support.shipped import SHIPPED
from tests.support.targets import targets_of

EXAMPLES = sorted(path.stem for path in (ROOT / "examples").glob("*.py"))
TARGETS = ("gfx90a", "gfx942", "gfx950")

pytestmark = pytest.mark.filterwarnings("error::cktile.CheckWarning")


def assert_clean(call, targets=TARGETS):
    for target in targets:
        findings = call.run(ck.Emulator(target, on_error="collect")).findings
        assert not findings, f"on {target}: {findings}"


@pytest.mark.parametrize("name", SHIPPED)
def test_a_ready_kernel_is_clean(name):
    assert_clean(SHIPPED[name]())


def test_every_ready_kernel_is_covered():
    assert {name.split()[0] for name in SHIPPED} == {n for n in vars(ck.ops) if n[0] != "_"}


@pytest.mark.parametrize("name", EXAMPLES)
def test_an_example_is_clean(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    example = importlib.import_module(f"examples.{name}")
    example.main()
    calls = list(example.calls())
    assert calls
    for call in calls:
        assert_clean(call, targets_of(example))
