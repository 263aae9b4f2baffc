"""Each kernel in examples/broken is flagged at its `# fault` lines, and is clean when mended."""

import importlib
import re
import runpy
from pathlib import Path

import pytest

import cktile as ck
from tests.support.paths import ROOT

KINDS = [
    *("lds-race", "global-race", "missing-wait", "divergent-barrier", "uninitialized"),
    *("out-of-bounds", "overflow", "inactive-lane", "misaligned", "unwritten-output"),
    *("step-limit", "assertion", "non-finite", "index", "deadlock"),
]
WARNINGS = ("index", "misaligned", "unwritten-output")


def example(kind):
    return importlib.import_module(f"examples.broken.{kind.replace('-', '_')}")


@pytest.mark.parametrize("kind", KINDS)
def test_the_fault_is_found_at_its_lines_and_the_mended_kernel_is_clean(kind):
    on = ck.Emulator(on_error="collect", nan_origin=kind == "non-finite", max_steps=1_000_000)
    findings = example(kind).call().run(on).findings
    assert {finding.kind for finding in findings} == {kind}
    lines = Path(example(kind).__file__).read_text().splitlines()
    marked = {number for number, line in enumerate(lines, 1) if line.endswith("# fault")}
    assert marked and marked <= {at.line for finding in findings for at in finding.locations}
    assert not example(kind).call(mended=True).run(on).findings


@pytest.mark.parametrize("kind", KINDS)
def test_as_a_script_it_raises_or_warns(kind):
    is_warning = kind in WARNINGS
    with pytest.warns(ck.CheckWarning) if is_warning else pytest.raises(ck.CheckError) as caught:
        runpy.run_path(example(kind).__file__, run_name="__main__")
    assert f": {kind}: " in str(caught[0].message if is_warning else caught.value)


def test_the_guide_lists_every_example():
    linked = re.findall(r"`(\w+)\.py`", (ROOT / "docs/debugging.md").read_text(encoding="utf-8"))
    assert set(linked) >= {path.stem for path in (ROOT / "examples/broken").glob("*.py")}
