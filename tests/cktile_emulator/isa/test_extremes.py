"""Chains of min and max, which compilers merge into instructions with other rules for NaNs."""

import itertools

import numpy as np
import pytest

import cktile as ck

SIGNALLING, QUIET = 0x7F800001, 0xFFC00000
PATTERNS = [SIGNALLING, QUIET, *np.float32([-3, 0.5, 7, np.inf]).view(np.uint32)]
CHAINS = [
    lambda low, high, a, b, c: high(high(a, 0.25), b),
    lambda low, high, a, b, c: low(low(a, 0.25), b),
    lambda low, high, a, b, c: high(high(a, b), c),
    lambda low, high, a, b, c: low(a, low(b, c)),
    lambda low, high, a, b, c: low(high(a, 0.25), 2.0),
    lambda low, high, a, b, c: high(low(c, 1.0), 0.0),
    lambda low, high, a, b, c: high(low(a, b), low(high(a, b), c)),
]


@ck.kernel(block_size=len(PATTERNS) ** 3)
def chains(x: ck.Tensor, out: ck.Tensor):
    t = ck.get_thread_id()
    for index, chain in enumerate(CHAINS):
        # Each chain loads its own operands, so that nothing else keeps the compiler from merging.
        out[index, t] = chain(ck.min, ck.max, x[t, 0], x[t, 1], x[t, 2])


@pytest.mark.parametrize("target", ["gfx90a", "gfx942", "gfx950"])
def test_any_nan_loses_to_a_number(target):
    bits = np.array(list(itertools.product(PATTERNS, repeat=3)), np.uint32)
    out = np.zeros((len(CHAINS), len(bits)), np.float32)
    chains.launch(bits.view(np.float32), out, on=ck.CompiledEmulator(target))
    quieted = np.where(bits == SIGNALLING, np.uint32(QUIET), bits).view(np.float32)
    np.testing.assert_array_equal(out, [chain(np.fmin, np.fmax, *quieted.T) for chain in CHAINS])
