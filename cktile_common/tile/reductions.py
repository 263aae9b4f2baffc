"""Reductions in CK's order of operations: within a thread, then a wave, then the block."""

from __future__ import annotations

import functools
import inspect
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, overload

import numpy as np

from cktile_common import lang
from cktile_common.base.errors import KernelError
from cktile_common.hardware.dtypes import DTypeLike
from cktile_common.lang.elementwise import Operand
from cktile_common.layout.distribution import TileDistribution
from cktile_common.layout.encoding import Factor
from cktile_common.layout.encoding_algebra import as_dims
from cktile_common.tile.elementwise import apply_per_element
from cktile_common.tile.tile import Tile, as_tile, full, operand_value

Reducer = Callable[[Any, Any], Any]


@overload
def block_tile_reduce(
    tile: Tile,
    dims: Sequence[int],
    reduce_f: Reducer,
    init: Operand,
    *,
    dtype: DTypeLike | None = None,
) -> Tile: ...
@overload
def block_tile_reduce(acc: Tile, tile: Tile, dims: Sequence[int], reduce_f: Reducer) -> Tile: ...
def block_tile_reduce(*arguments: Any, **options: Any) -> Tile:
    """Fold each thread's own elements along `dims`, in span order.

    `(tile, dims, reduce_f, init)` starts from `init`, in `dtype` or else the tile's type.
    `(acc, tile, dims, reduce_f)` goes on from `acc`, in place. Threads are left with partial
    results, which `block_tile_reduce_sync` combines.
    """
    leading = [*arguments, *(options[name] for name in ("acc", "tile") if name in options)][:2]
    form: Callable[..., Tile] = _fold if sum(isinstance(x, Tile) for x in leading) == 2 else _start
    try:
        inspect.signature(form).bind(*arguments, **options)
    except TypeError as error:
        raise KernelError(
            "block_tile_reduce takes (tile, dims, reduce_f, init) or (acc, tile, dims, reduce_f): "
            f"{error}"
        ) from None
    return form(*arguments, **options)


def _start(
    tile: Tile, dims: Sequence[int], reduce_f: Reducer, init: Any, *, dtype: Any = None
) -> Tile:
    dtype = as_tile(tile).dtype if dtype is None else dtype
    return _fold(full(as_tile(tile).distribution.reduce(dims), init, dtype), tile, dims, reduce_f)


def _fold(acc: Tile, tile: Tile, dims: Sequence[int], reduce_f: Reducer) -> Tile:
    acc, source = as_tile(acc), as_tile(tile).distribution
    dims = as_dims(dims, source.get_num_of_dimension_x())
    reduced = source.reduce(dims)
    # One row per step of the fold, holding a source slot for each slot of the result.
    steps = np.moveaxis(source.span_slots, dims, range(len(dims)))
    steps = steps.reshape(-1, reduced.thread_buffer_size)[:, reduced.span_slots.ravel().argsort()]
    total = operand_value(acc, reduced, acc.dtype, "the accumulator of this reduction")
    value = acc.dtype(tile.value)
    for slots in steps.tolist():
        total = _combine(reduce_f, total, value[slots])
    return acc.assign(Tile(reduced, total))


def _combine(reduce_f: Reducer, total: lang.Value, other: lang.Value) -> lang.Value:
    combined: lang.Value = total.dtype(apply_per_element(reduce_f, total, other))
    return combined


def _replicas(distribution: TileDistribution, owner: str) -> Iterator[tuple[Factor, int, int]]:
    """Each R that the warp or the lane owns, in R order, with its length and its stride there."""
    encoding = distribution.encoding
    for p, factors in enumerate(encoding.ps):
        if encoding.p_name(p) == owner:
            lengths = [encoding.length_of(factor) for factor in factors]
            for factor in sorted(f for f in factors if f.major == 0):
                at = factors.index(factor)
                yield factor, lengths[at], math.prod(lengths[at + 1 :])


def _lane_distances(distribution: TileDistribution) -> list[list[int]]:
    """For each R of the lane: s, 2s, ..., up to half its extent."""
    distances = []
    for factor, length, stride in _replicas(distribution, "lane"):
        if length.bit_count() != 1:
            raise KernelError(
                f"cannot reduce across the lanes of {distribution.encoding.describe(factor)}: "
                "its length must be a power of two"
            )
        distances.append([stride << stage for stage in range(length.bit_length() - 1)])
    return distances


def _lanes_from_first_replica(distribution: TileDistribution) -> Any:
    rs = distribution.calculate_rs_index_from_ps_index()
    return sum(rs[factor.minor] * stride for factor, _, stride in _replicas(distribution, "lane"))


def block_tile_reduce_sync(acc: Tile, reduce_f: Reducer, with_broadcast: bool = True) -> Tile:
    """Combine the partial results within each wave, in place, farthest lanes first.

    Without the broadcast, only the first replica of each wave holds the result.
    """
    total = as_tile(acc).value
    distances = [d for each in _lane_distances(acc.distribution) for d in reversed(each)]
    for distance in distances:
        total = _combine(reduce_f, total, lang.warp_shuffle_down(total, distance))
    if with_broadcast and distances:
        total = lang.warp_shuffle_up(total, _lanes_from_first_replica(acc.distribution))
    acc.value = total
    return acc


def block_tile_reduce_xor_sync(acc: Tile, reduce_f: Reducer) -> Tile:
    """Combine the partial results within each wave, in place, by a butterfly: nearest first."""
    total, lane = as_tile(acc).value, lang.get_lane_id()
    for distances in _lane_distances(acc.distribution):
        for distance in distances:
            total = _combine(reduce_f, total, lang.warp_shuffle(total, lane ^ distance))
    acc.value = total
    return acc


def block_tile_reduce_cross_warp_sync(acc: Tile, reduce_f: Reducer, smem: Any = None) -> Tile:
    """Combine the waves' results through LDS, in place, in rising order: ((w0, w1), w2), w3.

    Reduce within the waves first. Every wave must call it. `smem` needs the tile's size for each
    wave that is combined, and is allocated if not given.
    """
    distribution = as_tile(acc).distribution
    rs = distribution.calculate_rs_index_from_ps_index()
    replica, replicas = 0, 1
    for factor, length, _ in sorted(_replicas(distribution, "warp"), key=lambda each: -each[2]):
        replica, replicas = replica * length + rs[factor.minor], replicas * length
    if replicas == 1:
        return acc
    lengths = distribution.get_lengths()
    size = math.prod(lengths)
    if smem is None:
        smem = lang.shared(acc.dtype, replicas * size, name="cross_warp_reduce")

    def flatten(index: Sequence[Any]) -> Any:
        return sum(x * math.prod(lengths[dim + 1 :]) for dim, x in enumerate(index))

    own = smem + flatten(distribution.calculate_index())
    offsets = [flatten(offset) for offset in distribution.slot_offsets.tolist()]
    with lang.if_(_lanes_from_first_replica(distribution) == 0):
        for slot, offset in enumerate(offsets):
            own[replica * size + offset] = acc.thread_buffer[slot]
    lang.block_sync_lds()
    parts = [lang.concat(*(own[r * size + offset] for offset in offsets)) for r in range(replicas)]
    lang.block_sync_lds()
    acc.value = functools.reduce(functools.partial(_combine, reduce_f), parts)
    return acc
