"""The few calls that a GPU's driver must offer, for `DeviceBackend` to do the rest."""

from __future__ import annotations

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cktile_common.base.errors import BackendError
from cktile_common.runtime.launch import Grid

Bytes = NDArray[np.uint8]
"""Contiguous host memory."""


@contextlib.contextmanager
def released_by(release: Callable[..., object], *arguments: Any) -> Iterator[None]:
    """Release on the way out. After a failure most calls fail, so the first error is kept."""
    try:
        yield
    except BaseException:
        with contextlib.suppress(BackendError):
            release(*arguments)
        raise
    release(*arguments)


class Driver(ABC):
    """One device. Every method checks its status, and raises a BackendError."""

    @abstractmethod
    def current(self) -> AbstractContextManager[None]:
        """Makes the device this thread's own for a while. All other calls are made inside."""

    @abstractmethod
    def allocate(self, nbytes: int) -> AbstractContextManager[int]:
        """The address of fresh memory, aligned to 256 bytes."""

    @abstractmethod
    def load(self, image: bytes, symbol: str) -> AbstractContextManager[Any]:
        """The kernel of this name in a compiled image."""

    @abstractmethod
    def upload(self, address: int, source: Bytes) -> None: ...

    @abstractmethod
    def download(self, destination: Bytes, address: int) -> None: ...

    @abstractmethod
    def enqueue(
        self, function: Any, grid: Grid, threads: int, arguments: bytes, stream: int
    ) -> None:
        """Put the kernel on the stream of this handle, and wait for nothing."""

    @abstractmethod
    def launch(self, function: Any, grid: Grid, threads: int, arguments: bytes) -> float:
        """Wait for the device's earlier work, run the kernel, and return its milliseconds."""
