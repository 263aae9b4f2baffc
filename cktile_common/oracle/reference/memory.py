"""Global memory and LDS as bytes, and what an atomic does to them."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Sequence

import numpy as np

from cktile_common.base.errors import BackendError
from cktile_common.oracle.reference.exact import Array
from cktile_common.runtime.arguments import Argument, address_of, host_allocations


class Fault(Exception):
    """The kernel did something that has no result."""


class Memory:
    """Runs of bytes, by their first address. Accesses give one address per byte."""

    def __init__(self, regions: dict[int, Array]) -> None:
        self.regions = regions

    def _split(self, addresses: Array) -> list[tuple[Array, Array, Array]]:
        """For each region touched: its bytes, which of the addresses are in it, and where."""
        parts, left = [], addresses
        while left.size:
            lowest = int(left.min())
            start = max((start for start in self.regions if start <= lowest), default=None)
            if start is None or lowest >= (end := start + self.regions[start].size):
                raise Fault("an access is out of bounds")
            inside = (start <= addresses) & (addresses < end)
            parts.append((self.regions[start], inside, addresses[inside] - start))
            left = left[left >= end]
        return parts

    def read(self, addresses: Array) -> Array:
        found = np.empty(addresses.shape, np.uint8)
        for data, inside, offsets in self._split(addresses):
            found[inside] = data[offsets]
        return found

    def write(self, addresses: Array, values: Array) -> None:
        """Where addresses repeat, the last wins."""
        for data, inside, offsets in self._split(addresses):
            if not data.flags.writeable:
                raise Fault("a store goes to a read-only array")
            data[offsets] = values[inside]


class GlobalMemory(Memory):
    """The arguments' own bytes, at their host addresses."""

    def __init__(self, arguments: Sequence[Argument]) -> None:
        if not all(isinstance(argument, np.ndarray | np.generic) for argument in arguments):
            raise BackendError("the reference evaluator takes only arrays in host memory")
        super().__init__({})
        self.arguments = arguments
        for group in host_allocations(arguments):
            if group.nbytes:
                raw = (ctypes.c_uint8 * group.nbytes).from_address(group.start)
                data = self.regions[group.start] = np.ctypeslib.as_array(raw)
                members = (np.asarray(arguments[index]) for index in group.members)
                data.flags.writeable = any(member.flags.writeable for member in members)

    def address_of(self, index: int) -> int:
        return address_of(np.asarray(self.arguments[index]))


ATOMICS: dict[str, Callable[[Array, Array], Array]] = {
    "add": np.add,
    "min": np.minimum,
    "max": np.maximum,
    "exchange": lambda old, value: value,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
}
