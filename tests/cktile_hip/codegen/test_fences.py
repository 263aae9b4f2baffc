"""Fences and ordered atomics become the sequences of the "Memory Model" in LLVM's AMDGPUUsage."""

import itertools
import re

import numpy as np
import pytest

import cktile as ck
from cktile_emulator.isa.decoding import disassemble
from tests.cktile_hip.codegen.test_compiled_code import instructions
from tests.support.targets import each_target

WAIT = "wait"
SEQUENCES = {
    ("gfx90a", "block"): ([], [], "", ""),
    ("gfx90a", "device"): ([WAIT], ["buffer_wbinvl1_vol"], "", " glc"),
    ("gfx90a", "system"): (
        ["buffer_wbl2", WAIT],
        ["buffer_invl2", "buffer_wbinvl1_vol"],
        "",
        " glc",
    ),
    ("gfx942", "block"): ([], [], " sc0", " sc0"),
    ("gfx942", "device"): (["buffer_wbl2 sc1", WAIT], ["buffer_inv sc1"], " sc1", " sc1"),
    ("gfx942", "system"): (
        ["buffer_wbl2 sc0 sc1", WAIT],
        ["buffer_inv sc0 sc1"],
        " sc0 sc1",
        " sc0 sc1",
    ),
}
"""A release, what an acquire does after its wait, and the bits of a flag's store and its load."""
each_scope = pytest.mark.parametrize("scope", ["block", "device", "system"])


def sequences(target, scope):
    return SEQUENCES["gfx90a" if target.name == "gfx90a" else "gfx942", scope]


def memory_instructions(call, target):
    """With their cache bits and no other operands. A run of full waits counts as one."""
    found = []
    for text in map(disassemble, instructions(call.code_object(target))):
        if text.startswith(("global_", "buffer_")):
            found.append(" ".join([text.split()[0], *re.findall(r"\b(?:glc|sc0|sc1)\b", text)]))
        elif "vmcnt(0)" in text and found[-1:] != [WAIT]:
            found.append(WAIT)
    return found


@ck.kernel(block_size=64)
def message(x: ck.Tensor, *, scope, fences):
    p = x.data + ck.get_thread_id()
    p[0] = 1
    if fences:
        ck.fence("release", scope)
    p.atomic_store(64, 1, order="relaxed" if fences else "release", scope=scope)
    flag = p.atomic_load(128, order="relaxed" if fences else "acquire", scope=scope)
    ck.insert_dummy_dep(flag)
    if fences:
        ck.fence("acquire", scope)
    ck.insert_dummy_dep(p[192])


@each_target
@each_scope
@pytest.mark.parametrize("fences", [False, True])
def test_a_message_is_written_back_and_read_afresh(target, scope, fences):
    release, invalidate, store_bits, load_bits = sequences(target, scope)
    call = message.bind(np.zeros(256, np.int32), scope=scope, fences=fences)
    assert memory_instructions(call, target) == [
        *("global_store_dword", *release, f"global_store_dword{store_bits}"),
        *(f"global_load_dword{load_bits}", WAIT, *invalidate, "global_load_dword", WAIT),
    ]


@each_target
def test_a_write_back_is_waited_for_when_the_wave_has_nothing_else_pending(target):
    """As when one wave releases what the others stored before a barrier."""

    @ck.kernel(block_size=64)
    def signal(x: ck.Tensor):
        x.data.atomic_store(ck.get_thread_id(), 1, order="release")

    release, _, store_bits, _ = sequences(target, "device")
    found = memory_instructions(signal.bind(np.zeros(64, np.int32)), target)
    assert found[-len(release) - 1 :] == [*release, f"global_store_dword{store_bits}"]


@each_target
def test_every_kind_of_update_gets_both_halves(target):
    @ck.kernel(block_size=64)
    def updates(x: ck.Tensor):
        t = ck.get_thread_id()
        x.data.atomic_add(t, 1, order="acq_rel")
        x.data.view(ck.fp32).atomic_add(t, 1, order="acq_rel")
        x.data.atomic_cas(t, 0, 1, order="acq_rel")

    release, invalidate, *_ = sequences(target, "device")
    found = memory_instructions(updates.bind(np.zeros(64, np.int32)), target)
    names = "global_atomic_add", "global_atomic_add_f32", "global_atomic_cmpswap"
    parts = ([*release, name, WAIT, *invalidate] for name in names)
    assert found == list(itertools.chain(*parts))


def test_what_is_read_after_an_acquire_does_not_come_from_the_scalar_cache():
    """No fence invalidates that cache, and clang likes it for an address that all lanes share."""

    @ck.kernel(block_size=64)
    def uniform(flag: ck.Tensor, x: ck.Tensor):
        while flag.data.atomic_load(order="acquire") == 0:
            pass
        ck.insert_dummy_dep(x.data[0])

    found = memory_instructions(uniform.bind(*np.zeros((2, 1), np.int32)), "gfx942")
    assert found[-3:] == ["buffer_inv sc1", "global_load_dword", WAIT]
