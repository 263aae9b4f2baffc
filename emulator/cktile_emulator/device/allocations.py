"""Memory that outlives a launch."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Sequence
from enum import Enum
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from cktile_common.base.source import Location
from cktile_common.hardware.targets import MAX_ACCESS_BYTES
from cktile_common.runtime.arguments import address_of
from cktile_emulator.device.regions import STRETCH_BITS, WRITTEN_BEFORE, Extent, Region

if TYPE_CHECKING:
    from cktile_common.code_object.reader import Symbol

HostSite = Callable[[], tuple[Location, ...]]
"""Gives the host's call chain. It may be slow, so it is called only to word a finding."""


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


def flag_bytes(size: int) -> int:
    """What it takes to know which of so many bytes are written."""
    return size + (size >> STRETCH_BITS) + 1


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
        self._written = self._changed = np.zeros(0, np.uint8)
        self._written_prefix = 0
        """No byte below this is unwritten."""
        self.extent: Any = Extent.host(
            memory=address_of(data),
            size=self.size,
            is_watched=kind is not MemoryKind.RUNTIME and data.flags.writeable,
            cell=MAX_ACCESS_BYTES,
            is_lasting=True,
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
        self.bytes = self._written = self._changed = np.zeros(0, np.uint8)

    def start_unwritten(self, zeros: NDArray[np.uint8]) -> None:
        """Keep what is written in these `flag_bytes(size)` bytes."""
        self._written, self._changed = zeros[: self.size], zeros[self.size :]
        self.extent.written, self.extent.changed = address_of(zeros), address_of(self._changed)

    def written_flags(self) -> NDArray[np.uint8] | None:
        """A byte for each byte, which is 0 if nothing has written it. None if all is written."""
        return self._written if self.extent.written else None

    def flags_for_unwritten_data(self) -> NDArray[np.uint8] | None:
        """As `written_flags`, about to be cleared. None if its kind always counts as written."""
        if self._written.size and not self.extent.written:
            self._written[:] = WRITTEN_BEFORE
            self.extent.written = address_of(self._written)
        self._written_prefix = 0
        return self.written_flags()

    def mark_all_written(self) -> None:
        self.extent.written = 0

    def notice_if_all_written(self) -> None:
        """Then kernels need not look at the flags any more. Each flag is passed only once."""
        rest = self._written[self._written_prefix :].view(np.bool_)
        if rest.size and not rest[first := int(rest.argmin())]:  # It stops at the first zero.
            self._written_prefix += first
        else:
            self.mark_all_written()

    def end_launch(self, is_undone: bool) -> None:
        """Keep, or forget, that a launch wrote what it did."""
        if not self.extent.written:
            return
        settle = np.bitwise_and if is_undone else np.minimum
        for stretch in np.flatnonzero(self._changed.view(np.bool_)).tolist():
            flags = self._written[stretch << STRETCH_BITS : (stretch + 1) << STRETCH_BITS]
            settle(flags, WRITTEN_BEFORE, out=flags)
            self._changed[stretch] = 0
        self.notice_if_all_written()
