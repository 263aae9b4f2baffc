"""The host's pages behind allocations. They cost nothing until they are touched."""

from __future__ import annotations

import contextlib
import mmap
import os
import weakref
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cktile_common.runtime.arguments import reserve_pages
from cktile_emulator.native.records import round_up

_FIRST_SLAB_BYTES = 1 << 20
_LARGEST_SLAB_BYTES = 1 << 36
"""Allocations are cut from few, large mappings, since a process may have only so many."""


@dataclass(frozen=True)
class Piece:
    """Whole pages of zeros, which no other allocation ever gets."""

    slab: mmap.mmap
    start: int
    size: int
    file_offset: int

    def array(self) -> NDArray[np.uint8]:
        return np.frombuffer(self.slab, np.uint8, self.size, self.start)


class Backing:
    """With `shared`, the pages are those of `file`, which another process can map too."""

    def __init__(self, shared: bool) -> None:
        self.file = os.memfd_create("cktile-device") if shared else -1
        self._close = weakref.finalize(self, os.close, self.file) if shared else None
        self._slab: mmap.mmap | None = None
        self._slab_offset = self._slab_bytes = self._used = 0

    def _map(self, size: int) -> None:
        offset = self._slab_offset + self._slab_bytes
        if self.file < 0:
            self._slab = reserve_pages(size)
        else:
            os.ftruncate(self.file, offset + size)
            self._slab = mmap.mmap(self.file, size, offset=offset)
        self._slab_offset, self._slab_bytes, self._used = offset, size, 0

    def take(self, size: int) -> Piece:
        """Raises OSError if the process has no address space left."""
        size = round_up(max(size, 1), mmap.PAGESIZE)
        if self._used + size > self._slab_bytes:
            roomy = min(max(4 * self._slab_bytes, _FIRST_SLAB_BYTES), _LARGEST_SLAB_BYTES)
            try:
                self._map(max(size, roomy))
            except OSError:  # Under `ulimit -v` there may still be room for just this.
                self._map(size)
        assert self._slab is not None
        self._used += size
        start = self._used - size
        return Piece(self._slab, start, size, self._slab_offset + start)

    def release(self, piece: Piece) -> None:
        advice = mmap.MADV_DONTNEED if self.file < 0 else mmap.MADV_REMOVE
        with contextlib.suppress(OSError):  # The pages then go with their slab.
            piece.slab.madvise(advice, piece.start, piece.size)

    def close(self) -> None:
        self._slab, self._slab_bytes, self._used = None, 0, 0
        if self._close:
            self._close()
