import json
import re
from dataclasses import dataclass

import numpy as np
import pytest

import cktile as ck
from cktile._cli import main
from cktile._verify.selftest import cases, native_questions, questions
from cktile._verify.selftest.runner import Selftest
from cktile_common.hardware.targets import GFX942
from cktile_common.ir.nodes import walk
from cktile_common.ir.ops import OPS
from tests.cktile.verify.faulty import Faulty
from tests.support.hip_stand_in import with_stand_in
from tests.support.paths import ROOT

EXAMPLE = ROOT / "examples" / "row_sum.py"


def test_saves_recordings_that_replay_and_claims_no_hardware(tmp_path, capsys):
    only = (
        "op/hw_exp2",
        "op/buffer_atomic",
        "op/probe",
        "kernel/gemm_fp16",
        "random",
        "open",
        "file",
    )
    options = ["--random", "2", "--risky", "--save", str(tmp_path), "--cases", str(EXAMPLE)]
    assert main(["selftest", "--on", "emulator", *options, *(f"--only={n}" for n in only)]) == 0
    assert "NOT AN AMD HARDWARE RUN" in capsys.readouterr().out
    summary = json.loads((tmp_path / "summary.json").read_text())
    saved = [name for case in summary["cases"] for name in case["recordings"]]
    assert len(saved) == summary["counts"]["exact"] >= 16 and not summary["ran_on"]["is_amd_gpu"]
    assert [name for name in saved if main(["replay", str(tmp_path / name)])] == []


@dataclass(frozen=True, repr=False)
class WrongShuffle(Faulty):
    def _is_target(self, op):
        return op.name == "shuffle"


def test_a_failing_random_program_is_explained_and_shrunk(tmp_path):
    has_shuffle = lambda case: any(op.name == "shuffle" for op in walk(case.build().kernel.body))
    chosen = filter(has_shuffle, cases.random_cases(GFX942, range(50), statements=10))
    verdicts = Selftest(WrongShuffle(checks=False), tmp_path, 1).run(chosen)
    verdict = next(each for each in verdicts if each.status == "failed")
    assert verdict.data["comparisons"][0]["divergence"]["op"] == "shuffle"
    before, after = map(int, re.search(r"from (\d+) ops to (\d+)", verdict.detail).groups())
    assert after < before / 2
    assert [main(["replay", str(tmp_path / name)]) for name in verdict.recordings] == [1, 1]


def test_every_op_has_something_to_compare(capsys):
    assert main(["selftest", "--on", "emulator:gfx950", "--only", "op", "--no-save", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["counts"] == {"exact": len(OPS) - 1}  # Less mfma.


def test_bad_options(tmp_path):
    (broken := tmp_path / "broken.py").write_text("def calls(:")
    for options in (["--only", "nothing"], ["--cases", str(broken)], ["--random", "-1"]):
        assert main(["selftest", "--on", "emulator", "--no-save", *options]) == 2


def test_digests():
    assert questions.digest(np.array([ord("a")], np.uint32)) == 0xAF63DC4C8601EC8C  # FNV-1a's own.
    first = np.exp2(np.arange(256) / 2**24).astype(np.float32).view(np.uint32)
    text, found = questions.transcendental_digests(ck.Emulator(), 256)
    assert int(found["exp2 on [0, 1)"], 16) == questions.digest(first) and "not RDNA" in text


@with_stand_in
def test_on_the_stand_in_it_never_passes_for_hardware(runtime):
    import contextlib
    import io

    with contextlib.redirect_stdout(io.StringIO()) as text:
        status = main(["selftest", "--no-save", "--only=open/s*", "--only=op/clz", "--json"])
    report = json.loads(text.getvalue())
    assert status == 0 and report["ran_on"]["is_amd_gpu"] is False
    assert report["counts"] == {"exact": 3, "answered": 1}
    assert "counts soffset" in report["cases"][-1]["detail"]
    for instruction in ("ds_read_b96", "ds_write_b32"):
        data = native_questions.lds_phase(ck.Hip(), instruction, rounds=1, blocks=1)[1]
        assert np.shape(data["milliseconds"]) == (64, 2)


@pytest.mark.parametrize("target", ["gfx90a", "gfx942", "gfx950"])
def test_the_questions_are_well_formed(target):
    built = [
        case.build() for case in questions.question_cases(ck.Emulator(target).target, risky=True)
    ]
    assert sum(launch is not None for launch in built) == 8 + (target != "gfx90a")
