"""Hints reach the machine code, and byte permutes and DPP moves are AMD's."""

import re

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import cktile as ck
from cktile_common.hardware.dpp import dpp_controls
from cktile_common.ir import serialize
from cktile_emulator.isa.decoding import disassemble
from cktile_emulator.isa.decoding.lane_patterns import NO_LANE, dpp_pattern
from cktile_hip.amd.resources import resources_of
from tests.cktile_hip.codegen.test_compiled_code import instructions, mnemonics
from tests.support.findings import clean, only


def listing(call, target="gfx942"):
    return [disassemble(instruction) for instruction in instructions(call.code_object(target))]


@ck.kernel(block_size=256, blocks_per_cu=lambda blocks: blocks)
def hoard(x: ck.Tensor, *, blocks):
    held = x.data.load(160 * ck.get_thread_id(), 160)
    ck.insert_dummy_dep(held)
    x.data.store(160 * ck.get_thread_id(), held[::-1])


def test_blocks_per_cu_limits_the_registers():
    """Four blocks of four waves put four on a SIMD, which has 512 registers."""
    calls = (hoard.bind(np.zeros(160 * 256, np.int32), blocks=n) for n in (None, 4))
    free, limited = (resources_of(call.code_object()) for call in calls)
    assert limited.vgprs + limited.agprs <= 128 < free.vgprs + free.agprs


def test_blocks_per_cu_is_stored_only_where_it_is_given():
    calls = (hoard.bind(np.zeros(1, np.int32), blocks=n) for n in (None, 2))
    without, given = (serialize.to_data(call.launch_for(ck.get_target()).kernel) for call in calls)
    assert "blocks_per_cu" not in without and serialize.from_data(given).blocks_per_cu == 2


def test_more_blocks_than_fit_are_refused():
    @ck.kernel(blocks_per_cu=2)
    def large():
        ck.shared(ck.uint8, 40_000)

    with pytest.raises(ck.KernelError, match="holds 1 to 1 blocks of 256 threads and 40000 bytes"):
        large.launch()
    large.launch(on="emulator:gfx950")
    with pytest.raises(ck.KernelError, match="None or an int from 1 up, not 0"):
        ck.kernel(blocks_per_cu=0)(lambda: None)


@pytest.mark.parametrize("run", [1, 2])
def test_scheduling_groups_lay_out_the_instructions(run):
    @ck.kernel(block_size=64)
    def mixed(x: ck.Tensor):
        a, words = x.data.load(4 * ck.get_thread_id(), 4), x.data.view(ck.fp32)
        v = words.load(4 * ck.get_thread_id(), 4)
        ck.insert_dummy_dep(a, v)
        ck.s_setprio(3)
        ck.sched_barrier()
        products = [ck.mfma("v_mfma_f32_16x16x16_f16", a, a, c) for c in (0.0, 1.0, 2.0, 4.0)]
        floors = ck.floor(v)
        for _ in ck.static_range(4 // run):
            ck.sched_group_barrier(0x8, run)
            ck.sched_group_barrier(0x2, run)
        ck.sched_barrier()
        ck.insert_dummy_dep(*products, floors)

    found = listing(mixed.bind(np.zeros(512, np.float16)))
    order = "".join(text[2] for text in found if text.startswith(("v_mfma", "v_floor")))
    assert order == ("m" * run + "f" * run) * (4 // run) and "s_setprio 3" in found


@pytest.mark.parametrize(
    ("target", "expected"),
    [("gfx942", ["nt", "sc0", "sc1", "sc0 nt sc1"]), ("gfx90a", ["slc", "", "glc", "glc slc"])],
)
def test_cache_bits(target, expected):
    @ck.kernel(block_size=64)
    def copy(x: ck.Tensor):
        t = ck.get_thread_id()
        for cache in ("nt", "block", "device", "system_nt"):
            view = ck.make_naive_tensor_view_packed(x.data, (128,), cache=cache)
            view.set_vectorized_elements((t + 64,), view.get_vectorized_elements((t,)) + 1)
        x.data.store(t, x.data.load(t + 64, cache="nt") * 2, cache="nt")

    call = copy.bind(x := np.arange(128, dtype=np.int32))
    accesses = [text for text in listing(call, target) if text.startswith(("buffer_", "global_"))]
    bits = [" ".join(re.findall(r"\b(?:[gs]lc|sc[01]|nt)\b", text)) for text in accesses]
    pointers = "nt" if target == "gfx942" else "glc slc"
    assert bits == [each for policy in (*expected, pointers) for each in (policy, policy)]
    call.run(f"compiled:{target}")
    assert_array_equal(x[:64], 2 * np.arange(1, 65))


def test_a_non_temporal_load_is_aligned_only_to_its_elements():
    """If clang took it to be aligned to a dword, it would use a scalar load, which rounds down."""

    @ck.kernel(block_size=1)
    def copy(x: ck.Tensor, out: ck.Tensor, at: ck.int32):
        out.data.store(0, x.data.load(at, 2, cache="nt"))

    out = np.zeros(2, np.int16)
    copy.launch(np.int16([5, 6, 7, 8]), out, 1, on=ck.CompiledEmulator(on_error="collect"))
    assert_array_equal(out, [6, 7])


def test_the_dpp_controls_are_those_of_the_decoder():
    """That table was written apart from this one, and is held to llvm-objdump."""
    decoded = {code: found for code in range(512) if (found := dpp_pattern(code))}
    ours = {
        control.code: (text, tuple(NO_LANE if lane is None else lane for lane in control.sources))
        for text, control in dpp_controls().items()
    }
    assert ours == decoded


@pytest.mark.parametrize("dtype", [np.float16, np.int32, np.float64])
def test_a_dpp_move_among_some_lanes(dtype, also_compiled):
    @ck.kernel(block_size=8)
    def shift(x: ck.Tensor, out: ck.Tensor):
        t = ck.get_thread_id()
        out[0, t] = out[1, t] = 9
        if t != 2:
            out[0, t] = ck.dpp_move(x[t], -1, control="row_shr:1")
            out[1, t] = ck.dpp_move(x[t], -x[t], control="row_shr:1", bank_mask=1, bound_ctrl=True)

    call = shift.bind(np.arange(10, 18).astype(dtype), out := np.zeros((2, 8), dtype))
    call.run()
    assert_array_equal(out, [[-1, 10, 9, -1, 13, 14, 15, 16], [0, 10, 9, 0, -14, -15, -16, -17]])
    assert not [name for name in mnemonics(call) if name.startswith("ds_")]


def test_a_dpp_move_carries_what_is_uninitialized():
    @ck.kernel(block_size=64)
    def shift(out: ck.Tensor, *, control):
        t, half = ck.get_thread_id(), ck.var(dtype=ck.int32)
        if t % 2 == 0:
            half.set(t)
        out[t] = ck.dpp_move(half.get(), control=control)

    clean(shift, np.zeros(64, np.int32), control="quad_perm:[0, 0, 2, 2]")
    only("uninitialized", shift, np.zeros(64, np.int32), control="quad_perm:[0,1,2,2]")


def test_byte_permutes(also_compiled):
    @ck.kernel(block_size=4)
    def permute(x: ck.Tensor):
        t = ck.get_thread_id()
        x[t] = ck.byte_permute(0x77E65544, ck.int32(0xB3221100 - 2**32), x[t])

    call = permute.bind(x := np.uint32([0x00010203, 0x07050604, 0x0B0A0908, 0xFF0D0C01]))
    call.run()
    assert_array_equal(x, [0x001122B3, 0x7755E644, 0x0000FF00, 0xFFFF0011])
    assert "v_perm_b32" in mnemonics(call)


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (lambda x: ck.s_setprio(4), "the level of s_setprio is from 0 to 3, not 4"),
        (
            lambda x: ck.sched_group_barrier(8, x[0]),
            "size of sched_group_barrier must be a compile",
        ),
        (lambda x: ck.dpp_move(x[0], control=0x111), "273 is no DPP control. They are quad_perm"),
        (lambda x: ck.dpp_move(x[0], control="row_mirror", row_mask=16), "row_mask has 4 bits"),
        (lambda x: ck.dpp_move(x[0], ck.fp32(x[0]), control="row_mirror"), "old must be"),
        (lambda x: ck.byte_permute(x[0], ck.int8(x[0]), 0), "32-bit integers, not int8"),
        (lambda x: x.data.load(cache=".cg"), "cache is None or one of 'nt'"),
        (lambda x: x.data.load(cache="device"), "use a ck.Buffer or a view"),
        (lambda x: ck.shared(ck.int32, 1).store(0, 1, cache="nt"), "LDS has no cache"),
    ],
)
def test_refusals(body, words):
    @ck.kernel(block_size=64)
    def kernel(x: ck.Tensor):
        body(x)

    with pytest.raises(ck.KernelError, match=words):
        kernel.launch(np.zeros(1, np.int32))
