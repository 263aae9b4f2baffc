"""Vector promises, strides, and the ends of buffers."""

import warnings

import numpy as np
import pytest

import cktile as ck
from tests.cktile_common.tile import ragged
from tests.cktile_common.tile.ragged import TILE


def _copy_out(view, y, vector):
    dstr = ragged.distribution(vector)
    padded = ck.pad_tensor_view(view, TILE, (True, True))
    ragged.whole(y, dstr).store(ck.load_tile(ck.make_tile_window(padded, TILE, (0, 0), dstr)))


@ck.kernel(block_size=ragged.THREADS)
def corner(x: ck.Tensor, y: ck.Tensor, *, vector=1, by_hand=False):
    if by_hand:
        desc = ck.make_naive_tensor_descriptor(x.lengths, x.strides, vector, 1)
        view = ck.make_tensor_view(x.data, desc)
    else:
        view = ck.make_naive_tensor_view(x.data, x.lengths, x.strides, vector_length=vector)
    _copy_out(view, y, 4)


def _corner(x, **options):
    y = np.full(TILE, -1, x.dtype)
    corner.launch(x, y, grid=1, **options)
    return y


def _padded(x):
    return np.pad(x, [(0, tile - length) for tile, length in zip(TILE, x.shape, strict=True)])


def test_rows_of_13_do_not_leak_into_each_other():
    ones = np.ones((16, 13), np.float16)
    assert _corner(ones).sum(axis=1).tolist() == [13] * 16
    message = r"vector_length=8 promises that dimension 1 .* length is 13.* Use vector_length=1"
    with pytest.raises(ck.KernelError, match=message):
        _corner(ones, vector=8)


def test_a_promise_about_a_strided_dimension_is_refused():
    with pytest.raises(ck.KernelError, match="its stride is 16"):
        _corner(np.ones((8, 16), np.float32).T, vector=4)


def test_a_hand_built_descriptor_keeps_its_false_promise_with_a_warning():
    with pytest.warns(ck.VectorPromiseWarning, match="13, not a multiple of 4") as caught:
        y = _corner(np.ones((16, 13), np.float32), vector=4, by_hand=True)
    assert caught[0].filename == __file__
    assert y.sum(axis=1).tolist() == [16] * 15 + [13]


def test_a_true_promise_gives_no_warning():
    x = ragged.memory()[:10, :12]
    with warnings.catch_warnings(action="error"):
        np.testing.assert_array_equal(_corner(x, vector=4, by_hand=True), _padded(x))


def test_a_swizzle_inside_a_vector_is_a_false_promise():
    @ck.kernel(block_size=ragged.THREADS)
    def kernel(x: ck.Tensor, y: ck.Tensor):
        view = ck.make_naive_tensor_view_packed(x.data, TILE)
        xor = ck.make_xor_transform(TILE)
        _copy_out(ck.transform_tensor_view(view, [xor], [(0, 1)], [(0, 1)]), y, 4)

    with pytest.warns(ck.VectorPromiseWarning, match="xor transform"):
        kernel.bind(*np.zeros((2, *TILE), np.float32), grid=1).ir()


@pytest.mark.parametrize(("columns", "kinds"), [(12, []), (13, ["assertion"])])
def test_a_promise_about_a_loaded_length_is_checked_as_the_kernel_runs(columns, kinds):
    @ck.kernel(block_size=ragged.THREADS)
    def kernel(x: ck.Tensor, y: ck.Tensor, length: ck.Tensor):
        _copy_out(ck.make_naive_tensor_view(x.data, (16, length[0]), x.strides, 4), y, 4)

    x, y = np.ones((2, *TILE), np.float32)
    on = ck.Emulator(on_error="collect")
    run = kernel.launch(x, y, np.array([columns], np.int32), grid=1, on=on)
    assert [finding.kind for finding in run.findings] == kinds


@pytest.mark.parametrize(
    "cut",
    [
        lambda x: x[:9, :20].T[:16],
        lambda x: x[12::-1, 3:30:2],
        lambda x: x[:5, 20:3:-1],
        lambda x: x[::-3, ::-5],
        lambda x: np.broadcast_to(x[0, :7], (11, 7)),
        lambda x: x[:1, :1],
        lambda x: x[:0, :8],
        lambda x: x[:8, :0],
    ],
)
def test_any_strides(cut):
    x = cut(ragged.memory(np.float16))
    np.testing.assert_array_equal(_corner(x), _padded(x))


@pytest.mark.parametrize("static", [False, True])
def test_an_element_space_past_int32_is_an_overflow(static):
    shape = (8_401_239, 8, 64)

    @ck.kernel(block_size=64)
    def kernel(x: ck.Tensor, out: ck.Tensor, rows: ck.int32):
        desc = ck.make_naive_tensor_descriptor_packed(shape if static else (rows, 8, 64))
        out[ck.get_thread_id()] = ck.make_tensor_view(x.data, desc).get_vectorized_elements(
            (0, 0, ck.get_thread_id())
        )

    x, out = ck.sparse_buffer(shape, ck.bf16), np.zeros(64, ck.bf16.dtype)
    run = kernel.launch(x, out, shape[0], grid=1, on=ck.Emulator(on_error="collect"))
    assert "overflow" in [finding.kind for finding in run.findings]


@pytest.mark.parametrize("row", [4_200_000, 8_401_238])
@pytest.mark.parametrize("strided", [False, True])
def test_a_static_row_past_int32_is_an_overflow(row, strided):
    shape = (8_401_239, 8, 64)
    packed = ck.make_naive_tensor_descriptor_packed(shape)
    desc = ck.make_naive_tensor_descriptor(shape, (512, 64, 1)) if strided else packed

    @ck.kernel(block_size=64)
    def kernel(x: ck.Tensor, out: ck.Tensor):
        out[ck.get_thread_id()] = x.data[desc.calculate_offset((row, 7, ck.get_thread_id()))]

    x, out = ck.sparse_buffer(shape, ck.bf16), np.zeros(64, np.float32)
    run = kernel.launch(x, out, on=ck.Emulator(on_error="collect"))
    assert "overflow" in [finding.kind for finding in run.findings]


@ck.kernel(block_size=ragged.THREADS)
def widest_by_branch(x: ck.Tensor, y: ck.Tensor):
    if x.lengths[1] % 4 == 0:
        _copy_out(ck.make_naive_tensor_view(x.data, x.lengths, x.strides, 4), y, 4)
    else:
        _copy_out(ck.make_naive_tensor_view(x.data, x.lengths, x.strides), y, 4)


@ck.kernel(block_size=ragged.THREADS)
def widest_by_return(x: ck.Tensor, y: ck.Tensor):
    if x.lengths[1] % 4 != 0:
        _copy_out(ck.make_naive_tensor_view(x.data, x.lengths, x.strides), y, 4)
        return
    _copy_out(ck.make_naive_tensor_view(x.data, x.lengths, x.strides, 4), y, 4)


@pytest.mark.parametrize("kernel", [widest_by_branch, widest_by_return])
def test_a_promise_binds_only_the_launches_that_reach_it(kernel):
    y = np.zeros(TILE, np.float32)
    for x in (ragged.memory()[:9, :12], ragged.memory()[:9, :13]):
        kernel.launch(x, y, grid=1)
        np.testing.assert_array_equal(y, _padded(x))
    with pytest.raises(ck.KernelError, match="its stride is 2"):
        kernel.launch(ragged.memory()[:9, :24:2], y, grid=1)


@pytest.mark.parametrize("dtype", [ck.uint8, ck.uint32, ck.int64, ck.uint64])
def test_lengths_and_origins_of_any_integer_type(dtype):
    @ck.kernel(block_size=ragged.THREADS)
    def kernel(x: ck.Tensor, y: ck.Tensor, one: ck.int32):
        view = ck.make_naive_tensor_view(x.data, tuple(map(dtype, x.lengths)), x.strides)
        padded, dstr = ck.pad_tensor_view(view, TILE, (True, True)), ragged.distribution()
        window = ck.make_tile_window(padded, TILE, (dtype(one), 0), dstr)
        window.move((0, dtype(one)))
        ragged.whole(y, dstr).store(window.load())

    x, y = ragged.memory()[:3, :5], np.zeros(TILE, np.float32)
    kernel.launch(x, y, 1, grid=1)
    np.testing.assert_array_equal(y, _padded(x[1:, 1:]))


def test_offsets_that_wrap_only_in_padding_are_no_overflow():
    x = np.lib.stride_tricks.as_strided(ragged.memory(), (1, 8), (1 << 29, 4))
    np.testing.assert_array_equal(_corner(x), _padded(x))


@pytest.mark.parametrize("pads_columns", [True, False])
def test_an_origin_inside_a_vector_matters_only_at_a_padded_edge(pads_columns):
    @ck.kernel(block_size=ragged.THREADS)
    def kernel(x: ck.Tensor):
        view = ck.make_naive_tensor_view(x.data, x.lengths, x.strides, 4)
        padded = ck.pad_tensor_view(view, TILE, (True, pads_columns))
        ck.make_tile_window(padded, TILE, (1, 2), ragged.distribution(4))

    with warnings.catch_warnings(record=True, action="always") as caught:
        kernel.bind(ragged.memory(), grid=1).ir()
    assert ["the origin along it is 2" in str(w.message) for w in caught] == [True] * pads_columns
