"""How to launch some of aiter's kernels, and what numpy says they should give.

The layouts and the order of the arguments are those of aiter's own host code.
"""

import math
from functools import partial
from typing import NamedTuple

import ml_dtypes
import numpy as np

BF16, FP16, FP4 = ml_dtypes.bfloat16, np.float16, ml_dtypes.float4_e2m1fn


class Launch(NamedTuple):
    arguments: list
    """Without the padding that the metadata lists between them."""
    grid: tuple
    outputs: list
    """Pairs of an array that the kernel fills, and what it should hold."""
    block: int = 256


def normal(rng, shape, dtype):
    return rng.standard_normal(shape).astype(dtype)


def exact(array):
    return array.astype(np.float64)


def softmax(scores):
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


def shuffled(weights, rows=16, columns=32):
    """A matrix of bytes, with each MFMA's operand contiguous."""
    n, k = weights.shape
    return (
        weights.reshape(n // rows, rows, k // columns, columns // 16, 16)
        .transpose(0, 2, 3, 1, 4)
        .copy()
    )


def bf16_gemm(rng, rows):
    m, n, k = rows, 128, 256
    a, b, d = normal(rng, (m, k), BF16), normal(rng, (n, k), BF16), np.zeros((m, n), np.float32)
    strides = 0, 0, 4 * n, 0, 2 * k, 0, 2 * k, 0
    arguments = [d, None, a, b, 1.0, 0.0, *strides, m, n, k, 1]
    return Launch(arguments, (n // 64, 1), [(d, exact(a) @ exact(b).T)])


def mxfp4_operand(rng, rows, k):
    """Its packed bytes, its scales in the order that the kernels read them, and its values."""
    codes = rng.integers(0, 16, (rows, k), np.uint8)
    scales = rng.integers(125, 130, (-(-rows // 256) * 256, k // 32), np.uint8)
    values = exact(codes.view(FP4)) * 2.0 ** (exact(scales[:rows]) - 127).repeat(32, 1)
    tiles = scales.reshape(-1, 2, 16, k // 256, 2, 4).transpose(0, 3, 5, 2, 4, 1).copy()
    return codes[:, ::2] | (codes[:, 1::2] << 4), tiles, values


def mxfp4_gemm(rng, m, n, is_shuffled=True):
    k, d = 1024, np.zeros((m, n), BF16)
    (a, a_scales, left), (b, b_scales, right) = (mxfp4_operand(rng, rows, k) for rows in (m, n))
    matrices = d, None, a, shuffled(b) if is_shuffled else b
    scales = a_scales, b_scales, k // 32, 0, k // 32, 0
    arguments = [*matrices, 1.0, 0.0, 0, 0, n, 0, k, 0, k, 0, m, n, k, *scales, 0]
    return Launch(arguments, (1, 1), [(d, left @ right.T)])


def int8_gemm(rng, m):
    n, k = 128, 512
    a, b = (rng.integers(-100, 100, (rows, k), np.int8) for rows in (m, n))
    a_scales, b_scales = (rng.uniform(0.01, 0.02, rows).astype(np.float32) for rows in (m, n))
    bias, c = normal(rng, n, np.float32), np.zeros((m, n), BF16)
    arguments = [c, a, shuffled(b, 32, 32), a_scales, b_scales, bias, m, n, k, k, k, 2 * n, 1]
    expected = exact(a) @ exact(b).T * np.outer(a_scales, b_scales) + bias
    return Launch(arguments, (1, 1), [(c, expected)])


def top_k_softmax(rng, tokens, experts, k):
    gates = normal(rng, (2 * tokens, experts), np.float32)
    indices, weights = (np.zeros((2 * tokens, k), dtype) for dtype in (np.int32, np.float32))
    best = np.argsort(-gates)[:, :k]
    expected = np.take_along_axis(softmax(exact(gates)), best, 1)
    arguments = [indices, weights, gates, 2 * tokens, experts, k, 0, 4 * k]
    return Launch(arguments, (2,), [(indices, best), (weights, expected)])


def layer_norm(rng):
    m, n, epsilon = 4, 8192, 1e-5
    x, residual = normal(rng, (2, m, n), BF16)
    weight, bias = normal(rng, (2, n), BF16)
    y, total = np.zeros((2, m, n), BF16)
    added = exact(x) + exact(residual)
    centred = added - added.mean(1, keepdims=True)
    expected = centred / np.sqrt(added.var(1, keepdims=True) + epsilon) * exact(weight) + exact(
        bias
    )
    arguments = [y, x, weight, bias, epsilon, m, n, total, residual, None, None]
    return Launch(arguments, (m // 2,), [(y, expected), (total, added)])


def paged_attention(rng, dtype):
    heads, depth, page, pages, length = 8, 128, 16, 64, 1000
    q, out = normal(rng, (heads, depth), dtype), np.zeros((heads, depth), dtype)
    keys, values = normal(rng, (2, pages, page, depth), dtype)
    table, lengths = rng.permutation(pages).astype(np.int32), np.array([length], np.int32)
    k, v = (exact(cache[table]).reshape(-1, depth)[:length] for cache in (keys, values))
    key_cache = keys.reshape(pages, page, -1, 8).transpose(0, 2, 1, 3).copy()
    value_cache = values.reshape(pages, -1, 8, depth).transpose(0, 1, 3, 2).copy()
    scale, page_bytes = depth**-0.5, 2 * page * depth
    arrays = out, q, key_cache, value_cache, table, lengths, None, None
    arguments = [*arrays, scale * math.log2(math.e), pages, 1, q.nbytes, page_bytes, page_bytes]
    return Launch(arguments, (1, 1), [(out, softmax(exact(q) @ k.T * scale) @ v)])


def attention(rng, is_causal=False):
    length, depth = 512, 128
    q, k, v = (normal(rng, (length, depth), BF16) for _ in range(3))
    out, scale = np.zeros_like(q), depth**-0.5
    scores = exact(q) @ exact(k).T * scale
    if is_causal:
        scores[np.triu_indices(length, 1)] = -np.inf
    row = 2 * depth
    strides = row, q.nbytes, q.nbytes
    arguments = [out, q, k, v, None, scale, length, row, 256 * row, q.nbytes, q.nbytes, 1, *strides]
    arguments += [3 if is_causal else 5, 0, length, depth, depth, 1, *strides, *strides]
    arguments += [None, None, 0, None, None]
    return Launch(arguments, (1 if is_causal else 2,), [(out, softmax(scores) @ exact(v))], 512)


F4 = "gfx950/f4gemm/f4gemm_bf16_per1x32Fp4"
LAUNCHES = {
    f"{F4}_noBpreShuffle_256x256": partial(mxfp4_gemm, m=256, n=256, is_shuffled=False),
    f"{F4}_BpreShuffle_256x256": partial(mxfp4_gemm, m=256, n=256),
    f"{F4}_BpreShuffle_128x512": partial(mxfp4_gemm, m=128, n=512),
    f"{F4}_BpreShuffle_32x128": partial(mxfp4_gemm, m=32, n=128),
    "gfx942/bf16gemm/bf16gemm_outf32_tn_32x64_pf3": partial(bf16_gemm, rows=32),
    "gfx950/bf16gemm/bf16gemm_outf32_tn_96x64_pf3": partial(bf16_gemm, rows=96),
    "gfx942/i8gemm/I8gemm_bf16_perTokenI8_BpreShuffle_128x128": partial(int8_gemm, m=128),
    "gfx942/topksoftmax/topksoftmax_4x128x8": partial(top_k_softmax, tokens=4, experts=128, k=8),
    "gfx942/topksoftmax/topksoftmax_12x256x6": partial(top_k_softmax, tokens=12, experts=256, k=6),
    "gfx942/layer_norm": layer_norm,
    "gfx942/pa_a16w16_b16": partial(paged_attention, dtype=BF16),
    "gfx942/pa_a16w16_f16": partial(paged_attention, dtype=FP16),
    "gfx942/fmha_v3_fwd/MI300/fwd_hd128_bf16_rtne": attention,
    "gfx942/fmha_v3_fwd/MI300/fwd_hd128_bf16_causal_rtne": partial(attention, is_causal=True),
    "gfx950/fmha_v3_fwd/fwd_hd128_bf16": attention,
    "gfx950/fmha_v3_fwd/fwd_hd128_bf16_causal": partial(attention, is_causal=True),
}
