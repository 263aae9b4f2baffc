"""Findings and counters as text, JSON and notebook HTML."""

import json
import warnings
from pathlib import Path

import numpy as np
import pytest

import cktile as ck
from cktile._cli import main
from tests.cktile_common.display.reported import NAME, faulty_run
from tests.support.findings import COLLECT
from tests.support.paths import DATA

STORED = DATA / "reports/version1.json"


@pytest.fixture(scope="module")
def run():
    return faulty_run()


def test_a_race_report_has_both_call_chains_the_excerpt_and_the_fix(run):
    (finding,) = run.findings
    text, line = str(finding), {at.text: at.line for at in finding.locations}
    write, read = line["stage[t * 32] = value"], line["out[t] = stage[(127 - t) * 32]"]
    caller = line["put(stage, t, x[t])"]
    assert f"write  reported.py:{write}  stage[t * 32] = value\n" in text
    assert f"called from reported.py:{caller}  put(stage, t, x[t])\n" in text
    assert "block (0, 0, 0), wave 0, lane" in text and "block (0, 0, 0), wave 1, lane" in text
    assert f"> {read} |" in text and f"  {read - 1} |" in text
    assert f"fix: ck.block_sync_lds() between reported.py:{write} and reported.py:{read}" in text
    assert str(run.findings) == f"error: {text}"


def test_counters_print_as_aligned_tables(run):
    head, *rows = str(run.bank_conflicts).splitlines()
    assert len(rows) == 2 and "global" in head
    for row in rows:
        assert row[: head.index("conflict") + len("conflict")].endswith(" 32-way")
    assert len(str(run.counters).splitlines()) == 1 + len(run.counters)
    assert "<svg" in run.bank_conflicts._repr_html_()


def test_notebook_forms_keep_names_as_text(run):
    for shown in (run, run.findings, run.findings[0], run.report()):
        assert "lds-race" in shown._repr_html_() and NAME not in shown._repr_html_()
    assert "&lt;/script&gt;&lt;b&gt;" in run._repr_html_()


def test_a_saved_report_opens_again_unchanged(run, tmp_path):
    report, path = run.report(), tmp_path / "report.json"
    report.save(path)
    opened = ck.load_report(path)
    assert (str(opened), opened.to_html()) == (str(report), report.to_html())
    data = json.loads(path.read_text(), parse_constant=pytest.fail)
    assert data["findings"] == [json.loads(run.findings[0].to_json())]


def test_a_report_of_version_1_opens_without_its_source_file():
    report = ck.load_report(STORED)
    (finding,) = report.findings
    assert (finding.kind, finding.buffer) == ("lds-race", NAME)
    assert not Path(finding.locations[0].file).exists()
    assert "put(stage, t, x[t])" in str(finding) and "32-way" in str(report.counters)
    assert report.probes[0].values[0, 3] == 3 and np.isnan(report.probes[0].values[0, 1])
    assert "<svg" in report.to_html()


def test_what_a_command_prints_is_a_report(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("a.npy", np.ones((64, 64), np.float16))
    assert main(["gemm", "a.npy", "a.npy", "-o", "c.npy", "--json"]) == 0
    Path("out.json").write_text(capsys.readouterr().out)
    report = ck.load_report("out.json")
    assert report.kernel == "gemm" and any(row.mfma_instructions for row in report.counters)


@pytest.mark.parametrize(
    "change, words",
    [
        ({"format": "other"}, "not a cktile report"),
        ({"version": 99}, "Upgrade"),
        ({"findings": [{"kind": "lds-race"}]}, "damaged"),
        ({"findings": 3}, "damaged"),
        ({"counters": [{"location": {"file": "a", "line": "<b>"}}]}, "damaged"),
        ({"probes": [{"title": "p", "values": [], "origin": [0, 0]}]}, "damaged"),
    ],
)
def test_a_bad_report_is_refused(change, words, tmp_path):
    (tmp_path / "r.json").write_text(json.dumps(json.loads(STORED.read_text()) | change))
    with pytest.raises(ck.InputError, match=words):
        ck.load_report(tmp_path / "r.json")


def test_bad_paths_are_refused(run, tmp_path):
    with pytest.raises(ck.InputError, match=r"\.html, \.json"):
        run.report().save(tmp_path / "report.pdf")
    with pytest.raises(ck.InputError, match="cannot read"):
        ck.load_report(tmp_path / "missing.json")
    with pytest.raises(ck.InputError, match="not JSON"):
        ck.load_report(__file__)


def test_a_warning_is_issued_at_the_launch_unless_findings_are_collected():
    from examples.broken.unwritten_output import call

    with pytest.warns(ck.CheckWarning, match="36 of the 100") as caught:
        call().run()
    assert [warning.filename for warning in caught] == [__file__]
    with warnings.catch_warnings(action="error"):
        assert call().run(COLLECT).findings[0].severity == "warning"


def test_a_crosschecks_report_maps_its_differences():
    @ck.kernel(block_size=64)
    def by_target(out: ck.Tensor):
        t, extra = ck.get_thread_id(), 2 * (ck.get_target().name == "gfx90a")
        for row in range(300):
            out[0, row, t] = ck.where((row == 290) & (t == 5), extra, 0)

    call = by_target.bind(np.zeros((1, 300, 64), np.int32))
    report = ck.crosscheck(call, "emulator:gfx942", "emulator:gfx90a").report()
    (errors,) = report.differences
    assert errors.origin == (256, 0) and errors.values.count() == 1
    assert errors.values[290 - 256, 5] == 2
    assert "MISMATCH out" in report.to_html() and "<img" in report.to_html()
