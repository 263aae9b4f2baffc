"""What the prompt shows and does, with its commands piped in."""

import bdb
import dataclasses
import io
import re
import sys

import numpy as np
import pytest

import cktile as ck
from tests.cktile_emulator.debugger import stopping
from tests.support.findings import COLLECT, ints

X = np.arange(30 * 16, dtype=np.float32).reshape(30, 16)


@pytest.fixture
def session(monkeypatch, capsys):
    """Runs a function while typing commands, and gives what each of them printed."""
    monkeypatch.delenv("PYTHONBREAKPOINT", raising=False)

    def run(launch, *commands):
        monkeypatch.setattr(sys, "stdin", io.StringIO("".join(f"{c}\n" for c in commands)))
        run.result = launch()
        return [answer.strip() for answer in capsys.readouterr().out.split("(Pdb) ")[1:]]

    yield run
    bdb.Breakpoint.clearBreakpoints()


def values(session, launch, *expressions, after=()):
    commands = (f"p __import__('numpy').ma.asanyarray({each}).tolist()" for each in expressions)
    answers = session(launch, *after, *commands)[len(after) :][: len(expressions)]
    assert not any("***" in answer for answer in answers), answers
    return [eval(answer) for answer in answers]


def lines(answers):
    return re.findall(r"^-> (.*)$", "\n".join(answers), re.MULTILINE)


def test_every_kind_of_name_in_a_padded_block(session):
    padded = np.pad(X[16:], ((0, 2), (0, 0)))
    expected = {
        "s.numpy()": padded,
        "s + 1": padded + 1,
        "s.max()": X.max(),
        "source.numpy()": padded,
        "source.origin": (16, 0),
        "x_lds.numpy()": padded,
        "smem.numpy()": padded.ravel(),
        "(smem + 16)[2]": X[17, 2],
        "smem[t]": padded.ravel()[:128],
        "smem[[255, 256]]": np.ma.array([0, 0], mask=[0, 1]),
        "ck.debug.lds('stage')": padded.ravel(),
        "view.numpy()": X,
        "x[3, 4:6]": X[3, 4:6],
        "x.lengths": X.shape,
        "x.data[17]": 17,
        "y[0, :2]": X[0, 0:4:2] * 9,
        "t.numpy()": np.arange(128),
        "t.thread_buffer(warp=1, lane=2)": [66],
        "x[top + 1, 0]": X[17, 0],
        "factor": 3,
        "ROWS.get_lengths()": (16, 16),
    }
    found = values(session, stopping.launch, *expected, after=["c"])
    for (expression, value), got in zip(expected.items(), found, strict=True):
        assert got == np.ma.asanyarray(value).tolist(), expression


def test_next_follows_the_loop_and_step_enters_a_helper(session):
    loop = ["s = scaled(s, factor)", "ck.block_sync_lds()"]
    last = "y[ck.get_block_id(), t] = s.thread_buffer[0]"
    assert lines(session(stopping.launch, *"nnnnnn")) == [*loop, "if i == 0:", *loop, last]
    answers = session(stopping.launch, "n", "s", "p factor, tile.shape", "up", "p top", "w")
    assert answers[2] == "(3, (16, 16))" and answers[4] == "0"
    assert lines(answers[5:6]) == ["s = scaled(s, factor)", "result = tile * factor"]
    assert lines(session(stopping.launch, "n", "n", "until"))[-1] == last
    assert (session.result == np.pad(X, ((0, 2), (0, 0))).reshape(2, -1)[:, ::2] * 9).all()


def test_a_conditional_breakpoint_set_at_the_prompt(session):
    line = stopping.scaled.__wrapped__.__code__.co_firstlineno + 3
    answers = session(stopping.launch, f"b {line}, result[0, 1] == 9", "c", "up", "p i, top")
    assert lines(answers[1:2]) == ["return result"] and answers[3] == "(1, 0)"


def test_mistakes_at_the_prompt_are_explained_and_lose_nothing(session):
    commands = "s.thread_buffer(warp=2)", "ck.debug.lds('nope')", "int(t)", "ck.debug.pending(9)"
    answers = session(stopping.launch, *(f"p {command}" for command in commands), "jump 3")
    for answer, words in zip(
        answers, ("no warp 2", "stage", "differs between", "0 to 1", "cannot jump"), strict=False
    ):
        assert words in answer
    assert session.result[0, 1] == 18
    with pytest.raises(ck.InputError, match="prompt"):
        ck.debug.pending()


def test_quit_raises_and_the_next_launch_is_sound(session):
    with pytest.raises(bdb.BdbQuit):
        session(stopping.launch, "n", "q")
    session(stopping.launch, "detach")
    assert session.result[0, 1] == 18


def test_pythonbreakpoint_0_leaves_no_trace(session, monkeypatch):
    monkeypatch.setenv("PYTHONBREAKPOINT", "0")
    assert session(stopping.launch, "q") == []
    assert "breakpoint" not in stopping.staged.bind(X, X.copy(), grid=1).ir()


@dataclasses.dataclass(frozen=True)
class Pair:
    number: object
    label: str


@ck.device
def odd_lanes_stop(t):
    if t % 2:
        inner = Pair(t * 10, "odd")  # noqa: F841
        breakpoint()


@ck.kernel(block_size=96)
def divergent(x: ck.Tensor):
    for _ in range(2):
        t = ck.get_thread_id()
        if t == 0:
            gone = x[0]  # noqa: F841
        odd_lanes_stop(t)


def test_a_stop_in_a_helper_under_a_branch(session):
    launch = lambda: divergent.launch(np.arange(4, dtype=np.int32)[::-1])
    assert values(session, launch, "inner.number[:4]", "inner.label") == [
        [None, 10, None, 30],
        "odd",
    ]
    answers = session(launch, "p t.thread_buffer(0, 0)", "up", "p gone", "p x[:].tolist()", "n")
    assert "not active" in answers[0] and answers[2].startswith("<unavailable")
    assert answers[3] == "[3, 2, 1, 0]" and lines(answers[4:5]) == ["t = ck.get_thread_id()"]


@ck.kernel(block_size=128)
def in_flight(x: ck.Tensor, out: ck.Tensor, *, waits):
    t, lds, held = ck.get_thread_id(), ck.shared(ck.int32, 128), ck.var(7)
    ck.Buffer(x.data, 128).load_raw(held, t)
    ck.Buffer(x.data, 128).load_to_lds(lds + ck.get_warp_id() * 64, t, 1)
    breakpoint()
    if waits:
        ck.s_waitcnt(vmcnt=0)
    out[t] = held.get() + lds[t]


def test_pending_loads_are_listed_and_looking_does_not_land_them(session):
    x = np.arange(128, dtype=np.int32)
    launch = lambda waits: lambda: in_flight.launch(x, ints(128), waits=waits, on=COLLECT)
    listed = "[(p.warp, p.needed) for p in ck.debug.pending(warp=1)]"
    assert values(session, launch(False), listed, "lds[5]") == [[[1, 1], [1, 0]], -1]
    assert {finding.kind for finding in session.result.findings} == {"missing-wait"}
    after = values(session, launch(True), listed, "lds[5]", "held[5]", after="nnn")
    assert after == [[], 5, 5] and not session.result.findings


@ck.kernel(block_size=128)
def watched(out: ck.Tensor, *, how, fault):
    t, lds = ck.get_thread_id(), ck.shared(ck.int32, 128)
    lds[t] = t
    if fault != "no barrier":
        ck.block_sync_lds()
    else:
        ck.s_waitcnt(lgkmcnt=0)
        look(how, t)
    other = lds[127 - t]
    look(how, other)
    ck.s_barrier()  # Nothing has used `other`, so its read is still in flight.
    if fault == "unfinished read":
        lds[t] = 0
    out[t] = other


@ck.device
def look(how, value):
    if how == "print":
        print(value)
    elif how == "probe":
        ck.probe("value", value)
    elif how == "breakpoint":
        breakpoint()


@pytest.mark.parametrize("how", ["nothing", "print", "probe", "breakpoint"])
@pytest.mark.parametrize("fault", ["no barrier", "unfinished read", None])
def test_looking_hides_no_race_and_makes_none(session, how, fault):
    session(lambda: watched.launch(ints(128), how=how, fault=fault, on=COLLECT), *"s" * 30)
    assert {each.kind for each in session.result.findings} == ({"lds-race"} if fault else set())


def test_explicit_control_flow_can_be_stepped(session):
    @ck.kernel(block_size=64)
    def explicit(out: ck.Tensor):
        t = ck.get_thread_id()
        breakpoint()
        with ck.if_(t < 32):
            out[t] = 1
        with ck.else_():
            out[t] = 2

    answers = session(lambda: explicit.launch(ints(64)), *"nnnn")
    assert lines(answers)[1:] == ["out[t] = 1", "out[t] = 2"] and "32 of 64" in answers[2]


def test_a_window_that_differs_between_warps(session):
    @ck.kernel(block_size=128)
    def by_warp(x: ck.Tensor, scale: ck.fp32):
        view = ck.make_naive_tensor_view(x.data, x.lengths, x.strides)
        own = ck.make_tile_window(view, (2, 16), (ck.get_warp_id() * 2, 0))  # noqa: F841
        row = x[ck.get_lane_id() % 30]  # noqa: F841
        breakpoint()

    found = values(
        session,
        lambda: by_warp.launch(X, 1.5),
        *("own.of(warp=1).numpy()", "row.of(lane=5).numpy()", "f'{scale:.2f}'"),
    )
    assert found == [X[2:4].tolist(), X[5].tolist(), "1.50"]
