import functools

import numpy as np
import pytest

import cktile as ck
from tests.support.tile_kernels import assert_same_bits, random_values, registers, tile_result
from tests.support.tile_tables import from_names, named_distribution

# A row is split over registers (A, E), warps (B) and lanes (C, D), none of them listed in H order.
SCATTERED = from_names(
    x=[dict(M0=2, M1=8), dict(A=3, B=4, C=2, D=4, E=2)], p=["B", "D M1 C"], y="E M0 A"
)
X = random_values(SCATTERED.get_lengths(), np.float32)
INIT = np.float32(0.3)


def thread_sums():
    """[row, warp, C, D], each summed over A and then E."""
    terms = X.reshape(16, 3, 4, 2, 4, 2)
    return functools.reduce(np.add, (terms[:, a, ..., e] for a, e in np.ndindex(3, 2)), INIT)


def wave_sums(order):
    """[row, warp]: C is combined first, and then D in pairs by `order`."""
    sums = thread_sums()
    d = (sums[:, :, 0] + sums[:, :, 1])[..., order]
    return (d[..., 0] + d[..., 1]) + (d[..., 2] + d[..., 3])


def as_registers(sums):
    """[row, warp] as the reduced tile's [warp, lane, slot]."""
    warp, lane, slot = np.indices((4, 64, 2))
    return sums[slot * 8 + lane // 2 % 8, warp]


def partial_sums(tile):
    return ck.block_tile_reduce(tile, (1,), ck.add, float(INIT))


@pytest.mark.parametrize(
    ("sync", "order"),
    [(ck.block_tile_reduce_sync, [0, 2, 1, 3]), (ck.block_tile_reduce_xor_sync, [0, 1, 2, 3])],
)
def test_wave_reductions_add_in_cks_order(sync, order):
    found = registers(lambda tile: sync(partial_sums(tile), ck.add), (X, SCATTERED), slots=2)
    assert_same_bits(found, as_registers(wave_sums(order)))


def test_without_a_broadcast_only_the_first_replica_has_the_sum():
    def function(tile):
        return ck.block_tile_reduce_sync(partial_sums(tile), lambda a, b: a + b, False)

    found, expected = registers(function, (X, SCATTERED), slots=2), wave_sums([0, 2, 1, 3])
    assert_same_bits(found[:, :16:2], as_registers(expected)[:, :16:2])
    assert (found != as_registers(expected)).any()


def test_waves_are_added_in_rising_order():
    def function(tile):
        sums = ck.block_tile_reduce_xor_sync(partial_sums(tile), ck.add)
        return ck.block_tile_reduce_cross_warp_sync(sums, ck.add)

    total = functools.reduce(np.add, wave_sums([0, 1, 2, 3]).T)
    expected = as_registers(np.repeat(total[:, None], 4, 1))
    assert_same_bits(registers(function, (X, SCATTERED), slots=2), expected)


@pytest.mark.parametrize(
    ("name", "dims"),
    [
        ("block_2d", (0,)),
        ("block_3d", (1,)),
        ("block_3d", (0, 2)),
        ("random_0", (1,)),
        ("non_power_of_two", (0,)),
        ("gemm_block_c_32x32x16", (1,)),
        ("block_2d", (0, 1)),
    ],
)
def test_any_dimensions_reduce_to_numpys_sums(name, dims):
    dstr = named_distribution(name)
    x = random_values(dstr.get_lengths(), np.int32)

    def function(tile):
        acc = ck.full(dstr.reduce(dims), 0, ck.int32)
        ck.block_tile_reduce(acc, tile, dims, ck.add)
        ck.block_tile_reduce_sync(acc, ck.add)
        ck.block_tile_reduce_cross_warp_sync(acc, ck.add)
        return tile - acc[tuple(None if d in dims else slice(None) for d in range(x.ndim))]

    np.testing.assert_array_equal(tile_result(function, (x, dstr)), x - x.sum(dims, keepdims=True))
