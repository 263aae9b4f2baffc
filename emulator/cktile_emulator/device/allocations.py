"""Memory that outlives a launch."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Iterator, Sequence
from enum import Enum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cktile_common.base.source import Location
from cktile_common.code_object.reader import Symbol
from cktile_common.hardware.targets import MAX_ACCESS_BYTES
from cktile_common.runtime.arguments import address_of
from cktile_emulator.device.regions import Extent, Region

HostSite = Callable[[], tuple[Location, ...]]
"""Gives the host's call chain. It may be slow, so it is called only to word a finding."""

WRITTEN_LONG_AGO, _FIRST_GENERATION, _LAST_GENERATION = 1, 2, 255
_CHUNK_BYTES = 1 << 24


class MemoryKind(Enum):
    DEVICE = "device"
    """The only kind that starts unwritten. The host's writes to the others cannot be seen."""
    PINNED = "pinned"
    MANAGED = "managed"
    RUNTIME = "runtime"
    """The runtime's own, such as the buffer of printf. Races on it are not looked for."""
    MODULE = "module"
    """A code object's variables and constants."""
    HOST = "host"
    """An array of this process, at its host address."""


def chain_of(site: HostSite | None) -> tuple[Location, ...]:
    return site() if site else ()


class Allocation:
    """A range of device addresses with memory behind it, until it is freed."""

    def __init__(
        self,
        address: int,
        data: NDArray[np.uint8],
        kind: MemoryKind,
        label: object,
        at: HostSite | None,
    ) -> None:
        self.address, self.size, self.kind = address, data.size, kind
        self.bytes = data
        """What it holds. Nothing checks or notes an access through this."""
        self.file_offset = 0
        self.variables: Sequence[Symbol] = ()
        """Of a module."""
        self._label, self._made_at = label, at
        self._freed_at: HostSite | None = None
        self._written: NDArray[np.uint8] = data[:0]
        self._written_prefix = 0
        """No byte below this is unwritten."""
        self.extent: Any = Extent.host(
            memory=address_of(data),
            size=self.size,
            is_watched=kind is not MemoryKind.RUNTIME and data.flags.writeable,
            cell=MAX_ACCESS_BYTES,
            is_dense=True,
            is_lasting=True,
            generation=_FIRST_GENERATION,
        )
        self.region: Any = Region.host(
            start=address,
            size=self.size,
            memory=self.extent.memory,
            writable=data.flags.writeable,
            extent=ctypes.addressof(self.extent),
        )

    @property
    def name(self) -> str:
        if label := str(self._label):
            return label
        if chain := self.made_at:
            return f"the allocation from {chain[0]}"
        return f"the allocation at {self.address:#x}"

    @property
    def made_at(self) -> tuple[Location, ...]:
        return chain_of(self._made_at)

    @property
    def freed_at(self) -> tuple[Location, ...]:
        return chain_of(self._freed_at)

    @property
    def is_freed(self) -> bool:
        return bool(self.region.is_freed)

    def holds(self, address: int, size: int = 1) -> bool:
        return not self.is_freed and 0 <= address - self.address <= self.size - size

    def mark_freed(self, at: HostSite | None) -> None:
        """Its addresses stay its own, so that a later use of them can be told for what it is."""
        self.region.is_freed, self.region.size, self._freed_at = True, 0, at
        self.extent.written = 0
        self.bytes = self._written = np.zeros(0, np.uint8)

    def start_unwritten(self, flags: NDArray[np.uint8]) -> None:
        """`flags` are zeros, one for each byte."""
        self._written, self.extent.written = flags, address_of(flags)

    def written_flags(self) -> NDArray[np.uint8] | None:
        """A byte for each byte, which is 0 if nothing has written it. None if all is written."""
        return self._written if self.extent.written else None

    def flags_for_unwritten_data(self) -> NDArray[np.uint8] | None:
        """As `written_flags`, about to be cleared. None if its kind always counts as written."""
        if self._written.size and not self.extent.written:
            self._written[:] = WRITTEN_LONG_AGO
            self.start_unwritten(self._written)
        self._written_prefix = 0
        return self.written_flags()

    def mark_all_written(self) -> None:
        self.extent.written = 0

    def _chunks(self, start: int = 0) -> Iterator[NDArray[np.uint8]]:
        return (
            self._written[at : at + _CHUNK_BYTES] for at in range(start, self.size, _CHUNK_BYTES)
        )

    def notice_if_all_written(self) -> None:
        """Then kernels need not look at the flags any more. Each flag is passed only once."""
        for chunk in self._chunks(self._written_prefix):
            if not chunk[lowest := int(chunk.view(np.bool_).argmin())]:
                self._written_prefix += lowest
                return
            self._written_prefix += chunk.size
        self.mark_all_written()

    def _relabel(self, lowest: int, highest: int, label: int) -> None:
        for chunk in self._chunks():
            chunk[(chunk >= lowest) & (chunk <= highest)] = label

    def end_launch(self, is_undone: bool) -> None:
        """Keep, or forget, that a launch wrote what it did."""
        if not self.extent.written:
            return
        generation = self.extent.generation
        if is_undone:
            return self._relabel(generation, generation, 0)
        if generation == _LAST_GENERATION:
            self._relabel(_FIRST_GENERATION, _LAST_GENERATION, WRITTEN_LONG_AGO)
        self.extent.generation = (
            generation + 1 if generation < _LAST_GENERATION else _FIRST_GENERATION
        )
        self.notice_if_all_written()
