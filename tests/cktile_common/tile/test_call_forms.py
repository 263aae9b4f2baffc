"""The same calls with keywords, lists and numpy's types, and predicates of every form."""

import numpy as np
import pytest

import cktile as ck
from tests.support.tile_kernels import tile_result

DSTR = ck.make_static_tile_distribution(
    ck.tile_distribution_encoding.from_names(
        x=[dict(M0=2, M1=2, M2=8), dict(N0=8, N1=2)], p=["M1", "M2 N0"], y="M0 N1"
    )
)
X = np.arange(32 * 16, dtype=np.float32).reshape(32, 16)
ROW, COLUMN = np.indices(X.shape)


@ck.device
def below_by_branches(row, column):
    if ck.get_block_id() == 0:
        if row > column:
            return True
    return False


@pytest.mark.parametrize(
    "below",
    [
        below_by_branches,
        ck.device(lambda row, column: ck.get_block_id() == 0 and row > column and row >= 0),
        lambda *index: index[0] > index[1],
        lambda index: index[0] > index[1],
    ],
)
def test_set_tile_if_takes_any_predicate_and_a_tile(below):
    def function(tile):
        ck.set_tile_if(tile, -tile, below)
        return tile

    np.testing.assert_array_equal(tile_result(function, (X, DSTR)), np.where(ROW > COLUMN, -X, X))


def test_reductions_by_keyword():
    def function(tile):
        acc = ck.block_tile_reduce(tile=tile, dims=[1], reduce_f=ck.add, init=0.0)
        ck.block_tile_reduce(acc, tile=tile, dims=[1], reduce_f=ck.add)
        with pytest.raises(ck.KernelError, match="'init'"):
            ck.block_tile_reduce(tile, [1], ck.add)
        return ck.block_tile_reduce_sync(acc, ck.add)

    np.testing.assert_array_equal(tile_result(function, (X, DSTR), shape=(32,)), 2 * X.sum(1))


def test_tiles_as_keyword_operands():
    found = tile_result(lambda tile: ck.where(tile > 9, a=ck.sqrt(x=tile), b=0.0), (X, DSTR))
    np.testing.assert_array_equal(found, np.where(X > 9, np.sqrt(X), 0))


@pytest.mark.parametrize("make", [ck.make_tile_window, ck.make_tile_window_linear])
def test_windows_by_keyword(make):
    @ck.kernel(block_size=128)
    def copy(x: ck.Tensor, y: ck.Tensor):
        desc = ck.make_naive_tensor_descriptor_packed(lengths=[32, np.int64(16)])
        src, dst = (
            make(
                view=ck.make_tensor_view(pointer=t.data, desc=desc),
                lengths=[32, 16],
                origin=[0, 0],
                dstr=DSTR,
            )
            for t in (x, y)
        )
        dst.store(src.load())

    y = np.zeros_like(X)
    copy.launch(X, y, grid=np.array([1, 1]))
    np.testing.assert_array_equal(y, X)


def test_gemm_finds_a_warp_tile_for_a_small_block_tile():
    a = (X % 5).astype(np.float16)
    np.testing.assert_array_equal(ck.ops.gemm(a, a.T, block_tile=(16, 16, 16)), a @ a.T)


@pytest.mark.parametrize("name", ["v_mfma_f32_32x32x8_f16", "V_MFMA_F32_32X32X8F16"])
@pytest.mark.parametrize(("target", "expected"), [("gfx90a", 0), ("gfx942", 8 * 2.0**-10)])
def test_mnemonics_of_either_generation(name, target, expected):
    a, b = np.full((32, 8), 2.0**-20, np.float16), np.full((8, 32), 1024, np.float16)
    assert (ck.emulate_mfma(name, a, b, np.zeros((32, 32), np.float32), target) == expected).all()


@pytest.mark.parametrize("order", "<>")
def test_stochastic_cast_of_fp16_in_either_byte_order(order):
    # 1.126 is one fp16 step above 1.125, and 127 more steps carry into the kept bits.
    assert ck.cast_to_f8(np.array([1.126], f"{order}f2"), ck.fp8_fnuz, rng=127)[0] == 1.25


@pytest.mark.parametrize(
    "mistake",
    [
        lambda: ck.cast_to_f8(X, ck.fp8, rng=0.5),
        lambda: ck.cast_to_f8(X, ck.fp8, rng=np.zeros(3, np.uint32)),
        lambda: ck.bit_cast(ck.int32, [1.0]),
        lambda: ck.sparse_buffer(3.5, ck.fp32),
    ],
)
def test_host_mistakes_get_our_own_error(mistake):
    with pytest.raises(ck.Error):
        mistake()
