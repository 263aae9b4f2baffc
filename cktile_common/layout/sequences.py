"""Cutting a row-major list of lengths into equal slices."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from cktile_common.base.errors import KernelError


class SequenceSlice(NamedTuple):
    """The lengths of one slice, the number of slices along each entry, and where the cut ends."""

    lengths: tuple[int, ...]
    counts: tuple[int, ...]
    split_index: int


def reverse_slice_sequence(
    seq: Sequence[int], size: int, mask: Sequence[int] | None = None
) -> SequenceSlice:
    """Take `size` elements from the right of `seq`. Entries whose `mask` is 0 stay whole."""
    return _slice(seq, size, mask, from_right=True)


def slice_sequence(
    seq: Sequence[int], size: int, mask: Sequence[int] | None = None
) -> SequenceSlice:
    """Take `size` elements from the left of `seq`. Entries whose `mask` is 0 stay whole."""
    return _slice(seq, size, mask, from_right=False)


def _slice(
    seq: Sequence[int], size: int, mask: Sequence[int] | None, *, from_right: bool
) -> SequenceSlice:
    seq = tuple(seq)
    mask = (1,) * len(seq) if mask is None else tuple(mask)
    if len(mask) != len(seq):
        raise KernelError(f"the mask {mask} needs one entry for each of the lengths {seq}")
    if size < 1 or any(length < 1 for length in seq):
        raise KernelError(f"cannot slice {size} from {seq}: size and lengths must be at least 1")
    order = range(len(seq))[::-1] if from_right else range(len(seq))
    kept, rest, split_index = list(seq), size, None
    for i in order:
        if mask[i]:
            kept[i] = math.gcd(seq[i], rest)
            rest //= kept[i]
            if split_index is None and rest == 1 and kept[i] != seq[i]:
                split_index = i
    if rest != 1:
        free = tuple(length for length, flag in zip(seq, mask, strict=True) if flag)
        raise KernelError(
            f"cannot slice {size} elements from the lengths {free}: a factor of {rest} is left over"
        )
    if split_index is None:
        split_index = order[-1] if order else 0
    counts = tuple(length // part for length, part in zip(seq, kept, strict=True))
    return SequenceSlice(tuple(kept), counts, split_index)
