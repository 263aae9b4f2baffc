"""Every window operation at a ragged edge, against numpy."""

import functools

import ml_dtypes
import numpy as np
import pytest

import cktile as ck
from tests.cktile_common.tile import ragged
from tests.cktile_common.tile.ragged import ORIGIN, TILE

# These kernels write only part of their outputs.
pytestmark = pytest.mark.filterwarnings("ignore:.*unwritten-output:cktile.CheckWarning")

BF16 = ml_dtypes.bfloat16
both_spaces = pytest.mark.parametrize("space", ["global", "lds"])


@pytest.fixture(params=[ck.make_tile_window, ck.make_tile_window_linear], ids=["plain", "linear"])
def run(request):
    return functools.partial(ragged.run, make=request.param)


def of_access(dstr, access, vector=2):
    """Which elements of the tile one access moves, when the vector is the last Y."""
    mask = np.zeros(TILE, bool)
    index = dstr.coordinates()[:, :, access * vector : (access + 1) * vector]
    mask[index[..., 0], index[..., 1]] = True
    return mask


@both_spaces
@pytest.mark.parametrize(
    ("dtype", "vector"), [(np.float32, 1), (np.float16, 4), (np.int8, 2), (np.float64, 4)]
)
def test_load(run, space, dtype, vector):
    data, tile = ragged.memory(dtype), np.full(TILE, -1, dtype)
    run(lambda w, out: out.store(ck.load_tile(w)), data, tile, space=space, vector=vector)
    np.testing.assert_array_equal(tile, ragged.seen(data))


@both_spaces
def test_a_vector_need_not_be_consecutive_in_registers(run, space):
    data, tile = ragged.memory(), np.zeros(TILE, np.float32)
    expected, before = data.copy(), ragged.seen(data)
    ragged.covered(expected)[:] *= 2

    def body(window, out):
        loaded = window.load(0)
        window.load(loaded, 1)
        out.store(loaded)
        window.store(window.load() * 2)

    run(body, data, tile, space=space, dstr=ragged.distribution(y="N1 M0"))
    np.testing.assert_array_equal(tile, before)
    np.testing.assert_array_equal(data, expected)


@both_spaces
def test_one_access_loads_only_its_slots(run, space):
    data, tile = ragged.memory(), np.full(TILE, -1, np.float32)
    run(lambda w, out: out.store(ck.load_tile(out.load(), w, 1)), data, tile, space=space)
    mask = of_access(ragged.distribution(), 1)
    np.testing.assert_array_equal(tile, np.where(mask, ragged.seen(data), -1))


@both_spaces
def test_only_global_loads_can_skip_the_check(run, space):
    data, tile = ragged.memory(), np.zeros(TILE, np.float32)
    run(lambda w, out: out.store(w.load(oob_conditional_check=False)), data, tile, space=space)
    np.testing.assert_array_equal(tile, unchecked(data) if space == "global" else ragged.seen(data))


def unchecked(data):
    """What the window shows when only the end of the whole buffer stops it."""
    buffer = data.copy()
    buffer.ravel()[(ragged.SHAPE[0] - 1) * ragged.PITCH + ragged.SHAPE[1] :] = 0
    return buffer[ORIGIN[0] :, ORIGIN[1] :][: TILE[0], : TILE[1]]


@both_spaces
@pytest.mark.parametrize("check", [True, False])
def test_load_raw(run, space, check):
    data, tile = ragged.memory(), np.full(TILE, -1, np.float32)

    def body(window, out):
        registers = out.load()
        window.init_raw()
        ck.load_tile_raw(registers, window, oob_conditional_check=check, pre_nop=True)
        (ck.buffer_load_fence if space == "global" else ck.lds_load_fence)(0)
        out.store(registers)

    run(body, data, tile, space=space)
    if space == "lds":
        expected = data[ORIGIN[0] :, ORIGIN[1] :][: TILE[0]]
    else:
        expected = ragged.seen(data, fill=-1) if check else unchecked(data)
    np.testing.assert_array_equal(tile, expected)


@pytest.mark.parametrize(("outstanding", "kinds"), [(1, set()), (2, {"missing-wait"})])
def test_raw_loads_land_in_order_when_waited_for(run, outstanding, kinds):
    data, tile = ragged.memory(), np.full(TILE, -1, np.float32)

    def body(window, out):
        first, second = (ck.full(window.distribution, 0.0, ck.fp32) for _ in range(2))
        window.load_raw(first, 0)
        window.load_raw(second, 1)
        ck.buffer_load_fence(outstanding, first)
        out.store(first)
        ck.buffer_load_fence(0)

    result = run(body, data, tile, space="global", on=ck.Emulator(on_error="collect"))
    assert {finding.kind for finding in result.findings} - {"uninitialized"} == kinds
    arrived = np.where(of_access(ragged.distribution(), 0), ragged.seen(data), 0)
    assert np.array_equal(tile, arrived) == (not kinds)


@both_spaces
@pytest.mark.parametrize("access", [-1, 1])
@pytest.mark.parametrize("store", [ck.store_tile, ck.store_tile_raw, ck.update_tile])
def test_store(run, space, store, access):
    data, tile = ragged.memory(), -np.arange(512, dtype=np.float32).reshape(TILE)
    expected = data.copy()
    mask = of_access(ragged.distribution(), access) if access >= 0 else True
    part = ragged.covered(expected)
    part[:] = np.where(mask, tile, ragged.seen(data))[: part.shape[0], : part.shape[1]]

    def body(window, source):
        store(window, source.load(), access)
        ck.buffer_store_fence(0)

    run(body, data, tile, space=space)
    np.testing.assert_array_equal(data, expected)


@pytest.mark.parametrize(
    ("space", "update"),
    [("global", ck.update_tile), ("global", ck.update_tile_raw), ("lds", ck.update_tile)],
)
@pytest.mark.parametrize(
    ("operation", "dtype"),
    [
        ("add", np.float16),
        *(("atomic_add", dtype) for dtype in (np.int32, np.float32, np.float16, BF16)),
        *(("atomic_max", dtype) for dtype in (np.int32, np.uint32, np.float32)),
    ],
)
def test_update(run, space, update, operation, dtype):
    data = (ragged.memory(np.int32) - 50).astype(dtype)
    tile = np.random.default_rng(1).integers(-60, 60, TILE).astype(dtype)
    expected = data.copy()
    part = ragged.covered(expected)
    combine = np.maximum if operation == "atomic_max" else np.add
    part[:] = combine(part, tile[: part.shape[0], : part.shape[1]])
    run(lambda w, t: update(w, t.load()), data, tile, space=space, vector=4, operation=operation)
    np.testing.assert_array_equal(data, expected)


@both_spaces
def test_moving_and_setting_the_origin_refresh_the_flags(run, space):
    data, tile = ragged.memory(), np.zeros(TILE, np.float32)

    @ck.device
    def body(window, out):
        window.set_window_origin((0, 0))
        total = window.load()
        for _ in range(2):
            ck.move_tile_window(window, (4, 8))
        total += window.load()
        window.set_window_origin((0, 0))
        total -= window.load()
        window.set_window_origin(ORIGIN)
        out.store(total + window.load())

    run(body, data, tile, space=space)
    np.testing.assert_array_equal(tile, 2 * ragged.seen(data))


@both_spaces
def test_a_new_pointer_keeps_the_origin_and_the_edge(run, space):
    data, tile = ragged.memory(), np.zeros(TILE, np.float32)

    @ck.device
    def body(window, out):
        start = window.get_bottom_tensor_view().data
        total = out.load()
        for row in range(1, 4):
            total += window.load()
            window.set_bottom_tensor_view_data_ptr(start + row * ragged.PITCH)
        out.store(total)

    run(body, data, tile, space=space)
    np.testing.assert_array_equal(tile, sum(ragged.seen(data[row:]) for row in range(3)))


def lds_views(dtype, *shapes):
    pointer = ck.shared(dtype, TILE[0] * TILE[1] + 8) + 8
    return [ck.make_naive_tensor_view_packed(pointer, shape) for shape in shapes]


@pytest.mark.parametrize("one_by_one", [False, True])
@pytest.mark.parametrize("form", ["checked", "unchecked", "raw"])
@pytest.mark.parametrize(
    ("target", "dtype", "vector"), [("gfx942", np.float16, 2), ("gfx950", np.float32, 4)]
)
def test_async_load(run, target, dtype, vector, form, one_by_one):
    data, tile = ragged.memory(dtype), np.full(TILE, -1, dtype)

    def body(window, out):
        issues = (window.get_num_of_access(), 2, 64 * vector)
        as_tile, as_issues = lds_views(dtype, TILE, issues)
        lds = ck.make_tile_window(as_tile, TILE, (0, 0))
        for access in reversed(range(issues[0])) if one_by_one else [-1]:
            if form == "raw":
                rows = ck.make_tile_window(as_issues, issues, (0, 0, 0))
                ck.async_load_tile_raw(rows, window, access, pre_nop=True)
            else:
                ck.async_load_tile(lds, window, access, form == "checked")
        ck.async_load_fence(0)
        ck.s_barrier()
        out.store(ck.load_tile(ck.make_tile_window(lds, window.distribution)))

    run(body, data, tile, space="global", vector=vector, on=ck.Emulator(target))
    np.testing.assert_array_equal(tile, ragged.seen(data) if form == "checked" else unchecked(data))


@pytest.mark.parametrize("waits", [True, False])
def test_async_loads_land_only_when_waited_for(run, waits):
    data, tile = ragged.memory(np.float16), np.zeros(TILE, np.float16)

    def body(window, out):
        lds = ck.make_tile_window(*lds_views(ck.fp16, TILE), TILE, (0, 0), window.distribution)
        ck.async_load_tile(lds, window)
        (ck.block_sync_lds_direct_load if waits else ck.block_sync_lds)()
        out.store(lds.load())

    run(body, data, tile, space="global", on=ck.Emulator(checks=False))
    assert np.array_equal(tile, ragged.seen(data)) == waits


@pytest.mark.parametrize("make", [ck.make_tile_window, ck.make_tile_window_linear])
@pytest.mark.parametrize("lanes", [16, 32, 64])
@pytest.mark.parametrize("dtype", [np.float16, np.int8])
def test_load_tile_transpose(make, dtype, lanes):
    width = 8 // np.dtype(dtype).itemsize
    wanted = ck.tile_distribution_encoding.from_names(
        x=[dict(Warp=2, M=lanes), dict(K0=2, K1=64 // lanes, V=width)],
        p=["Warp", "K1 M"],
        y="K0 V",
    )
    read = ck.make_static_tile_distribution(ck.make_transposed_load_input_encoding(wanted, dtype))
    lengths = read.get_lengths()
    data = np.random.default_rng(0).integers(1, 100, (lengths[0] - 3, lengths[1] - 8)).astype(dtype)
    out = np.full(lengths[::-1], -1, dtype)

    @ck.kernel(block_size=ragged.THREADS)
    def kernel(x: ck.Tensor, y: ck.Tensor):
        pointer = ck.shared(dtype, data.size)
        ragged.copy_elements(pointer, x.data, data.size)
        view = ck.make_naive_tensor_view_packed(pointer, data.shape)
        window = make(ck.pad_tensor_view(view, lengths, (True, True)), lengths, (0, 0), read)
        turned = ck.load_tile_transpose(window)
        assert turned.distribution.encoding == wanted
        ragged.whole(y, turned.distribution).store(turned)

    kernel.launch(data, out, grid=1, on="emulator:gfx950")
    np.testing.assert_array_equal(out, np.pad(data, ((0, 3), (0, 8))).T)
    with pytest.raises(ck.KernelError, match="gfx942 has no transposing"):
        kernel.launch(data, out, grid=1)


def test_twelve_byte_async_loads_leave_a_gap_after_each_lane():
    dstr = ck.make_static_tile_distribution(
        ck.tile_distribution_encoding.from_names(
            x=[dict(M0=2, M1=8), dict(N0=8, N1=3)], p=["M1 N0"], y="M0 N1"
        )
    )

    @ck.kernel(block_size=64)
    def kernel(x: ck.Tensor, y: ck.Tensor, *, pitch):
        spaced = ck.make_naive_tensor_view(
            ck.shared(ck.fp32, 512), (16, 8, 3), (8 * pitch, pitch, 1), 3
        )
        stage = (ck.make_pass_through_transform(16), ck.make_merge_transform((8, 3)))
        view = ck.transform_tensor_view(spaced, stage, ((0,), (1, 2)), ((0,), (1,)))
        lds = ck.make_tile_window(view, (16, 24), (0, 0), dstr)
        source = ck.make_naive_tensor_view(x.data, x.lengths, x.strides, 3)
        padded = ck.pad_tensor_view(source, (16, 24), (True, True))
        ck.async_load_tile(lds, ck.make_tile_window(padded, (16, 24), (0, 0), dstr))
        ck.block_sync_lds_direct_load()
        ragged.whole(y, dstr).store(lds.load())

    x, y = ragged.memory()[:13, :21], np.zeros((16, 24), np.float32)
    kernel.launch(x, y, grid=1, pitch=4, on="emulator:gfx950")
    np.testing.assert_array_equal(y, np.pad(x, ((0, 3), (0, 3))))
    with pytest.raises(ck.KernelError, match="lane 1 would put element"):
        kernel.launch(x, y, grid=1, pitch=3, on="emulator:gfx950")


def test_bf16_atomics_by_target(run):
    data, tile = ragged.memory(BF16), np.ones(TILE, BF16)
    expected = data.copy()
    ragged.covered(expected)[:] += BF16(1)
    add = functools.partial(
        run, lambda w, t: w.update(t.load()), data, tile, space="global", operation="atomic_add"
    )
    add(on="emulator:gfx950")
    np.testing.assert_array_equal(data, expected)
    with pytest.raises(ck.KernelError, match="gfx90a has no global atomics on bf16"):
        add(on="emulator:gfx90a")
