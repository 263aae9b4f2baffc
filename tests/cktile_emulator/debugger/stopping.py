"""A kernel to stop in. Run as a script, it is what the terminal tests drive."""

import numpy as np

import cktile as ck

ROWS = ck.make_static_tile_distribution(
    ck.tile_distribution_encoding.from_names(
        x=[dict(Warp=2, M=8), dict(N0=8, N1=2)], p=["Warp", "M N0"], y="N1"
    )
)


@ck.device
def scaled(tile, factor):
    result = tile * factor
    return result


@ck.kernel(block_size=128)
def staged(x: ck.Tensor, y: ck.Tensor, *, factor=3):
    t, top = ck.get_thread_id(), ck.get_block_id() * 16
    view = ck.make_naive_tensor_view(x.data, x.lengths, x.strides)
    source = ck.make_tile_window(
        ck.pad_tensor_view(view, (16, 16), (True, True)), (16, 16), (top, 0), ROWS
    )
    smem = ck.shared(ck.fp32, 256, name="stage")
    x_lds = ck.make_tile_window(ck.make_naive_tensor_view_packed(smem, (16, 16)), (16, 16), (0, 0))
    s = ck.load_tile(source)
    ck.store_tile(x_lds, s)
    for i in range(2):
        if i == 0:
            breakpoint()
        s = scaled(s, factor)
        ck.block_sync_lds()
    y[ck.get_block_id(), t] = s.thread_buffer[0]


def launch():
    x = np.arange(30 * 16, dtype=np.float32).reshape(30, 16)
    y = np.zeros((2, 128), np.float32)
    staged.launch(x, y, grid=2)
    return y


if __name__ == "__main__":
    print("finished with", launch()[0, 1])
