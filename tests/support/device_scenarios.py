"""What any backend that runs on a device must do. Each takes the backend."""

import contextlib
import io

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import cktile as ck


@ck.kernel(block_size=64)
def axpy(x: ck.Tensor, y: ck.Tensor, a: ck.fp32):
    row = ck.get_block_id()
    for column in range(ck.get_thread_id(), x.lengths[1], 64):
        y[row, column] = a * x[row, column] + y[row, column]


def _numbers(*shape):
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape)


def contiguous_arrays(backend):
    x, y = _numbers(3, 100), np.ones((3, 100), np.float32)
    x.flags.writeable = False
    run = axpy.launch(x, y, 2.0, grid=3, on=backend)
    assert_array_equal(y, 2 * _numbers(3, 100) + 1)
    assert list(run.outputs) == ["y"] and run.outputs["y"] is y
    assert run.backend == backend.name and not run.findings and run.kernel_ms > 0


def strided_arrays(backend):
    whole, expected = _numbers(8, 150), _numbers(8, 150)
    for x in (
        _numbers(70, 4).T,
        _numbers(4, 70)[::-1, ::-1],
        np.broadcast_to(_numbers(70), (4, 70)),
    ):
        axpy.launch(x, whole[::-2, 3:143:2], 2.0, grid=4, on=backend)
        expected[::-2, 3:143:2] += 2 * x
        assert_array_equal(whole, expected)


def interleaved_outputs(backend):
    @ck.kernel(block_size=64)
    def swap(a: ck.Tensor, b: ck.Tensor):
        t = ck.get_thread_id()
        a[t], b[t] = b[t], a[t]

    pairs = _numbers(64, 2)
    swap.launch(pairs[:, 0], pairs[:, 1], on=backend)
    assert_array_equal(pairs, _numbers(64, 2)[:, ::-1])


def aliased_arrays(backend):
    @ck.kernel(block_size=64)
    def through_the_other(a: ck.Tensor, b: ck.Tensor, seen: ck.Tensor):
        t = ck.get_thread_id()
        a[t + 3] = t
        seen[t] = b[t]

    whole, seen = np.full(70, -1, np.int32), np.zeros(64, np.int32)
    through_the_other.launch(whole[:67], whole[3:], seen, on=backend)
    assert_array_equal(seen, np.arange(64))
    assert_array_equal(whole, [-1] * 3 + [*range(64)] + [-1] * 3)


def sparse_output(backend):
    y = ck.sparse_buffer((2, 100), ck.fp32)
    axpy.launch(_numbers(2, 100), y, 1.0, grid=2, on=backend)
    assert_array_equal(y, _numbers(2, 100))


def empty_arrays_and_grids(backend):
    y = np.ones((2, 5), np.float32)
    axpy.launch(_numbers(2, 5), y, 1.0, grid=0, on=backend)
    axpy.launch(_numbers(2, 0), y, 1.0, grid=2, on=backend)
    assert_array_equal(y, 1)


def scalars_of_every_size(backend):
    @ck.kernel(block_size=1)
    def echo(
        a: ck.int8, b: ck.fp64, c: ck.bf16, d: ck.bool_, e: ck.fp16, f: ck.int64, out: ck.Tensor
    ):
        for i, x in enumerate((a, b, c, d, e, f, ck.grid_dim.x, ck.grid_dim.y, ck.grid_dim.z)):
            if ck.block_idx.y + ck.block_idx.z == 0:
                out[i] = ck.fp64(x)

    out = np.zeros(9)
    echo.launch(
        -3, 0.1, ml_dtypes.bfloat16(2.5), True, -0.75, -(2**40), out, grid=(1, 2, 3), on=backend
    )
    assert_array_equal(out, [-3, 0.1, 2.5, 1, -0.75, -(2**40), 1, 2, 3])


def probes(backend):
    @ck.kernel(block_size=100)
    def counting(steps: ck.int32):
        t = ck.get_thread_id()
        for step in range(steps):
            ck.probe("all", t + 1000 * step + 10000 * ck.block_idx.y)
        if t % 2 == 1:
            ck.probe("odd", ck.fp16(t))

    found = counting.launch(3, grid=(1, 2), on=backend).probes
    assert set(found["all"]) == {(block, visit) for block in range(2) for visit in range(3)}
    assert_array_equal(found["all"][(0, 1), 2], np.arange(100) + 12000)
    assert found["odd"][0, 0].tolist() == [t if t % 2 else None for t in range(100)]


def tile_probes_and_prints(backend):
    encoding = ck.tile_distribution_encoding.from_names(
        r={"R": 2}, x=[{"M0": 2, "M1": 8}, {"N0": 8, "N1": 3}], p=["R", "M1 N0"], y="M0 N1"
    )

    @ck.kernel(block_size=128)
    def looking(x: ck.Tensor):
        view = ck.make_naive_tensor_view(x.data, x.lengths, x.strides)
        distribution = ck.make_static_tile_distribution(encoding)
        tile = ck.load_tile(ck.make_tile_window(view, (16, 24), (0, 0), distribution))
        ck.probe("tile", tile)
        print("corner", tile[0:2, 8:11])

    x = _numbers(16, 24).astype(np.float16)
    with contextlib.redirect_stdout(io.StringIO()) as said:
        found = looking.launch(x, on=backend).probes["tile"][0, 0]
    assert_array_equal(found, x, strict=True)
    assert said.getvalue() == "corner\n[[ 8.0  9.0 10.0]\n [32.0 33.0 34.0]]\n"


def prints(backend):
    @ck.kernel(block_size=3)
    def talking():
        print("block", ck.get_block_id())
        print(f"halves {ck.get_thread_id() * 0.5:.1f}")

    with contextlib.redirect_stdout(io.StringIO()) as said:
        talking.launch(grid=2, on=backend)
    assert said.getvalue() == "block 0\nhalves [0.0 0.5 1.0]\nblock 1\nhalves [0.0 0.5 1.0]\n"


def assertions(backend):
    @ck.kernel(block_size=128)
    def checking(limit: ck.int32):
        assert ck.get_block_id() * 128 + ck.get_thread_id() < limit, "past the limit"

    assert not checking.launch(256, grid=2, on=backend).findings
    with pytest.raises(ck.CheckError, match="past the limit") as raised:
        checking.launch(200, grid=2, on=backend)
    (finding,) = raised.value.findings
    assert finding.kind == "assertion" and "past the limit" in finding.locations[0].text
    (first,) = finding.accesses
    assert (first.block, first.wave, first.lane, finding.count) == ((1, 0, 0), 1, 8, 56)


SCENARIOS = (
    contiguous_arrays,
    strided_arrays,
    interleaved_outputs,
    aliased_arrays,
    sparse_output,
    empty_arrays_and_grids,
    scalars_of_every_size,
    probes,
    tile_probes_and_prints,
    prints,
    assertions,
)
