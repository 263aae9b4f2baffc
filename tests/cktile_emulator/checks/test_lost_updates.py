"""Sums that count too few or too many of their terms."""

import numpy as np
import pytest

import cktile as ck
from tests.support.findings import clean, findings, ints, only

BACKENDS = pytest.mark.parametrize("backend", [ck.Emulator, ck.CompiledEmulator])


@ck.kernel(block_size=64)
def histogram(key: ck.Tensor, bins: ck.Tensor):
    bins[key[ck.get_thread_id()]] += 1


@ck.kernel(block_size=64)
def histogram_in_lds(key: ck.Tensor, bins: ck.Tensor):
    t, counts = ck.get_thread_id(), ck.shared(ck.int32, 64, name="bins")
    counts[t] = 0
    ck.block_sync_lds()
    counts[key[t]] += 1
    ck.block_sync_lds()
    bins[t] = counts[t]


@BACKENDS
@pytest.mark.parametrize("kernel", [histogram, histogram_in_lds])
def test_lanes_that_share_a_bin(kernel, backend):
    on = backend(on_error="collect", ignore=["unwritten-output"])
    key = np.random.default_rng(0).permutation(64).astype(np.int32)
    clean(kernel, key, ints(64), on=on)
    key[40] = key[3]
    finding = only("lost-update", kernel, key, ints(64), on=on)
    assert (finding.severity, {access.lane for access in finding.accesses}) == ("warning", {3, 40})
    if backend is ck.Emulator or kernel is histogram:
        assert (finding.buffer, finding.coordinates) == ("bins", (key[3],))


@ck.kernel(block_size=64)
def weighted(key: ck.Tensor, bins: ck.Tensor):
    bins[key[ck.get_thread_id()]] += ck.get_thread_id()


def test_different_sums_are_a_race_and_no_more():
    only("global-race", weighted, ints(64), ints(1))


@ck.kernel(block_size=64)
def all_lanes_alike(x: ck.Tensor, totals: ck.Tensor):
    totals[ck.get_block_id()] += x[0]


@BACKENDS
def test_an_update_that_all_lanes_make_as_one_is_meant(backend):
    clean(all_lanes_alike, ints(1) + 3, ints(1), on=backend(on_error="collect"))


def distribution(**names):
    return ck.make_static_tile_distribution(ck.tile_distribution_encoding.from_names(**names))


ROWS = distribution(x=[dict(M0=2, M1=8), dict(W=2, N0=8, N1=2)], p=["W", "M1 N0"], y="M0 N1")


@ck.kernel(block_size=128)
def row_sums(x: ck.Tensor, y: ck.Tensor, *, lanes, waves, guard):
    view = ck.make_naive_tensor_view_packed(x.data, (16, 32))
    tile = ck.load_tile(ck.make_tile_window(view, (16, 32), (0, 0), ROWS))
    sums = ck.block_tile_reduce(tile, (1,), ck.add, 0.0)
    if lanes:
        ck.block_tile_reduce_sync(sums, ck.add)
    if waves:
        ck.block_tile_reduce_cross_warp_sync(sums, ck.add)
    out = ck.make_naive_tensor_view_packed(y.data, (16,), memory_operation="atomic_add")
    first_lane, first_wave = ck.get_lane_id() % 8 == 0, ck.get_warp_id() == 0
    if {"none": True, "lane": first_lane, "both": first_lane & first_wave}[guard]:
        ck.update_tile(ck.make_tile_window(out, (16,), (0,)), sums)


@pytest.mark.parametrize("guard", ["none", "lane", "both"])
@pytest.mark.parametrize("lanes, waves", [(False, False), (True, False), (True, True)])
def test_an_atomic_add_of_a_replicated_tile_warns_exactly_when_it_counts_too_much(
    lanes, waves, guard
):
    x, y = np.ones((16, 32), np.float32), np.zeros(16, np.float32)
    found = findings(row_sums, x, y, lanes=lanes, waves=waves, guard=guard)
    expected = [("repeated-update", "warning")] if y[0] > 32 else []
    assert [(finding.kind, finding.severity) for finding in found] == expected
