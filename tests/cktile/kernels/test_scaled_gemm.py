"""`ck.ops.gemm` on gfx950's small floats, against a chain of single instructions."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import cktile as ck

GFX950 = "emulator:gfx950"


def problem(a_type, b_type, m, n, k):
    random, blocks = np.random.default_rng(0), -(-k // 32)
    a = (2 * random.standard_normal((m, k))).astype(a_type.dtype)
    b = (2 * random.standard_normal((k, n))).astype(b_type.dtype)
    return a, b, *(random.integers(120, 135, s, np.uint8) for s in ((m, blocks), (blocks, n)))


def chain(a, b, scale_a, scale_b):
    """32x32x64 instructions in rising k."""

    def tiles(x, rows, columns):
        x = np.pad(x.view("u1"), [(0, -len(x) % rows), (0, -x.shape[1] % columns)]).view(x.dtype)
        return x.reshape(len(x) // rows, rows, -1, columns).swapaxes(1, 2)

    (m, _), (_, n) = a.shape, b.shape
    a, b, x, y = tiles(a, 32, 64), tiles(b, 64, 32), tiles(scale_a, 32, 2), tiles(scale_b, 2, 32)
    c = np.zeros((len(a), b.shape[1], 32, 32), "f4")
    for k in range(len(b)):
        parts = a[:, None, k], b[None, k], x[:, None, k], y[None, k]
        p, q, r, s = (np.broadcast_to(part, c.shape[:2] + part.shape[2:]) for part in parts)
        name = "v_mfma_scale_f32_32x32x64_f8f6f4"
        c = ck.emulate_mfma(name, p, q, c, "gfx950", scale_a=r, scale_b=s)
    return c.swapaxes(1, 2).reshape(32 * len(a), -1)[:m, :n]


@pytest.mark.parametrize(
    ("a_type", "b_type", "shape", "options"),
    [
        (ck.fp4, ck.fp4, (70, 48, 288), {}),
        (ck.fp4, ck.fp8_ocp, (33, 35, 75), {"on": "compiled:gfx950"}),
        (ck.fp6, ck.fp6, (32, 64, 160), {}),
        (ck.fp8_ocp, ck.fp8_ocp, (20, 17, 130), {"warp_tile": (16, 16, 128)}),
    ],
    ids=str,
)
def test_every_bit(a_type, b_type, shape, options):
    a, b, x, y = problem(a_type, b_type, *shape)
    c = ck.ops.gemm(a, b, scale_a=x, scale_b=y.view(ck.e8m0.dtype), **{"on": GFX950} | options)
    assert_array_equal(c, chain(a, b, x, y))
    wide_a = a.astype("f8") * 2.0 ** (x - 127.0).repeat(32, 1)[:, : shape[2]]
    wide_b = b.astype("f8") * 2.0 ** (y - 127.0).repeat(32, 0)[: shape[2]]
    assert (abs(c - wide_a @ wide_b) <= 2.0**-10 * (abs(wide_a) @ abs(wide_b))).all()


def test_a_missing_scale_is_one_and_strides_do_not_matter():
    a, b, x, y = problem(ck.fp4, ck.fp4, 9, 10, 64)
    ones = np.full_like(x, 127), np.full_like(y, 127)
    assert_array_equal(ck.ops.gemm(a, b, on=GFX950), chain(a, b, *ones))
    turned = np.asfortranarray(a), b[:, ::-1].copy()[:, ::-1]
    assert_array_equal(ck.ops.gemm(*turned, scale_b=y, on=GFX950), chain(a, b, ones[0], y))


def test_a_nan_scale_spoils_only_its_row():
    a, b, x, y = problem(ck.fp4, ck.fp4, 70, 48, 288)
    x[69, 8] = 255
    c = ck.ops.gemm(a, b, scale_a=x, scale_b=y.view(ck.e8m0.dtype), on=GFX950)
    assert np.isnan(c[69]).all() and np.isfinite(c[:69]).all()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"scale_a": np.zeros((4, 3), "u1")}, r"scale_a must have the shape \(4, 2\)"),
        ({"scale_b": np.zeros((5, 2), "u1")}, r"\(2, 5\).*transpose"),
        ({"scale_a": np.ones((4, 2), "f4")}, "e8m0, or its bytes as uint8, not fp32"),
        ({"a": np.zeros((4, 64), "f2"), "b": np.zeros((64, 5), "f2")}, "scales go with"),
        ({"b": np.zeros((64, 5), "f2"), "scale_a": None, "scale_b": None}, "fp4 by fp16"),
        ({"a": np.zeros((4, 32), "u1"), "b": np.zeros((32, 5), "u1")}, "ck.unpack"),
        ({"warp_tile": (32, 32, 16)}, "32x32x64, 16x16x128"),
        ({"on": "emulator:gfx942"}, "Run on gfx950"),
    ],
)
def test_refusals(change, message):
    given = dict(
        zip(("a", "b", "scale_a", "scale_b"), problem(ck.fp4, ck.fp4, 4, 5, 64), strict=True)
    )
    with pytest.raises(ck.Error, match=message):
        ck.ops.gemm(**given | {"on": GFX950} | change)
