"""MFMA arithmetic in plain numpy, sharing no code with the emulator's.

Inside, the factors of every output lie along the last axis. Exact sums are integers that count
units of some power of two.
"""

from __future__ import annotations

from collections.abc import Callable
from fractions import Fraction
from typing import Any

import ml_dtypes
import numpy as np

from cktile_common.hardware.mfma import MfmaInstruction
from cktile_common.hardware.targets import WAVE_SIZE
from cktile_common.oracle.reference.exact import Array, fused_multiply_add, round_fraction

_NO_EXPONENT = -1000
_NAN = np.uint32(0xFFC00000).view(np.float32)


def _exponent(x: Array) -> Array:
    """The exponent field's value in x's own format, where zeros and subnormals have the least."""
    least = ml_dtypes.finfo(x.dtype).minexp
    wide = x.astype(np.float64)
    return np.where(wide == 0, least, np.maximum(np.frexp(wide)[1] - 1, least))


def _down(units: Array, places: Array) -> Array:
    """`units / 2**places`, rounded toward minus infinity."""
    return units >> np.clip(places, 0, 63)


def _non_finite(products: Array, c: Array) -> Array:
    """Zero where every term is finite, else the infinity or NaN that they add up to."""
    terms = np.concatenate((products, c[..., None]), axis=-1)
    return np.where(np.isfinite(terms), 0, terms).sum(axis=-1)


def _aligned_sum(products: Array, exponents: Array) -> tuple[Array, Array]:
    """The largest exponent E, and the sum of the products chopped to units of 2**(E - 24)."""
    largest = np.where(products == 0, _NO_EXPONENT, exponents).max(axis=-1)
    chopped = np.trunc(np.ldexp(products, 24 - largest[..., None]))
    return largest, chopped.astype(np.int64).sum(axis=-1)


def _aligned(a: Array, b: Array, c: Array, pairs: bool = False) -> Array:
    products = a.astype(np.float64) * b.astype(np.float64)
    products = np.where(np.abs(products) >= 2.0**128, products * np.inf, products)
    special = _non_finite(products, c)
    products = np.where(np.isfinite(products), products, 0)
    c = np.where(np.isfinite(c), c, np.float32(0))

    exponents = _exponent(a) + _exponent(b)
    if pairs:
        even_top, even = _aligned_sum(products[..., 0::2], exponents[..., 0::2])
        odd_top, odd = _aligned_sum(products[..., 1::2], exponents[..., 1::2])
        largest = np.maximum(even_top, odd_top)
        total = _down(even, largest - even_top) + _down(odd, largest - odd_top)
    else:
        largest, total = _aligned_sum(products, exponents)

    top = np.maximum(largest, _exponent(c))
    addend = np.floor(np.ldexp(c.astype(np.float64), 24 - top)).astype(np.int64)
    if pairs:
        addend = np.where(_exponent(c) < top - 25, 0, addend)
    total = _down(total << 8, top - largest) + (addend << 8)  # In units of 2**(top - 32).

    exact = np.ldexp(total.astype(np.float64), top - 32)
    leading = np.maximum(np.frexp(exact)[1] - 1, -126)
    kept = np.ldexp(np.floor(np.ldexp(exact, 31 - leading)), leading - 31)
    return np.where(special == 0, kept, special).astype(np.float32)


def _flushed_tree(a: Array, b: Array, c: Array) -> Array:
    def is_tiny(x: Array) -> Array:
        return np.abs(x.astype(np.float32)) < np.float32(ml_dtypes.finfo(x.dtype).smallest_normal)

    def flush(x: Array) -> Array:
        return np.where(is_tiny(x), np.copysign(np.float32(0), x), x)

    a, b = (np.where(is_tiny(x), np.float32(0), x.astype(np.float32)) for x in (a, b))
    terms = flush(a * b)
    while terms.shape[-1] > 1:
        terms = flush(terms[..., 0::2] + terms[..., 1::2])
    return flush(c + terms[..., 0])


def _exact_steps(a: Array, b: Array, c: Array) -> Array:
    products = a.astype(np.float64) * b.astype(np.float64)
    result = _non_finite(products, c).astype(np.float32)
    for index in zip(*np.nonzero(result == 0), strict=True):
        total = sum(map(Fraction, products[index].tolist()), Fraction(float(c[index])))
        result[index] = round_fraction(total, result.dtype)
    return result


def _integer(a: Array, b: Array, c: Array) -> Array:
    return c + (a.astype(np.int32) * b).sum(axis=-1, dtype=np.int32)


_STEPS: dict[str, Callable[[Array, Array, Array], Array]] = {
    "aligned": _aligned,
    "aligned_pairs": lambda a, b, c: _aligned(a, b, c, pairs=True),
    "flushed_tree": _flushed_tree,
    "exact_steps": _exact_steps,
    "fma": lambda a, b, c: fused_multiply_add(a[..., 0], b[..., 0], c),
    "integer": _integer,
}


@np.errstate(all="ignore")
def multiply_blocks(instruction: MfmaInstruction, a: Array, b: Array, c: Array) -> Array:
    """A @ B + C for stacks of (M, K), (K, N) and (M, N) blocks."""
    if instruction.is_xf32:
        a, b = ((x.view(np.uint32) & np.uint32(0xFFFFE000)).view(np.float32) for x in (a, b))
    if instruction.arithmetic == "flushed_tree":
        c = np.where(np.abs(c) < np.finfo(np.float32).smallest_normal, np.float32(0), c)
    rows, columns = a[:, :, None, :], b.swapaxes(1, 2)[:, None, :, :]
    for k in range(0, instruction.k, instruction.step):
        part = np.s_[..., k : k + instruction.step]
        c = _STEPS[instruction.arithmetic](rows[part], columns[part], c)
    return np.where(np.isnan(c), _NAN.astype(c.dtype), c) if instruction.c_dtype.is_float else c


def multiply_registers(
    instruction: MfmaInstruction, a: Array, b: Array, c: Array, cbsz: int, abid: int, blgp: int
) -> Array:
    """The instruction on one wave's registers, each given as [lane, element]."""
    lane = np.arange(WAVE_SIZE)
    if instruction.blgp == "negate":
        a, b, c = (-x if (blgp >> bit) & 1 else x for bit, x in enumerate((a, b, c)))
    elif blgp >= 4:
        b = b[16 * (blgp - 4) + lane % 16]
    else:
        b = b[(lane, lane % 32, 32 + lane % 32, (lane + 16) % WAVE_SIZE)[blgp]]

    def gather(registers: Array, operand: Any, *shape: int) -> Array:
        blocks = np.empty((instruction.blocks, *shape), registers.dtype)
        blocks[tuple(np.moveaxis(instruction.layout(operand), -1, 0))] = registers
        return blocks

    m, n, k = instruction.m, instruction.n, instruction.k
    block = np.arange(instruction.blocks)
    a_blocks = gather(a, "a", m, k)[block - block % (1 << cbsz) + abid]
    d = multiply_blocks(instruction, a_blocks, gather(b, "b", k, n), gather(c, "c", m, n))
    return d[tuple(np.moveaxis(instruction.layout("c"), -1, 0))]
