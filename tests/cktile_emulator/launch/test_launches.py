"""Options, threads, forks, interrupts and limits."""

import _thread
import os
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import cktile as ck
from cktile_emulator.lowering import emitter
from tests.support.findings import ints


@ck.kernel(block_size=64)
def sums(out: ck.Tensor, passes: ck.int32):
    total = ck.get_block_id()
    for i in range(passes):
        total += i & 3
    out[ck.get_block_id(), ck.get_thread_id()] = total


def run_sums(blocks=8, passes=40_000, **options):
    out = ints((blocks, 64))
    sums.launch(out, passes, grid=blocks, on=ck.Emulator(**options))
    return (out == np.arange(blocks)[:, None] + passes // 4 * 6).all()


@pytest.mark.parametrize("checks", [True, False])
@pytest.mark.parametrize("threads", [1, 3, None])
def test_any_number_of_threads(threads, checks):
    assert run_sums(threads=threads, checks=checks)


def test_launches_from_several_python_threads():
    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(lambda blocks: run_sums(blocks, 8000), range(1, 17)))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this platform cannot fork")
def test_a_forked_child_launches_too():
    assert run_sums(threads=2)
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        child = os.fork()
    if child == 0:
        try:
            os._exit(0 if run_sums(12, threads=2) else 1)
        finally:
            os._exit(2)
    assert run_sums(5, threads=2)
    assert os.waitpid(child, 0)[1] == 0


@pytest.mark.parametrize("threads", [1, 2])
def test_ctrl_c_stops_a_launch_and_the_next_one_works(threads):
    started, before = threading.Event(), threading.active_count()
    interrupter = threading.Thread(target=lambda: started.wait() and _thread.interrupt_main())
    interrupter.start()
    with pytest.raises(KeyboardInterrupt):
        run_sums(4, 2**31 - 1, threads=threads, max_steps=10**15, progress=lambda *_: started.set())
    interrupter.join()
    assert threading.active_count() == before
    assert run_sums(threads=threads)


def test_progress_rises_to_the_total():
    seen = []
    assert run_sums(64, progress=lambda *counts: seen.append(counts), threads=2)
    assert len(seen) > 1 and seen == sorted(seen) and seen[-1] == (64, 64)


@ck.kernel(block_size=1)
def mark(out: ck.Tensor):
    out[ck.block_idx.z, ck.block_idx.y, ck.block_idx.x] = 1


def test_only_chosen_blocks_run():
    out = ints((2, 3, 4))
    mark.launch(out, grid=(4, 3, 2), on=ck.Emulator(blocks=[(3, 2, 1), 5, (2,), 5]))
    assert np.flatnonzero(out).tolist() == [2, 5, 23]
    for outside in (24, -1, (4, 0), (0, 0, 2)):
        with pytest.raises(ck.Error, match="not in the grid"):
            mark.launch(out, grid=(4, 3, 2), on=ck.Emulator(blocks=[outside]))


@pytest.mark.parametrize(
    "option",
    [
        dict(on_error="ignore"),
        dict(threads=0),
        dict(threads=1.5),
        dict(max_steps=-1),
        dict(blocks=["a"]),
        dict(checks="no"),
        dict(progress=3),
        dict(schedule="random"),
        dict(schedule=True),
        dict(resident_blocks=0),
        dict(placement="across"),
        dict(ignore=["lds_race"]),
        dict(ignore=3),
        dict(nan_origin=True, checks=False),
    ],
)
def test_a_bad_option_is_refused_by_name(option):
    with pytest.raises(ck.Error, match=next(iter(option))):
        ck.Emulator(**option)


@ck.kernel(block_size=1024)
def fresh_lds(out: ck.Tensor):
    t, lds = ck.get_thread_id(), ck.shared(ck.int32, 1024)
    out[ck.get_block_id(), t] = lds[t]
    lds[t] = 5


def test_every_block_starts_with_poisoned_lds():
    out = ints((3, 1024))
    fresh_lds.launch(out, grid=3, on=ck.Emulator(checks=False))
    assert (out == -1).all()


@ck.kernel(block_size=100)
def observed(out: ck.Tensor):
    t = ck.get_thread_id()
    for i in range(2):
        ck.probe("value", ck.fp16(t + 100 * i + ck.get_block_id()))
    print("block", ck.get_block_id(), t < 100)
    out[ck.get_block_id(), t] = t


def test_probes_and_prints_cover_the_block(capsys):
    run = observed.launch(ints((2, 100)), grid=2)
    assert (run.probes["value"][1, 1] == np.arange(101, 201)).all()
    assert capsys.readouterr().out == "block 0 True\nblock 1 True\n"


@pytest.mark.parametrize(
    "limit, message", [("MAX_REGISTERS", "registers per lane"), ("MAX_CODE_WORDS", "too long")]
)
def test_a_kernel_past_a_limit_is_refused(monkeypatch, limit, message):
    @ck.kernel(block_size=64)
    def wide(x: ck.Tensor):
        x.data.store(0, x.data.load(0, 256) * 3)

    monkeypatch.setattr(emitter, limit, 200)
    with pytest.raises(ck.KernelError, match=message):
        wide.launch(ints(256), grid=1)
