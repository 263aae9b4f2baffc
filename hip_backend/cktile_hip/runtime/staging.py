"""Puts a launch's arrays on a device, and brings back those that it wrote."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cktile_common.hardware.targets import ALLOCATION_ALIGNMENT
from cktile_common.runtime.arguments import (
    Argument,
    DeviceArray,
    SparseBuffer,
    address_of,
    byte_bounds,
    host_allocations,
)
from cktile_hip.runtime.driver import Bytes, Driver

_SPARSE_CHUNK_BYTES = 1 << 24


def _host_bytes(start: int, end: int) -> Bytes:
    return np.asarray((ctypes.c_uint8 * (end - start)).from_address(start))


class Staging:
    """Device copies of the host arrays, which last as long as `stack`.

    Arrays that overlap share one copy, with the gaps between their elements, so strides and
    aliasing mean on the device what they do on the host. Device arrays are used where they lie.
    """

    def __init__(self, arguments: Sequence[Argument], driver: Driver, stack: ExitStack) -> None:
        self._arguments = arguments
        self._driver = driver
        self._shifts: dict[int, int] = {}
        for group in host_allocations(arguments):
            lead = group.start % ALLOCATION_ALIGNMENT
            start = stack.enter_context(driver.allocate(max(lead + group.nbytes, 1))) + lead
            self._shifts.update(dict.fromkeys(group.members, start - group.start))
            if group.nbytes:
                driver.upload(start, _host_bytes(group.start, group.end))

    def address(self, index: int) -> int:
        """Where element (0, ..., 0) of this argument lies on the device."""
        array = self._arguments[index]
        assert isinstance(array, np.ndarray | DeviceArray)
        return address_of(array) + self._shifts.get(index, 0)

    def copy_back(self, index: int) -> None:
        """Update the argument's own elements, and no byte between them."""
        array = self._arguments[index]
        if not isinstance(array, np.ndarray) or not array.size:
            return
        low, high = byte_bounds(array)
        on_device = low + self._shifts[index]
        if not (array.flags.c_contiguous or array.flags.f_contiguous):
            self._copy_strided(array, self.fetch(on_device, high - low), address_of(array) - low)
        elif isinstance(array, SparseBuffer):
            self._copy_changes(_host_bytes(low, high), on_device)
        else:
            self._driver.download(_host_bytes(low, high), on_device)

    def fetch(self, address: int, nbytes: int) -> Bytes:
        fetched = np.empty(nbytes, np.uint8)
        self._driver.download(fetched, address)
        return fetched

    @staticmethod
    def _copy_strided(array: NDArray[Any], fetched: Bytes, offset: int) -> None:
        bits = np.dtype((np.void, array.itemsize))
        array.view(bits)[...] = np.ndarray(array.shape, bits, fetched, offset, array.strides)

    def _copy_changes(self, destination: Bytes, address: int) -> None:
        """A write of an unchanged zero would make the operating system supply its page."""
        for start in range(0, len(destination), _SPARSE_CHUNK_BYTES):
            old = destination[start : start + _SPARSE_CHUNK_BYTES]
            new = self.fetch(address + start, len(old))
            np.copyto(old, new, where=old != new)
