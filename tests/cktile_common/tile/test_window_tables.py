"""CK's window tables: the traits on the host, and offsets, flags and loads by running kernels."""

import numpy as np
import pytest

import cktile as ck
from tests.support import window_tables as tables

CASES = tables.WINDOWS["cases"]
# CK flattens the linear coordinate over the tile here, where the row stride is 104.
TRUE_LINEAR_OFFSETS = {"global_rows_linear": [0, 0, 32 * 104, 32 * 104]}
pytestmark = pytest.mark.filterwarnings("ignore::cktile.VectorPromiseWarning")


@tables.each(CASES)
def test_traits_match_ck(case):
    desc = tables.descriptor(case["descriptor"])
    traits = ck.window_traits(desc, tables.distribution(case), case["linear_bottom_dims"])
    accesses = range(case["NumAccess"])
    assert traits.vector_dim_y == case["VectorDimY"]
    assert traits.scalar_per_vector == case["ScalarPerVector"]
    assert traits.num_access == case["NumAccess"]
    assert traits.num_access_non_linear == case["NumAccess_NonLinear"]
    assert list(traits.access_map_non_linear) == case["AccessMap_NonLinear"]
    assert [list(access.ys) for access in traits.accesses] == case["access_ys"]
    assert [list(traits.linear_coordinate(i)) for i in accesses] == case["linear_coords"]
    offsets = TRUE_LINEAR_OFFSETS.get(case["name"], case["linear_offsets"])
    assert [traits.linear_offset(desc, i) for i in accesses] == offsets

    # CK's histogram is right only for a sorted map whose last sample opens no new bin.
    samples = case["AccessMap_NonLinear"]
    counts = np.bincount(samples).tolist()
    assert list(traits.access_histogram_non_linear) == counts
    assert list(traits.access_prefix_sum_non_linear) == [0, *np.cumsum(counts)]
    if samples == sorted(samples) and counts[-1] > 1:
        assert counts == case["AccessHistogram_NonLinear"]
        assert list(traits.access_prefix_sum_non_linear) == case["AccessPrefixSum_NonLinear"]


def _run(case, space, linear):
    """Loads [state, warp, lane, slot], and offsets and flags [state, warp, lane, access]."""
    dstr = tables.distribution(case)
    size = tables.descriptor(case["descriptor"]).get_element_space_size()

    @ck.kernel(block_size=64 * case["warps"])
    def kernel(
        memory: ck.Tensor, loads: ck.Tensor, offsets: ck.Tensor, flags: ck.Tensor, zero: ck.int32
    ):
        tid, pointer = ck.get_thread_id(), memory.data
        if space == "lds":
            pointer = ck.shared(ck.fp32, size)
            for i in range(tid, size, 64 * case["warps"]):
                pointer[i] = memory[i]
            ck.block_sync_lds()
        view = ck.make_tensor_view(pointer, tables.descriptor(case["descriptor"], zero.__add__))
        arguments = (view, dstr.get_lengths(), case["origin"], dstr)
        if linear:
            window = ck.make_tile_window_linear(*arguments, case["linear_bottom_dims"])
        else:
            window = ck.make_tile_window(*arguments)
        for state, step in enumerate([None, *case["steps"]]):
            if step and step["op"] == "move":
                window.move(step["by"])
            elif step:
                window.set_window_origin(step["to"])
            tile = window.load()
            for slot in ck.static_range(dstr.thread_buffer_size):
                loads[state, tid, slot] = tile.thread_buffer[slot]
            if linear:
                coordinates, valid = window.cached_coords, window.cached_flags
                for i, cached in enumerate(window.traits.access_map_non_linear):
                    offset = coordinates[cached].get_offset() + window.get_bottom_linear_offset(i)
                    offsets[state, tid, i] = offset
                    flags[state, tid, i] = ck.where(valid[i], 1, 0)

    shape = (len(case["steps"]) + 1, 64 * case["warps"])
    loads = np.zeros((*shape, dstr.thread_buffer_size), np.float32)
    offsets, flags = np.zeros((2, *shape, case["NumAccess"]), np.int32)
    kernel.launch(np.arange(1, size + 1, dtype=np.float32), loads, offsets, flags, 0, grid=1)
    return [x.reshape(shape[0], case["warps"], 64, -1) for x in (loads - 1, offsets, flags)]


@pytest.mark.parametrize("linear", [True, False], ids=["linear", "plain"])
@tables.each(CASES)
def test_loads_match_ck(case, linear):
    expected = tables.array("windows", case, "load_tile_window")
    # The tables were made without a range check; a buffer reads zero beyond its end.
    size = tables.descriptor(case["descriptor"]).get_element_space_size()
    space = "lds" if case["name"].startswith("lds_") else "global"
    loads, offsets, flags = _run(case, space, linear)
    np.testing.assert_array_equal(loads, np.where(expected < size, expected, -1))
    if linear:
        right = np.array(case["agrees_with_tile_window"])
        for found, key in ((offsets, "offset"), (flags, "flag")):
            np.testing.assert_array_equal(found[right], tables.array("windows", case, key)[right])


@tables.each([c for c in tables.DESCRIPTORS["cases"] if not c["descriptor"]["static"]])
def test_run_time_descriptors_match_ck_in_a_kernel(case):
    offset, valid = (tables.array("descriptors", case, key) for key in ("offset", "valid"))

    @ck.kernel(block_size=64)
    def kernel(indices: ck.Tensor, out: ck.Tensor, zero: ck.int32):
        desc = tables.descriptor(case["descriptor"], zero.__add__)
        coordinate = ck.make_tensor_coordinate(desc, (0,) * offset.ndim)
        for i in range(ck.get_thread_id(), offset.size, 64):
            here = coordinate.get_index()
            step = [indices[dim, i] - x for dim, x in enumerate(here)]
            ck.move_tensor_coordinate(desc, coordinate, step)
            out[0, i] = coordinate.get_offset()
            out[1, i] = ck.where(ck.coordinate_has_valid_offset(desc, coordinate), 1, 0)

    out = np.zeros((2, offset.size), np.int32)
    kernel.launch(np.indices(offset.shape, np.int32).reshape(offset.ndim, -1), out, 0, grid=1)
    np.testing.assert_array_equal(out, [offset.ravel(), valid.ravel()])


@tables.each(tables.DESCRIPTORS["cases"])
def test_a_window_over_any_descriptor_reads_what_ck_locates(case):
    """Each lane puts a small window at an origin of its own."""
    offset, valid = (tables.array("descriptors", case, key) for key in ("offset", "valid"))
    lengths = [min(n, 3) for n in offset.shape]
    rank, size = len(lengths), case["element_space_size"]
    # A last factor of 1 keeps the accesses scalar, since some tables promise false vectors.
    factors = [{f"Y{dim}": n, f"One{dim}": 1} for dim, n in enumerate(lengths)]
    encoding = ck.tile_distribution_encoding.from_names(
        r={"R": 64}, x=factors, p=["R"], y=[name for names in factors for name in names]
    )

    @ck.kernel(block_size=64)
    def kernel(memory: ck.Tensor, origins: ck.Tensor, out: ck.Tensor, zero: ck.int32):
        lane, dstr = ck.get_lane_id(), ck.make_static_tile_distribution(encoding)
        view = ck.make_tensor_view(memory.data, tables.descriptor(case["descriptor"], zero.__add__))
        origin = [origins[lane, dim] for dim in ck.static_range(rank)]
        out[lane].data.store(0, ck.make_tile_window(view, lengths, origin, dstr).load().value)

    origins = np.random.default_rng(3).integers(
        0, np.subtract(offset.shape, lengths) + 1, (64, rank)
    )
    index = tuple(origins.T[:, :, None] + np.indices(lengths).reshape(rank, 1, -1))
    out = np.zeros(index[0].shape, np.int32)
    kernel.launch(np.arange(1, size + 1, dtype=np.int32), origins.astype(np.int32), out, 0, grid=1)
    seen = valid.astype(bool) & (offset >= 0) & (offset < size)
    np.testing.assert_array_equal(out, np.where(seen, offset + 1, 0)[index])
