import dataclasses
import inspect
import json

import numpy as np
import pytest

import cktile as ck
from cktile._verify.crosscheck import divergence
from cktile._verify.crosscheck.differences import compare
from cktile._verify.memory import copy_of
from examples import sparse_gemm
from tests.cktile.verify.faulty import Backwards, Faulty, Idle

EMULATOR = ck.Emulator()


def line_of(kernel, text):
    lines, first = inspect.getsourcelines(kernel.__wrapped__)
    return first + next(i for i, line in enumerate(lines) if text in line)


def values(*shape, dtype=np.float32):
    return np.random.default_rng(0).uniform(1, 2, shape).astype(dtype)


@ck.kernel(block_size=128)
def mix(x: ck.Tensor, out: ck.Tensor):
    t, b = ck.get_thread_id(), ck.get_block_id()
    lds = ck.shared(ck.fp32, 128)
    loaded = x[b, t]
    total = ck.fp32(0)
    for _ in range(t % 7):
        if t % 2 == 1:
            total = ck.fma(total, 0.5, loaded)
    scaled = loaded * 3.0
    lds[t] = scaled + total
    ck.block_sync_lds()
    other = lds[127 - t]
    out[b, t] = ck.warp_shuffle(other, t ^ 1)


def mix_call():
    return mix.bind(values(3, 128), np.zeros((3, 128), np.float32), grid=3)


def test_equal_backends_pass_and_leave_the_arrays_alone():
    out = np.zeros((3, 128), np.float32)
    result = ck.crosscheck(mix.bind(values(3, 128), out, grid=3), EMULATOR, "emulator:gfx90a")
    result.assert_equal()
    assert result.exact and not out.any() and "[no AMD GPU]" in str(result)


@pytest.mark.parametrize(
    ("op", "text", "visit"),
    [
        ("mul", "scaled =", 0),
        ("global_load", "loaded =", 0),
        ("fma", "ck.fma", 3),
        ("lds_load", "other =", 0),
        ("shuffle", "warp_shuffle", 0),
    ],
)
@pytest.mark.parametrize("window", [1, divergence.WORDS_PER_WINDOW])
def test_names_the_perturbed_op_line_and_lane(op, text, visit, window, monkeypatch):
    monkeypatch.setattr(divergence, "WORDS_PER_WINDOW", window)
    faulty = Faulty(op=op, text=text, thread=81, block=2, visit=visit, step=64)
    result = ck.crosscheck(mix_call(), EMULATOR, faulty)
    at = result.divergence
    assert (at.op, at.locations[0].line) == (op, line_of(mix, text))
    assert (at.block, at.wave, at.lane, at.visit, at.ulps) == ((2, 0, 0), 1, 17, visit, 64)
    with pytest.raises(AssertionError, match="wave 1, lane 17"):
        result.assert_equal()
    data = json.loads(result.to_json())
    assert (data["version"], data["equal"]) == (1, False)
    assert data["comparisons"][0]["divergence"]["lane"] == 17


def test_a_fault_that_changes_a_branch_is_named_rather_than_its_effects():
    faulty = Faulty(op="rem_floor", text="range(t % 7)", thread=5, block=0, step=-3)
    at = ck.crosscheck(mix_call(), EMULATOR, faulty).divergence
    assert (at.op, at.lane, at.expected, at.found) == ("rem_floor", 5, "5", "2")


def test_a_difference_that_probes_remove_is_still_a_mismatch():
    faulty = Faulty(op="mul", text="scaled =", step=64, hides_from_probes=True)
    result = ck.crosscheck(mix_call(), EMULATOR, faulty)
    assert not result.equal and result.divergence is None and "depends on timing" in str(result)


def test_gemm_names_the_mfma_register_and_the_place_in_the_tile():
    a = np.ones((64, 64), np.float16)
    call = ck.ops.gemm.bind(a, a, out_dtype=ck.fp32, block_tile=(32, 32, 32), warp_tile=(32, 32, 8))
    result = ck.crosscheck(
        call, EMULATOR, Faulty(op="mfma", thread=33, block=3, element=5, step=64)
    )
    at, (difference,) = result.divergence, result.differences
    assert ("32x32x8" in at.op, at.block, at.lane, at.register) == (True, (3, 0, 0), 33, 5)
    row, column = difference.first
    assert difference.count == 1 and f"tile at [{row - 32}; {column - 32}]" in difference.in_tile


def test_two_targets_differ_at_the_mfma():
    a, b = np.full((32, 8), 2.0**-20, np.float16), np.full((8, 32), 1024, np.float16)
    call = ck.ops.gemm.bind(a, b, out_dtype=ck.fp32, warp_tile=(32, 32, 8))
    at = ck.crosscheck(call, "emulator:gfx942", "emulator:gfx90a").divergence
    assert "mfma" in at.op and at.found.startswith("0 ")


@ck.kernel(block_size=64, math="hardware")
def powers(x: ck.Tensor, out: ck.Tensor):
    t, b = ck.get_thread_id(), ck.get_block_id()
    total = ck.fp32(0)
    for i in range(t % 11):
        power = ck.exp2(x[b, t] + ck.fp32(i))
        total = ck.fma(total, 0.25, power)
    out[b, t] = total


def powers_call():
    return powers.bind(values(2, 64), np.zeros((2, 64), np.float32), grid=2)


def test_approximate_results_within_their_error_are_adopted():
    result = ck.crosscheck(powers_call(), EMULATOR, Faulty(op="hw_exp2"))
    assert result.equal and not result.exact and "adopting" in str(result)


def test_an_approximate_result_beyond_its_error_is_named():
    at = ck.crosscheck(powers_call(), EMULATOR, Faulty(op="hw_exp2", thread=9, step=2)).divergence
    assert (at.op, at.lane, at.ulps, at.evidence) == ("hw_exp2", 9, 2, "approximate")


def test_what_follows_adopted_values_is_compared_exactly():
    class Both(Faulty):
        def _is_target(self, op):
            return op.name == "hw_exp2" or (op.name == "fma" and "0.25" in op.source[0].text)

    at = ck.crosscheck(powers_call(), EMULATOR, Both(thread=9)).divergence
    assert (at.op, at.lane, at.ulps) == ("fma", 9, 1)


@pytest.mark.parametrize(("step", "passes"), [(1, True), (4096, False)])
def test_approximate_mfma_has_a_stated_error(step, passes):
    call = sparse_gemm.problem(32, 32, 32)[-1]
    result = ck.crosscheck(call, "emulator:gfx942", Faulty("gfx942", op="mfma", step=step))
    assert result.equal == passes and not result.exact


@ck.kernel(block_size=64)
def accumulate(x: ck.Tensor, out: ck.Tensor):
    t = ck.get_thread_id()
    term = x[ck.get_block_id(), t] * 3.0
    out.data.atomic_add(t, term)


def test_float_atomics_get_a_tolerance_and_no_more():
    call = accumulate.bind(values(4, 64), np.zeros(64, np.float32), grid=4)
    result = ck.crosscheck(call, EMULATOR, Backwards())
    assert result.equal and not result.exact and "n * eps" in str(result)
    faulty = Faulty(op="mul", text="float:term =", thread=3, block=2, step=256)
    at = ck.crosscheck(call, EMULATOR, faulty).divergence
    assert (at.op, at.block, at.lane) == ("mul", (2, 0, 0), 3)


@ck.kernel(block_size=64)
def fill(out: ck.Tensor, n: ck.int32, *, bits):
    t = ck.get_thread_id()
    if t < n:
        out[t] = ck.bit_cast(ck.fp32, ck.uint32(bits[ck.get_target().name == "gfx90a"]))


@pytest.mark.parametrize(
    ("bits", "n", "says"),
    [
        ((0x7FC00000, 0), 64, "64 NaN on one side only"),
        ((0, 0x80000000), 64, "64 only in the sign of zero"),
        ((0, 0), 0, "neither backend wrote it"),
        ((0x7FC00000, 0xFFC00001), 64, "EQUAL"),
        ((0, 0), 64, "EQUAL"),
        ((1, 1), 60, "4 of the 64 elements of out were never written"),
    ],
)
def test_comparison_cases(bits, n, says):
    call = fill.bind(np.zeros(64, np.float32), n, bits=bits)
    result = ck.crosscheck(call, EMULATOR, "emulator:gfx90a")
    assert says in str(result) and result.equal == (says == "EQUAL" or n == 60)


def test_nothing_passes_without_a_result():
    @ck.kernel
    def nothing(out: ck.Tensor):
        pass

    assert not ck.crosscheck(nothing.bind(np.zeros(4)), EMULATOR, EMULATOR).equal
    zeros = fill.bind(np.zeros(64, np.float32), 64, bits=(0, 0))
    assert "never wrote it" in str(ck.crosscheck(zeros, EMULATOR, Idle()))


def test_the_bias_of_truncation_shows_in_the_mean_signed_error():
    nearest, truncated = (np.full(8, b, np.uint16).view(ck.bf16.dtype) for b in (0x3F81, 0x3F80))
    found = compare("x", nearest, truncated)
    assert (found.max_ulps, found.mean_signed_ulps, found.mean_signed_error) == (1, -1, -(2**-7))


@pytest.mark.parametrize(
    ("dtype", "a", "b", "ulps"),
    [
        (np.int64, 2**62, 2**62 + 1, 1),
        (np.uint8, 0, 255, 255),
        (np.int8, -128, 127, 255),
        (np.float64, -5e-324, 5e-324, 2),
        (np.float16, 65504, np.inf, 1),
    ],
)
def test_ulps(dtype, a, b, ulps):
    assert compare("x", np.array(a, dtype), np.array(b, dtype)).mean_signed_ulps == ulps


def test_probes_are_compared_even_when_outputs_agree():
    @ck.kernel(block_size=64)
    def looks(x: ck.Tensor):
        ck.probe("twice", x[ck.get_thread_id()] * 3.0)

    faulty = Faulty(op="mul", text="float:twice", thread=7)
    result = ck.crosscheck(looks.bind(values(64)), EMULATOR, faulty)
    assert result.differences[0].first == (7,) and result.divergence.lane == 7


def test_copies_keep_strides_and_aliasing():
    memory = values(8, 8)
    views = memory[::-1, ::2], memory.T, np.broadcast_to(memory[0], (4, 8)), memory[:0]
    launch = dataclasses.replace(mix_call().launch_for("gfx942"), arguments=views)
    copies = copy_of(launch).arguments
    for copy, view in zip(copies, views, strict=True):
        assert copy.strides == view.strides and not np.shares_memory(copy, memory)
        np.testing.assert_array_equal(copy, view)
    copies[1][2, 0] = -1
    assert copies[0][7, 1] == copies[2][3, 2] == -1


@ck.kernel(block_size=64)
def far(table: ck.Tensor, row: ck.int64):
    at = row * 512 + ck.int64(ck.get_thread_id())
    table.data[at + 64] = table.data[at] * 3.0


def far_call(rows=1 << 19):
    table = ck.sparse_buffer((rows, 512), ck.fp32)
    table[-1, :64] = 1.5
    return far.bind(table, rows - 1)


def test_sparse_buffers_stay_sparse():
    result = ck.crosscheck(far_call(), EMULATOR, Faulty(op="mul", text="float:3.0", thread=2))
    assert result.differences[0].indices == (((1 << 19) - 1, 66),)
    assert result.divergence.lane == 2


def test_bad_arguments():
    with pytest.raises(ck.Error, match="two or more"):
        ck.crosscheck(mix_call(), EMULATOR)
    with pytest.raises(ck.Error, match="takes a call"):
        ck.crosscheck(mix, EMULATOR, EMULATOR)


def test_the_search_runs_on_compiled_code():
    pytest.importorskip("ziglang")
    faulty = Faulty(op="fma", text="ck.fma", thread=81, block=1, visit=3, step=64)
    at = ck.crosscheck(mix_call(), ck.CompiledEmulator(), faulty).divergence
    assert (at.op, at.wave, at.lane, at.visit) == ("fma", 1, 17, 3)
