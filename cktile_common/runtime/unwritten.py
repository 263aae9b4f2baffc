"""Host arrays that start unwritten.

The host's writes cannot be seen. So such an array is filled with a pattern that no program has
reason to store, and an element counts as unwritten for as long as it holds it.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cktile_common.base.errors import InputError
from cktile_common.hardware.dtypes import as_dtype
from cktile_common.runtime.arguments import address_of, as_shape

_WORD_BYTES = 8
_NANS = 0xFFFB_FFFD_FFFA_FFF9
"""Quiet NaNs, whether read as fp16, bf16, fp32 or fp64."""
_NOISE = 0x9BD3_A7C5_8EB6_D1A9


class Filling(NamedTuple):
    pattern: int
    """What each aligned 8 bytes hold."""
    grain: int
    """How many bytes must match. Narrow integers would match by chance, so they go in groups."""


@functools.cache
def filling_for(dtype: np.dtype[Any]) -> Filling:
    if dtype.itemsize in (2, 4, 8) and (dtype.kind == "f" or dtype.name == "bfloat16"):
        return Filling(_NANS, dtype.itemsize)
    return Filling(_NOISE, 4 if dtype.itemsize == 4 else _WORD_BYTES)


def fill_unwritten(array: NDArray[Any]) -> None:
    """Put the pattern of its type in a contiguous array."""
    data, pattern = array.reshape(-1, order="A").view(np.uint8), filling_for(array.dtype).pattern
    word = np.frombuffer(pattern.to_bytes(_WORD_BYTES, "little"), np.uint8)
    word = np.roll(word, -(address_of(array) % _WORD_BYTES))
    whole = data.size - data.size % _WORD_BYTES
    data[:whole].view(np.uint64)[:] = word.view(np.uint64)
    data[whole:] = word[: data.size - whole]


class _UnwrittenMemory:
    """The `base` of an array from `empty`, by which its views are known too."""

    def __init__(self, storage: NDArray[Any]) -> None:
        self.filling, self._bytes = filling_for(storage.dtype), storage.view(np.uint8)
        self.__array_interface__ = self._bytes.__array_interface__


def filling_of(array: NDArray[Any]) -> Filling | None:
    """Of an array from `empty`, or a view of one."""
    owner: Any = array.base
    while owner is not None and not isinstance(owner, _UnwrittenMemory):
        owner = getattr(owner, "base", None)
    if owner is None:
        return None
    own = filling_for(array.dtype)
    # Seen as another type, the pattern may be an ordinary value.
    grain = own.grain if own.pattern == owner.filling.pattern else _WORD_BYTES
    return Filling(owner.filling.pattern, grain)


def empty(shape: int | Sequence[int], dtype: Any) -> NDArray[Any]:
    """A numpy array whose elements count as unwritten until a kernel or the host writes them.

    The emulators report `uninitialized` when such an element reaches a store, an address or a
    branch. Floats start as NaNs.
    """
    lengths, element = as_shape(shape, "an empty array"), as_dtype(dtype).dtype
    try:
        storage = np.empty(math.prod(lengths), element)
    except (MemoryError, ValueError) as error:
        raise InputError(f"cannot make an array of shape {lengths}: {error}") from None
    fill_unwritten(storage)
    return np.asarray(_UnwrittenMemory(storage)).view(element).reshape(lengths)
