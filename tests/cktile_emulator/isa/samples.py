"""Operands that favour the corners, and comparison by bits."""

import numpy as np


def samples(dtype, shape, seed=0):
    """A mix of special values, everyday ones and random bits."""
    rng, dtype = np.random.default_rng(seed), np.dtype(dtype)
    size = int(np.prod(shape))
    anything = np.frombuffer(rng.bytes(size * dtype.itemsize), dtype)
    if dtype.kind == "f":
        limits = np.finfo(dtype)
        corners = [0, 0.5, 1, 1.5, 2.5, np.inf, np.nan, limits.max, limits.tiny]
        special = np.array([*corners, limits.smallest_subnormal], dtype)
        special, everyday = np.append(special, -special), rng.normal(0, 10, size).astype(dtype)
    else:
        limits = np.iinfo(dtype)
        special = np.array(
            [0, 1, 2, limits.min, limits.max, limits.max - 1, limits.max // 2], dtype
        )
        everyday = rng.integers(-70, 70, size).astype(dtype)
    kind = rng.choice(3, size, p=(0.25, 0.25, 0.5))
    return np.choose(kind, (rng.choice(special, size), everyday, anything)).reshape(shape)


def assert_same_bits(got, expected, what, operands=(), slack=0):
    """NaNs are one class. `slack` allows that many units in the last place."""
    bits, wanted = (x.view(f"u{x.itemsize}") for x in (got, expected))
    same = np.maximum(bits, wanted) - np.minimum(bits, wanted) <= slack
    if got.dtype.kind == "f":
        same |= np.isnan(got) & np.isnan(expected)
    for i in np.flatnonzero(~same)[:1]:
        raise AssertionError(
            f"{what}: {(~same).sum()} differ; {[x[i] for x in operands]} gave {got[i]!r} "
            f"({bits[i]:#x}), not {expected[i]!r} ({wanted[i]:#x})"
        )
