"""The debugger in a process of its own: on a real terminal, and with none."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.paths import ROOT

pexpect = pytest.importorskip("pexpect")

SCRIPT = str(Path(__file__).with_name("stopping.py"))
ENVIRONMENT = {**os.environ, "PYTHONPATH": str(ROOT), "TERM": "dumb", "PYTHONBREAKPOINT": ""}
PATIENCE = 240  # The emulator may have to be compiled first.


def terminal(*arguments, cwd=ROOT):
    child = pexpect.spawn(
        sys.executable,
        list(arguments),
        env=ENVIRONMENT,
        cwd=cwd,
        encoding="utf-8",
        timeout=PATIENCE,
    )
    child.expect_exact("(Pdb) ")
    return child


def ask(child, command):
    child.sendline(command)
    child.expect_exact("(Pdb) ")
    return child.before.partition("\n")[2].strip()


def finish(child, command):
    child.sendline(command)
    child.expect(pexpect.EOF)
    child.close()
    return child.exitstatus, child.before


def test_a_session_on_a_terminal():
    child = terminal(SCRIPT)
    assert "block (0, 0, 0), iteration 0, 128 of 128 threads" in child.before
    assert "-> breakpoint()" in child.before
    assert ask(child, "p float(s.numpy()[9, 3])") == "147.0"
    assert ask(child, "p s.thread_buffer(warp=1, lane=17).tolist()") == "[162.0, 163.0]"
    assert ask(child, "p float(x_lds.numpy()[15, 15])") == "255.0"
    assert "no raw or async load" in ask(child, "p ck.debug.pending(warp=1)")
    assert "-> s = scaled(s, factor)" in ask(child, "next")
    assert "-> result = tile * factor" in ask(child, "step")
    assert "-> ck.block_sync_lds()" in ask(child, "return")
    assert ask(child, "p float(s[9, 3])") == "441.0"
    assert "block (1, 0, 0)" in ask(child, "continue")
    status, output = finish(child, "continue")
    assert status == 0 and "finished with 18.0" in output


def test_quit_abandons_the_launch():
    status, output = finish(terminal(SCRIPT), "quit")
    assert status == 1 and "BdbQuit" in output and "finished with 18" not in output


def test_the_prompt_gets_the_terminal_back_from_pytest(tmp_path):
    test = "from tests.cktile_emulator.debugger.stopping import launch\n"
    test += "def test_it(): assert launch()[0, 1] == 18"
    (tmp_path / "test_it.py").write_text(test)
    child = terminal("-m", "pytest", "-p", "no:hypothesispytest", cwd=tmp_path)
    assert ask(child, "p factor") == "3"
    assert finish(child, "detach")[0] == 0


def test_a_pipe_that_stays_silent_does_not_hang_the_launch():
    with subprocess.Popen(
        [sys.executable, SCRIPT], stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=ENVIRONMENT
    ) as child:
        try:
            assert child.wait(PATIENCE) == 0
        finally:
            child.kill()
        output = child.stdout.read().decode()
    assert output.count("there is no input") == 1 and "finished with 18.0" in output
