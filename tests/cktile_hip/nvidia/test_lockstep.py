"""The rewrite that keeps a wave together, run on the reference evaluator."""

import dataclasses

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import cktile as ck
from cktile_common.hardware.targets import GFX942
from cktile_common.ir.nodes import walk
from cktile_common.ir.verifier import verify
from cktile_common.oracle.random_programs import fresh_copy, random_program
from cktile_common.oracle.reference import Reference, wave
from cktile_hip.nvidia.lockstep import PARTIAL_WAVE, in_lockstep
from tests.cktile_hip.nvidia import kernels

MEETINGS = ("shuffle", "ballot", "readfirstlane", "mfma")


def outputs(launch, kernel):
    launch = dataclasses.replace(fresh_copy(launch), kernel=kernel)
    Reference().execute(launch)
    return {name: array.tobytes() for name, array in launch.tensors.items()}


def check(launch, monkeypatch):
    expected = outputs(launch, launch.kernel)

    def together(evaluate):
        def checked(state, op, *operands):
            lanes = min(64, launch.kernel.block_size - 64 * state.index)
            assert state.active.sum() == lanes, f"{op} would hang"
            return evaluate(state, op, *operands)

        return checked

    for name in MEETINGS:
        monkeypatch.setitem(wave.OTHERS, name, together(wave.OTHERS[name]))
    assert outputs(launch, in_lockstep(launch.kernel)) == expected


@pytest.mark.parametrize("seed", range(30))
def test_random_programs_keep_their_results(seed, monkeypatch):
    check(random_program(seed), monkeypatch)


def test_an_exchange_under_divergence(monkeypatch):
    launch = kernels.divergent_exchange.bind(np.zeros(128, np.int32)).launch_for(GFX942)
    check(launch, monkeypatch)
    verify(in_lockstep(launch.kernel))
    with pytest.raises(AssertionError, match="would hang"):
        outputs(launch, launch.kernel)


def test_branches_in_which_lanes_do_not_meet_cost_nothing():
    @ck.kernel(block_size=64)
    def collatz(x: ck.Tensor):
        n, steps = ck.get_thread_id() + 1, 0
        while n != 1:
            n, steps = ck.where(n % 2 == 0, n // 2, 3 * n + 1), steps + 1
        x[ck.get_thread_id()] = steps

    kernel = in_lockstep(collatz.bind(np.zeros(64, np.int32)).launch_for(GFX942).kernel)
    assert "ballot" not in {op.name for op in walk(kernel.body)}


def test_mfma_is_guarded_where_lanes_may_be_missing():
    def run(limit):
        launch = kernels.mfma_below.bind(out, limit).launch_for(GFX942)
        Reference().execute(dataclasses.replace(launch, kernel=in_lockstep(launch.kernel)))

    out = np.zeros(128, np.float32)
    run(64)
    assert_array_equal(out, [8] * 64 + [0] * 64)
    with pytest.raises(ck.KernelError, match=PARTIAL_WAVE) as raised:
        run(100)
    assert "ck.mfma(" in raised.value.locations[0].text
