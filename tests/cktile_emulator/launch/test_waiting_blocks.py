"""Blocks that wait for each other, and waits that can never end."""

import numpy as np
import pytest

import cktile as ck
from tests.cktile_emulator.isa.building import build
from tests.support.findings import clean, ints, marks, only

BACKENDS = pytest.mark.parametrize("backend", [ck.Emulator, ck.CompiledEmulator])
SCHEDULES = pytest.mark.parametrize("schedule", ["in-order", "reverse", 1, 2])


def on(backend=ck.Emulator, **options):
    return backend(on_error="collect", **options)


@ck.kernel(block_size=64)
def chain(ranks: ck.Tensor, awaited: ck.Tensor):
    """Each block's rank is one more than that of the block it waits for, if there is one."""
    block = ck.get_block_id()
    rank = 0
    if awaited[block] >= 0:
        while rank == 0:
            rank = ranks.data.atomic_load(awaited[block])  # wait
    if ck.get_thread_id() == 0:
        ranks.data.atomic_store(block, rank + 1)


def chained(order):
    awaited = np.full(len(order), -1, np.int32)
    awaited[order[1:]] = order[:-1]
    return awaited


@BACKENDS
@SCHEDULES
@pytest.mark.parametrize("checks", [True, False])
def test_blocks_wait_for_each_other_in_any_order(backend, schedule, checks):
    order, ranks = np.random.default_rng(0).permutation(40), ints(40)
    clean(chain, ranks, chained(order), grid=40, on=on(backend, schedule=schedule, checks=checks))
    assert ranks[order].tolist() == [*range(1, 41)]


@pytest.mark.parametrize("timing", ["strict", "lenient"])
def test_the_ways_in_which_hip_code_waits(timing):
    kernels = ck.load_code_object(build("waiting"))
    assert len(kernels) == 6
    for name, kernel in kernels.items():
        for resident, expected in [(12, []), (5, ["deadlock"])]:
            out = ints(12)
            options = on(
                ck.CompiledEmulator, resident_blocks=resident, max_steps=500_000, timing=timing
            )
            run = kernel.launch(ints(12), out, 12, grid=12, block=128, on=options)
            assert [finding.kind for finding in run.findings] == expected, name
            assert out[0] == (0 if expected else 12)


def test_a_block_polls_only_when_its_word_has_changed():
    def polls_per_block(count):
        order = np.random.default_rng(count).permutation(count)
        run = chain.launch(ints(count), chained(order), grid=count, on=on())
        return sum(row.global_instructions for row in run.counters) / count

    assert polls_per_block(400) < 1.2 * polls_per_block(40)


@BACKENDS
def test_a_cycle_of_waits_is_a_deadlock_that_names_each(backend):
    finding = only("deadlock", chain, ints(3), np.int32([2, -1, 0]), grid=3, on=on(backend))
    assert "block (0, 0, 0) waits for ranks[2] to change from 0" in finding.message
    assert "block (2, 0, 0) waits for ranks[0] to change from 0" in finding.message
    assert marks(finding) == ["wait"] and "given up" not in finding.message
    assert finding.details == dict(waiting_blocks=2, unstarted_blocks=0, residency=False)


def test_a_deadlock_raises_and_the_next_launch_works():
    with pytest.raises(ck.CheckError, match="deadlock"):
        chain.launch(ints(1), np.int32([0]), grid=1, on=ck.Emulator(checks=False))
    clean(chain, ints(2), np.int32([1, -1]), grid=2)


@ck.kernel(block_size=128)
def meet(arrived: ck.Tensor, blocks: ck.int32, rounds: ck.int32, *, lds_words=1):
    """Barriers over the grid. One thread polls, and tells the others through LDS."""
    seen, t = ck.shared(ck.int32, lds_words), ck.get_thread_id()
    for round_ in range(1, rounds + 1):
        if t == 0:
            arrived.data.atomic_add(0, 1)
        count = 0
        while count < round_ * blocks:
            if t == 0:
                seen[0] = arrived.data.atomic_load(0)  # wait
            ck.block_sync_lds()
            count = seen[0]
            ck.block_sync_lds()


@BACKENDS
@SCHEDULES
def test_a_grid_barrier_needs_every_block_to_be_resident(backend, schedule):
    arrived = ints(1)
    clean(meet, arrived, 12, 5, grid=12, on=on(backend, schedule=schedule, resident_blocks=12))
    assert arrived[0] == 60
    short = on(backend, schedule=schedule, resident_blocks=11)
    finding = only("deadlock", meet, ints(1), 12, 5, grid=12, on=short)
    assert finding.details == dict(waiting_blocks=11, unstarted_blocks=1, residency=True)
    assert "and 10 more wait for arrived[0] to change from 11" in finding.message
    assert "resident" in finding.message and "at most 11 blocks" in finding.fix


def test_by_default_the_whole_gpu_is_resident():
    """An MI200 die has 110 CUs, and a block with 64 KiB of LDS has one to itself."""
    gfx90a = on(target="gfx90a")
    clean(meet, ints(1), 110, 1, grid=110, on=gfx90a, lds_words=16384)
    finding = only("deadlock", meet, ints(1), 111, 1, grid=111, on=gfx90a, lds_words=16384)
    assert finding.details["waiting_blocks"] == 110


@ck.kernel(block_size=64)
def impatient(flag: ck.Tensor, out: ck.Tensor, most: ck.int32):
    tries = 0
    while tries != most and flag.data.atomic_add(0, 0) == 0:
        tries += 1
    out[ck.get_block_id(), ck.get_thread_id()] = tries


@BACKENDS
def test_a_wait_that_times_out_is_no_deadlock(backend):
    out = ints((3, 64))
    clean(impatient, ints(1), out, 20_000, grid=3, on=on(backend))
    assert (out == 20_000).all()


def test_a_wait_that_counts_its_tries_for_ever_is_given_up():
    options = on(max_steps=1_000_000)
    finding = only("deadlock", impatient, ints(1), ints((50, 64)), -1, grid=50, on=options)
    assert "given up after 1,000,000 steps" in finding.message


@ck.kernel(block_size=128)
def patient(flag: ck.Tensor, most: ck.int32):
    """Counts its tries, with barriers in the wait. After a time-out it loops for ever."""
    seen, tries = ck.shared(ck.int32, 1), 0
    while tries != most:
        if ck.get_thread_id() == 0:
            seen[0] = flag.data.atomic_add(0, 0)
        ck.block_sync_lds()
        tries += 1 + seen[0]
        ck.block_sync_lds()
    while tries > 0:
        tries |= 1
    flag[0] = tries


@pytest.mark.parametrize("max_steps", range(200_000, 200_800, 100))
def test_a_wait_is_named_wherever_its_steps_run_out(max_steps):
    finding = only("deadlock", patient, ints(1), -1, on=on(max_steps=max_steps))
    assert finding.buffer == "flag"


def test_an_endless_loop_after_a_wait_is_no_deadlock():
    only("step-limit", patient, ints(1), 500, on=on(max_steps=5_000_000))


@ck.kernel(block_size=64)
def wait_for_all(flags: ck.Tensor, blocks: ck.int32):
    if ck.get_block_id() == 0:
        raised = 0
        while raised < blocks - 1:
            raised = 0
            for other in range(1, blocks):
                raised += flags.data.atomic_load(other)
    else:
        flags.data.atomic_store(ck.get_block_id(), 1)


def test_a_wait_may_look_at_many_words():
    clean(wait_for_all, ints(300), 300, grid=300)


@ck.kernel(block_size=128)
def relay(flag: ck.Tensor, *, atomically):
    """Wave 1 waits for wave 0, which waits for the next block."""
    passed, t = ck.shared(ck.int32, 1), ck.get_thread_id()
    if t == 0:
        passed[0] = 0
    ck.block_sync_lds()
    if ck.get_block_id() == 1:
        flag.data.atomic_store(0, 1)
    elif t < 64:
        while flag.data.atomic_load(0) == 0:  # global
            pass
        passed.atomic_store(0, 1)
    else:
        while (passed.atomic_load(0) if atomically else passed[0]) == 0:  # lds
            pass


def test_a_block_yields_while_its_other_waves_wait_in_lds():
    clean(relay, ints(1), grid=2, atomically=True)
    clean(relay, ints(1), grid=2, atomically=False, on=on(checks=False))
    assert marks(only("deadlock", relay, ints(1), atomically=True))[:2] == ["global", "lds"]


def test_waits_that_are_not_all_recognised_still_end():
    """Block 1 is left out, so nothing raises the flag. Each block could spend all its steps."""
    options = on(checks=False, max_steps=20_000_000, blocks=[0, *range(2, 9)])
    run = relay.launch(ints(1), grid=9, atomically=False, on=options)
    assert [finding.kind for finding in run.findings] == ["step-limit"]


@ck.kernel(block_size=64)
def stuck_in_lds(out: ck.Tensor, stuck: ck.int32):
    flag, total = ck.shared(ck.int32, 1, name="flag"), 0
    flag[0] = ck.int32(ck.get_block_id() < stuck)
    for step in range(20_000):
        total += step & 1
    while flag.atomic_load(0) == 0:
        pass
    out[ck.get_block_id(), ck.get_thread_id()] = total


def test_a_deadlock_does_not_depend_on_threads():
    seen = []
    for threads in (1, 3):
        out = ints((16, 64))
        finding = only("deadlock", stuck_in_lds, out, 9, grid=16, on=on(threads=threads))
        seen.append((finding, out.tolist()))
    assert seen[0] == seen[1] and "wave 0 of block (9, 0, 0) waits for flag[0]" in finding.message
