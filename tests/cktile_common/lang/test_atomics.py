"""Fences and ordered atomics as the language takes them. The checks have their own tests."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import cktile as ck
from cktile_common.ir import serialize
from cktile_common.ir.nodes import walk
from cktile_common.ir.verifier import verify
from cktile_common.oracle.reference import Reference

pytestmark = pytest.mark.usefixtures("also_compiled")


def traced(body, dtype=np.int32):
    @ck.kernel(block_size=64)
    def kernel(x: ck.Tensor):
        body(x.data)

    return kernel.bind(np.zeros(64, dtype)).launch_for(ck.get_target()).kernel


@pytest.mark.parametrize("dtype", [np.int32, np.uint64, np.float32])
def test_one_lane_wins_a_swap_and_the_others_see_its_value(dtype):
    @ck.kernel(block_size=64)
    def claim(cell: ck.Tensor, seen: ck.Tensor):
        t = ck.get_thread_id()
        seen[t] = cell.data.atomic_cas(0, 7, t + 100, order="acq_rel")

    cell, seen = np.array([7], dtype), np.zeros(64, dtype)
    claim.launch(cell, seen)
    (winner,) = np.flatnonzero(seen == 7)
    assert cell[0] == winner + 100 and set(seen) == {7, winner + 100}


def test_a_swap_compares_bits():
    @ck.kernel(block_size=2)
    def swap(cells: ck.Tensor, expected: ck.Tensor):
        t = ck.get_thread_id()
        cells.data.atomic_cas(t, expected[t], 5.0)

    cells = np.array([-0.0, np.nan], np.float32)
    swap.launch(cells, np.array([0.0, np.nan], np.float32))
    assert_array_equal(cells.view(np.uint32), np.array([-0.0, 5.0], np.float32).view(np.uint32))


def test_an_atomic_load_needs_no_writable_array():
    @ck.kernel(block_size=64)
    def copy(x: ck.Tensor, out: ck.Tensor):
        t = ck.get_thread_id()
        out.data.atomic_store(t, x.data.atomic_load(t, order="acquire"), order="release")

    x, out = np.arange(64, dtype=np.int64) << 40, np.zeros(64, np.int64)
    x.flags.writeable = False
    copy.launch(x, out)
    assert_array_equal(out, x)


def test_a_buffers_ordered_atomics_keep_its_range_check():
    @ck.kernel(block_size=8)
    def update(x: ck.Tensor, seen: ck.Tensor):
        t = ck.get_thread_id()
        inner, at, valid = ck.Buffer(x.data + 2, 4), t - 2, t != 3
        inner.atomic_store(at, 10 * t, valid=valid, order="release")
        seen[0, t] = inner.atomic("add", at, 1, valid=valid, order="acq_rel")
        seen[1, t] = inner.atomic_cas(at, 41, 0, valid=valid)
        seen[2, t] = inner.atomic_load(at, valid=valid, scope="system")

    x, seen = np.full(8, -1, np.int32), np.full((3, 8), -1, np.int32)
    update.launch(x, seen)
    assert_array_equal(x, [-1, -1, 21, -1, 0, 51, -1, -1])
    assert_array_equal(seen[:, 2:6], [[20, 0, 40, 50], [21, 0, 41, 51], [21, 0, 0, 51]])
    assert not seen[:, [0, 1, 6, 7]].any()


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (lambda p: ck.fence("seq_cst"), "order of a fence is one of 'relaxed', .* not 'seq_cst'"),
        (lambda p: ck.fence(scope="agent"), "not 'agent'. That is called 'device' here"),
        (lambda p: ck.fence("device"), "order of a fence"),
        (lambda p: p.atomic_add(0, 1, scope=p[0]), "scope of an atomic"),
        (lambda p: p.atomic_load(0, order="release"), "'relaxed', 'acquire', not 'release'"),
        (lambda p: p.atomic_store(0, 1, order="acq_rel"), "'relaxed', 'release', not 'acq_rel'"),
        (lambda p: p.view(ck.fp16).atomic_load(), "32 or 64 bits, not fp16"),
        (lambda p: p.atomic_store(0, p.load(0, 2)), "an operand of atomic_store"),
    ],
)
def test_refusals(body, words):
    with pytest.raises(ck.KernelError, match=words) as raised:
        traced(body)
    assert raised.value.locations[0].file == __file__


def test_defaults_leave_the_stored_form_of_an_atomic_alone():
    def body(p):
        ck.fence("relaxed")
        p.atomic_add(0, 1, order="relaxed", scope="device")

    (op,) = (op for op in walk(traced(body).body) if op.name in ("fence", "global_atomic"))
    assert op.attrs == {"kind": "add", "tile": None}


def test_order_and_scope_are_stored_and_verified():
    kernel = traced(lambda p: p.atomic_store(0, 1, order="release", scope="system"))
    store = serialize.from_data(serialize.to_data(kernel)).body[-1]
    assert store.attrs == {"order": "release", "scope": "system"}
    broken = serialize.copy_kernel(kernel)
    broken.body[-1].attrs["scope"] = "block>(); launch_rockets<"
    with pytest.raises(ck.KernelError, match="its scope is one of"):
        verify(broken)


def test_the_reference_lets_blocks_and_waves_wait_for_later_ones():
    @ck.kernel(block_size=128)
    def count_down(turn: ck.Tensor, order: ck.Tensor):
        wave = 2 * ck.get_block_id() + ck.get_warp_id()
        while turn.data.atomic_load(order="acquire") != 5 - wave:
            pass
        if ck.get_lane_id() == 0:
            order[turn.data.atomic_add(0, 1, order="release")] = wave
        ck.s_barrier()

    order = np.zeros(6, np.int32)
    count_down.launch(np.zeros(1, np.int32), order, grid=3, on=Reference())
    assert_array_equal(order, [5, 4, 3, 2, 1, 0])
