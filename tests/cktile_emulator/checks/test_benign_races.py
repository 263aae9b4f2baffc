"""What breaks a rule but cannot change a result is a warning. Its nearest twin is an error."""

import functools

import numpy as np
import pytest

import cktile as ck
from tests.cktile_emulator.isa.building import build_source
from tests.support.findings import findings, ints

SOURCE = r"""
KERNEL written_back(int* x, int step) { x[0] = x[step / 9] + step; }

KERNEL read_over_barrier(int* out, int has_barrier) {
    SHARED int lds[128];
    lds[THREAD] = THREAD;
    sync();
    int value;
    asm volatile("ds_read_b32 %0, %1" : "=v"(value) : "v"(4 * (127 - THREAD)) : "memory");
    if (has_barrier) asm volatile("s_barrier" ::: "memory");
    asm volatile("ds_write_b32 %0, %0" :: "v"(4 * THREAD) : "memory");
    asm volatile("s_waitcnt lgkmcnt(0)" : "+v"(value));
    out[THREAD] = value + lds[THREAD];
}

// Each lane has the mean of the wave, combined in an order of its own.
KERNEL means(const float* x, float* out, int lanes) {
    SHARED float mean;
    float own = x[THREAD];
    for (int distance = 1; distance < lanes; distance *= 2) {
        int bits = __builtin_bit_cast(int, own);
        bits = __builtin_amdgcn_ds_bpermute(4 * (THREAD ^ distance), bits);
        own += (__builtin_bit_cast(float, bits) - own) * 0.5f;
    }
    mean = own;
    sync();
    out[THREAD] = *(volatile __attribute__((address_space(3))) float*)&mean;
}
"""


@functools.cache
def kernels():
    return ck.load_code_object(build_source(SOURCE))


def verdicts(found):
    assert all(("benign" in each.details) == (each.severity == "warning") for each in found)
    return {(each.kind, each.severity) for each in found}


def foreign(name, *arguments, **shape):
    on = ck.CompiledEmulator(on_error="collect")
    return verdicts(kernels()[name].launch(*arguments, **shape, on=on).findings)


WARNING, ERROR = {("global-race", "warning")}, {("global-race", "error")}


@ck.kernel(block_size=64)
def note_size(size: ck.Tensor, out: ck.Tensor, first: ck.int32, step: ck.int32):
    if first != 0:
        size[0] = first
    size[0] = 7 + step * ck.get_block_id()
    out[ck.get_block_id()] = size[0]


@pytest.mark.parametrize("backend", [ck.Emulator, ck.CompiledEmulator])
@pytest.mark.parametrize("step, expected", [(0, WARNING), (1, ERROR)])
def test_blocks_that_store_one_value(backend, step, expected):
    on = backend(on_error="collect")
    assert verdicts(findings(note_size, ints(1), ints(3), 0, step, grid=3, on=on)) == expected


def test_a_value_that_is_replaced_can_be_seen():
    assert verdicts(findings(note_size, ints(1), ints(3), 5, 0, grid=3)) >= ERROR


@ck.kernel(block_size=64)
def look_then_mark(mark: ck.Tensor, seen: ck.Tensor, before: ck.int32, *, barrier):
    if ck.get_block_id() == 0:
        if before != 0:
            mark[0] = before
        seen[0] = mark[0]
    if barrier:
        ck.s_barrier()
    mark[0] = 7


@pytest.mark.parametrize("backend", [ck.Emulator, ck.CompiledEmulator])
@pytest.mark.parametrize("schedule", ["in-order", "reverse"])
@pytest.mark.parametrize("barrier", [False, True])
def test_equal_stores_are_an_error_if_one_follows_a_read_of_the_old_value(
    backend, schedule, barrier
):
    on = backend(on_error="collect", schedule=schedule)
    found = findings(look_then_mark, ints(1), ints(1), 0, barrier=barrier, grid=2, on=on)
    assert verdicts(found) >= ERROR


@pytest.mark.parametrize("before, expected", [(7, WARNING), (5, ERROR)])
def test_equal_stores_after_a_read_of_the_blocks_own_store(before, expected):
    found = findings(look_then_mark, ints(1), ints(1), before, barrier=False, grid=2)
    assert verdicts(found) == expected


@ck.kernel(block_size=128)
def cleared_twice(x: ck.Tensor):
    x[ck.get_thread_id()] = 0
    x[127 - ck.get_thread_id()] = 0


def test_in_our_language_a_missing_barrier_is_an_error_whatever_the_data():
    assert verdicts(findings(cleared_twice, ints(128))) == ERROR


@pytest.mark.parametrize("step, expected", [(0, WARNING), (1, ERROR)])
def test_foreign_code_that_writes_back_what_it_read(step, expected):
    assert foreign("written_back", np.full(1, 5, np.int32), step, grid=3, block=1) == expected


@pytest.mark.parametrize("has_barrier, severity", [(1, "warning"), (0, "error")])
def test_a_foreign_lds_read_in_flight_over_a_barrier(has_barrier, severity):
    found = foreign("read_over_barrier", ints(128), has_barrier, block=128)
    assert found == {("lds-race", severity)}


@pytest.mark.parametrize("lanes, expected", [(64, set()), (32, {("lds-race", "error")})])
def test_copies_of_a_reduction_may_differ_by_rounding(lanes, expected):
    for seed in range(5):
        x = np.random.default_rng(seed).normal(1, 1, 64).astype(np.float32)
        assert foreign("means", x, np.zeros_like(x), lanes, block=64) == expected
