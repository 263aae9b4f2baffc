"""Tensors that a kernel reaches through a number: a table of `data_ptr()`s, as in grouped GEMM.

A launch may touch only what it is given. So each 64-bit integer that it is given is looked up among
the storages whose address somebody has asked for, as a conservative garbage collector would.
"""

from __future__ import annotations

import contextlib
import weakref
from collections.abc import Iterator
from typing import Any
from unittest import mock

import numpy as np
import torch
from numpy.typing import NDArray

_LOWEST_ADDRESS = 1 << 20


class KnownAddresses:
    def __init__(self) -> None:
        self._tensor_types: weakref.WeakKeyDictionary[torch.UntypedStorage, torch.dtype]
        self._tensor_types = weakref.WeakKeyDictionary()

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        real = torch.Tensor.data_ptr

        def data_ptr(tensor: torch.Tensor) -> int:
            with torch._C.DisableTorchFunction():
                address: int = real(tensor)
                if address and tensor.is_cpu:
                    self._tensor_types[tensor.untyped_storage()] = tensor.dtype
            return address

        with mock.patch.object(torch.Tensor, "data_ptr", data_ptr):
            yield

    def pointed_at(self, words: NDArray[Any]) -> Iterator[torch.Tensor]:
        """A flat tensor over each storage that one of these integers points into."""
        if not words.size or words.max() < _LOWEST_ADDRESS:
            return
        addresses = np.unique(words).astype(np.uint64)
        for storage, dtype in list(self._tensor_types.items()):
            start = storage.data_ptr()
            bounds = np.array([start, start + storage.nbytes()], np.uint64)
            first, end = addresses.searchsorted(bounds)
            if first < end:
                yield torch.empty(0, dtype=dtype, device="cpu").set_(storage)
