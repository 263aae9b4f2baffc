"""What is known of torch's storages, and their memory as numpy sees it.

Every tensor really lies in the host's memory. Notes hang on its storage, so views share them.
"""

from __future__ import annotations

import functools
from typing import Any

import ml_dtypes
import numpy as np
import torch
from numpy.typing import NDArray

from cktile_common.runtime.unwritten import fill_unwritten

MOST_BYTES_MARKED_UNWRITTEN = 1 << 28
"""Marking touches every page, and a larger `torch.empty` is often never touched at all."""


class _HostMemory:
    def __init__(self, storage: torch.UntypedStorage) -> None:
        self.storage = storage
        self.__array_interface__ = {
            "version": 3,
            "typestr": "|u1",
            "shape": (storage.nbytes(),),
            "data": (storage.data_ptr(), False),
        }


def bytes_of(storage: torch.UntypedStorage) -> NDArray[np.uint8]:
    """Unlike `Tensor.numpy`, this leaves the storage resizable."""
    return np.asarray(_HostMemory(storage)) if storage.nbytes() else np.zeros(0, np.uint8)


@functools.cache
def _numpy_type(dtype: torch.dtype) -> np.dtype[Any]:
    name = str(dtype).removeprefix("torch.")
    known = getattr(ml_dtypes, name, None) or getattr(np, name, None)
    return np.dtype(known or f"u{dtype.itemsize}")


def view_of(tensor: torch.Tensor, whole: NDArray[np.uint8]) -> NDArray[Any]:
    """The tensor's elements among the bytes of its storage."""
    dtype = _numpy_type(tensor.dtype)
    if not tensor.numel():
        return np.zeros(tuple(tensor.shape), dtype)
    strides = [stride * dtype.itemsize for stride in tensor.stride()]
    return np.ndarray(tensor.shape, dtype, whole, tensor.storage_offset() * dtype.itemsize, strides)


def storage_of(tensor: torch.Tensor) -> torch.UntypedStorage | None:
    """None for a tensor that has no plain memory on the host: sparse, meta, or under `vmap`."""
    with torch._C.DisableTorchFunction():
        try:
            storage = tensor.untyped_storage()
        except RuntimeError:
            return None
    return storage if storage.device.type == "cpu" else None


def place(storage: torch.UntypedStorage, *, on_gpu: bool) -> None:
    storage._cktile_on_gpu = on_gpu


def is_on_gpu(storage: torch.UntypedStorage | None, *, if_unknown: bool = False) -> bool:
    return storage is not None and getattr(storage, "_cktile_on_gpu", if_unknown)


def mark_unwritten(storage: torch.UntypedStorage, dtype: torch.dtype) -> None:
    if storage.nbytes() <= MOST_BYTES_MARKED_UNWRITTEN:
        fill_unwritten(bytes_of(storage).view(_numpy_type(dtype)))
        storage._cktile_began_unwritten = True


def began_unwritten(storage: torch.UntypedStorage) -> bool:
    return hasattr(storage, "_cktile_began_unwritten")
