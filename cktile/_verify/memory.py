"""Copies of a launch's arguments that keep their strides, aliasing and sparseness."""

from __future__ import annotations

import ctypes
import dataclasses
import mmap
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cktile_common.base.errors import InputError
from cktile_common.runtime.arguments import (
    Argument,
    DeviceArray,
    SparseBuffer,
    address_of,
    byte_bounds,
    host_allocations,
    reserve_pages,
)
from cktile_common.runtime.launch import Backend, Launch
from cktile_hip.runtime.device import DeviceBackend

ALIGNMENT = 256
"""A copy lies at the same address as its original, modulo this."""
BLANK = 0x5A
"""The byte that outputs start with in a crosscheck. It makes no zero and no NaN, as kernels do."""
_DENSE_PIECE, _SPARSE_PIECE = 1 << 20, 1 << 14
_PAGES_PER_READ = 1 << 20
Bytes = NDArray[np.uint8]
Piece = tuple[slice, ...]


def bits_of(array: NDArray[Any]) -> NDArray[Any]:
    return np.asarray(array).view(f"u{array.itemsize}")


def bytes_at(start: int, nbytes: int) -> Bytes:
    """Host memory, which the caller keeps alive."""
    return np.asarray((ctypes.c_uint8 * nbytes).from_address(start))


def allocate(nbytes: int, lead: int, sparse: bool) -> Bytes:
    """Zeros that start `lead` bytes past an aligned address."""
    try:
        pages = reserve_pages(lead + nbytes)
    except (OSError, OverflowError) as error:
        raise InputError(f"cannot reserve {nbytes} bytes for a copy: {error}") from None
    return (SparseBuffer if sparse else np.ndarray)((nbytes,), np.uint8, pages, lead)


def view_in(memory: Bytes, offset: int, shape: Any, strides: Any, dtype: Any) -> NDArray[Any]:
    return type(memory)(shape, dtype, memory, offset, strides)


def _pages_in_use(low: int, high: int) -> NDArray[np.int64] | None:
    """Pages that are in memory or in swap, by number. None if the system does not say."""
    first, stop, found = low // mmap.PAGESIZE, -(-high // mmap.PAGESIZE), []
    try:
        with open("/proc/self/pagemap", "rb", buffering=0) as table:

            def in_use(start: int, count: int) -> NDArray[np.int64]:
                table.seek(8 * start)
                entries = np.frombuffer(table.read(8 * count), np.uint64, count)
                return start + np.flatnonzero(entries >> np.uint64(62))

            witness = np.ones(1)
            if not len(in_use(address_of(witness) // mmap.PAGESIZE, 1)):
                return None
            for start in range(first, stop, _PAGES_PER_READ):
                found.append(in_use(start, min(_PAGES_PER_READ, stop - start)))
    except (OSError, ValueError):
        return None
    return np.concatenate(found)


def pieces(*arrays: NDArray[Any]) -> Iterator[Piece]:
    """Small parts of arrays of one shape, leaving out those where all are untouched zeros."""
    first = arrays[0]
    if not first.size:
        return
    used = [
        _pages_in_use(*byte_bounds(array)) if isinstance(array, SparseBuffer) else None
        for array in arrays
    ]
    is_sparse = all(pages is not None for pages in used)

    def is_touched(array: NDArray[Any], pages: Any) -> bool:
        low, high = byte_bounds(array)
        start, stop = np.searchsorted(pages, (low // mmap.PAGESIZE, -(-high // mmap.PAGESIZE)))
        return bool(start < stop)

    # An axis along which every array repeats one element is looked at once.
    lengths = (n if any(a.strides[d] for a in arrays) else 1 for d, n in enumerate(first.shape))
    pending: list[Any] = [(*(slice(0, length) for length in lengths), ...)]
    while pending:
        part = first[piece := pending.pop()]
        if is_sparse and not any(map(is_touched, (array[piece] for array in arrays), used)):
            continue
        if part.size <= (_SPARSE_PIECE if is_sparse else _DENSE_PIECE):
            yield piece
            continue
        axis = max(range(part.ndim), key=lambda d: (part.shape[d] > 1, abs(part.strides[d])))
        start, stop = piece[axis].start, piece[axis].stop
        for half in (slice((start + stop) // 2, stop), slice(start, (start + stop) // 2)):
            pending.append((*piece[:axis], half, *piece[axis + 1 :]))


def assign(destination: NDArray[Any], source: NDArray[Any]) -> None:
    """Copy the bits, without touching a page where nothing changes."""
    for piece in pieces(destination, source):
        old, new = bits_of(destination[piece]), bits_of(source[piece])
        np.copyto(old, new, where=old != new)


def copy_of(launch: Launch) -> Launch:
    """The launch on arrays of its own. Bytes between an array's elements become zeros."""
    copies: list[Any] = list(launch.arguments)
    for group in host_allocations(launch.arguments):
        sparse = any(isinstance(copies[index], SparseBuffer) for index in group.members)
        memory = allocate(group.nbytes, group.start % ALIGNMENT, sparse)
        for index in group.members:
            array = copies[index]
            offset = address_of(array) - group.start
            copies[index] = view_in(memory, offset, array.shape, array.strides, array.dtype)
            assign(copies[index], array)
    return dataclasses.replace(launch, arguments=tuple(copies))


def on_host(launch: Launch, backends: Sequence[Backend]) -> Launch:
    """The launch with its device arrays fetched, through the backend of their device."""
    arguments: list[Argument] = list(launch.arguments)
    remote = {i: a for i, a in enumerate(arguments) if isinstance(a, DeviceArray)}
    while remote:
        index, array = min(remote.items(), key=lambda item: byte_bounds(item[1]))
        place, (low, high), members = (array.platform, array.device), byte_bounds(array), {}
        for other, candidate in sorted(remote.items(), key=lambda item: byte_bounds(item[1])):
            start, end = byte_bounds(candidate)
            if other == index or ((candidate.platform, candidate.device) == place and start < high):
                members[other], high = remote.pop(other), max(high, end)
        devices = (each for each in backends if isinstance(each, DeviceBackend))
        owner = next((each for each in devices if (each.platform, each.index) == place), None)
        if owner is None:
            raise InputError(
                f"{launch.kernel.parameters[index].name} is on {place[0]} device {place[1]}, which "
                "is none of these backends. Pass a host array"
            )
        memory = allocate(high - low, low % ALIGNMENT, sparse=False)
        if high > low:
            with owner.driver.current():
                owner.driver.download(memory, low)
        for other, each in members.items():
            offset = each.address - low
            arguments[other] = view_in(memory, offset, each.shape, each.strides, each.dtype)
    return dataclasses.replace(launch, arguments=tuple(arguments))
