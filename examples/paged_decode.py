"""One decoding step over a paged fp8 cache, as a serving engine would run it."""

import numpy as np

import cktile as ck

CONTEXTS, HEADS, KV_HEADS, HDIM = [300, 50], 4, 2, 64


def problem():
    rng = np.random.default_rng(0)
    q = rng.standard_normal((len(CONTEXTS), 1, HEADS, HDIM)).astype(np.float16)
    k, v = rng.standard_normal((2, len(CONTEXTS), max(CONTEXTS), KV_HEADS, HDIM))
    cache = ck.make_paged_kv_cache(k, v, 48, context_len=CONTEXTS, dtype=ck.fp8, seed=0)
    return (q, k, v), ck.ops.naive_attention.bind(q, **cache.arguments)


def calls():
    yield problem()[1]


def main():
    (q, k, v), call = problem()
    o = call.run().outputs["o"]

    k, v = (x.repeat(HEADS // KV_HEADS, axis=2) for x in (k, v))
    for i, tokens in enumerate(CONTEXTS):
        weights = np.exp(np.einsum("hd,shd->hs", q[i, 0], k[i, :tokens]) * HDIM**-0.5)
        exact = np.einsum("hs,shd->hd", weights / weights.sum(1, keepdims=True), v[i, :tokens])
        np.testing.assert_allclose(o[i, 0], exact, atol=0.08)
        print(f"{tokens} tokens: fp8 costs an error of at most {abs(o[i, 0] - exact).max():.3f}")


if __name__ == "__main__":
    main()
