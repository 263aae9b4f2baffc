"""From the Python arguments of a Triton launch to the kernel's own, and the memory they reach."""

from __future__ import annotations

import operator
import struct
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from triton.runtime.jit import TensorWrapper

from cktile._programs.triton import storages
from cktile._programs.triton.addresses import KnownAddresses
from cktile_common.base.errors import InputError, KernelError
from cktile_common.code_object import KernelCode
from cktile_common.runtime.arguments import address_of, byte_bounds
from cktile_emulator.device.bindings import Binding, gaps_of

Kind = str | tuple[Any, ...]
"""A type in Triton's signature, such as "*fp16" or "i32", or a tuple of them."""

_FLOAT_TYPES = {"fp16": "<f2", "fp32": "<f4", "f32": "<f4", "fp64": "<f8"}
_WORDS = (np.dtype(np.int64), np.dtype(np.uint64))


class Parameter(NamedTuple):
    """One of the compiled kernel's own: a pointer or a number."""

    name: str
    kind: str
    value: Any


def _descriptor_parts(name: str, descriptor: Any) -> Iterator[Parameter]:
    """These GPUs have no descriptors, so Triton passes the parts, and then the shape again."""
    yield Parameter(name, "*", descriptor.base)
    yield from (Parameter(name, "i64", n) for n in (*descriptor.shape, *descriptor.strides))
    yield Parameter(name, "i1", descriptor.padding == "nan")
    if hasattr(descriptor, "round_f32_to_tf32"):  # From Triton 3.7.
        yield Parameter(name, "i1", descriptor.round_f32_to_tf32)
    yield from (Parameter(name, "i32", length) for length in descriptor.shape)
    yield from (Parameter(name, "i64", stride) for stride in descriptor.strides)


def flatten(name: str, kind: Kind, value: Any) -> Iterator[Parameter]:
    if isinstance(kind, tuple):
        labels = [f".{field}" for field in getattr(value, "_fields", ())]
        labels = labels or [f"[{index}]" for index in range(len(kind))]
        for label, part_kind, part in zip(labels, kind, value, strict=True):
            yield from flatten(name + label, part_kind, part)
    elif kind.startswith("tensordesc"):
        yield from _descriptor_parts(name, value)
    elif kind != "constexpr":
        yield Parameter(name, kind, value)


def _number_bytes(kind: str, value: Any, size: int) -> bytes:
    if kind == "bf16":  # Triton's launcher truncates.
        return _number_bytes("fp32", value, 4)[2:]
    if kind in _FLOAT_TYPES:
        with np.errstate(over="ignore"):
            return np.array(float(value), _FLOAT_TYPES[kind]).tobytes()
    return (operator.index(value) % (1 << (8 * size))).to_bytes(size, "little")


def _interleaves(view: NDArray[Any]) -> bool:
    """Whether the emulator cannot tell its elements from the gaps between them."""
    try:
        gaps_of(Binding("", view))
    except KernelError:
        return True
    return False


class Arguments:
    """`arrays` and `pack` are as `Device.launch` takes them."""

    def __init__(
        self, kernel: KernelCode, parameters: Sequence[Parameter], known: KnownAddresses
    ) -> None:
        self.arrays: list[Binding] = []
        self.wholes: dict[torch.UntypedStorage, NDArray[np.uint8]] = {}
        """The bytes of each storage that the launch can reach."""
        self.has_addresses = False
        """Whether some number that it is given is the address of a tensor."""
        self._known = known
        self._data = bytearray(kernel.argument_bytes)
        self._pointers: list[tuple[int, int]] = []
        integers = []
        with torch._C.DisableTorchFunction():
            for slot, (name, kind, value) in zip(
                kernel.explicit_arguments, parameters, strict=True
            ):
                if kind.startswith("*"):
                    value = self._point(name, value, slot.offset)
                    if not value:
                        continue
                data = _number_bytes(kind, value, slot.size)
                self._data[slot.offset : slot.offset + len(data)] = data
                if slot.size == 8 and kind not in _FLOAT_TYPES:
                    integers.append((name, np.frombuffer(data, np.uint64)))
            self._follow(integers + [(item.name, item.array) for item in self.arrays])

    def _point(self, name: str, value: Any, offset: int) -> int:
        """Gives the address, unless `pack` is to fill it in."""
        while isinstance(value, TensorWrapper):
            value = value.base
        if isinstance(value, torch.Tensor):
            self._pointers.append((offset, len(self.arrays)))
            self._bind(name, value)
            return 0
        if value is None or isinstance(value, int):
            return value or 0
        if not hasattr(value, "data_ptr"):
            raise TypeError(f"{name} is a pointer, and a {type(value).__name__} has no data_ptr()")
        return int(value.data_ptr())

    def _bind(self, name: str, tensor: torch.Tensor) -> None:
        if not tensor.is_cpu:
            raise InputError(
                f"{name} is on the device {tensor.device}, which the emulator cannot reach. Make "
                "it after cktile.triton.install(), or pass a copy on the CPU"
            )
        storage = tensor.untyped_storage()
        if storage not in self.wholes:
            self.wholes[storage] = storages.bytes_of(storage)
        whole = self.wholes[storage]
        view = storages.view_of(tensor, whole)
        if view.size and not view.flags.forc and _interleaves(view):
            start, end = (bound - address_of(whole) for bound in byte_bounds(view))
            view = whole[start:end].view(view.dtype)
        fills = view.flags.forc and view.nbytes == whole.nbytes
        self.arrays.append(
            Binding(
                name,
                view,
                within=None if fills or not view.size else whole,
                may_be_unwritten=storages.began_unwritten(storage),
            )
        )

    def _follow(self, sources: list[tuple[str, NDArray[Any]]]) -> None:
        """Bind what these arrays point at, and what that points at in turn."""
        while sources:
            name, array = sources.pop()
            for tensor in self._known.pointed_at(array) if array.dtype in _WORDS else ():
                self.has_addresses = True
                if tensor.untyped_storage() not in self.wholes:
                    self._bind(f"(*{name})", tensor)
                    sources.append((self.arrays[-1].name, self.arrays[-1].array))

    def pack(self, address: Callable[[int], int]) -> bytes:
        for offset, index in self._pointers:
            struct.pack_into("<Q", self._data, offset, address(index))
        return bytes(self._data)
