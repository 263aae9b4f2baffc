"""`cktile cc` and `cktile run` as a user types them."""

import fcntl
import os
import subprocess
import sys
from pathlib import Path

import pytest

from cktile_common.base.cache import cache_root, digest
from tests.support.children import SOURCE_PATH
from tests.support.paths import ROOT

SOURCES = Path(__file__).with_name("sources")
CKTILE = [sys.executable, "-m", "cktile"]


def environment(**variables):
    own = {"PYTHONPATH": SOURCE_PATH, "ROCM_PATH": "/no/rocm"}
    return os.environ | own | {name: str(value) for name, value in variables.items()}


def cktile(*arguments, cwd=None, **variables):
    command = [*CKTILE, *map(str, arguments)]
    env = environment(**variables)
    return subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True, timeout=600)


def built(source, *flags):
    """A program, compiled once for all tests and workers."""
    pytest.importorskip("triton", reason="its wheel has HIP's headers")
    tools = ROOT / "cktile/_programs/hip"
    inputs = [source, SOURCES / "cases.h", *sorted(tools.glob("[ci]*/**/*.[hip]*"))]
    texts = (file.read_bytes() for file in inputs if file.suffix != ".pyc")
    folder = cache_root() / "test-programs" / digest(str(source), *flags, *texts)
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (program := folder / source.stem).exists():
            done = cktile("cc", source, *flags, "-o", program)
            assert done.returncode == 0, done.stderr
    return program


def line_marked(source, mark):
    """As findings name it, such as `faults.hip:12`."""
    lines = source.read_text().splitlines()
    (number,) = (n for n, line in enumerate(lines, 1) if line.endswith(f"// {mark}"))
    return f"{source.name}:{number}"
