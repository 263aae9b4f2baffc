"""Runs the kernels of a test on `compiled` too, which must give the emulator's bits."""

import contextlib
import io
import threading
import warnings

import pytest

import cktile as ck
from cktile_common.oracle.random_programs import fresh_copy
from tests.support.agreement import differences

KERNELS_PER_TEST = 3
"""A compilation takes a hundred times as long as a small launch, and some tests make hundreds."""
MOST_BYTES = 1 << 24


@pytest.fixture
def also_compiled(monkeypatch):
    emulate, kernels = ck.Emulator.execute, set()

    def on_both(backend, launch):
        if len(kernels) < KERNELS_PER_TEST and launch.kernel.target.compilable:
            kernels.add(launch.kernel.fingerprint)
        is_small = sum(array.nbytes for array in launch.tensors.values()) <= MOST_BYTES
        # Warnings and output are redirected for the whole process.
        is_alone = threading.current_thread() is threading.main_thread()
        if launch.kernel.fingerprint not in kernels or not is_small or not is_alone:
            return emulate(backend, launch)
        twin = fresh_copy(launch)
        run = emulate(backend, launch)
        if backend.checks and not any(found.severity == "error" for found in run.findings):
            with warnings.catch_warnings(), contextlib.redirect_stdout(io.StringIO()):
                warnings.simplefilter("ignore", ck.CheckWarning)
                ck.CompiledEmulator(backend.target, blocks=backend.blocks).execute(twin)
            assert not differences(twin.tensors, launch.tensors), "compiled code differs"
        return run

    monkeypatch.setattr(ck.Emulator, "execute", on_both)
