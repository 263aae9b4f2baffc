import itertools

import numpy as np
import pytest

import cktile as ck
from cktile_common.tile.warp_gemm_dispatch import WARP_TILES
from tests.support.tile_kernels import assert_same_bits, random_values
from tests.support.tile_tables import DATA


def integers(shape, dtype, seed):
    return np.random.default_rng(seed).integers(-4, 5, shape).astype(np.float32).astype(dtype)


def operands(m, n, k, a_dtype=np.float16, b_dtype=None):
    return integers((m, k), a_dtype, 1), integers((k, n), b_dtype or a_dtype, 2)


def assert_exact(a, b, **options):
    found = ck.ops.gemm(a, b, **{"out_dtype": ck.fp32} | options)
    assert found.shape == (a.shape[0], b.shape[1])
    np.testing.assert_array_equal(found, a.astype(float) @ b.astype(float))


def test_gpt2_projection_in_every_bit():
    x, w, expected = (np.load(DATA / "gpt2" / f"{name}.npy") for name in ("x", "w", "xw_gfx942"))
    assert_same_bits(ck.ops.gemm(x, w, out_dtype=ck.fp32, warp_tile=(32, 32, 8)), expected)
    corner = ck.ops.gemm(x[:40], w[:, :24], out_dtype=ck.fp32, block_tile=(32, 96, 24))
    assert_same_bits(corner, expected[:40, :24])
    assert_same_bits(ck.ops.gemm(x[:5], w[:, :3]), expected[:5, :3].astype(np.float16))


def test_a_ragged_k_does_not_leak_the_next_row():
    found = ck.ops.gemm(np.ones((5, 13), np.float16), np.ones((13, 7), np.float16))
    np.testing.assert_array_equal(found, np.full((5, 7), 13))


def test_padding_never_meets_a_neighbouring_nan():
    a, b = np.full((2, 16, 16), np.nan, np.float16)
    a[:8, :8] = b[:8, :8] = 1
    assert_exact(a[:8, :8], b[:8, :8])


@pytest.mark.parametrize("orders", ["CC", "CF", "FC", "FF"])
@pytest.mark.parametrize("shape", [(33, 65, 40), (257, 129, 512), (64, 64, 64)])
def test_all_four_layouts(shape, orders):
    assert_exact(*(x.copy(order) for x, order in zip(operands(*shape), orders, strict=True)))


@pytest.mark.parametrize("shape", list(itertools.product((0, 1, 3), repeat=3)))
def test_empty_and_unit_lengths(shape):
    assert_exact(*operands(*shape))


@pytest.mark.parametrize(
    "view",
    [
        lambda x: x[::-1][:40, :40],
        lambda x: x[::-2, ::-2],
        lambda x: x[1:41, 3:43],
        lambda x: np.broadcast_to(x[0, :40], (40, 40)),
        lambda x: np.broadcast_to(x[1, 1], (40, 40)),
        lambda x: np.lib.stride_tricks.sliding_window_view(x[0, :79], 40),
    ],
)
def test_any_strides(view):
    assert_exact(*map(view, operands(80, 80, 80)))


def test_arrays_past_four_gib():
    huge = ck.sparse_buffer((40, 2**27), ck.fp16)
    a, b = huge[:, :40], huge[::-1, -24:]
    a[:], b[:] = operands(40, 24, 40)
    assert_exact(a, b)
    assert_exact(huge[::32, :40], b)


@pytest.mark.parametrize("side", [23_000, 33_001])
def test_outputs_just_under_two_gib_and_past_four(side):
    a, b = operands(side, side, 3)
    last_block = ck.integer_divide_ceil(side, 128) ** 2 - 1
    run = ck.ops.gemm.bind(a, b, out_dtype=ck.fp32).run(ck.Emulator(blocks=[last_block]))
    corner = side % 128
    np.testing.assert_array_equal(
        run.outputs["c"][-corner:, -corner:], a[-corner:] @ b[:, -corner:]
    )


def scattered(rng, x):
    """The same matrix in a random order, at a random offset and with random steps."""
    steps = rng.choice([1, 1, 1, 1, 2, -1], 2)
    offset, padding = rng.choice([0, 0, 1, 2, 4, 8], 2)
    shape = [n * abs(step) + offset + padding for n, step in zip(x.shape, steps, strict=True)]
    view = np.full(shape, 7, x.dtype, rng.choice(["C", "F"]))[offset:, offset:]
    view = view[:: steps[0], :: steps[1]][: x.shape[0], : x.shape[1]]
    view[...] = x
    return view


@pytest.mark.parametrize("seed", range(16))
def test_random_problems(seed):
    rng = np.random.default_rng(seed)
    dtype = (ck.fp16, ck.fp8_fnuz, ck.fp32, ck.int8, ck.bf16)[seed % 5]
    shape = rng.integers(1, 12, 3) * rng.choice([1, 2, 4, 8, 16], 3)
    warp_tile = rng.choice(WARP_TILES[dtype.bits])
    block_tile = warp_tile * rng.integers(1, 4, 3) if seed % 2 else None
    a, b = (scattered(rng, x) for x in operands(*shape, dtype))
    assert_exact(a, b, block_tile=block_tile, warp_tile=warp_tile)


@pytest.mark.parametrize("target", ["gfx908", "gfx90a", "gfx942", "gfx950"])
@pytest.mark.parametrize(
    "types",
    [
        "fp16 fp16",
        "bf16 bf16",
        "fp32 fp32",
        "int8 int8",
        "fp8 fp8",
        "fp8 bf8",
        "bf8 fp8",
        "bf8 bf8",
    ],
)
def test_every_type_on_every_target(types, target):
    flavour = "_ocp" if target == "gfx950" else "_fnuz"
    dtypes = (getattr(ck, name + flavour * name.endswith(("p8", "f8"))) for name in types.split())
    assert_exact(*operands(20, 32, 144, *dtypes), on=f"emulator:{target}")


@pytest.mark.parametrize(
    ("given", "expected"),
    [(ck.bf16, ck.bf16), (ck.fp32, ck.fp32), (ck.int8, ck.int32), (ck.fp8_fnuz, ck.fp32)],
)
def test_default_output_type(given, expected):
    assert ck.ops.gemm(*operands(2, 2, 2, given)).dtype == expected.dtype


@pytest.mark.parametrize(
    ("block_tile", "warp_tile"),
    [
        (None, (32, 32, 16)),
        (None, (16, 16, 32)),
        (None, (4, 64, 16)),
        ((64, 4, 16), (64, 4, 16)),
        ((16, 16, 16), (16, 16, 16)),
        ((96, 192, 8), None),
    ],
)
def test_other_tiles(block_tile, warp_tile):
    assert_exact(*operands(70, 72, 88), block_tile=block_tile, warp_tile=warp_tile)


def test_dlpack_inputs():
    class Exported:
        def __init__(self, array):
            self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__

    a, b = operands(9, 10, 11)
    np.testing.assert_array_equal(ck.ops.gemm(Exported(a), Exported(b.T.copy().T)), a @ b)


def test_torch_inputs():
    torch = pytest.importorskip("torch")
    a, b = operands(9, 10, 11, np.float32)
    found = ck.ops.gemm(torch.tensor(a).bfloat16(), torch.tensor(b.T).bfloat16().T)
    np.testing.assert_array_equal(found.astype(np.float32), a @ b)


def test_a_bound_call_is_clean_and_moves_16_bytes_at_a_time():
    a, b = random_values((128, 128), np.float16, 1), random_values((128, 128), np.float16, 2)
    call = ck.ops.gemm.bind(a, b)
    run = call.run()
    assert not run.findings
    assert not run.bank_conflicts
    assert "assert" not in call.ir()
    assert_same_bits(run.outputs["c"], ck.ops.gemm(a, b))
    loads = [line for line in call.ir().splitlines() if "buffer_load" in line]
    assert loads
    assert all("fp16x8" in line for line in loads)


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (operands(2, 2, 2, ck.fp8_ocp), {}, "fp8_fnuz.*fp8_ocp"),
        (operands(2, 2, 2, ck.fp16, ck.fp32), {}, "fp16 by fp32"),
        (operands(2, 2, 2, ck.fp64), {}, "fp64 by fp64"),
        (operands(2, 3, 4)[::-1], {}, r"\(4, 3\) by \(2, 4\)"),
        ((np.ones(2, np.float16),) * 2, {}, r"\(2,\) by \(2,\)"),
        (([[1.0]], [[1.0]]), {}, "must be an array"),
        (operands(2, 2, 2), dict(warp_tile=(8, 8, 8)), "the shapes are 32x32x8"),
        (operands(2, 2, 2), dict(block_tile=(48, 32, 8)), "multiple of warp_tile"),
        (operands(2, 2, 2), dict(block_tile=(32, 32)), "three integers"),
        (operands(2, 2, 2), dict(block_tile=(1024, 1024, 8)), "smaller tile"),
        (operands(2, 2, 2), dict(block_tile=(128, 128, 512)), "262144 bytes in LDS"),
        (operands(2, 2, 2), dict(block_tile=(32, 32, 520)), "LDS"),
    ],
)
def test_refusals(arguments, options, message):
    with pytest.raises(ck.Error, match=message):
        ck.ops.gemm(*arguments, **options)
