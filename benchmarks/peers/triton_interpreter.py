"""Triton's interpreter, which runs whole tiles in numpy: no MFMA arithmetic and no race checks."""

import torch
import triton
import triton.language as tl

from benchmarks.measure import against_blas, normal, require_close


@triton.jit
def matmul(a, b, c, size, side: tl.constexpr, depth: tl.constexpr):
    rows = (side * tl.program_id(0) + tl.arange(0, side))[:, None]
    columns = (side * tl.program_id(1) + tl.arange(0, side))[None, :]
    ks = tl.arange(0, depth)
    left, right = a + rows * size + ks[None, :], b + ks[:, None] * size + columns
    total = tl.zeros((side, side), tl.float32)
    for done in range(0, size, depth):
        inside = ks < size - done
        total = tl.dot(
            tl.load(left, inside[None, :], 0.0), tl.load(right, inside[:, None], 0.0), total
        )
        left, right = left + depth, right + depth * size
    tl.store(c + rows * size + columns, total.to(tl.float16), (rows < size) & (columns < size))


@triton.jit
def attend(q, k, v, o, tokens, dim: tl.constexpr, queries: tl.constexpr, keys: tl.constexpr):
    features = tl.arange(0, dim)[None, :]
    own = (queries * tl.program_id(0) + tl.arange(0, queries))[:, None] * dim + features
    query, result = tl.load(q + own), tl.zeros((queries, dim), tl.float32)
    peak, mass = tl.full((queries, 1), -1e30, tl.float32), tl.zeros((queries, 1), tl.float32)
    tile = tl.arange(0, keys)[:, None] * dim + features
    for first in range(0, tokens * dim, keys * dim):
        scores = tl.dot(query, tl.trans(tl.load(k + first + tile))) * dim**-0.5
        old_peak, peak = peak, tl.maximum(peak, tl.max(scores, 1, keep_dims=True))
        decay, weights = tl.exp(old_peak - peak), tl.exp(scores - peak)
        mass = mass * decay + tl.sum(weights, 1, keep_dims=True)
        result = tl.dot(weights.to(tl.float16), tl.load(v + first + tile), result * decay)
    tl.store(o + own, (result / mass).to(tl.float16))


def cases():
    a, b, c = torch.from_numpy(normal("f2", 3, 1024, 1024))
    gemm = against_blas("", lambda: matmul[8, 8](a, b, c, 1024, 128, 32), 1024**3, rounds=2)
    require_close(c, a.float() @ b.float(), 0.01)
    q, k, v, o = torch.from_numpy(normal("f2", 4, 1024, 64))
    attention = against_blas("", lambda: attend[8,](q, k, v, o, 1024, 64, 128, 64), 2**27, rounds=3)
    require_close(o, torch.softmax(q.float() @ k.float().T / 8, 1) @ v.float(), 0.01)
    return [
        ("gemm", "interpreter, GEMM 1024^3 at 128x128x32", gemm.value, 10),
        ("attention", "interpreter, attention at 128x64", attention.value, None),
    ]
