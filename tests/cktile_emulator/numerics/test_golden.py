"""The matrix core against published models, MI300X captures and AMD's layout calculator."""

import csv
import os
import subprocess
import sys
from pathlib import Path

import ml_dtypes  # noqa: F401  (registers the type names that the files use)
import numpy as np
import pytest

import cktile as ck
from cktile_common.hardware.mfma import find_mfma, mfma_instructions
from cktile_common.hardware.targets import TARGETS
from tests.support.paths import ROOT

VECTORS = sorted((ROOT / "tests/data/mfma").glob("*.npz"))
CAPTURES = os.environ.get("CKTILE_MFMA_CAPTURES")


@pytest.mark.parametrize("path", VECTORS, ids=lambda path: path.stem)
def test_vectors(path):
    target, name = path.stem.split(".")
    data = np.load(path)
    a, b, c = (data[key].view(str(data[f"{key}_dtype"])) for key in "abc")
    d = ck.emulate_mfma(name, a, b, c, target)
    assert d.dtype == c.dtype
    # The files store our one NaN even where the hardware's is unknown.
    np.testing.assert_array_equal(d.view(data["d"].dtype), data["d"])


@pytest.mark.skipif(not CAPTURES, reason="needs the GPU captures: set CKTILE_MFMA_CAPTURES")
def test_mi300x_captures():
    with open(Path(CAPTURES) / "mi300x_dot_products.csv") as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == 204
    for number, row in enumerate(rows):
        instruction = find_mfma(row["instr"], "gfx942")
        m, k = instruction.m, instruction.k
        i, j = number % m, number * 7 % m
        bits = f"u{instruction.a_dtype.itemsize}"
        a, b, c = np.zeros((m, k), bits), np.zeros((k, m), bits), np.zeros((m, m), "u4")
        a[i], b[:, j] = ([int(code, 16) for code in row[key].split()] for key in "ab")
        c[i, j] = int(row["c"], 16)
        d = ck.emulate_mfma(
            row["instr"], a.view(row["a_dtype"]), b.view(row["b_dtype"]), c.view("f4")
        )
        assert d.view("u4")[i, j] == int(row["d"], 16), row


@pytest.mark.parametrize("target", TARGETS)
def test_layouts_match_the_calculator(target):
    layouts = np.load(ROOT / "tests/data/mfma_layouts.npz")
    instructions = mfma_instructions(TARGETS[target])
    listed = {key.split(".")[1] for key in layouts if key.startswith(target)}
    assert listed and listed <= set(instructions)
    for name, instruction in instructions.items():
        key = f"{target if name in listed else 'gfx942'}.{name}"
        for operand in "abc":
            np.testing.assert_array_equal(instruction.layout(operand), layouts[f"{key}.{operand}"])
        m, n, k, blocks, cbsz, blgp, _ = layouts[f"{key}.info"]
        assert (instruction.m, instruction.n, instruction.k, instruction.blocks) == (
            m,
            n,
            k,
            blocks,
        )
        assert cbsz in (-1, instruction.accepts_cbsz)
        assert blgp in (-1, instruction.blgp != "none")


def test_a_cpu_without_extensions_gives_the_same_bits():
    """One instruction of each kind. Run the file under NUMBA_CPU_NAME=generic for the rest."""
    chosen = (
        "gfx942.v_mfma_f32_16x16x16_ or gfx942.v_mfma_f32_16x16x32_fp8_bf8 or 16x16x4_f or "
        "gfx90a.v_mfma_f32_16x16x16 or gfx908.v_mfma_f32_16x16x16 or test_half or test_fma"
    )
    tests = [__file__, str(ROOT / "tests/cktile_emulator/native/test_vectors.py")]
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *tests, "-k", chosen],
        env={**os.environ, "NUMBA_CPU_NAME": "generic"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
