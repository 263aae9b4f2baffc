"""A 16x32 window that hangs over the corner of a 21x40 tensor, in global memory or in LDS."""

import numpy as np

import cktile as ck

SHAPE, PITCH, TILE, ORIGIN = (21, 40), 48, (16, 32), (8, 16)
ROWS = 26
THREADS = 128


def distribution(vector=2, y="M0 N1"):
    lanes = TILE[1] // vector
    rows = 64 // lanes
    factors = [dict(M0=TILE[0] // (2 * rows), M1=2, M2=rows), dict(N0=lanes, N1=vector)]
    return ck.make_static_tile_distribution(
        ck.tile_distribution_encoding.from_names(x=factors, p=["M1", "M2 N0"], y=y)
    )


def memory(dtype=np.float32):
    """The tensor and a margin around it. No element is zero, and each is exact in any type."""
    return np.random.default_rng(0).integers(1, 100, (ROWS, PITCH)).astype(dtype)


def seen(data, fill=0):
    """What the window shows of `data`."""
    tile = np.full(TILE, fill, data.dtype)
    part = covered(data)
    tile[: part.shape[0], : part.shape[1]] = part
    return tile


def covered(data):
    """The valid elements under the window, as a numpy view."""
    return data[ORIGIN[0] : SHAPE[0], ORIGIN[1] : SHAPE[1]]


def whole(t, dstr):
    """An unpadded window on all of a tile-sized tensor."""
    view = ck.make_naive_tensor_view(t.data, t.lengths, t.strides)
    return ck.make_tile_window(view, dstr.get_lengths(), (0, 0), dstr)


@ck.device
def copy_elements(target, source, count):
    ck.block_sync_lds()
    for i in range(ck.get_thread_id(), count, THREADS):
        target[i] = source[i]
    ck.block_sync_lds()


def run(body, data, tile, *, space, make, vector=2, dstr=None, operation="set", on=None):
    """Run `body(window, whole window on tile)`. LDS is filled from `data`, and copied back."""
    dstr = dstr or distribution(vector)

    @ck.kernel(block_size=THREADS)
    def kernel(data: ck.Tensor, tile: ck.Tensor):
        pointer = data.data
        if space == "lds":
            pointer = ck.shared(data.dtype, ROWS * PITCH)
            copy_elements(pointer, data.data, ROWS * PITCH)
        view = ck.make_naive_tensor_view(
            pointer, SHAPE, (PITCH, 1), vector, memory_operation=operation
        )
        window = make(ck.pad_tensor_view(view, TILE, (True, True)), TILE, ORIGIN, dstr)
        body(window, whole(tile, dstr))
        if space == "lds":
            copy_elements(data.data, pointer, ROWS * PITCH)

    return kernel.launch(data, tile, grid=1, on=on)
