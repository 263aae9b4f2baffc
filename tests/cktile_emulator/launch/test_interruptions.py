"""Ctrl-C and forks, at awkward moments."""

import os
import signal
import sys
import threading

import numpy as np
import pytest

import cktile as ck
from cktile_common.base.cache import on_compile
from cktile_emulator.machine.handlers import Handler
from cktile_emulator.native import i32, native
from tests.support.findings import ints

pytestmark = pytest.mark.filterwarnings("ignore:.*multi-threaded.*fork:DeprecationWarning")


@ck.kernel(block_size=128)
def reverse(x: ck.Tensor, *, salt):
    t, lds = ck.get_thread_id(), ck.shared(ck.int32, 128)
    for i in range(3):
        if i == 2:
            lds[t] = t + salt
    ck.block_sync_lds()
    x[ck.get_block_id(), t] = lds[127 - t]


def reverses(salt):
    run = reverse.launch(x := ints((2, 128)), grid=2, salt=salt)
    return not run.findings and (x == np.arange(128)[::-1] + salt).all()


def calls_made(salt, interrupt_at=None):
    """A signal's handler can run wherever a Python function starts."""
    count = 0

    def on_call(*_):
        nonlocal count
        count += 1
        if count == interrupt_at:
            raise KeyboardInterrupt

    tracer = sys.gettrace()
    sys.settrace(on_call)
    try:
        reverses(salt)
    finally:
        sys.settrace(tracer)
    return count


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_a_launch_works_wherever_the_last_one_was_interrupted():
    assert reverses(1)
    total, interrupted = calls_made(2), 0
    for moment in range(3, total, total // 100):
        try:
            calls_made(moment, interrupt_at=moment)
        except KeyboardInterrupt:
            interrupted += 1
        assert reverses(moment), moment
        with pytest.raises(ck.KernelError):
            ck.get_thread_id()  # No trace is left open.
    assert interrupted > 50


def test_ctrl_c_waits_for_the_function_that_is_being_compiled(tmp_path, monkeypatch):
    monkeypatch.setenv("CKTILE_CACHE_DIR", str(tmp_path))
    triple, handler = native(i32, i32)(lambda x: x * 3), signal.getsignal(signal.SIGINT)
    with on_compile(lambda _: signal.raise_signal(signal.SIGINT)):
        with pytest.raises(KeyboardInterrupt):
            triple.address()
    with on_compile(pytest.fail):
        assert triple.callable()(5) == 15
    assert signal.getsignal(signal.SIGINT) is handler


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this platform cannot fork")
def test_a_child_launches_though_a_thread_was_linking_at_the_fork():
    linking, forked = threading.Event(), threading.Event()
    slow = Handler(lambda: linking.set() or forked.wait())
    thread = threading.Thread(target=lambda: slow.address)
    assert reverses(1)
    thread.start()
    linking.wait()
    if (child := os.fork()) == 0:
        try:
            signal.alarm(60)
            os._exit(0 if Handler(lambda: 7).address == 7 and reverses(-1) else 1)
        finally:
            os._exit(2)
    forked.set()
    thread.join()
    assert os.waitpid(child, 0)[1] == 0
