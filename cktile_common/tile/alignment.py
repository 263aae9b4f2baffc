"""Lining up the registers of two tiles, which works only if no element must change threads."""

from __future__ import annotations

import functools

import numpy as np

from cktile_common.base.errors import Error, KernelError
from cktile_common.layout.diff import diff
from cktile_common.layout.distribution import TileDistribution
from cktile_common.layout.encoding import Ints

_PICTURE_LINES = 14


@functools.lru_cache(maxsize=1024)
def matching_slots(source: TileDistribution, target: TileDistribution, axes: Ints) -> Ints | None:
    """For each slot of `target`, the slot of `source` that has its coordinates along `axes`.

    None if some thread does not hold that element in that slot.
    """
    if source.get_lengths() != tuple(target.get_lengths()[axis] for axis in axes):
        return None
    if source.num_lanes != target.num_lanes or source.num_warps not in (1, target.num_warps):
        return None
    if np.any(source.thread_offsets != target.thread_offsets[..., list(axes)]):
        return None
    slot_at = {tuple(offset): slot for slot, offset in enumerate(source.slot_offsets.tolist())}
    wanted = [tuple(offset) for offset in target.slot_offsets[:, list(axes)].tolist()]
    return tuple(map(slot_at.__getitem__, wanted)) if slot_at.keys() >= set(wanted) else None


def aligned_slots(source: TileDistribution, target: TileDistribution, role: str) -> Ints:
    """The slots of `source` in `target`'s order, or an error that shows both layouts."""
    slots = matching_slots(source, target, tuple(range(target.get_num_of_dimension_x())))
    if slots is not None:
        return slots
    if source.get_lengths() != target.get_lengths():
        raise KernelError(
            f"{role} must be a {target.get_lengths()} tile, not a {source.get_lengths()} one"
            + (
                ". Broadcast with t[:, None] or t[None, :]"
                if len(source.get_lengths()) == 1
                else ""
            )
        )
    raise KernelError(
        f"{role} has the wrong distribution: {diff(source, target)}\n"
        f"it has   {source.encoding}{_picture(source)}\n"
        f"it needs {target.encoding}{_picture(target)}"
    )


def broadcast_slots(
    source: TileDistribution, target: TileDistribution, axes: Ints, rank: int
) -> Ints:
    """The slot of `source` that each slot of `target` needs, if `source` lies along `axes`."""
    lengths = target.get_lengths()
    pattern = ", ".join(":" if axis in axes else "None" for axis in range(rank))
    problem = f"cannot broadcast a {source.get_lengths()} tile as [{pattern}] over a {lengths} one"
    if rank != len(lengths) or source.get_lengths() != tuple(lengths[axis] for axis in axes):
        raise KernelError(problem)
    slots = matching_slots(source, target, axes)
    if slots is None:
        added = tuple(axis for axis in range(rank) if axis not in axes)
        raise KernelError(
            f"{problem}: a thread does not hold the values that its elements need, and operators "
            f"move no data. Give the smaller tile the larger's distribution.reduce({added}):\n"
            f"it has   {source.encoding}\nit needs {target.reduce(added).encoding}"
        )
    return slots


def _picture(distribution: TileDistribution) -> str:
    """The top of its picture, which is enough to see the pattern."""
    try:
        lines = distribution.show().to_text().splitlines()
    except Error:
        return ""
    shown = lines[:_PICTURE_LINES] + ["..."] * (len(lines) > _PICTURE_LINES)
    return "".join(f"\n    {line}".rstrip(" ") for line in shown)
