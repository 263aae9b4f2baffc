"""The checks that follow a value: uninitialized, overflow and non-finite."""

import numpy as np
import pytest

import cktile as ck
from tests.support.findings import clean, findings, ints, marks, only


@ck.kernel(block_size=64)
def half_written(x: ck.Tensor, out: ck.Tensor, *, use):
    t, lds = ck.get_thread_id(), ck.shared(ck.int32, 64, name="stage")
    if t < 40:
        lds[t] = t
    value = lds[t]  # load
    out[t] = use(value, t, x)  # store


@ck.device
def branch_on(value, t, x):
    result = 0
    if value > 3:
        result = 1
    return result


@pytest.mark.parametrize(
    "use, reached",
    [
        (lambda value, t, x: value * 2 + 1, "a store"),
        (lambda value, t, x: x[value & 63], "an address"),
        (branch_on, "a branch"),
        (lambda value, t, x: ck.where(value > 3, 1, 0), "a store"),
        (lambda value, t, x: ck.where(t < 8, ck.warp_shuffle(value, t + 40), 0), "a store"),
    ],
)
def test_unwritten_lds_that_matters(use, reached):
    finding = only("uninitialized", half_written, ints(64), ints(64), use=use)
    assert finding.message.endswith(reached)
    assert (finding.buffer, finding.coordinates) == ("stage", (40,))
    assert marks(finding) == ["store", "load"]


@pytest.mark.parametrize(
    "use",
    [
        lambda value, t, x: ck.where(t < 40, value + 1, 0),
        lambda value, t, x: value & ck.where(t < 40, -1, 0),
        lambda value, t, x: value * ck.int32(t < 40),
        lambda value, t, x: ck.int32((t < 40) & (value > 3)),
        lambda value, t, x: ck.int32((t >= 40) | (value > 3)),
        lambda value, t, x: ck.warp_shuffle(value, t % 40),
        lambda value, t, x: ck.Buffer(x.data, 64).load(value, valid=t < 40),
    ],
)
def test_an_unwritten_value_may_be_masked_away(use):
    clean(half_written, ints(64), ints(64), use=use)


@ck.kernel(block_size=64)
def half_of_a_dword(out: ck.Tensor, *, element):
    t, lds = ck.get_thread_id(), ck.shared(ck.fp16, 128)
    lds[2 * t] = 1.0
    out[t] = lds.load(2 * t, 2)[element]


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_unwritten_bytes_are_told_from_their_neighbours(dtype):
    clean(half_of_a_dword, np.zeros(64, dtype), element=0)
    only("uninitialized", half_of_a_dword, np.zeros(64, dtype), element=1)


@ck.kernel(block_size=64)
def low_half_written(out: ck.Tensor, *, extract):
    t, lds = ck.get_thread_id(), ck.shared(ck.uint16, 128)
    lds[2 * t] = 1
    out[t] = extract(lds.view(ck.int32)[t])


@pytest.mark.parametrize(
    "good, bad",
    [
        (lambda x: (x ^ 5) & 0xFFFF, lambda x: (x ^ 5) & 0x1FFFF),
        (lambda x: x << 16 >> 16, lambda x: x << 15 >> 15),
        (lambda x: ck.uint32(x) >> 8 & 255, lambda x: x >> 24 >> 8 & 255),
        (lambda x: ck.int16(x), lambda x: ck.int16(x >> 1)),
    ],
)
def test_unwritten_bytes_may_be_shifted_or_masked_out(good, bad):
    clean(low_half_written, ints(64), extract=good)
    only("uninitialized", low_half_written, ints(64), extract=bad)


@ck.kernel(block_size=64)
def accumulate(out: ck.Tensor, limit: ck.int32):
    t = ck.get_thread_id()
    total = ck.var(dtype=ck.fp32, name="total")  # declared
    if t < limit:
        total.set(ck.fp32(0))
    for _ in range(3):
        total.set(total.get() + 1)
    out[t] = total.get()  # store


def test_an_unwritten_register():
    out = np.zeros(64, np.float32)
    clean(accumulate, out, 64)
    finding = only("uninitialized", accumulate, out, 63)
    assert (marks(finding), finding.accesses[0].lane) == (["store", "declared"], 63)
    assert np.isnan(out).tolist() == [False] * 63 + [True]


@ck.kernel(block_size=64)
def padded_product(out: ck.Tensor, rows: ck.int32):
    lane, lds = ck.get_lane_id(), ck.shared(ck.fp32, 64)
    if lane % 16 < 10:
        lds[lane] = 1.0
    d = ck.mfma("v_mfma_f32_16x16x4_f32", lds[lane], ck.fp32(1), ck.ext_vector(ck.fp32, 4)(0.0))
    for i in ck.static_range(4):
        if lane // 16 * 4 + i < rows:
            out[lane // 16 * 4 + i, lane % 16] = d[i]


def test_an_unwritten_row_of_a_spoils_only_its_row_of_the_product():
    clean(padded_product, np.zeros((10, 16), np.float32), 10)
    only("uninitialized", padded_product, np.zeros((11, 16), np.float32), 11)


@ck.kernel(block_size=64)
def count_in_lds(*, first):
    lds = ck.shared(ck.int32, 64)
    lds.atomic(first, ck.get_thread_id(), 0)
    lds.atomic_add(ck.get_thread_id(), 1)


def test_an_atomic_on_unwritten_lds():
    clean(count_in_lds, first="exchange")
    only("uninitialized", count_in_lds, first="add")


@ck.kernel(block_size=64)
def strided_block(x: ck.Tensor, out: ck.Tensor, stride: ck.int32, *, index):
    offset = index(ck.get_block_id()) * stride  # multiply
    out[ck.get_thread_id()] = x.data[offset + ck.get_thread_id()]  # load


def test_a_product_that_wraps_into_an_address():
    x, out = ck.sparse_buffer(2144 * 1_002_240, ck.uint8), np.zeros(64, np.uint8)
    x[2143 * 1_002_240] = 9
    last, before = (ck.Emulator(on_error="collect", blocks=[block]) for block in (2143, 2142))
    clean(strided_block, x, out, 1_002_240, grid=2144, on=before, index=ck.int32)
    found = findings(strided_block, x, out, 1_002_240, grid=2144, on=last, index=ck.int32)
    assert [finding.kind for finding in found] == ["overflow", "out-of-bounds"]
    assert marks(found[0]) == ["multiply", "load"]
    assert found[0].details["wrapped"] == -2_147_166_976
    clean(strided_block, x, out, 1_002_240, grid=2144, on=last, index=ck.int64)
    assert out[0] == 9


def test_a_wrap_with_checks_off_is_only_out_of_bounds():
    on = ck.Emulator(on_error="collect", blocks=[2143], checks=False)
    arguments = ints(64), ints(64), 1_002_240
    only("out-of-bounds", strided_block, *arguments, grid=2144, on=on, index=ck.int32)


@ck.kernel(block_size=64)
def first_row(kv: ck.Tensor, out: ck.Tensor, tokens: ck.int32):
    view = ck.make_naive_tensor_view_packed(kv.data, (tokens, 8, 64))
    dstr = ck.make_static_tile_distribution(
        ck.tile_distribution_encoding.from_names(
            x=[dict(T=1), dict(H=1), dict(D=64)], p=["T", "D"], y="H"
        )
    )
    tile = ck.load_tile(ck.make_tile_window(view, (1, 1, 64), (0, 0, 0), dstr))
    out[ck.get_thread_id()] = tile.thread_buffer[0]


def test_a_descriptor_whose_size_wraps():
    kv, out = ck.sparse_buffer((8_401_239, 8, 64), ck.bf16), np.zeros(64, np.float32)
    clean(first_row, kv, out, 1000)
    finding = only("overflow", first_row, kv, out, 8_401_239)
    assert "4,301,434,368" in finding.message and "6,467,072" in finding.message


@ck.kernel(block_size=64)
def hashed(table: ck.Tensor, out: ck.Tensor, *, bucket):
    t = ck.get_thread_id()
    h = (t + 12345) * 1_103_515_245
    out[t] = h + table[bucket(h)]


@pytest.mark.parametrize(
    "bucket",
    [ck.uint8, lambda h: h & 255, lambda h: h % 251, lambda h: ck.int32(ck.uint32(h) >> 24)],
)
def test_wrap_in_a_hash_is_fine(bucket):
    clean(hashed, ints(256), ints(64), bucket=bucket)


@ck.kernel(block_size=64)
def offsets_in_lds(x: ck.Tensor, out: ck.Tensor, scale: ck.int32, limit: ck.int32):
    t, lds = ck.get_thread_id(), ck.shared(ck.int32, 64)
    lds[t] = t * scale * scale
    out[t] = ck.Buffer(x.data, 64).load(lds[63 - t], valid=63 - t < limit)


def test_a_wrap_is_followed_through_lds_but_only_counts_in_valid_lanes():
    clean(offsets_in_lds, ints(64), ints(64), 1 << 16, 1)
    only("overflow", offsets_in_lds, ints(64), ints(64), 1 << 16, 2)


NAN_ORIGIN = ck.Emulator(on_error="collect", nan_origin=True)


@ck.kernel(block_size=64)
def softmax_weight(x: ck.Tensor, out: ck.Tensor, *, guard):
    t, lds = ck.get_thread_id(), ck.shared(ck.fp32, 64)
    value = x[t]  # load
    score = ck.where(t < 8, -ck.inf, value)  # mask
    top = ck.where(score == -ck.inf, 0.0, score) if guard else score
    shifted = score - top  # subtract
    lds[t] = ck.exp2(shifted) * value  # multiply
    out[t] = ck.cast(out.dtype, lds[63 - t])  # store


def test_the_origin_of_a_nan_is_found_on_request():
    x, out = np.ones(64, np.float32), np.zeros(64, np.float16)
    clean(softmax_weight, x, out, guard=False)
    clean(softmax_weight, x, out, guard=True, on=NAN_ORIGIN)
    finding = only("non-finite", softmax_weight, x, out, guard=False, on=NAN_ORIGIN)
    assert marks(finding) == ["subtract", "store"]


@pytest.mark.parametrize("value, line", [(np.nan, "load"), (1e6, "store")])
def test_the_origin_may_be_an_input_or_a_cast(value, line):
    x, out = np.ones(64, np.float32), np.zeros(64, np.float16)
    x[20] = value
    finding = only("non-finite", softmax_weight, x, out, guard=True, on=NAN_ORIGIN)
    assert marks(finding)[0] == line
