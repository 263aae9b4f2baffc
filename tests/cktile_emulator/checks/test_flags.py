"""Flags that are no atomics to look at, and what ordering costs. `memory_model/` has the rest."""

import functools
import os
import subprocess
import sys

import numpy as np
import pytest

import cktile as ck
from cktile_emulator.launch.race_checks import RaceChecker
from tests.cktile_emulator.isa.building import build_source
from tests.support.findings import clean, findings, ints, only

SOURCE = r"""
#define WAIT asm volatile("s_waitcnt vmcnt(0)" ::: "memory")
#define LOAD(bits) asm volatile("global_load_dwordx4 %0, %1, off " bits "\n s_waitcnt vmcnt(0)" \
                                : "=v"(value) : "v"(data + THREAD) : "memory")
#define STORE(bits) asm volatile("global_store_dwordx4 %0, %1, off " bits "\n s_nop 1" \
                                 :: "v"(data + THREAD), "v"(value) : "memory")
#define INVALIDATE asm volatile("buffer_inv sc1" ::: "memory")
#define HAND_OVER(name, give, take)                                                      \
    KERNEL name(vec<int, 4>* data, int* flag, vec<int, 4>* out) {                        \
        vec<int, 4> value = THREAD + 1;                                                  \
        if (BLOCK == 1) {                                                                \
            give;                                                                        \
            __builtin_amdgcn_s_barrier();                                                \
            if (THREAD == 0) ATOMIC(store, flag, 1);                                     \
        } else {                                                                         \
            while (!__hip_atomic_load(flag, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT)); \
            take;                                                                        \
            out[THREAD] = value;                                                         \
        }                                                                                \
    }
#define RELEASE __builtin_amdgcn_fence(__ATOMIC_RELEASE, "agent")
HAND_OVER(uncached, STORE("sc1"); WAIT, LOAD("sc1"))
HAND_OVER(invalidated, STORE("sc1"); WAIT, INVALIDATE; LOAD(""))
HAND_OVER(written_back, data[THREAD] = value; RELEASE, LOAD("sc1"))
HAND_OVER(no_wait, STORE("sc1"), LOAD("sc1"))
HAND_OVER(one_wave_waits, STORE("sc1"); if (THREAD < 64) WAIT, LOAD("sc1"))
HAND_OVER(cached_store, STORE(""); WAIT, LOAD("sc1"))
HAND_OVER(cached_load, STORE("sc1"); WAIT, LOAD(""))
HAND_OVER(neither, STORE(""); WAIT, LOAD(""))
"""
IN_A_BLOCK = r"""
template <int GIVE, bool POLLS> DEVICE inline void in_lds(int* out) {
    SHARED int data[64], flag;
    if (THREAD == 0) flag = 0;
    sync();
    if (THREAD >= 64) {
        data[THREAD - 64] = THREAD;
        asm volatile("" ::: "memory");
        if (THREAD == 64) __hip_atomic_store(&flag, 1, GIVE, __HIP_MEMORY_SCOPE_WORKGROUP);
    } else {
        while (POLLS && !__hip_atomic_load(&flag, __ATOMIC_ACQUIRE, __HIP_MEMORY_SCOPE_WORKGROUP));
        out[THREAD] = data[THREAD];
    }
}
KERNEL released(int* out) { in_lds<__ATOMIC_RELEASE, true>(out); }
KERNEL relaxed(int* out) { in_lds<__ATOMIC_RELAXED, true>(out); }
KERNEL unpolled(int* out) { in_lds<__ATOMIC_RELEASE, false>(out); }

KERNEL tickets(int* counter, int* out, int resetter) {
    if (THREAD != 0) return;
    int ticket = ATOMIC(fetch_add, counter, 1);
    if (ticket == resetter) *counter = 0, *out = 1;
}
KERNEL swap_in_expected(int* cells, const int* expected) {
    int old = expected[THREAD];
    __hip_atomic_compare_exchange_strong(cells + THREAD, &old, 5, __ATOMIC_RELAXED,
                                         __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
}
"""


@functools.cache
def kernels(source, target):
    return ck.load_code_object(build_source(source, target))


def launch(source, name, *arguments, target="gfx942", **shape):
    on = ck.CompiledEmulator(target, on_error="collect")
    return kernels(source, target)[name].launch(*arguments, **shape, on=on).findings


@pytest.mark.parametrize(
    "name, missing",
    [
        ("uncached", None),
        ("invalidated", None),
        ("written_back", None),
        ("no_wait", "wait"),
        ("one_wave_waits", "wait"),
        ("cached_store", "release"),
        ("cached_load", "acquire"),
        ("neither", "both"),
    ],
)
def test_stores_that_write_through_and_loads_past_the_cache(name, missing):
    out = ints((128, 4))
    found = launch(SOURCE, name, ints((128, 4)), ints(1), out, grid=2, block=128)
    assert [finding.details["missing"] for finding in found] == [missing] * bool(missing)
    assert out[:, 0].tolist() == list(range(1, 129))


@pytest.mark.parametrize("target", ["gfx90a", "gfx942"])
def test_a_polled_flag_in_lds(target):
    run = functools.partial(launch, IN_A_BLOCK, target=target, block=128)
    assert not run("released", ints(64))
    (unreleased,) = run("relaxed", ints(64))
    assert unreleased.kind == "lds-race" and "release" in unreleased.fix
    assert [finding.kind for finding in run("unpolled", ints(64))] == ["lds-race"]


@pytest.mark.parametrize("resetter, kinds", [(3, []), (2, ["global-race"])])
def test_only_the_last_ticket_may_reset_its_counter(resetter, kinds):
    found = launch(IN_A_BLOCK, "tickets", ints(1), ints(1), resetter, grid=4, block=64)
    assert [finding.kind for finding in found] == kinds


def test_what_a_swap_expects_may_be_read_only():
    expected = ints(64)
    expected.flags.writeable = False
    assert not launch(IN_A_BLOCK, "swap_in_expected", ints(64), expected, block=64)


@ck.kernel(block_size=128)
def count(out: ck.Tensor, *, clearer, is_used):
    t, n = ck.get_thread_id(), ck.shared(ck.int32, 1)
    if t == clearer:
        n[0] = 0
        ck.s_waitcnt(lgkmcnt=0)
    ticket = n.atomic_add(0, 1)
    ck.block_sync_lds()
    out[t] = n[0] + (ticket if is_used else 0)


@pytest.mark.parametrize("backend", [ck.Emulator, ck.CompiledEmulator])
@pytest.mark.parametrize("is_used", [False, True])
@pytest.mark.parametrize("clearer", [0, 64])
def test_a_counter_in_lds_needs_a_barrier_after_it_is_cleared(clearer, is_used, backend):
    on = backend(on_error="collect")
    found = findings(count, ints(128), clearer=clearer, is_used=is_used, on=on)
    assert "lds-race" in {finding.kind for finding in found}


@ck.kernel(block_size=64)
def chain(sums: ck.Tensor, flags: ck.Tensor, *, order):
    block = ck.get_block_id()
    if block > 0:
        while flags.data.atomic_load(block - 1, order=order) == 0:
            pass
    else:
        sums[0] = 1
    sums[block + 1] = sums[block] + 1
    flags.data.atomic_store(block, 1, order="release")


def test_a_long_chain_of_blocks_takes_memory_in_proportion(monkeypatch):
    close, nodes = RaceChecker.close, []
    measure = lambda self: (nodes.append(self._clocks[0].node_count), close(self))
    monkeypatch.setattr(RaceChecker, "close", measure)
    for blocks in (1000, 10_000):
        sums = np.ones(blocks + 1, np.int32)
        clean(chain, sums, ints(blocks), grid=blocks, order="acquire")
        assert sums[-1] == blocks + 1
    assert nodes[1] < 15 * nodes[0]


@ck.kernel(block_size=64)
def counted_in_floats(data: ck.Tensor, count: ck.Tensor, out: ck.Tensor, *, order):
    t, block = ck.get_thread_id(), ck.get_block_id()
    if block > 0:
        data[64 * (block - 1) + t] = block
        ck.fence(order)
        if t == 0:
            count.data.atomic_add(0, 1.0)
    else:
        while count.data.atomic_load(0, order="acquire") < 2.0:
            pass
        out[t] = data[t] + data[64 + t]


@pytest.mark.parametrize("backend", [ck.Emulator, ck.CompiledEmulator])
@pytest.mark.parametrize("order, missing", [("release", []), ("relaxed", ["release"])])
def test_a_count_in_floats_is_a_flag(backend, order, missing):
    arrays, on = (ints(128), np.zeros(1, np.float32), ints(64)), backend(on_error="collect")
    found = findings(counted_in_floats, *arrays, order=order, grid=3, on=on)
    assert [finding.details["missing"] for finding in found] == missing


def test_it_all_runs_as_python():
    finding = only("global-race", chain, ints(4) + 1, ints(3), grid=3, order="relaxed")
    script = (
        "from tests.cktile_emulator.checks.test_flags import *; import sys;"
        "print(*findings(chain, ints(4) + 1, ints(3), grid=3, order='relaxed'));"
        "clean(chain, ints(4) + 1, ints(3), grid=3, order='acquire');"
        "assert 'numba' not in sys.modules"
    )
    environment = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    child = subprocess.run(
        [sys.executable, "-c", script], env=environment, capture_output=True, text=True
    )
    assert (child.stderr, child.stdout.strip()) == ("", str(finding).strip())
    assert finding.details["missing"] == "acquire"
