"""Small calls of the ready kernels, which between them reach every barrier and wait."""

import functools

import numpy as np

import cktile as ck


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape).astype(np.float16)


def fmha(pipeline, hdim, **options):
    """Three tiles of keys, so that each buffer is used again."""
    q, k, v = normal(1, 1, 100, hdim), normal(1, 1, 300, hdim), normal(1, 1, 300, hdim)[:, :, ::-1]
    return ck.ops.fmha_fwd.bind(q, k, v, pipeline=pipeline, return_lse=True, **options)


def gemm(pipeline, **options):
    a, b = normal(64, 200), normal(64, 200).T
    return ck.ops.gemm.bind(a, b, block_tile=(64, 64, 32), pipeline=pipeline, **options)


def naive():
    return ck.ops.naive_attention.bind(normal(1, 1, 1, 96), *normal(2, 1, 300, 1, 96))


def naive_paged_int8():
    cache = ck.make_paged_kv_cache(*normal(2, 1, 300, 1, 96), 16, dtype=np.int8)
    return ck.ops.naive_attention.bind(normal(1, 1, 1, 96), **cache.arguments)


WARP_TILE = (32, 32, 16)
UNEVEN_WARPS = ck.TileFmhaShape(
    (128, 128, 32, 64, 32, 64), (2, 2, 1), WARP_TILE, (4, 1, 1), WARP_TILE, True
)
"""The two GEMMs deal out rows differently, so the scores pass through LDS."""
THREE_K_CHUNKS = ck.TileFmhaShape(
    (128, 128, 32, 96, 32, 96), (4, 1, 1), WARP_TILE, (4, 1, 1), WARP_TILE, True
)
"""V starts in the buffer that K ends in."""

SHIPPED = {
    "gemm": lambda: ck.ops.gemm.bind(normal(130, 200), normal(200, 70), block_tile=(128, 128, 32)),
    "gemm basic, split": functools.partial(gemm, "basic", split_k=2),
    "gemm mem": functools.partial(gemm, "mem"),
    "gemm async": functools.partial(gemm, "async"),
    "fmha_fwd qr_ks_vs": functools.partial(fmha, "qr_ks_vs", 64),
    "fmha_fwd qr_ks_vs, uneven warps": functools.partial(fmha, "qr_ks_vs", 64, shape=UNEVEN_WARPS),
    "fmha_fwd qr_ks_vs_async": functools.partial(fmha, "qr_ks_vs_async", 64),
    "fmha_fwd qr_ks_vs_async, hdim 96": functools.partial(
        fmha, "qr_ks_vs_async", 96, shape=THREE_K_CHUNKS
    ),
    "fmha_fwd qr_ks_vs_async, hdim 63": functools.partial(fmha, "qr_ks_vs_async", 63),
    "naive_attention": naive,
    "naive_attention paged int8": naive_paged_int8,
}
