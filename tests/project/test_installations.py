"""Whole launches from a private copy of the packages, whatever state it and its cache are in."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support.children import python
from tests.support.paths import PACKAGE_FOLDERS

OBEYING_PERMISSIONS = ("setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override")
PROGRAM = """
import numpy as np
import cktile as ck

@ck.kernel(block_size=64)
def largest(x: ck.Tensor):
    x[0] = ck.max(x[0], x[1])

def result():
    x = np.array([3, 5], np.int32)
    largest.launch(x, on=ck.Emulator(checks=False))
    return x[0]

def test_once():
    assert result() == 5

test_twice = test_thrice = test_once

if __name__ == "__main__":
    print(result())
"""


def copy_packages(folder):
    folder.mkdir(exist_ok=True)
    for package in PACKAGE_FOLDERS:
        shutil.copytree(
            package, folder / package.name, ignore=shutil.ignore_patterns("__pycache__")
        )
    (folder / "program.py").write_text(PROGRAM)


def run_in(folder, *arguments):
    arguments = arguments or ["program.py"]
    return python(*arguments, cwd=folder, PYTHONPATH=folder, CKTILE_CACHE_DIR=folder / "cache")


@pytest.fixture(scope="module")
def first_used_by_xdist(tmp_path_factory):
    pytest.importorskip("xdist")
    folder = tmp_path_factory.mktemp("install")
    copy_packages(folder)
    return folder, run_in(folder, "-m", "pytest", "-n", "2", "--dist", "each", "program.py")


@pytest.fixture
def warm(first_used_by_xdist, tmp_path):
    return Path(shutil.copytree(first_used_by_xdist[0], tmp_path / "install"))


def test_xdist_may_start_on_a_cold_cache(first_used_by_xdist):
    assert "6 passed" in first_used_by_xdist[1]


def test_a_damaged_cache_only_costs_time(warm):
    entries = sorted((warm / "cache/native").iterdir())
    for number, entry in enumerate(entries):
        data = entry.read_bytes()
        entry.write_bytes([b"", data[:-1], data[:40] + bytes(len(data) - 40), data][number % 4])
    entries[0].unlink()
    entries[0].mkdir()
    assert run_in(warm) == "5"


def test_an_upgrade_is_not_served_from_the_old_cache(warm):
    assert run_in(warm) == "5"
    source = warm / "cktile_emulator/machine/alu.py"
    source.write_text(source.read_text().replace("least=False", "least=True"))
    assert run_in(warm) == "3"


@pytest.mark.skipif(not hasattr(os, "getuid"), reason="needs POSIX permissions")
def test_nothing_needs_to_be_writable(tmp_path):
    prefix = OBEYING_PERMISSIONS if os.getuid() == 0 else ()
    copy_packages(home := tmp_path / "home")
    before = {home, *home.rglob("*")}
    for path in before:
        path.chmod(0o555)
    if prefix and (not shutil.which(prefix[0]) or subprocess.run([*prefix, "true"]).returncode):
        pytest.skip("root cannot give up its right to write here")
    places = dict(HOME=home, TMPDIR=tmp_path, XDG_CACHE_HOME=None, CKTILE_CACHE_DIR=None)
    assert python("program.py", cwd=home, prefix=prefix, PYTHONPATH=home, **places) == "5"
    assert {home, *home.rglob("*")} == before
    assert any(tmp_path.glob("cktile-cache-*/native/*"))


@pytest.mark.parametrize("name", ["emulator", "hip_backend"])
def test_a_users_module_may_have_a_plain_name(warm, name):
    (warm / f"{name}.py").write_text("raise SystemExit('this is the user\\'s file')")
    assert run_in(warm) == "5"
