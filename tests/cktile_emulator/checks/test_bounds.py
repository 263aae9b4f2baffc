import numpy as np
import pytest
from hypothesis import given, settings, strategies as st

import cktile as ck
from cktile_emulator.device.address_space import AddressSpace
from cktile_emulator.device.bindings import Binding
from tests.support.findings import clean, findings, ints, marks, only

UNCHECKED = ck.Emulator(checks=False, on_error="collect")


@ck.kernel(block_size=64)
def poke(x: ck.Tensor, offset: ck.int64):
    x.data[offset + ck.get_thread_id()] = 1  # store


@pytest.mark.parametrize("checks", [True, False])
@pytest.mark.parametrize("offset", [-1, 1, 2**36, -(2**36), 2**38 + 2**37, 2**60, -(2**61)])
def test_no_store_leaves_its_argument(offset, checks):
    base = ints(192)
    on = ck.Emulator(checks=checks)
    with pytest.raises(ck.CheckError) as raised:
        poke.launch(base[64:128], offset, grid=1, on=on)
    assert [finding.kind for finding in raised.value.findings] == ["out-of-bounds"]
    assert marks(raised.value.findings[0]) == ["store"]
    assert not base[:64].any() and not base[128:].any()
    clean(poke, base[64:128], 0, on=on)


@ck.kernel(block_size=64)
def flood(x: ck.Tensor, start: ck.int32, stop: ck.int32):
    for offset in range(start + ck.get_thread_id(), stop, 64):
        x.data[offset] = 1


SLICES = st.builds(
    slice, st.none() | st.integers(0, 4), st.none(), st.sampled_from([1, 2, 3, -1, -2])
)


@given(st.tuples(SLICES, SLICES, SLICES), st.permutations(range(3)))
@settings(max_examples=60)
def test_exactly_the_elements_of_a_strided_view_exist(slices, order):
    base, expected = np.zeros((2, 5, 6, 7), np.int16)
    expected[slices] = 1
    findings(flood, base[slices].transpose(order), -256, 256, on=UNCHECKED)
    assert (base == expected).all()


def test_overlapping_and_broadcast_views_work_or_are_refused_by_name():
    base = ints(32)
    windows = np.lib.stride_tricks.as_strided(base, (4, 3, 2), (8, 8, 0))
    findings(flood, windows, -64, 64, on=UNCHECKED)
    assert np.flatnonzero(base).tolist() == [0, 2, 4, 6, 8, 10]
    with pytest.raises(ck.KernelError, match="x has shape"):
        flood.launch(np.lib.stride_tricks.as_strided(base, (3, 3), (8, 12)), 0, 1, grid=1)


@pytest.mark.parametrize("checks", [True, False])
def test_a_read_only_array_is_never_written(checks):
    x = ints(64)
    x.flags.writeable = False
    with pytest.raises(ck.Error, match=r"\bx\b.*read-only"):
        poke.launch(x, 0, grid=1, on=ck.Emulator(checks=checks))
    assert not x.any()


def test_an_empty_array_has_no_element():
    only("out-of-bounds", poke, ints(0), 0)
    clean(poke, ints(0), 0, grid=0)


@ck.kernel(block_size=64)
def buffered(x: ck.Tensor, out: ck.Tensor, claimed: ck.int32, *, width):
    t = ck.get_thread_id()
    out.data.store(t * width, ck.Buffer(x.data, claimed).load(t * width, width))


def test_padding_through_a_buffer_is_no_finding():
    x, out = np.arange(1, 11, dtype=np.int32), ints(256) - 1
    clean(buffered, x, out, 10, width=4)
    assert out.tolist() == [*x, *[0] * 246]


def test_a_buffer_that_claims_more_than_its_array():
    assert only("out-of-bounds", buffered, ints(10), ints(64), 11, width=1).buffer == "x"


def test_a_dword_that_straddles_a_buffers_end_is_lost_with_a_warning():
    x, out = np.ones(5, np.float16), np.zeros(256, np.float16)
    assert only("misaligned", buffered, x, out, 5, width=4).severity == "warning"
    assert out.sum() == 4


@ck.kernel(block_size=64)
def two_arrays(shift: ck.int32):
    first, second = ck.shared(ck.int32, 64, name="first"), ck.shared(ck.int32, 64, name="second")
    first[ck.get_thread_id()] = 0
    second[ck.get_thread_id() + shift] = 0


@pytest.mark.parametrize("shift, index", [(-1, -1), (1, 64), (1 << 20, 1 << 20)])
def test_lds_bounds_are_those_of_the_allocation(shift, index):
    clean(two_arrays, 0)
    finding = only("out-of-bounds", two_arrays, shift)
    assert (finding.buffer, finding.coordinates) == ("second", (index,))


@ck.kernel(block_size=64)
def vector_at(x: ck.Tensor, out: ck.Tensor, start: ck.int32, *, through_lds):
    t, source = ck.get_thread_id(), x.data
    if through_lds:
        source = ck.shared(x.dtype, 1024)
        source.store(t * 16, x.data.load(t * 16, 16))
    out.data.store(t * 8, source.load(t * 8 + start, 8))


@pytest.mark.parametrize("through_lds, good, bad", [(False, 2, 1), (True, 8, 2)])
def test_a_misaligned_access_runs_with_a_warning(through_lds, good, bad):
    x, out = np.arange(1024, dtype=np.float16), np.zeros(512, np.float16)
    clean(vector_at, x, out, good, through_lds=through_lds)
    assert only("misaligned", vector_at, x, out, bad, through_lds=through_lds).severity == "warning"
    assert (out == x[bad : 512 + bad]).all()


@ck.kernel(block_size=1)
def far_off(x: ck.Tensor, y: ck.Tensor, z: ck.Tensor, distance: ck.int64):
    x[0], z[0] = 1, 1
    y.data[distance] = 2


@pytest.mark.parametrize("distance", [2**38, -(2**38), 2**40, -(2**40)])
@pytest.mark.parametrize("dtype", [np.int8, np.int32])
def test_a_round_distance_does_not_reach_another_argument(distance, dtype):
    x, y, z = (np.zeros(1, dtype) for _ in range(3))
    only("out-of-bounds", far_off, x, y, z, distance)
    assert (x[0], y[0], z[0]) == (1, 0, 1)


@ck.kernel(block_size=1)
def at_the_top(x: ck.Tensor, distance: ck.int64):
    ck.insert_dummy_dep(x.data.load(distance, 16))


@pytest.mark.parametrize("checks", [True, False])
@pytest.mark.parametrize("length", [0, 3, 16])
def test_an_access_that_ends_past_the_largest_int64(length, checks):
    on, x = ck.Emulator(checks=checks, on_error="collect"), np.zeros(length, np.uint8)
    start = AddressSpace([Binding("x", x)]).address(0)
    for distance in (2**63 - 4, 2**63 - 4 - start):
        only("out-of-bounds", at_the_top, x, distance, on=on)
