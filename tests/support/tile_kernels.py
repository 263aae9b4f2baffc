"""Running a function of tiles as a one-block kernel."""

import numpy as np

import cktile as ck


def whole(t, distribution=None):
    view = ck.make_naive_tensor_view(t.data, t.lengths, t.strides)
    return ck.make_tile_window(
        view, distribution.get_lengths(), (0,) * len(t.lengths), distribution
    )


def bind_on_tiles(body, inputs, out, threads):
    """`inputs` are up to three (array, distribution); `body(out, *tiles)` runs in the kernel."""

    @ck.kernel(block_size=threads)
    def kernel(x: ck.Tensor, y: ck.Tensor, z: ck.Tensor, out: ck.Tensor):
        tensors = zip((x, y, z), inputs, strict=False)
        body(out, *[ck.load_tile(whole(t, dstr)) for t, (_, dstr) in tensors])

    arrays = [array for array, _ in inputs] + [np.zeros(1)] * 3
    return kernel.bind(*arrays[:3], out, grid=1)


def tile_result(function, *inputs, shape=None, dtype=None, on=None):
    """The tile that `function(*tiles)` returns, as an array; by default like the first input."""
    first, distribution = inputs[0]
    out = np.zeros(shape or first.shape, dtype or first.dtype)

    def body(out, *tiles):
        tile = function(*tiles)
        ck.store_tile(whole(out, tile.distribution), tile)

    bind_on_tiles(body, inputs, out, 64 * distribution.num_warps).run(on)
    return out


def registers(function, *inputs, slots):
    """The thread buffers of the tile that `function(*tiles)` returns, as [warp, lane, slot]."""
    first, distribution = inputs[0]
    out = np.zeros((distribution.num_warps, 64, slots), first.dtype)

    def body(out, *tiles):
        for slot, value in enumerate(function(*tiles).thread_buffer):
            out[ck.get_warp_id(), ck.get_lane_id(), slot] = value

    bind_on_tiles(body, inputs, out, 64 * distribution.num_warps).run()
    return out


def random_values(shape, dtype, seed=0):
    """Floats over several binades, so that a wrong order of additions shows; or any integers."""
    rng, dtype = np.random.default_rng(seed), np.dtype(dtype)
    if dtype.kind == "i":
        return rng.integers(-128, 128, shape).astype(dtype)
    return (rng.standard_normal(shape) * 2.0 ** rng.integers(-5, 5, shape)).astype(dtype)


def assert_same_bits(found, expected):
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
    bits = f"u{found.itemsize}"
    np.testing.assert_array_equal(found.view(bits), expected.view(bits))
