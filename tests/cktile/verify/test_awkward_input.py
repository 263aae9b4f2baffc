"""Calls and files that could draw a false verdict, a traceback or an endless run."""

import json
import runpy

import numpy as np
import pytest

import cktile as ck
from cktile._cli import main
from cktile_emulator.launch import observer
from tests.cktile.verify.test_recordings import read, write

TARGETS = "emulator:gfx942", "emulator:gfx90a"


def by_target(first, second):
    return first if ck.get_target().name == "gfx942" else second


@ck.kernel(block_size=64)
def scale(x: ck.Tensor, out: ck.Tensor, *, factors=(2.0, 2.0), ends=(64, 64)):
    t = ck.get_thread_id()
    if t < by_target(*ends):
        out[t] = x[t] * by_target(*factors)


def scale_call(start=0, **options):
    return scale.bind(np.arange(64, dtype=np.float32), np.full(64, start, np.float32), **options)


def test_an_answer_left_by_an_earlier_run_hides_no_missing_store():
    call = scale_call(ends=(64, 60))
    call.run()
    result = ck.crosscheck(call, *TARGETS)
    assert result.differences[0].bounds == ((60, 63),)
    assert "emulator:gfx90a seems not to have written out[60]" in str(result)
    assert ck.crosscheck(scale_call(ends=(60, 60)), *TARGETS).equal


def test_constants_that_differ_by_target_are_not_called_equal_inputs():
    result = ck.crosscheck(scale_call(factors=(2.0, 3.0)), *TARGETS)
    assert result.divergence.op == "mul" and "different constant" in str(result)
    assert "inputs equal" not in str(result)


def test_recordings_that_started_apart_say_so():
    recordings = [scale_call(start, ends=(60, 60)).record() for start in (1, 2)]
    assert "started with different out" in str(ck.crosscheck(scale_call(), *recordings))


def test_a_path_or_bytes_in_place_of_a_recording():
    with pytest.raises(ck.Error, match="load_recording"):
        ck.crosscheck(scale_call(), "emulator", "run.ckrun")
    with pytest.raises(ck.Error, match="path, not bytes"):
        ck.load_recording(b"\x89CKRUN")


def test_a_kernel_in_an_oddly_named_file_compiles_and_reports(tmp_path):
    path = tmp_path / 'a"\\目\n.error\r\udcff*' / "k.py"
    path.parent.mkdir()
    path.write_text(
        "import cktile as ck\n@ck.kernel(block_size=64)\ndef int(输出: ck.Tensor):\n"
        "    输出.data[ck.get_thread_id()] = 1  # */ \\\n",
        "utf-8",
    )
    call = runpy.run_path(str(path))["int"].bind(np.zeros(63, np.int32))
    run = call.run(ck.CompiledEmulator(on_error="collect"))
    assert run.findings[0].kind == "out-of-bounds" and run.findings[0].locations[0].line == 4
    run = call.run(ck.Emulator(on_error="collect"))
    for name in "report.html", "report.txt":
        run.report().save(tmp_path / name)
        assert "out-of-bounds" in (tmp_path / name).read_text("utf-8")


def altered(tmp_path, body, grid=1):
    scale_call().record().save(path := tmp_path / "altered.ckrun")
    header, payload = read(path)
    header["ir"]["body"], header["grid"] = body, [grid, 1, 1]
    return write(path, header, payload)


def test_an_endless_grid_is_refused(tmp_path, capsys):
    assert main(["replay", altered(tmp_path, [], 2**31 - 1), "--time-limit", "0.1"]) == 2
    assert "--time-limit" in capsys.readouterr().err


def test_values_too_large_to_lower_are_refused(tmp_path):
    body = [["declare", [], ["fp64", 4096], {}, 0, []]] * 9000
    with pytest.raises(ck.Error, match="elements"):
        ck.load_recording(altered(tmp_path, body))


def test_long_lines_stop_at_the_limit_on_bytes(capsys, monkeypatch):
    @ck.kernel(block_size=64)
    def wordy(n: ck.int32):
        for _ in range(n):
            print("x" * 999)

    monkeypatch.setattr(observer, "MOST_PRINTED_BYTES", 3500)
    wordy.launch(100, grid=2)
    *printed, note = capsys.readouterr().out.splitlines()
    assert printed == ["x" * 999] * 3 and "at most" in note


def test_a_selftest_that_cannot_compile_is_no_mismatch(monkeypatch):
    options = ["--only", "op/add", "--no-save"]
    assert main(["selftest", "--on", "compiled:gfx908", *options]) == 2
    monkeypatch.setenv("CKTILE_HIP_COMPILER", "no-such-clang")
    assert main(["selftest", "--on", "compiled", *options]) == 2


def test_every_json_opens_as_a_report(tmp_path, capsys):
    def opened(text):
        (path := tmp_path / "saved.json").write_text(text)
        assert json.loads(text)["version"] == 1 and ck.load_report(path).to_html()
        return str(ck.load_report(path))

    def of_command(*arguments):
        main([*arguments, "--json"])
        return opened(capsys.readouterr().out)

    result = ck.crosscheck(scale_call(ends=(64, 60)), *TARGETS)
    assert str(result) in opened(result.to_json())
    scale_call().record().save(path := tmp_path / "scale.ckrun")
    assert "EQUAL" in of_command("replay", str(path))
    assert "cannot load" in of_command("replay", str(tmp_path))
    assert "python" in of_command("doctor")
    options = "--on", "emulator", "--only", "op/add", "--save", str(tmp_path)
    assert "exact op/add" in of_command("selftest", *options)
    assert "exact op/add" in opened((tmp_path / "summary.json").read_text())


@pytest.mark.parametrize("command", ["show", "explore"])
def test_a_picture_never_replaces_its_encoding(command, tmp_path):
    text = ck.tile_distribution_encoding((), ((64,),), ((1,),), ((0,),), (), ()).to_cpp()
    (path := tmp_path / "encoding.txt").write_text(text)
    assert main([command, str(path), "-o", str(tmp_path / "picture.txt")]) == 0
    assert main([command, str(path), "-o", str(path)]) == 2 and path.read_text() == text


def test_a_huge_file_is_no_report(tmp_path):
    with open(path := tmp_path / "huge.json", "wb") as file:
        file.truncate(1 << 35)
    with pytest.raises(ck.Error, match="limit for a report"):
        ck.load_report(path)
