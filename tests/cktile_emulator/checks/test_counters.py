import numpy as np
import pytest
from hypothesis import given, settings, strategies as st

import cktile as ck
from cktile_common.hardware.lds_banks import phase_degrees
from cktile_common.hardware.targets import as_target
from tests.support.findings import ints


def row(run, mark):
    (found,) = (row for row in run.counters if row.location.text.endswith(f"# {mark}"))
    return found


@ck.kernel(block_size=64)
def gather(indices: ck.Tensor, *, width):
    lds, index = ck.shared(ck.int32, 4096), indices[ck.get_thread_id()]
    if index >= 0:
        ck.insert_dummy_dep(lds.load(index, width))  # read
        lds.store(index, ck.ext_vector(ck.int32, width)(1))  # write


def run_gather(indices, target="gfx942", width=1):
    padded = np.array([*indices, *[-1] * (64 - len(indices))], np.int32)
    return gather.launch(padded, grid=1, on=ck.Emulator(target), width=width)


@pytest.mark.parametrize(
    "stride, target, degree", [(128, "gfx942", 32), (128, "gfx950", 16), (132, "gfx942", 1)]
)
def test_32_lanes_read_at_a_stride(stride, target, degree):
    run = run_gather(np.arange(32) * stride // 4, target)
    assert row(run, "read").conflict_degree == degree
    assert (row(run, "read") in run.bank_conflicts) == (degree > 1)


def test_an_xor_swizzle_moves_the_conflict_from_columns_to_the_diagonal():
    r = np.arange(32)
    assert row(run_gather(r * 32 + (5 ^ r)), "read").conflict_degree == 1
    assert row(run_gather(r * 32 + (r ^ r)), "read").conflict_degree == 32


def test_lanes_with_one_address_get_a_broadcast():
    assert not run_gather([7] * 64).bank_conflicts


@given(
    st.lists(st.integers(-1, 200), min_size=64, max_size=64).filter(lambda xs: max(xs) >= 0),
    st.sampled_from(["gfx942", "gfx950"]),
    st.sampled_from([1, 2, 4]),
)
@settings(max_examples=40)
def test_native_counts_equal_the_plain_rule(slots, target, width):
    run = run_gather([slot * width for slot in slots], target, width)
    addresses = [slot * width * 4 if slot >= 0 else None for slot in slots]
    for mark in ("read", "write"):
        degrees = phase_degrees(as_target(target), addresses, 4 * width, mark == "write")
        found = row(run, mark)
        assert (found.lds_cycles, found.conflict_degree) == (sum(degrees), max(degrees))
        assert found.lds_bytes == 4 * width * sum(slot >= 0 for slot in slots)
        assert found.worst_access is None or found.worst_access.addresses == tuple(addresses)


@ck.kernel(block_size=64)
def strided(x: ck.Tensor, stride: ck.int32, flip: ck.int32):
    for _ in range(3):
        ck.insert_dummy_dep(x[(ck.get_thread_id() ^ flip) * stride])  # load


@pytest.mark.parametrize("flip", [0, 37])
@pytest.mark.parametrize("stride, lines", [(1, 2), (2, 4), (32, 64)])
def test_coalescing(stride, lines, flip):
    found = row(strided.launch(ints(2048), stride, flip, grid=2), "load")
    assert (found.global_instructions, found.cache_lines) == (6, 6 * lines)
    assert found.coalescing == 2 / lines


def test_mfma_instructions_are_counted():
    a = np.ones((128, 128), np.float16)
    run = ck.ops.gemm.bind(a, a, block_tile=(64, 64, 32), warp_tile=(32, 32, 8)).run()
    assert sum(row.mfma_instructions for row in run.counters) == 128**3 // (32 * 32 * 8)


@ck.kernel(block_size=64)
def transposed(out: ck.Tensor, *, on_write, on_read):
    t, lds = ck.get_thread_id(), ck.shared(ck.int32, 1024)
    if t < 32:
        for r in range(32):
            lds[r * 32 + (t ^ r * on_write)] = r * 32 + t
        for c in range(32):
            out[t, c] = lds[t * 32 + (c ^ t * on_read)]  # read


def test_a_swizzle_broken_on_one_side_changes_the_output_and_on_both_the_conflicts():
    def outcome(on_write, on_read):
        out = ints(1024).reshape(32, 32)
        run = transposed.launch(out, grid=1, on_write=on_write, on_read=on_read)
        return (out.ravel() == np.arange(1024)).all(), row(run, "read").conflict_degree

    assert outcome(1, 1) == (True, 1)
    assert not outcome(0, 1)[0]
    assert outcome(0, 0) == (True, 32)
