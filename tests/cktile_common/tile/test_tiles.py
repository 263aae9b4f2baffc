import re

import numpy as np
import pytest

import cktile as ck
from tests.support.tile_kernels import (
    assert_same_bits,
    bind_on_tiles,
    random_values,
    registers,
    tile_result,
)
from tests.support.tile_tables import arrays, distribution, from_names, named_distribution, table

BLOCK = named_distribution("block_2d")
X, Y = (random_values(BLOCK.get_lengths(), np.float32, seed) for seed in (1, 2))
PLAIN, SWAPPED = named_distribution("warp_2d"), named_distribution("warp_2d_ys_swapped")
SMALL = random_values(PLAIN.get_lengths(), np.float32)


@pytest.mark.parametrize("case", table("descriptors")["sweeps"])
def test_sweeps_visit_slots_in_cks_order(case):
    dstr = distribution(case["encoding"])
    out = np.zeros(np.shape(case["calls"]), np.int32)

    def body(out):
        tile = ck.make_static_distributed_tensor(ck.int32, dstr)
        for slot in range(dstr.thread_buffer_size):
            tile.thread_buffer[slot] = slot
        calls = []
        ck.sweep_tile(tile, lambda *indices: calls.append(indices), case["unpacks"])
        for call, indices in enumerate(calls):
            for position, index in enumerate(indices):
                out[call, position] = tile[index]

    bind_on_tiles(body, (), out, 64).run()
    assert out.tolist() == case["calls"]


def test_span_sweeps_know_their_coordinates():
    def number_elements(tile):
        rows, columns = tile.get_distributed_spans()
        for i in ck.sweep_tile_span(rows):
            for j in ck.sweep_tile_span(columns):
                row, column = ck.get_x_indices_from_distributed_indices(tile.distribution, (i, j))
                tile[i, j] = ck.fp32(row * 1000 + column)
        return tile

    found = registers(number_elements, (SMALL, SWAPPED), slots=8)
    np.testing.assert_array_equal(
        found, arrays("distributions")["warp_2d_ys_swapped.x"] @ (1000, 1)
    )


def test_operators_and_functions():
    def formula(x, y, where=ck.where, largest=ck.max):
        return where((x > y) & (y != 0), 2 - x / y, largest(-x, abs(y) * 3))

    found = tile_result(formula, (X, BLOCK), (Y, BLOCK))
    assert_same_bits(found, formula(X, Y, np.where, np.maximum))


def test_an_operator_is_one_vector_op():
    call = bind_on_tiles(
        lambda out, x, y: ck.probe("q", x / y), [(X, BLOCK), (Y, BLOCK)], np.zeros(1), 256
    )
    assert sum(" div " in line for line in call.ir().splitlines()) == 1


def test_operands_are_matched_by_coordinate_not_by_register():
    found = tile_result(lambda x, y: x - 2 * y, (SMALL, PLAIN), (SMALL, SWAPPED))
    assert_same_bits(found, -SMALL)


def test_rows_and_columns_broadcast():
    rows, columns = X[:, 0].copy(), X[0].copy()
    inputs = (X, BLOCK), (rows, BLOCK.reduce(1)), (columns, BLOCK.reduce(0))

    def formula(x, r, c):
        return (1 + r[:, None]) * x - c[None, :] + r[:, None] * c[None, :] / 2

    assert_same_bits(tile_result(formula, *inputs), formula(X, rows, columns))


@pytest.mark.parametrize(
    ("function", "other", "message"),
    [
        (ck.add, (SMALL, named_distribution("warp_2d_lanes_swapped")), "wrong distribution"),
        (ck.add, (SMALL[:, 0], PLAIN.reduce(1)), r"\(16, 32\).*\[:, None\]"),
        (
            lambda x, r: x + r[:, None],
            (SMALL[:, 0], from_names(r=dict(R=8), x=[dict(A=2, B=8)], p=["R B"], y="A")),
            "does not hold.*reduce",
        ),
        (lambda x, y: x + y[0:4, 0:8], (SMALL, PLAIN), "get_slice_tile"),
        (lambda x, y: x if x > y else y, (SMALL, PLAIN), "ck.where"),
    ],
)
def test_operators_never_move_data_between_lanes(function, other, message):
    with pytest.raises(ck.KernelError, match=message):
        tile_result(function, (SMALL, PLAIN), other)


def test_assignment_aliases_and_copy_does_not():
    def function(x):
        alias, copy = x, x.copy()
        x *= 4
        return alias - copy

    assert_same_bits(tile_result(function, (SMALL, PLAIN)), 4 * SMALL - SMALL)


def test_tiles_are_carried_by_loops_and_masked_by_branches():
    @ck.device
    def function(x):
        total = ck.full(x.distribution, 0.0, ck.fp32)
        for _ in range(3):
            previous = total
            total = total + x
            x = previous
        if ck.get_lane_id() >= 8:
            ck.set_tile(total, 7)
        return total

    expected = np.full_like(SMALL, 7)
    expected[::8] = 2 * SMALL[::8]
    assert_same_bits(tile_result(function, (SMALL, PLAIN)), expected)


@ck.device
def branching_max(a, b):
    if a > b:
        return a
    return b


def test_elementwise_functions_may_branch():
    def function(x, y):
        ck.tile_elementwise_inout(lambda a, b: (b, a + 1), x, y)
        return ck.tile_elementwise_in(branching_max, x, y)

    assert_same_bits(tile_result(function, (X, BLOCK), (Y, BLOCK)), np.maximum(Y, X + 1))


@ck.device
def branching_predicate(row, column):
    if row < 3:
        return True
    return column > row


@pytest.mark.parametrize(
    "predicate",
    [lambda i, j: (i < 3) | (j > i), lambda x: (x[0] < 3) | (x[1] > x[0]), branching_predicate],
)
def test_set_tile_if(predicate):
    def function(x):
        ck.set_tile_if(x, -ck.inf, predicate)
        return x

    rows, columns = np.indices(SMALL.shape)
    expected = np.where((rows < 3) | (columns > rows), -np.inf, SMALL)
    assert_same_bits(tile_result(function, (SMALL, SWAPPED)), expected)


def test_slices():
    dstr = named_distribution("gemm_block_c_32x32x16")
    x = random_values((128, 128), np.float32)

    def function(tile):
        ck.set_slice_tile(tile, ck.get_slice_tile(tile, (64, 64), (-1, 128)), (0, 0), (64, 64))
        return ck.get_slice_tile(tile, (0, 0), (64, -1))

    expected = np.hstack((x[64:, 64:], x[:64, 64:]))
    assert_same_bits(tile_result(function, (x, dstr), shape=(64, 128)), expected)


def test_shuffle_tile_gives_cks_registers():
    x = random_values((128, 32), np.float16)

    def function(tile):
        shuffled = named_distribution("fmha_f16_h128_v_shuffled")
        out = ck.make_static_distributed_tensor(ck.fp16, shuffled)
        ck.shuffle_tile(out, tile)
        return out

    found = registers(function, (x, named_distribution("fmha_f16_h128_v")), slots=16)
    places = arrays("distributions")["fmha_f16_h128_v_shuffled.x"]
    assert_same_bits(found, x[places[..., 0], places[..., 1]])


@pytest.mark.parametrize("name", list(ck.tile_distribution_pattern))
def test_transpose_tile2d(name):
    pattern = ck.tile_distribution_encoding_pattern_2d(256, 32, 128, 4, name)
    found = tile_result(
        lambda tile: ck.transpose_tile2d(pattern.make_shuffled_2d_static_tile_distribution(), tile),
        (X, pattern.make_2d_static_tile_distribution()),
        shape=(128, 32),
    )
    assert_same_bits(found, X.T.copy())


@pytest.mark.parametrize(
    ("cast", "dtype", "given", "expected"),
    [
        (lambda t: ck.cast_tile(ck.bf16, t), ck.bf16, 1 + 3 / 512, 0x3F81),
        (lambda t: ck.cast_tile(ck.bf16, t, rounding="truncate"), ck.bf16, 1 + 3 / 512, 0x3F80),
        (lambda t: ck.cast_tile(ck.fp16, t), ck.fp16, 1 + 3 / 4096, 0x3C01),
        (lambda t: ck.cast_tile_pk_fp16_fp32(ck.fp16, t), ck.fp16, 1 + 3 / 4096, 0x3C00),
        (lambda t: ck.cast_tile_pk_fp16_fp32(ck.fp16, t), ck.fp16, 1e6, 0x7BFF),
        (lambda t: ck.cast_tile(ck.fp8, t), ck.fp8_fnuz, 1000, 0x7F),
        (lambda t: ck.cast_tile(ck.bf8, t), ck.bf8_fnuz, 2, 0x44),
        (lambda t: ck.cast_tile_pk_fp8_fp32(ck.fp8, t), ck.fp8_fnuz, 1000, 0x80),
        (lambda t: ck.cast_tile_pk_fp8_fp32(ck.fp8, t), ck.fp8_fnuz, 244, 0x7F),
        (lambda t: ck.cast_tile(ck.int8, t), ck.int8, -2.9, 0xFE),
    ],
)
def test_casts(cast, dtype, given, expected):
    found = tile_result(cast, (np.full_like(SMALL, given), PLAIN), dtype=dtype)
    assert set(found.view(f"u{dtype.itemsize}").flat) == {expected}


@pytest.mark.parametrize(
    ("dstr", "message"),
    [
        (BLOCK, "256 threads, but the block has 64"),
        (from_names(x=[dict(A=32), dict(B=128)], p=["A"], y="B"), "lane factors make 32: A=32"),
    ],
)
def test_a_distribution_must_fit_the_block(dstr, message):
    with pytest.raises(ck.KernelError, match=message):
        bind_on_tiles(lambda out, x: None, [(X, dstr)], np.zeros(1), 64).run()


def test_printing_part_of_a_tile(capsys):
    x = np.arange(512, dtype=np.float32).reshape(16, 32)
    show = ck.device(lambda out, tile: print("part", tile[9:11, 30:]))
    bind_on_tiles(show, [(x, SWAPPED)], np.zeros(1), 64).run()
    assert re.findall(r"\b\d{3}\b", capsys.readouterr().out) == ["318", "319", "350", "351"]
