import numpy as np
import pytest

import cktile as ck
from tests.support.findings import clean, findings, ints, marks, only


@ck.kernel(block_size=128)
def guarded_barrier(limit: ck.int32):
    if ck.get_thread_id() < limit:
        ck.block_sync_lds()  # barrier


def test_a_barrier_needs_all_live_lanes():
    finding = only("divergent-barrier", guarded_barrier, 96)
    assert marks(finding) == ["barrier"]
    assert "wave 1" in finding.message and "lanes 32-63" in finding.message


@pytest.mark.parametrize("limit", [64, 128])
def test_finished_waves_drop_out_of_a_barrier(limit):
    clean(guarded_barrier, limit)


@ck.kernel(block_size=100)
def early_return():
    if ck.get_thread_id() % 3 == 0:
        return
    ck.block_sync_lds()


def test_lanes_that_returned_or_never_existed_are_not_missed():
    clean(early_return)


@ck.kernel(block_size=128)
def two_barriers(split: ck.int32):
    if ck.get_warp_id() < split:
        ck.block_sync_lds()  # one
    else:
        ck.block_sync_lds()  # other


def test_waves_must_meet_at_one_barrier():
    clean(two_barriers, 2)
    assert sorted(marks(only("divergent-barrier", two_barriers, 1))) == ["one", "other"]


@ck.kernel(block_size=64)
def half_shuffle(out: ck.Tensor, distance: ck.int32):
    lane = ck.get_lane_id()
    if lane < 32:
        out[lane] = ck.warp_shuffle(lane + 1, lane ^ distance)  # shuffle


def test_a_shuffle_from_an_inactive_lane():
    out = ints(32)
    clean(half_shuffle, out, 16)
    finding = only("inactive-lane", half_shuffle, out, 32)
    assert (marks(finding), finding.details["source_lane"]) == (["shuffle"], 32)
    assert not out.any()


@ck.kernel(block_size=64)
def guarded_mfma(out: ck.Tensor, limit: ck.int32):
    if ck.get_lane_id() < limit:
        zeros = ck.ext_vector(ck.fp32, 4)(0.0)
        out[ck.get_lane_id()] = ck.mfma("v_mfma_f32_16x16x4_f32", ck.fp32(1), ck.fp32(1), zeros)[0]


def test_mfma_needs_every_lane():
    clean(guarded_mfma, np.zeros(64, np.float32), 64)
    assert "lane 63" in only("inactive-lane", guarded_mfma, np.zeros(63, np.float32), 63).message


@ck.kernel(block_size=64)
def asserting(limit: ck.int32):
    assert ck.get_lane_id() < limit, "too far"  # assert


@pytest.mark.parametrize("checks", [True, False])
def test_an_assertion_is_always_checked(checks):
    on = ck.Emulator(checks=checks, on_error="collect")
    clean(asserting, 64, on=on)
    finding = only("assertion", asserting, 40, on=on)
    assert "too far" in finding.message
    assert (marks(finding), finding.accesses[0].lane) == (["assert"], 40)


@ck.kernel(block_size=64)
def plain_spin(flag: ck.Tensor):
    if ck.get_block_id() == 0:
        while flag[0] == 0:  # spin
            pass
    else:
        flag[0] = 1


@pytest.mark.parametrize("checks", [True, False])
def test_threads_do_not_rescue_a_spin_on_a_plain_flag(checks):
    on = ck.Emulator(checks=checks, on_error="collect", max_steps=20_000_000, threads=2)
    assert marks(only("step-limit", plain_spin, ints(1), grid=2, on=on)) == ["spin"]


@ck.kernel(block_size=128)
def hand_over(out: ck.Tensor):
    flag = ck.shared(ck.int32, 1)
    if ck.get_thread_id() == 0:
        flag[0] = 0
    ck.block_sync_lds()
    if ck.get_warp_id() == 0:
        while flag.atomic_add(0, 0) == 0:
            pass
        out[ck.get_lane_id()] = 1
    else:
        flag.atomic_add(0, 1)


def test_waves_of_one_block_can_wait_for_each_other():
    out = ints(64)
    clean(hand_over, out)
    assert out.all()


@ck.kernel(block_size=128)
def endless_outer(out: ck.Tensor):
    total = 0
    while total >= 0:  # endless
        for _ in range(5):
            total ^= 1
            ck.block_sync_lds()
    out[0] = total


def test_the_step_limit_names_the_endless_loop_and_ends_the_launch():
    on = ck.Emulator(on_error="collect", max_steps=100_000)
    assert marks(only("step-limit", endless_outer, ints(1), grid=1_000_000, on=on))[0] == "endless"


@ck.kernel(block_size=128)
def several_faults(out: ck.Tensor):
    t, lds = ck.get_thread_id(), ck.shared(ck.int32, 64)
    lds[ck.get_lane_id()] = t
    ck.block_sync_lds()
    out[t + 1] = t
    if t < 5:
        ck.block_sync_lds()


def test_collect_runs_to_the_end_and_raise_does_not():
    kinds = {finding.kind for finding in findings(several_faults, ints(128))}
    assert kinds == {"lds-race", "out-of-bounds", "divergent-barrier", "unwritten-output"}
    out = ints(128)
    with pytest.raises(ck.CheckError) as raised:
        several_faults.launch(out, grid=1)
    assert [finding.kind for finding in raised.value.findings] == ["lds-race"]
    assert not out.any()


@ck.kernel(block_size=100)
def every_fault(out: ck.Tensor, stride: ck.int32):
    t, shared, unwritten = ck.get_thread_id(), ck.shared(ck.int32, 100), ck.shared(ck.int32, 100)
    shared[t] = t
    out[t] = shared[99 - t] + unwritten[t] + out[stride * stride + t + 1]
    if t < 10:
        ck.block_sync_lds()
        ck.warp_shuffle(t, 20)
    assert t < 5


@pytest.mark.parametrize("threads", [1, 4])
def test_collect_reports_every_kind_that_applies(threads):
    on = ck.Emulator(on_error="collect", threads=threads)
    found = every_fault.launch(ints(100), 1 << 16, grid=3, on=on).findings
    assert {finding.kind for finding in found} == {
        *("lds-race", "global-race", "uninitialized", "overflow", "out-of-bounds"),
        *("divergent-barrier", "inactive-lane", "assertion"),
    }
