import itertools
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st

import cktile as ck
from cktile_emulator.launch import race_checks
from tests.support.findings import COLLECT, clean, findings, ints, marks, only, scripted_launcher


@ck.kernel(block_size=64)
def strips(out: ck.Tensor, stride: ck.int32):
    out[ck.get_block_id() * stride + ck.get_thread_id()] = 1  # store


@pytest.mark.parametrize("dtype", [np.int8, np.float16, np.float64])
def test_two_blocks_write_one_element(dtype):
    clean(strips, np.zeros(128, dtype), 64, grid=2)
    finding = only("global-race", strips, np.zeros(127, dtype), 63, grid=2)
    assert (finding.buffer, finding.coordinates) == ("out", (63,))
    parties = [(access.block, access.lane) for access in finding.accesses]
    assert parties == [((1, 0, 0), 0), ((0, 0, 0), 63)]


@ck.kernel(block_size=128)
def exchange(x: ck.Tensor, out: ck.Tensor, *, sync):
    t = ck.get_thread_id()
    x[t] = t  # write
    if sync:
        ck.block_sync_lds()
    out[t] = x[127 - t]  # read


def test_a_barrier_orders_the_waves_of_a_block():
    clean(exchange, ints(128), ints(128), sync=True)
    finding = only("global-race", exchange, ints(128), ints(128), sync=False)
    assert sorted(marks(finding)) == ["read", "write"]


@ck.kernel(block_size=64)
def shift(x: ck.Tensor, y: ck.Tensor):
    i = ck.get_block_id() * 64 + ck.get_thread_id()
    y[i] = x[i] + 1


def test_races_are_seen_through_aliased_arguments():
    base = ints(192)
    clean(shift, base[:128], base[:128], grid=2)
    only("global-race", shift, base[64:], base[:128], grid=2)
    only("global-race", shift, base[:128], base[64:], grid=2)
    clean(shift, base[0::2][:64], base[1::2][:64])


@ck.kernel(block_size=64)
def read_by_all(x: ck.Tensor, out: ck.Tensor, writer: ck.int32):
    out[ck.get_block_id()] = x[0]
    ck.block_sync_lds()
    if ck.get_block_id() == writer:
        x[0] = 5


@pytest.mark.parametrize("writer", [0, 1, 2])
def test_a_writer_races_with_any_other_reader(writer):
    only("global-race", read_by_all, ints(1), ints(3), writer, grid=3)


def test_readers_alone_do_not_race():
    clean(read_by_all, ints(1), ints(3), 3, grid=3)


@ck.kernel(block_size=128)
def total(out: ck.Tensor, *, reset):
    if reset and ck.get_block_id() == 0 and ck.get_thread_id() == 0:
        out[0] = 0
    ck.block_sync_lds()
    out.data.atomic_add(0, 1)


def test_atomics_race_only_with_plain_accesses():
    out = ints(4)
    clean(total, out, grid=3, reset=False)
    assert out[0] == 384
    only("global-race", total, out, grid=3, reset=True)


@ck.kernel(block_size=128)
def one_element(out: ck.Tensor, threads: ck.int32, divisor: ck.int32):
    if ck.get_thread_id() < threads:
        out[0] = ck.get_thread_id() // divisor


def test_lanes_may_store_one_value_but_waves_may_not():
    clean(one_element, ints(1), 64, 64)
    assert "lanes 32 and 31" in only("global-race", one_element, ints(1), 64, 32).message
    assert "wave 1" in only("global-race", one_element, ints(1), 128, 128).message


IN_EVERY_WAVE = ck.make_static_tile_distribution(
    ck.tile_distribution_encoding.from_names(r=dict(W=2), x=[dict(L=64, N=4)], p=["W", "L"], y="N")
)


@ck.kernel(block_size=128)
def replicas(out: ck.Tensor, scale: ck.int32):
    window = ck.make_tile_window(ck.make_naive_tensor_view_packed(out.data, (256,)), (256,), (0,))
    ck.store_tile(window, ck.full(IN_EVERY_WAVE, ck.get_warp_id() * scale, ck.int32))


def test_a_tile_that_is_replicated_over_waves_may_be_stored_if_its_copies_agree():
    clean(replicas, ints(256), 0)
    finding = only("global-race", replicas, ints(256), 1)
    assert [access.tile_coordinates for access in finding.accesses] == [finding.coordinates] * 2


@ck.kernel(block_size=64)
def slow_chain(x: ck.Tensor):
    t, value = ck.get_thread_id(), 0
    for i in range(20_000):
        value += i & t
    x[(ck.get_block_id() + 1) * 64 + t] = x[ck.get_block_id() * 64 + t] + value


def test_a_racy_launch_gives_the_result_of_rising_order_on_any_number_of_threads():
    results = []
    for threads in (1, 4):
        x = ints(64 * 17)
        on = ck.Emulator(on_error="collect", threads=threads)
        results.append((findings(slow_chain, x, grid=16, on=on), x.tolist()))
    assert results[0] == results[1]
    assert results[0][1][-1] == 16 * sum(i & 63 for i in range(20_000))


def test_holes_in_an_output_are_a_warning():
    with pytest.warns(UserWarning, match="unwritten-output"):
        run = strips.launch(ints(160), 96, grid=2)
    (finding,) = run.findings
    assert (finding.kind, finding.severity) == ("unwritten-output", "warning")
    assert (finding.coordinates, finding.details["unwritten"]) == ((64,), 32)
    assert marks(finding) == ["store"]


def test_gaps_of_a_view_and_blocks_left_out_are_no_holes():
    clean(strips, ints(384)[::-3], 64, grid=2)
    clean(strips, ints(128), 64, grid=2, on=ck.Emulator(blocks=[1]))


@ck.kernel(block_size=1)
def scripted(x: ck.Tensor, script: ck.Tensor):
    step = ck.get_block_id()
    for width in (1, 2, 4, 8, 16):
        if script[step, 1] == width:
            if script[step, 2] == 1:
                x.data.store(script[step, 0], ck.ext_vector(ck.uint8, width)(1))
            else:
                ck.insert_dummy_dep(x.data.load(script[step, 0], width))


launch_script = scripted_launcher(scripted, np.zeros(112, np.uint8), rows=5, columns=3, grid=5)
STEPS = st.tuples(
    st.integers(0, 96), st.sampled_from([1, 2, 4, 8, 16]), st.booleans(), st.booleans()
)


@given(st.lists(STEPS, min_size=2, max_size=5))
@settings(max_examples=150)
def test_races_and_holes_are_by_byte_for_any_mix_of_widths(steps):
    script = [(at - at % width * aligned, width, writes) for at, width, writes, aligned in steps]
    counts = np.zeros((2, 112), int)
    for at, width, writes in script:
        counts[int(writes), at : at + width] += 1
    found = launch_script(script)
    assert ("global-race" in found) == ((counts[1] > 0) & (counts.sum(0) > 1)).any()
    if counts[1].any():
        holes = found["unwritten-output"]
        assert holes.details["unwritten"] == (counts[1] == 0).sum()
        assert holes.coordinates == (counts[1].argmin(),)


@ck.kernel(block_size=64)
def bump_then_fail(x: ck.Tensor, failing: ck.int32, *, width):
    work, i = 0, (ck.get_block_id() * 64 + ck.get_thread_id()) * width
    for step in range(20_000):
        work ^= step
    x.data.store(i, x.data.load(i, width) + ck.cast(x.dtype, work + 1))
    assert ck.get_block_id() != failing


@pytest.mark.parametrize("dtype, width", [(np.int8, 1), (np.int16, 2), (np.int32, 4)])
def test_blocks_after_a_faulty_one_leave_no_trace_on_any_thread(dtype, width):
    x = np.full((12, 64 * width), 5, dtype)
    with pytest.raises(ck.CheckError, match="assertion"):
        bump_then_fail.launch(x, 4, grid=12, on=ck.Emulator(threads=4), width=width)
    assert (x[:5] == 6).all() and (x[5:] == 5).all()


@ck.kernel(block_size=128)
def by_waves(x: ck.Tensor, script: ck.Tensor):
    for step in range(script.lengths[0]):
        action, block, wave, index = (script[step, column] for column in ck.static_range(4))
        if action == 3:
            ck.s_barrier()
        elif block == ck.get_block_id() and wave * 64 == ck.get_thread_id():
            if action == 0:
                ck.insert_dummy_dep(x[index])
            elif action == 1:
                x[index] = step
            else:
                x.data.atomic_add(index, 1)


launch_by_waves = scripted_launcher(by_waves, ints(2), rows=8, columns=4, grid=2)
ACTIONS = st.tuples(st.sampled_from([0, 0, 1, 2, 3]), *[st.sampled_from([0, 0, 1])] * 3)


@given(st.lists(ACTIONS, min_size=2, max_size=8))
@settings(max_examples=400)
def test_a_race_is_reported_exactly_when_two_accesses_are_unordered(script):
    epochs = np.cumsum([step[0] == 3 for step in script])
    accesses = [(*step, epoch) for step, epoch in zip(script, epochs, strict=True) if step[0] != 3]
    expected = any(
        a[3] == b[3]
        and (a[0] != b[0] or a[0] == 1)
        and (a[1] != b[1] or (a[2] != b[2] and a[4] == b[4]))
        for a, b in itertools.combinations(accesses, 2)
    )
    assert ("global-race" in launch_by_waves(script)) == expected


def test_a_launch_too_long_to_check_says_so(monkeypatch):
    monkeypatch.setattr(race_checks, "MAX_ACCESSORS", 3)
    with pytest.warns(UserWarning, match="not checked for global races"):
        clean(strips, ints(640), 64, grid=10)


@ck.kernel(block_size=64)
def runs_of_lanes(x: ck.Tensor, script: ck.Tensor):
    start, count, size, writes = (script[ck.get_block_id(), i] for i in ck.static_range(4))
    t = ck.get_thread_id()
    for width in (1, 2, 4):
        if size == width and t < count and start + t * width + width <= x.lengths[0]:
            if writes == 1:
                x.data.store(start + t * width, ck.ext_vector(ck.uint8, width)(1))
            else:
                ck.insert_dummy_dep(x.data.load(start + t * width, width))


launch_runs = scripted_launcher(runs_of_lanes, np.zeros(203, np.uint8), rows=4, columns=4, grid=4)
RUNS = st.tuples(
    st.sampled_from([0, 3, 4, 16, 40, 64, 128, 192, 200]),
    st.sampled_from([1, 4, 6, 16, 32, 64]),
    st.sampled_from([1, 2, 4]),
    st.booleans(),
)


@given(st.lists(RUNS, min_size=1, max_size=4))
@settings(max_examples=300)
def test_lanes_that_share_a_cell_are_still_told_apart(script):
    counts = np.zeros((2, 203), int)
    for start, count, size, writes in script:
        counts[int(writes), start : start + min(count, (203 - start) // size) * size] += 1
    found, racy = launch_runs(script), (counts[1] > 0) & (counts.sum(0) > 1)
    assert ("global-race" in found) == racy.any()
    if race := found.get("global-race"):
        assert racy[race.coordinates]
        for access in race.accesses:
            start, _, size, _ = script[access.block[0]]
            assert access.lane == (race.coordinates[0] - start) // size
    if 0 < (holes := (counts[1] == 0).sum()) < 203:
        assert found["unwritten-output"].details["unwritten"] == holes
        assert found["unwritten-output"].coordinates == (counts[1].argmin(),)
    else:
        assert "unwritten-output" not in found


@ck.kernel(block_size=64)
def two_runs(out: ck.Tensor, odd: ck.int32):
    out[ck.get_thread_id() % 32] = ck.get_thread_id() == odd


def test_runs_of_lanes_collide_at_the_element_that_differs():
    clean(two_runs, np.zeros(32, np.int8), -1)
    finding = only("global-race", two_runs, np.zeros(32, np.int8), 37)
    assert ([access.lane for access in finding.accesses], finding.coordinates) == ([37, 5], (5,))


@ck.kernel(block_size=64)
def bump_ragged(x: ck.Tensor):
    work, i = 0, ck.get_block_id() * 64 + ck.get_thread_id()
    for step in range(20_000):
        work ^= step
    if i < x.lengths[0]:
        x[i] += ck.int8(work + 1)
    assert ck.get_block_id() != 11


def test_a_last_cell_that_is_cut_short_is_restored():
    base = np.full(800, 5, np.int8)
    only("assertion", bump_ragged, base[:723], grid=12, on=replace(COLLECT, threads=4))
    assert (base[:723] == 6).all() and (base[723:] == 5).all()
