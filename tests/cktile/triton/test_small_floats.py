"""gfx950's small floats as Triton lays them out, which is a layout that we did not write."""

import numpy as np
import pytest

import cktile as ck

torch, triton = pytest.importorskip("torch"), pytest.importorskip("triton")
tl = triton.language
FORMATS = {"e2m1": ck.fp4, "e4m3": ck.fp8_ocp, "e5m2": ck.bf8_ocp}
SIDE, DEPTH = 32, 256


@pytest.fixture(scope="module")
def installation():
    with ck.triton.install("gfx950", on_error="collect", threads=1) as installation:
        yield installation


@triton.jit
def convert(x, out):
    at = tl.arange(0, 256)
    tl.store(out + at, tl.load(x + at).to(out.dtype.element_ty))


def test_fp8_casts(clean):
    x = torch.linspace(-448, 448, 256).cuda()
    narrow = torch.empty_like(x, dtype=torch.float8_e4m3fn)
    wide = torch.empty_like(x, dtype=torch.float16)
    assert "v_cvt_scalef32" in convert[(1,)](x, narrow).asm["amdgcn"]
    convert[(1,)](narrow, wide)
    assert wide.tolist() == x.to(narrow.dtype).half().tolist()


@triton.jit
def rows_of(x, LENGTH: tl.constexpr):
    return tl.load(x + tl.arange(0, 32)[:, None] * LENGTH + tl.arange(0, LENGTH)[None, :])


@triton.jit
def scaled_product(a, b, x, y, out, A: tl.constexpr, B: tl.constexpr):
    left = rows_of(a, 128 if A == "e2m1" else 256)
    right = rows_of(b, 128 if B == "e2m1" else 256).T
    product = tl.dot_scaled(left, rows_of(x, 8), A, right, rows_of(y, 8), B)
    tl.store(out + tl.arange(0, 32)[:, None] * 32 + tl.arange(0, 32)[None, :], product)


@pytest.mark.parametrize(("formats", "side"), [(("e2m1", "e4m3"), 16), (("e5m2", "e2m1"), 32)])
def test_dot_scaled_on_mixed_widths(clean, formats, side):
    random, operands, values = np.random.default_rng(0), [], []
    scales = random.integers(125, 130, (2, SIDE, DEPTH // 32), np.uint8)
    for name, scale in zip(formats, scales, strict=True):
        x = FORMATS[name](random.integers(-4, 5, (SIDE, DEPTH)))
        operands.append(ck.pack(x) if name == "e2m1" else x.view(np.uint8))
        values.append(x.astype(float) * 2.0 ** (scale - 127.0).repeat(32, axis=1))
    tensors = [torch.from_numpy(x).cuda() for x in (*operands, *scales)]
    out = torch.empty(SIDE, SIDE).cuda()
    compiled = scaled_product[(1,)](*tensors, out, *formats, matrix_instr_nonkdim=side)
    assert f"v_mfma_scale_f32_{side}x{side}" in compiled.asm["amdgcn"]
    assert out.tolist() == (values[0] @ values[1].T).tolist()
