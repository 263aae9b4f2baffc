"""Eight lanes hold each row's sum after a reduction, and every one of them adds it to the total."""

import numpy as np

import cktile as ck

ROWS = ck.make_static_tile_distribution(
    ck.tile_distribution_encoding.from_names(
        x=[dict(M0=2, M1=8), dict(N0=8, N1=4)], p=["M1 N0"], y="M0 N1"
    )
)


@ck.kernel(block_size=64)
def row_sums(x: ck.Tensor, totals: ck.Tensor, *, mended):
    view = ck.make_naive_tensor_view_packed(x.data, (16, 32))
    tile = ck.load_tile(ck.make_tile_window(view, (16, 32), (0, 0), ROWS))
    sums = ck.block_tile_reduce_sync(ck.block_tile_reduce(tile, (1,), ck.add, 0.0), ck.add)
    out = ck.make_naive_tensor_view_packed(totals.data, (16,), memory_operation="atomic_add")
    (replica,) = sums.distribution.calculate_rs_index_from_ps_index()
    if not mended or replica == 0:
        ck.update_tile(ck.make_tile_window(out, (16,), (0,)), sums)  # fault


def call(mended=False):
    return row_sums.bind(np.ones((16, 32), np.float32), np.zeros(16, np.float32), mended=mended)


if __name__ == "__main__":
    call().run()
