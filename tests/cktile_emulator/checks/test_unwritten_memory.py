"""Reads of global memory that nothing has written: `ck.empty`, and a device's allocations."""

import os

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings, strategies as st

import cktile as ck
from cktile_emulator.device.allocations import MemoryKind
from tests.cktile_emulator.launch.whole_device import Program, kinds
from tests.support.findings import clean, findings, ints, marks, only

BACKENDS = pytest.mark.parametrize("backend", [ck.Emulator, ck.CompiledEmulator])
DTYPES = [np.float32, np.float16, ml_dtypes.bfloat16, np.int32, np.int64, np.int16, np.uint8]


@ck.kernel(block_size=64)
def copy(to: ck.Tensor, source: ck.Tensor, valid: ck.int32):
    t = ck.get_thread_id()
    value = source[t]  # load
    to[t] = ck.where(t < valid, value, to.dtype(0))  # store


@ck.kernel(block_size=64)
def fill_first(out: ck.Tensor, count: ck.int32):
    if ck.get_thread_id() < count:
        out[ck.get_thread_id()] = out.dtype(1)


@BACKENDS
def test_an_element_is_unwritten_until_a_kernel_writes_it(backend):
    work, out, on = ck.empty(64, ck.fp32), np.zeros(64, np.float32), backend(on_error="collect")
    clean(fill_first, work, 41, on=on)
    clean(copy, out, work, 41, on=on)
    finding = only("uninitialized", copy, out, work, 42, on=on)
    assert (finding.buffer, finding.coordinates) == ("source", (41,))
    assert marks(finding) == ["store", "load"] and np.isnan(out[41])


@pytest.mark.parametrize("dtype", DTYPES)
def test_the_host_writes_too_and_views_share_what_is_known(dtype):
    work, out = ck.empty((3, 64), dtype), np.zeros(64, dtype)
    assert (type(work), work.dtype, work.shape) == (np.ndarray, dtype, (3, 64))
    work[0], work[1, :48] = 0, np.arange(48)
    clean(copy, out, work[0], 64)
    clean(copy, out, work[1], 48)
    assert only("uninitialized", copy, out, work[1], 49).coordinates == (48,)
    only("uninitialized", copy, out, work[2, ::-1], 1)


@pytest.mark.parametrize("dtype", [np.uint8, np.int16])
def test_no_value_of_a_narrow_integer_passes_for_unwritten(dtype):
    work, out = ck.empty(64, dtype), np.zeros(64, dtype)
    for value in np.unique(work.copy()):
        work[:] = value
        clean(copy, out, work, 64)


@pytest.mark.parametrize("shape", [-1, (2, "a"), 1.5, (1 << 40, 1 << 40)])
def test_a_bad_shape_is_refused(shape):
    with pytest.raises(ck.InputError, match="shape"):
        ck.empty(shape, ck.fp32)


def test_shapes_with_nothing_or_one_thing():
    assert ck.empty((0, 3), ck.int32).shape == (0, 3) and ck.empty((), ck.fp16).shape == ()


@ck.kernel(block_size=64)
def tally(total: ck.Tensor, *, update):
    total.data.atomic(update, 0, 1)


def test_an_atomic_needs_a_value_to_start_from_unless_it_replaces_it():
    assert (
        "atomic of total[0]"
        in only("uninitialized", tally, ck.empty(1, ck.int32), update="add").message
    )
    clean(tally, ck.empty(1, ck.int32), update="exchange")


def test_a_workspace_need_not_be_filled():
    only("unwritten-output", fill_first, ints(64), 10)
    clean(fill_first, ck.empty(64, ck.int32), 10)
    assert not findings(copy, ints(64), ck.empty(64, ck.int32), 64, on=ck.Emulator(checks=False))


@ck.kernel(block_size=64)
def hand_over(parts: ck.Tensor, flag: ck.Tensor, out: ck.Tensor):
    """Block 0 keeps its own part in a register, so it leaves its row of `parts` alone."""
    t = ck.get_thread_id()
    if ck.get_block_id() == 1:
        parts[1, t] = t
        flag.data.atomic_store(0, 1, order="release")
    else:
        while flag.data.atomic_load(0, order="acquire") == 0:
            pass
        out[t] = parts[1, t]


@BACKENDS
def test_what_blocks_hand_to_each_other_is_a_workspace(backend):
    on = backend(on_error="collect")
    clean(hand_over, ints((3, 64)), ints(1), ints(64), grid=2, on=on)
    finding = only("unwritten-output", hand_over, ints((3, 64)), ints(1), ints(65), grid=2, on=on)
    assert finding.buffer == "out"


@pytest.fixture
def program():
    return Program()


def test_an_allocation_is_unwritten_but_pinned_memory_is_not(program):
    out, fresh = program.ints(64), program.ints(64, label="fresh")
    (finding,) = program.launch("copy", out, fresh)
    assert (finding.kind, finding.buffer) == ("uninitialized", "fresh")
    assert [at.text.partition("// ")[2] for at in finding.locations] == ["store", "load"]
    for name, arguments in {"broadcast": (out, fresh), "add_one": (fresh,)}.items():
        assert kinds(program.launch(name, *arguments)) == ["uninitialized"]
    for kind in (MemoryKind.PINNED, MemoryKind.MANAGED):
        assert not program.launch("copy", out, program.ints(64, kind=kind))


def test_padding_may_pass_through_lds(program):
    out, tile = program.ints(64), program.ints(64)
    program.device.fill(tile.address, b"\1", 4 * 50)
    assert not program.launch("reverse_valid", out, tile, 50)
    assert kinds(program.launch("reverse_valid", out, tile, 51)) == ["uninitialized"]


STEPS = st.tuples(
    st.sampled_from(["set", "fill", "upload", "copy"]),
    *[st.integers(0, 1), st.integers(0, 64), st.integers(0, 1), st.integers(0, 64)],
    st.integers(1, 64),
)


@given(st.lists(STEPS, max_size=8))
@settings(max_examples=60)
def test_kernels_copies_and_fills_agree_with_a_model_of_what_is_written(steps):
    program = Program()
    device, buffers = program.device, [program.ints(64), program.ints(64)]
    written, out = np.zeros((2, 64), bool), program.ints(64)
    for verb, to, start, source, source_start, count in steps:
        count = min(count, 64 - start, 64 - source_start)
        address, now = buffers[to].address + 4 * start, True
        if verb == "set" and count:
            program.launch("set", address, 1, block=count)
        elif verb == "fill":
            device.fill(address, b"\0", 4 * count)
        elif verb == "upload":
            device.copy(address, ints(count), 4 * count)
        elif verb == "copy":
            device.copy(address, buffers[source].address + 4 * source_start, 4 * count)
            now = written[source, source_start:][:count].copy()
        written[to, start:][:count] = now
        found = program.launch("copy", out, buffers[to])
        assert sum(finding.count for finding in found) == (not written[to].all())
        assert not found or f"byte {4 * written[to].argmin()} of" in found[0].message


def test_a_huge_allocation_costs_only_what_is_touched():
    program = Program(shared=True)
    work, out = program.ints(1 << 33), program.ints(64)
    for offset in (0, (1 << 16) - 100, work.size - 256):
        assert not program.launch("set", work.address + offset, 1)
        assert not program.launch("copy", out, work.address + offset)
    (finding,) = program.launch("copy", out, work.address + 4)
    assert "byte 256 of" in finding.message
    assert os.fstat(program.device.memory.file).st_blocks * 512 < 1 << 22


def test_a_launch_that_is_undone_forgets_what_it_wrote():
    """Each block reads what only it writes later. Threads make the launch run twice."""
    found = []
    for threads in (1, 2):
        program = Program(threads=threads)
        work = program.ints(64 * 4000, label="work")
        found.append(program.launch("copy", work, work, grid=4000))
    assert found[0] == found[1] and found[0][0].count == 4000
