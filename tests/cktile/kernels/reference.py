"""Attention in fp64 numpy, and the error that the kernels' types allow. It imports no cktile."""

import ml_dtypes
import numpy as np

from tests.support.paths import DATA

FP32_UNIT = 2.0**-24


def gpt2():
    return [np.load(DATA / "gpt2" / f"{name}.npy") for name in ("q", "k", "v", "o_causal")]


def normal(rng, dtype, *shape):
    return rng.standard_normal(shape).astype(np.float32).astype(dtype)


def visible(queries, keys, window=(-1, -1), top_left=False):
    row, column = np.indices((queries, keys))
    distance = column - row - (0 if top_left else keys - queries)
    left, right = (np.inf if size < 0 else size for size in window)
    return (-left <= distance) & (distance <= right)


def scores(q, k, scale=None, bias=0.0, **mask):
    """Operands are [..., head, token, dim]."""
    q, k = q.astype(float), repeated(k, q)
    s = q @ k.swapaxes(-1, -2) * (q.shape[-1] ** -0.5 if scale is None else scale)
    return np.where(visible(*s.shape[-2:], **mask), s + np.asarray(bias).astype(float), -np.inf)


def repeated(x, q):
    return np.repeat(x.astype(float), q.shape[-3] // x.shape[-3], axis=-3)


def softmax(s):
    """The weights, and the log of the sum of exp. A row of -inf has no weight at all."""
    top = s.max(-1, keepdims=True, initial=-np.inf)
    p = np.exp(s - np.where(np.isinf(top), 0, top))
    total = np.maximum(p.sum(-1, keepdims=True), 1)
    return p / total, (top + np.log(total))[..., 0]


def attention(q, k, v, **options):
    weights, lse = softmax(scores(q, k, **options))
    return weights @ repeated(v, q), lse


def spacing(dtype):
    """(the relative, the absolute) distance between neighbouring numbers."""
    info = ml_dtypes.finfo(dtype)
    return float(info.eps), float(info.smallest_subnormal)


def score_error(q, k, scale=None, **options):
    """Per row: a dot product of d terms and a few more operations, each rounded to fp32."""
    options = {**options, "bias": abs(np.asarray(options.get("bias", 0.0)).astype(float))}
    sizes = scores(abs(q.astype(float)), abs(k.astype(float)), scale and abs(scale), **options)
    largest = np.where(np.isfinite(sizes), sizes, 0).max(-1, initial=0)
    return (q.shape[-1] + 8) * FP32_UNIT * (largest + 1)


def error_bound(q, k, v, out_dtype, scale_p=1.0, flushes=False, **options):
    """How far each output may be from the truth, if P is rounded to V's type in any direction.

    `flushes` says that the matrix cores read subnormal inputs as zero.
    """
    weights, _ = softmax(scores(q, k, **options))
    size = abs(repeated(v, q))
    (p_step, p_least), (o_step, o_least) = spacing(v.dtype), spacing(out_dtype)
    p_least = p_least / p_step if flushes else p_least
    p_least = max(p_least, spacing(np.float32)[1])  # Weights are computed in fp32.
    summing = (2 * k.shape[-2] + 16) * FP32_UNIT
    relative = p_step + o_step / 2 + summing + 2 * score_error(q, k, **options)[..., None]
    # P is relative to the row's largest weight, so that is the unit in which it underflows.
    underflow = weights.max(-1, keepdims=True, initial=0) * p_least / scale_p * (weights > 0)
    return (relative * (weights @ size) + underflow @ size) * (1 + o_step) + o_least + p_least


def assert_within(found, expected, bound):
    assert found.shape == expected.shape
    excess = abs(found.astype(float) - expected) / bound
    assert (excess <= 1).all(), f"{np.max(excess):.3g} times the bound"
