"""Kernels from files, notebooks, doctests and places that have no source."""

import doctest
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import nbformat
import numpy as np
import pytest
from nbclient import NotebookClient

import cktile as ck
from tests.support.paths import ROOT

BRANCHING = """\
import numpy as np, cktile as ck
@ck.kernel(block_size=4)
def odd(out: ck.Tensor):
    if ck.get_thread_id() % 2:
        out[ck.get_thread_id()] = 1
"""
EXPLICIT = BRANCHING.replace("if ck.get_thread_id() % 2:", "with ck.if_(ck.get_thread_id() % 2):")
LAUNCH = "out = np.zeros(4, int); _ = odd.launch(out); print(out)"


def test_without_source_the_explicit_forms_work(capsys):
    exec(EXPLICIT + LAUNCH, {})
    assert capsys.readouterr().out == "[0 1 0 1]\n"


def test_without_source_a_branch_names_the_way_out():
    with pytest.raises(ck.KernelError, match=r"ck\.if_") as caught:
        exec(compile(BRANCHING + LAUNCH, "<typed>", "exec"), {})
    assert (caught.value.locations[0].file, caught.value.locations[0].line) == ("<typed>", 4)


def test_stdin():
    done = subprocess.run(
        [sys.executable], input=EXPLICIT + LAUNCH, text=True, capture_output=True, cwd=ROOT
    )
    assert done.stdout == "[0 1 0 1]\n", done.stderr


def test_doctest():
    first, second, *rest = BRANCHING.splitlines()
    text = "\n".join([f">>> {first}", f">>> {second}", *(f"... {line}" for line in rest)])
    test = doctest.DocTestParser().get_doctest(
        f"{text}\n>>> {LAUNCH}\n[0 1 0 1]\n", {}, "k", None, 0
    )
    assert doctest.DocTestRunner().run(test) == (0, 3)


def test_notebook():
    cells = [nbformat.v4.new_code_cell(text) for text in (BRANCHING, LAUNCH)]
    notebook = nbformat.v4.new_notebook(cells=cells)
    NotebookClient(notebook, resources={"metadata": {"path": ROOT}}).execute()
    printed = [output.text for output in notebook.cells[1].outputs if output.name == "stdout"]
    assert printed == ["[0 1 0 1]\n"]


def test_a_redefined_helper_is_seen():
    @ck.device
    def bump(x):
        return x + 1

    @ck.kernel(block_size=1)
    def apply(out: ck.Tensor):
        out[0] = bump(out[0])

    out = np.zeros(1, np.int32)
    apply.launch(out)
    assert out[0] == 1

    @ck.device
    def bump(x):  # noqa: F811
        return x + 2

    apply.launch(out)
    assert out[0] == 3


def test_source_is_read_when_decorating(tmp_path, capsys):
    path = tmp_path / "edited.py"
    path.write_text(BRANCHING)
    names = {}
    exec(compile(BRANCHING, str(path), "exec"), names)
    path.write_text(BRANCHING.replace("= 1", "= 99"))
    exec(LAUNCH, names)
    assert capsys.readouterr().out == "[0 1 0 1]\n"


def test_threads_trace_for_their_own_targets():
    @ck.kernel(block_size=1)
    def flavour(out: ck.Tensor):
        for i in ck.static_range(200):
            out[i] = ck.fp32(ck.bit_cast(ck.fp8, ck.uint8(0x38)))

    def run(target):
        out = np.zeros(200)
        flavour.launch(out, on=f"emulator:{target}")
        return set(out)

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(run, ["gfx942", "gfx950"] * 4)) == [{0.5}, {1.0}] * 4


def test_a_warm_start_loads_only_what_it_needs():
    script = (
        "import sys, numpy as np, cktile as ck; a = np.ones((64, 64), 'f2'); ck.ops.gemm(a, a);"
        "from cktile_emulator.native.logic.units import unit_of;"
        "slow = {'numba', 'numpy.ma', 'importlib.metadata', 'cktile_common.code_object'};"
        "print(slow & set(sys.modules), unit_of.cache_info().currsize)"
    )
    for _ in ("perhaps cold", "warm"):
        done = subprocess.run([sys.executable, "-c", script], capture_output=True, cwd=ROOT)
    assert done.stdout == b"set() 0\n", done.stderr


def test_importing_loads_no_backend_library():
    heavy = {"numba", "llvmlite", "hip", "cuda", "ml_dtypes"}
    script = f"import sys, cktile; print({heavy} & set(sys.modules))"
    done = subprocess.run([sys.executable, "-c", script], text=True, capture_output=True, cwd=ROOT)
    assert done.stdout == "set()\n", done.stderr
