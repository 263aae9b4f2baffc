"""Encodings made from other encodings: embed, reduce, slice and transpose."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from cktile_common.base.errors import KernelError
from cktile_common.layout.encoding import Factor, Ints, TileDistributionEncoding, static_ints


class EncodingSlice(NamedTuple):
    """A slice's own encoding, and the box that it fills in its parent's Y space."""

    encoding: TileDistributionEncoding
    y_origins: Ints
    y_lengths: Ints


def make_embed_tile_distribution_encoding(
    outer: TileDistributionEncoding, inner: TileDistributionEncoding
) -> TileDistributionEncoding:
    """Put a whole `inner` tile in the place of each element of `outer`."""
    if len(outer.hs_lengthss) != len(inner.hs_lengthss):
        raise KernelError(
            f"cannot embed a tile of lengths {inner.x_lengths} in one of {outer.x_lengths}: "
            "they must have as many dimensions"
        )

    def shifted(factors: Iterable[Factor]) -> tuple[Factor, ...]:
        return tuple(Factor(major, minor + len(outer.lengths[major])) for major, minor in factors)

    names = None
    if outer.names and inner.names:
        if set(itertools.chain(*outer.names)).isdisjoint(itertools.chain(*inner.names)):
            names = tuple(a + b for a, b in zip(outer.names, inner.names, strict=True))
    return TileDistributionEncoding.from_factors(
        [first + second for first, second in zip(outer.lengths, inner.lengths, strict=True)],
        outer.ps + tuple(map(shifted, inner.ps)),
        outer.ys + shifted(inner.ys),
        names,
    )


def as_dims(dims: int | Sequence[int], rank: int) -> Ints:
    """Distinct dimension numbers in rising order; negative ones count from the end."""
    given = static_ints(dims if isinstance(dims, Iterable) else (dims,), "the dimensions")
    found = sorted({dim % rank for dim in given if -rank <= dim < rank})
    if len(found) != len(given):
        raise KernelError(f"{given} are not distinct dimensions of a tile that has {rank}")
    return tuple(found)


def make_reduce_tile_distribution_encoding(
    encoding: TileDistributionEncoding, reduce_dims: int | Sequence[int]
) -> TileDistributionEncoding:
    """Drop some X dimensions. The threads that differed along them now hold replicas."""
    dropped = {dim + 1 for dim in as_dims(reduce_dims, len(encoding.hs_lengthss))}
    by_major = [[f for f in encoding.factors if f.major == m] for m in range(len(encoding.lengths))]
    threaded = set(itertools.chain(*encoding.ps))
    by_major[0] += [f for f in encoding.factors if f.major in dropped and f in threaded]
    kept = [factors for major, factors in enumerate(by_major) if major not in dropped]
    moved = {
        factor: Factor(major, minor)
        for major, factors in enumerate(kept)
        for minor, factor in enumerate(factors)
    }
    return TileDistributionEncoding.from_factors(
        [[encoding.length_of(factor) for factor in factors] for factors in kept],
        [[moved[factor] for factor in p] for p in encoding.ps],
        [moved[factor] for factor in encoding.ys if factor in moved],
        tuple(tuple(map(encoding.name_of, factors)) for factors in kept),
    )


def slice_distribution_from_x(
    encoding: TileDistributionEncoding, begins: Sequence[int], ends: Sequence[int]
) -> EncodingSlice:
    """Cut out `begins` to `ends` (-1 for the end) without moving data between threads."""
    begins, ends = static_ints(begins, "a slice's begins"), static_ints(ends, "a slice's ends")
    if not len(begins) == len(ends) == len(encoding.x_lengths):
        raise KernelError(
            f"a slice of a {encoding.x_lengths} tile needs a begin and an end per dimension, "
            f"not {begins} and {ends}"
        )
    cuts: dict[Factor, range] = {}
    for dim, (begin, end) in enumerate(zip(begins, ends, strict=True)):
        cuts |= _cut(encoding, dim, begin, encoding.x_lengths[dim] if end == -1 else end)
    hs_lengthss = tuple(
        tuple(len(cuts[Factor(dim + 1, minor)]) for minor in range(len(hs)))
        for dim, hs in enumerate(encoding.hs_lengthss)
    )
    sliced = replace(encoding, hs_lengthss=hs_lengthss)
    return EncodingSlice(sliced, tuple(cuts[y].start for y in encoding.ys), sliced.y_lengths)


def _cut(encoding: TileDistributionEncoding, dim: int, begin: int, end: int) -> dict[Factor, range]:
    """The digits of each factor that together make up begin..end of one dimension."""
    length = encoding.x_lengths[dim]
    problem = f"cannot slice {begin}:{end} from dimension {dim}"
    if not 0 <= begin < end <= length:
        raise KernelError(f"{problem}, whose length is {length}")
    cuts = {}
    for minor, size in enumerate(encoding.hs_lengthss[dim]):
        factor = Factor(dim + 1, minor)
        stride = encoding.stride_of(factor)
        first, last = begin // stride, (end - 1) // stride
        digits = range(first % size, first % size + min(size, last - first + 1))
        if len(digits) < size and factor not in encoding.ys:
            raise KernelError(
                f"{problem}: factor {encoding.describe(factor)} is in the way. It belongs to the "
                f"{encoding.owner_of(factor)}, so only some threads hold that part. Slice in "
                f"multiples of {stride * size}, or go through LDS"
            )
        if first != last and (begin % stride or end % stride):
            raise KernelError(
                f"{problem}: it spans several steps of factor {encoding.describe(factor)}, so it "
                f"must begin and end on multiples of {stride}"
            )
        cuts[factor] = digits
    return cuts


def transpose_encoding(
    encoding: TileDistributionEncoding, *, sort_registers: bool = False
) -> TileDistributionEncoding:
    """The same owners for the tile with its X dimensions reversed.

    Each element keeps its register too, unless `sort_registers` makes them row-major in the new Xs.
    """
    majors = [0, *range(len(encoding.hs_lengthss), 0, -1)]

    def flipped(factors: Iterable[Factor]) -> list[Factor]:
        return [Factor(majors[major], minor) for major, minor in factors]

    return TileDistributionEncoding.from_factors(
        [encoding.lengths[major] for major in majors],
        [flipped(p) for p in encoding.ps],
        sorted(flipped(encoding.ys)) if sort_registers else flipped(encoding.ys),
        encoding.names and tuple(encoding.names[major] for major in majors),
    )
