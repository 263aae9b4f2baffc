"""`schedule=`, which reorders blocks, waves and atomics."""

import numpy as np
import pytest

import cktile as ck
from tests.support.findings import clean, ints

BACKENDS = pytest.mark.parametrize("backend", [ck.Emulator, ck.CompiledEmulator])


@ck.kernel(block_size=192)
def take_tickets(counter: ck.Tensor, tickets: ck.Tensor, draws: ck.int32):
    for draw in range(draws):
        tickets[ck.get_block_id(), ck.get_thread_id(), draw] = counter.data.atomic_add(0, 1)


def tickets_of(schedule, blocks=5, draws=1, backend=ck.Emulator, **options):
    tickets = ints((blocks, 192, draws))
    on = backend(on_error="collect", schedule=schedule, **options)
    clean(take_tickets, ints(1), tickets, draws, grid=blocks, on=on)
    return tickets


def test_in_order_everything_rises_and_in_reverse_everything_falls():
    assert tickets_of("in-order").ravel().tolist() == [*range(960)]
    assert tickets_of("reverse").ravel().tolist() == [*reversed(range(960))]


@BACKENDS
def test_a_seed_gives_one_shuffle_whatever_the_threads(backend):
    tickets = tickets_of(7, backend=backend, threads=1)
    assert sorted(tickets.ravel()) == [*range(960)]
    assert (tickets == tickets_of(7, backend=backend, threads=3)).all()
    assert (tickets != tickets_of(8, backend=backend)).any()


def test_seeds_shuffle_blocks_waves_and_lanes():
    runs = np.array([tickets_of(seed, blocks=3).reshape(3, 3, 64) for seed in range(60)])
    first_of_waves = runs.min(axis=3)
    assert len({tuple(run.min(axis=1).argsort()) for run in first_of_waves}) == 6
    assert len({tuple(run[0].argsort()) for run in first_of_waves}) == 6
    assert len({run[0, 0].argmin() for run in runs}) > 20


def test_a_shuffle_interleaves_blocks_but_no_more_than_are_resident():
    def most_at_once(**options):
        tickets = tickets_of(3, blocks=20, draws=6, **options).reshape(20, -1)
        starts, ends = tickets.min(axis=1), tickets.max(axis=1)
        return max(((starts <= start) & (start <= ends)).sum() for start in starts)

    assert most_at_once() > 2 and most_at_once(resident_blocks=2) == 2


@ck.kernel(block_size=1)
def mark(out: ck.Tensor):
    out[ck.get_block_id()] += 1


@pytest.mark.parametrize("blocks", [1, 2, 3, 64, 1000])
@pytest.mark.parametrize("schedule", ["reverse", 0, -5, 2**70])
def test_every_block_runs_once(schedule, blocks):
    clean(mark, out := ints(blocks), grid=blocks, on=ck.Emulator(schedule=schedule))
    assert (out == 1).all()


def test_a_schedule_keeps_to_the_chosen_blocks():
    mark.launch(out := ints(9), grid=9, on=ck.Emulator(schedule=4, blocks=[1, 5, 6]))
    assert np.flatnonzero(out).tolist() == [1, 5, 6]


@ck.kernel(block_size=1)
def split_sum(x: ck.Tensor, total: ck.Tensor):
    total.data.atomic_add(0, x[ck.get_block_id()])


def test_a_crosscheck_of_two_schedules_shows_a_sum_that_depends_on_order():
    def crosscheck(*terms):
        call = split_sum.bind(np.float32(terms), np.zeros(1, np.float32), grid=3)
        return ck.crosscheck(call, ck.Emulator(), ck.Emulator(schedule="reverse"))

    assert crosscheck(1, 2, 3).exact
    result = crosscheck(1e8, -1e8, 1)
    assert not result.equal and "depends on the order of its float atomics" in str(result)
