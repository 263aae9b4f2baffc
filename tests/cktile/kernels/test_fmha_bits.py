"""Flash attention in fp16 equals, in every bit, CK's steps written out in numpy."""

import numpy as np
import pytest

import cktile as ck
from tests.cktile.kernels import reference

MFMA, KEYS_PER_TILE = "v_mfma_f32_32x32x8_f16", 64
LOG2E = np.log2(np.e)


def multiply(c, a, b):
    """c + a @ b.T by 32x32x16 warp GEMMs with C transposed, which swaps the operands.

    A lane holds 8 neighbouring k, and gives the first four to one instruction and the rest to the
    next.
    """
    (m, depth), n = a.shape, len(b)
    c = c.reshape(m // 32, 32, n // 32, 32).transpose(0, 2, 3, 1).reshape(-1, 32, 32)
    for ks in np.arange(depth).reshape(-1, 2, 2, 4).transpose(0, 2, 1, 3).reshape(-1, 8):
        first = np.tile(b[:, ks].reshape(-1, 32, 8), (m // 32, 1, 1))
        second = np.repeat(a[:, ks].reshape(-1, 32, 8), n // 32, axis=0).mT
        c = ck.emulate_mfma(MFMA, first, second, c)
    return c.reshape(m // 32, n // 32, 32, 32).transpose(0, 3, 1, 2).reshape(m, n)


def row_sums(p):
    """Two lanes share a row, in alternating runs of 8. Each adds its own, and then they meet."""
    lanes = p.reshape(len(p), -1, 2, 8).transpose(2, 0, 1, 3).reshape(2, len(p), -1)
    first, second = np.add.accumulate(lanes, axis=2)[..., -1]
    return first + second


def toward_zero(p):
    nearest = p.astype(np.float16)
    return np.where(nearest > p, np.nextafter(nearest, np.float16(0)), nearest)


def model(q, k, v, scale, narrow):
    visible = np.pad(reference.visible(len(q), len(k), (-1, 0)), (0, 256))[:256, :256]
    rows = len(q)
    q, k, v = (np.pad(x, ((0, 256 - len(x)), (0, 0))) for x in (q, k, v))
    c = np.float32(scale * LOG2E)
    o, m, total = np.zeros(v.shape, "f4"), np.full(256, -np.inf, "f4"), np.zeros(256, "f4")
    for first in range(0, 256, KEYS_PER_TILE):
        keys = slice(first, first + KEYS_PER_TILE)
        s = multiply(np.zeros((256, KEYS_PER_TILE), "f4"), q, k[keys])
        s[~visible[:, keys]] = -np.inf
        m_new = np.maximum(m, s.max(1))
        shift = c * np.where(m_new == -np.inf, 0, m_new)
        p, t = ck.exp2(c * s - shift[:, None]), ck.exp2(c * m - shift)
        total, m = t * total + row_sums(p), m_new
        updated = multiply(o * t[:, None], narrow(p), v[keys].T)
        # A block of 128 queries skips the tiles that it cannot see.
        visited = visible[:, keys].reshape(2, -1).any(1).repeat(128)
        o = np.where(visited[:, None], updated, o)
    o, m, total = o[:rows], m[:rows], total[:rows]
    return o * (1 / total)[:, None], c * m / np.float32(LOG2E) + ck.log(total)


@pytest.mark.parametrize(
    ("pipeline", "narrow"),
    [("qr_ks_vs", lambda p: p.astype(np.float16)), ("qr_ks_vs_async", toward_zero)],
)
def test_every_bit(pipeline, narrow):
    q, k, v = (x[:, :1] for x in reference.gpt2()[:3])
    expected, expected_lse = model(q[0, 0], k[0, 0], v[0, 0], 1 / 8, narrow)
    for dtype in (np.float16, np.float32):
        o, lse = ck.ops.fmha_fwd(
            q, k, v, window=(-1, 0), pipeline=pipeline, out_dtype=dtype, return_lse=True
        )
        assert o.tobytes() == expected.astype(dtype).tobytes()
        assert lse.tobytes() == expected_lse.tobytes()
