"""Walking over the elements that one thread holds. It all happens while tracing."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

from cktile_common.base.errors import KernelError
from cktile_common.layout.distribution import TileDistribution
from cktile_common.layout.encoding import Ints, static_ints
from cktile_common.layout.sequences import slice_sequence


class DistributedIndex(tuple[int, ...]):
    """A place in the span of one X dimension: a digit for each of its Y-owned factors."""

    __slots__ = ()


def _visit(calls: list[tuple[Any, ...]], f: Callable[..., Any] | None) -> list[Any]:
    if f is None:
        return [call[0] if len(call) == 1 else call for call in calls]
    return [f(*call) for call in calls]


def _groups(span: Ints, group: Ints) -> list[tuple[DistributedIndex, ...]]:
    """The span cut into boxes of lengths `group`; boxes and their members are row-major."""
    corners = itertools.product(*(range(0, n, step) for n, step in zip(span, group, strict=True)))
    boxes = (zip(corner, group, strict=True) for corner in corners)
    return [
        tuple(map(DistributedIndex, itertools.product(*(range(at, at + n) for at, n in box))))
        for box in boxes
    ]


def sweep_tile_span(span: Sequence[int], f: Callable[..., Any] | None = None) -> list[Any]:
    """Call `f(index)` for each place in one of `get_distributed_spans()`, or list the places."""
    span = static_ints(span, "a span")
    return _visit(list(_groups(span, (1,) * len(span))), f)


def sweep_tile(
    tile: Any, f: Callable[..., Any] | None = None, unpacks: Sequence[int] | None = None
) -> list[Any]:
    """Call `f(index)` for each element that a thread holds of a tile or distribution.

    X0 is outermost, and `tile[index]` is the element. With `unpacks`, a call gets that many places
    of each dimension, as their product in row-major order. Without `f`, lists the calls' arguments.
    """
    spans = distribution_of(tile).get_distributed_spans()
    counts = (1,) * len(spans) if unpacks is None else static_ints(unpacks, "unpacks")
    sizes = tuple(map(math.prod, spans))
    if len(counts) != len(sizes) or any(n < 1 or s % n for s, n in zip(sizes, counts, strict=True)):
        raise KernelError(
            f"unpacks {counts} must divide {sizes}, the elements that a thread holds along each "
            "dimension"
        )
    groups = [
        _groups(span, slice_sequence(span, size // count).counts)
        for span, size, count in zip(spans, sizes, counts, strict=True)
    ]
    return _visit([tuple(itertools.product(*chosen)) for chosen in itertools.product(*groups)], f)


def distribution_of(tile: Any) -> TileDistribution:
    """A distribution, or that of a tile."""
    found = getattr(tile, "distribution", tile)
    if not isinstance(found, TileDistribution):
        raise KernelError(
            f"expected a tile or a distribution from make_static_tile_distribution, not {tile!r}"
        )
    return found


def ys_of(distribution: TileDistribution, index: Sequence[Sequence[int]]) -> Ints:
    """The Y index of one element of a sweep."""
    spans = distribution.get_distributed_spans()
    fits = len(index) == len(spans) and all(
        isinstance(place, Sequence)
        and len(place) == len(span)
        and all(0 <= i < n for i, n in zip(place, span, strict=True))
        for place, span in zip(index, spans, strict=True)
    )
    if not fits:
        raise KernelError(
            f"{tuple(index)} is no place in the spans {spans}; was it swept from another tile?"
        )
    digits = zip(
        itertools.chain(*distribution.encoding.span_ys), itertools.chain(*index), strict=True
    )
    return tuple(digit for _, digit in sorted(digits))


def get_x_indices_from_distributed_indices(
    tile: Any, index: Sequence[Sequence[int]]
) -> tuple[Any, ...]:
    """The tile coordinate that the running thread holds at one index of a sweep."""
    distribution = distribution_of(tile)
    offsets = distribution.slot_offsets[distribution.slots[ys_of(distribution, index)]].tolist()
    return tuple(x + step for x, step in zip(distribution.calculate_index(), offsets, strict=True))
