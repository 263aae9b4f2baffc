"""The pytest plugin, as another project meets it."""

import os
import re
import subprocess
import sys
import tomllib

import pytest

from tests.support.paths import ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
USER_TEST = """
import numpy as np
import cktile as ck

@ck.kernel(block_size=64)
def count(out: ck.Tensor):
    out[ck.get_thread_id()] = ck.get_thread_id()

def test_count(ck_backend):
    out = np.zeros(64, np.int32)
    count.launch(out, on=ck_backend)
    assert out.tolist() == list(range(64))
"""
UNRELATED = """
import sys, pytest

def test_nothing_is_loaded():
    assert not {"cktile", "numpy"} & set(sys.modules)

@pytest.mark.parametrize("ck_backend", [1])
def test_the_name_can_be_reused(ck_backend):
    assert ck_backend == 1
"""


@pytest.fixture
def outcomes(tmp_path):
    def run(source, *options):
        (tmp_path / "test_user.py").write_text(source)
        plugin = PROJECT["entry-points"]["pytest11"]["cktile"]
        done = subprocess.run(
            [sys.executable, "-m", "pytest", "-v", "-p", plugin, *options],
            cwd=tmp_path,
            env={**os.environ, "PYTHONPATH": str(ROOT), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
            capture_output=True,
            text=True,
        )
        return dict(re.findall(r"^test_user.py::(\S+) ([A-Z]+)", done.stdout, re.MULTILINE))

    return run


def test_by_default_every_kind_runs_or_is_skipped(outcomes):
    found = outcomes(USER_TEST)
    assert list(found) == [f"test_count[{k}]" for k in ("emulator", "compiled", "hip", "cuda")]
    assert found["test_count[emulator]"] == "PASSED"
    assert set(found.values()) <= {"PASSED", "SKIPPED"}


def test_a_named_backend_must_work(outcomes):
    assert outcomes(USER_TEST, "--ck-backend=emulator:gfx90a,abacus", "--ck-backend=hip:99") == {
        "test_count[emulator:gfx90a]": "PASSED",
        "test_count[abacus]": "ERROR",
        "test_count[hip:99]": "ERROR",
    }


def test_other_tests_are_left_alone(outcomes):
    assert list(outcomes(UNRELATED).values()) == ["PASSED"] * 2
