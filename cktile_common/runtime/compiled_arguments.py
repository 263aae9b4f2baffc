"""Lays out Python values as the arguments of a kernel that anyone compiled."""

from __future__ import annotations

import ctypes
import dataclasses
import struct
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cktile_common.base.errors import KernelError
from cktile_common.code_object.metadata import KernelArgument
from cktile_common.code_object.reader import KernelCode
from cktile_common.runtime.arguments import DeviceArray, address_of, as_array, byte_bounds

_POINTER = struct.Struct("<Q")
_CTYPES = (ctypes.Structure, ctypes.Union, ctypes.Array, ctypes._SimpleCData, ctypes._Pointer)
_MAX_NESTING = 32


def relocate(data: bytes, arrays: Sequence[NDArray[Any]], address: Callable[[int], int]) -> bytes:
    """Each aligned host address into `arrays[i]` becomes one relative to `address(i)`."""
    bounds, result = [byte_bounds(array) for array in arrays], bytearray(data)
    for place in range(0, len(data) - _POINTER.size + 1, _POINTER.size):
        (word,) = _POINTER.unpack_from(data, place)
        # One past the end counts too, unless another array starts there.
        owners = [(word == end, i) for i, (start, end) in enumerate(bounds) if start <= word <= end]
        if owners:
            index = min(owners)[1]
            _POINTER.pack_into(result, place, address(index) + word - address_of(arrays[index]))
    return bytes(result)


@dataclass
class _Layout:
    """Bytes, with the places of the pointers among them."""

    data: bytes
    alignment: int
    pointers: dict[int, int] = field(default_factory=dict)
    """From an offset to the number of an array."""

    def put(self, offset: int, part: _Layout) -> None:
        self.data = (
            self.data[:offset].ljust(offset, b"\0")
            + part.data
            + self.data[offset + len(part.data) :]
        )
        self.pointers |= {offset + place: index for place, index in part.pointers.items()}


class PackedArguments:
    """Arrays become pointers, and tuples, dicts and dataclasses become C structs."""

    def __init__(
        self, kernel: KernelCode, values: Sequence[Any], arrays: Iterable[Any] = ()
    ) -> None:
        wanted = kernel.explicit_arguments
        if len(values) != len(wanted):
            kinds = (
                "pointer" if item.kind == "global_buffer" else f"{item.size} bytes"
                for item in wanted
            )
            raise KernelError(
                f"{kernel.name} takes {len(wanted)} arguments ({', '.join(kinds)}), not "
                f"{len(values)}. A null pointer is None"
            )
        self.arrays: list[NDArray[Any]] = []
        self.names: list[str] = []
        self._indices: dict[int, int] = {}
        self._tables: dict[int, _Layout] = {}
        self._layout = _Layout(bytes(kernel.argument_bytes), 1)
        for number, (argument, value) in enumerate(zip(wanted, values, strict=True)):
            name = argument.name or f"arg{number}"
            part = self._number(value, argument, name) or self._lay_out(value, name, 0)
            if len(part.data) != argument.size:
                raise KernelError(
                    f"{name} of {kernel.name} has {argument.size} bytes, but this "
                    f"{type(value).__name__} makes {len(part.data)}"
                )
            if argument.kind == "global_buffer" and isinstance(value, np.floating):
                raise KernelError(f"{name} of {kernel.name} is a pointer: pass an array or None")
            self._layout.put(argument.offset, part)
        self._further = {
            self._pointer(array, f"arrays[{number}]", 0).pointers[0]
            for number, array in enumerate(arrays)
        }

    @staticmethod
    def _number(value: Any, argument: KernelArgument, name: str) -> _Layout | None:
        """A Python number takes the size of its parameter."""
        size = argument.size
        if isinstance(value, np.generic) or not isinstance(value, int | float):
            return None
        try:
            if isinstance(value, int):
                return _Layout(value.to_bytes(size, "little", signed=value < 0), size)
            if argument.kind == "by_value":
                return _Layout(struct.pack({2: "<e", 4: "<f", 8: "<d"}[size], value), size)
        except (OverflowError, KeyError):
            pass
        raise KernelError(f"{value!r} does not fit {name}, a {argument.kind} of {size} bytes")

    def _pointer(self, value: Any, name: str, depth: int) -> _Layout:
        table = None
        if isinstance(value, np.ndarray) and value.dtype.hasobject:
            table = self._struct({str(n): item for n, item in enumerate(value.flat)}, name, depth)
            array: Any = np.zeros(len(table.data), np.uint8)
        else:  # An array of records is fine too: compiled code has its own idea of the type.
            array = (
                value
                if isinstance(value, np.ndarray) and value.dtype.names
                else as_array(value, name)
            )
        if isinstance(array, DeviceArray):
            raise KernelError(f"{name} is in a GPU's memory. Copy it to the host for the emulator")
        index = self._indices.setdefault(id(array), len(self.arrays))
        if index == len(self.arrays):
            self.arrays.append(array)
            self.names.append(name)
        if table:
            self._tables[index] = table
        return _Layout(bytes(_POINTER.size), _POINTER.size, {0: index})

    def _struct(self, members: Mapping[Any, Any], name: str, depth: int) -> _Layout:
        layout = _Layout(b"", 1)
        for key, member in members.items():
            part = self._lay_out(member, f"{name}.{key}", depth + 1)
            layout.put(len(layout.data) + -len(layout.data) % part.alignment, part)
            layout.alignment = max(layout.alignment, part.alignment)
        layout.data += bytes(-len(layout.data) % layout.alignment if members else 1)
        return layout

    def _record(self, value: Any, name: str, depth: int) -> _Layout:
        """A numpy record keeps its own offsets. Its fields of type object hold arrays."""
        layout = _Layout(bytes(value.dtype.itemsize), value.dtype.alignment)
        for key, (dtype, offset, *_) in value.dtype.fields.items():
            if not dtype.hasobject:
                part = _Layout(np.asarray(value[key]).tobytes(), 1)
            else:
                part = self._lay_out(
                    list(value[key].flat) if dtype.shape else value[key], f"{name}.{key}", depth + 1
                )
            layout.put(offset, part)
        return layout

    def _lay_out(self, value: Any, name: str, depth: int) -> _Layout:
        if depth > _MAX_NESTING:
            raise KernelError(f"{name} is nested more than {_MAX_NESTING} deep")
        if value is None:
            return _Layout(bytes(_POINTER.size), _POINTER.size)
        if isinstance(value, np.ndarray) and value.dtype.names and not value.ndim:
            value = value[()]
        if isinstance(value, np.void) and value.dtype.names:
            return self._record(value, name, depth)
        if isinstance(value, np.generic):
            return _Layout(np.asarray(value).tobytes(), value.dtype.alignment)
        if isinstance(value, bytes | bytearray):
            return _Layout(bytes(value), 1)
        if isinstance(value, _CTYPES):
            return _Layout(bytes(value), ctypes.alignment(value))
        if isinstance(value, int | float):
            raise KernelError(
                f"{name} is in a struct, so it needs a size: write np.int32({value}) or the like"
            )
        if dataclasses.is_dataclass(value):
            value = {item.name: getattr(value, item.name) for item in dataclasses.fields(value)}
        elif isinstance(value, tuple | list):
            value = dict(zip(getattr(value, "_fields", range(len(value))), value, strict=True))
        if isinstance(value, Mapping):
            return self._struct(value, name, depth)
        return self._pointer(value, name, depth)

    def is_table(self, index: int) -> bool:
        """Whether this array is one of ours, standing for an array of objects."""
        return index in self._tables

    @property
    def writable(self) -> list[int]:
        """The numbers of the caller's arrays that the kernel may write."""
        own = (index for index in range(len(self.arrays)) if not self.is_table(index))
        return [index for index in own if self.arrays[index].flags.writeable]

    def allocation_around(self, index: int) -> NDArray[Any] | None:
        """The largest contiguous one of `arrays=` that this argument is a view of."""
        if index in self._further:
            return None
        low, high = byte_bounds(self.arrays[index])
        around = (
            array
            for array in (self.arrays[other] for other in self._further)
            if array.flags.forc and 0 <= low - address_of(array) <= array.nbytes - (high - low)
        )
        return max(around, key=lambda array: array.nbytes, default=None)

    def pack(self, address: Callable[[int], int]) -> bytes:
        """`address(i)` is where element (0, ..., 0) of `arrays[i]` lies."""

        def resolved(layout: _Layout) -> bytes:
            data = bytearray(relocate(layout.data, self.arrays, address))
            for place, index in layout.pointers.items():
                _POINTER.pack_into(data, place, address(index))
            return bytes(data)

        for index, table in self._tables.items():
            self.arrays[index][:] = np.frombuffer(resolved(table), np.uint8)
        return resolved(self._layout)
