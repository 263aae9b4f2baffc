import numpy as np
import pytest

import cktile as ck
from cktile_emulator.launch import observer
from tests.cktile_emulator.debugger.stopping import ROWS


@ck.kernel(block_size=128)
def shows(x: ck.Tensor):
    view = ck.make_naive_tensor_view(x.data, x.lengths, x.strides)
    s = ck.load_tile(ck.make_tile_window(view, (16, 16), (ck.get_block_id() * 16, 0), ROWS))
    print(f"block {ck.get_block_id()}", s[7:9, 0:2])
    ck.probe("s", s)


def test_a_tile_prints_once_per_block_as_a_matrix(capsys):
    x = np.arange(512, dtype=np.int32).reshape(32, 16)
    run = shows.launch(x, grid=2)
    assert capsys.readouterr().out == f"block 0\n{x[7:9, :2]}\nblock 1\n{x[23:25, :2]}\n"
    assert (run.probes["s"][1, 0] == x[16:]).all()
    shows.launch(x, grid=2, on=ck.Emulator(blocks=[1]))
    assert capsys.readouterr().out == f"block 1\n{x[23:25, :2]}\n"


@ck.kernel(block_size=128)
def chatty(n: ck.int32):
    for i in range(n):
        print(i)
        ck.probe("i", i)


@pytest.mark.parametrize("n, grid", [(100, 1), (4, 25), (10, 2)])
def test_printing_stops_at_its_limit_and_says_so_once(n, grid, capsys, monkeypatch):
    monkeypatch.setattr(observer, "MOST_PRINTED_LINES", 10)
    chatty.launch(n, grid=grid)
    *printed, note = capsys.readouterr().out.splitlines()
    assert printed == [str(i % n) for i in range(10)] and "at most 10 lines" in note


def test_probes_past_their_limit_are_refused_at_their_line(monkeypatch):
    monkeypatch.setattr(observer, "MOST_PROBED_BYTES", 1 << 14)
    with pytest.raises(ck.KernelError, match=r'(?s)fewer blocks.*ck.probe\("i", i\)'):
        chatty.launch(100)


def test_what_was_printed_comes_out_before_a_failure(capsys):
    @ck.kernel(block_size=64)
    def fails(n: ck.int32):
        print("n is", n)
        assert n < 3

    with pytest.raises(ck.CheckError, match="n < 3"):
        fails.launch(5)
    assert capsys.readouterr().out == "n is 5\n"
