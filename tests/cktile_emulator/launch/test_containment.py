"""No kernel reaches memory outside its arguments, or runs for ever, checks on or off."""

import importlib
import pkgutil

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st

import cktile as ck
from tests.support.children import ROOT
from tests.support.findings import ints

BROKEN = ROOT / "examples/broken"
BOTH = pytest.mark.parametrize("checks", [True, False])
FENCE, SIZE = 0x55, 100
arena = np.zeros(4096, np.uint8)


@ck.kernel(block_size=100)
def wild(x: ck.Tensor, seen: ck.Tensor, numbers: ck.Tensor):
    t, lds = ck.get_thread_id(), ck.shared(ck.int32, 256)
    form, base, step, count = (ck.readfirstlane(numbers[i]) for i in ck.static_range(4))
    pointer, far = (x.data + base).view(ck.int32), step * t
    buffer, near = ck.Buffer(pointer, ck.int32(count)), ck.int32(far)
    for number, (memory, offset) in enumerate([(pointer, far), (buffer, near), (lds, near)]):
        if form == number:
            seen[t].data.store(0, memory.load(offset, 4))
            memory.store(offset, ck.ext_vector(ck.int32, 4)(0))
        if form == number + 3:
            seen[t, 0] = memory.atomic("exchange", offset, 0)
    if form == 6:
        buffer.load_to_lds(lds + ck.int32(step), near, 1)
        ck.s_waitcnt(vmcnt=0)
        seen[t, 0] = lds[t]


numbers, seen = np.zeros(4, np.int64), ints((100, 4))
VIEWS = {"dense": slice(2000, 2000 + SIZE), "gaps": slice(2000 + 3 * SIZE, 2000, -3)}
WILD = {name: wild.bind(arena[view], seen, numbers) for name, view in VIEWS.items()}
EDGES = st.builds(
    lambda sign, bits, near: (sign * 2**bits + near + 2**63) % 2**64 - 2**63,
    st.sampled_from([0, 1, -1]),
    st.sampled_from([6, 29, 30, 31, 32, 38, 39, 40, 41, 48, 61, 62, 63]),
    st.integers(-20, 40),
)


@BOTH
@pytest.mark.parametrize("view", VIEWS)
@given(st.tuples(st.integers(0, 6), EDGES, EDGES, EDGES))
@settings(max_examples=200)
def test_wild_addresses_and_sizes_touch_nothing_else(view, checks, values):
    arena[:], numbers[:], seen[:] = FENCE, values, 0
    arena[VIEWS[view]] = 1
    WILD[view].run(ck.Emulator(checks=checks, on_error="collect"))
    arena[VIEWS[view]] = FENCE
    assert (arena == FENCE).all() and FENCE not in seen.view(np.uint8)
    assert tuple(numbers) == values


@ck.kernel(block_size=200)
def endless(x: ck.Tensor, *, body):
    lds = ck.shared(ck.int32, 256)
    while x.lengths[0] > 0:
        body(x, lds, ck.get_thread_id())


def all_meet(x, lds, t):
    ck.block_sync_lds()


@ck.device
def some_meet(x, lds, t):
    if t % 3 == 0 or t > 128:
        ck.s_barrier()


def all_race(x, lds, t):
    x[0] = lds[t] = lds[255 - t] + t
    ck.s_barrier()


def never_wait(x, lds, t):
    ck.Buffer(x.data, 64).load_to_lds(lds, t, 1)
    lds[t]


@BOTH
@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("body", [all_meet, some_meet, all_race, never_wait])
def test_an_endless_loop_ends_the_largest_grid(body, threads, checks):
    on = ck.Emulator(checks=checks, threads=threads, on_error="collect", max_steps=300_000)
    run = endless.launch(ints(64), grid=(2**31 - 1, 2), on=on, body=body)
    (limit,) = (finding for finding in run.findings if finding.kind == "step-limit")
    assert limit.accesses[0].block == (0, 0, 0)


def test_slow_checks_count_toward_the_step_limit():
    def passes(checks):
        on = ck.Emulator(checks=checks, on_error="collect", max_steps=30_000_000)
        found = endless.launch(ints(64), on=on, body=never_wait).findings
        return max(found[-1].accesses[0].iterations)

    assert passes(True) < passes(False) / 2


@pytest.mark.parametrize("name", [found.name for found in pkgutil.iter_modules([str(BROKEN)])])
def test_each_faulty_example_runs_with_checks_off(name):
    call = importlib.import_module(f"examples.broken.{name}").call()
    run = call.run(ck.Emulator(checks=False, on_error="collect", max_steps=1_000_000))
    assert {finding.kind for finding in run.findings} <= {
        "out-of-bounds",
        "assertion",
        "step-limit",
        "deadlock",
    }
