"""From the host's return addresses to its source lines, only when a finding asks."""

from __future__ import annotations

import array
import contextlib
import functools
import io
import os
from dataclasses import dataclass
from pathlib import Path

from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile

from cktile_common.base.source import Location, authors_frames
from cktile_common.code_object.lines import LineTable

_HEADER_SUFFIXES = (".h", ".hpp", ".cuh")
_MOST_SITES = 1 << 14


@functools.lru_cache(maxsize=32)
def _debug_data(path: str) -> tuple[LineTable, list[tuple[range, int]]] | None:
    """The file's lines; and for each segment, its offsets and what turns them into addresses."""
    with contextlib.suppress(OSError, ELFError), open(path, "rb") as file:
        if ELFFile(file).has_section(".debug_line"):
            data = Path(path).read_bytes()
            return LineTable(data), [
                (range(s["p_offset"], s["p_offset"] + s["p_filesz"]), s["p_vaddr"] - s["p_offset"])
                for s in ELFFile(io.BytesIO(data)).iter_segments("PT_LOAD")
            ]
    return None


@dataclass(frozen=True)
class CallSite:
    """A `HostSite`."""

    frames: tuple[tuple[str, int], ...]
    """The file and the offset in it of each call, innermost first."""

    @functools.cached_property
    def _chain(self) -> tuple[Location, ...]:
        chain: list[Location] = []
        for path, offset in self.frames:
            if found := _debug_data(path):
                for offsets, shift in found[1]:
                    if offset in offsets:
                        chain += found[0].call_chain(offset + shift)
        return authors_frames(tuple(chain))

    def __call__(self) -> tuple[Location, ...]:
        return self._chain

    @property
    def line(self) -> Location | None:
        """The one that tells calls apart. If a header's wrapper makes the call, its caller's."""
        first = next(iter(self._chain), None)
        if first and first.file.endswith(_HEADER_SUFFIXES):
            return next((at for at in self._chain if at.file != first.file), first)
        return first


@dataclass(frozen=True)
class Named:
    """A label whose `str` reads DWARF, such as "the allocation from main.cpp:12"."""

    noun: str
    site: CallSite

    def __str__(self) -> str:
        return f"the {self.noun} from {self.site.line}" if self.site.line else ""


class CallSites:
    """Notes which file holds each frame while the process is there to be asked."""

    def __init__(self, process_id: int) -> None:
        self._maps = Path(f"/proc/{process_id}/maps")
        self._code: list[tuple[range, int, str]] = []
        self.of = functools.lru_cache(maxsize=_MOST_SITES)(self._of)

    def forget(self) -> None:
        """After a library is unloaded, another may take its addresses."""
        self._code = []
        self.of.cache_clear()

    def _read_maps(self) -> None:
        self._code = []
        with contextlib.suppress(OSError):
            for row in os.fsdecode(self._maps.read_bytes()).splitlines():
                span, access, offset, _, _, *path = row.split(maxsplit=5)
                if "x" in access:
                    start, stop = (int(end, 16) for end in span.split("-"))
                    self._code.append((range(start, stop), int(offset, 16), "".join(path)))

    def _place(self, address: int) -> tuple[str, int] | None:
        for span, offset, path in self._code:
            if address in span:
                return path, address - span.start + offset
        return None

    def _of(self, frames: bytes) -> CallSite:
        # A return address belongs to the line after the call.
        calls = [address - 1 for address in array.array("Q", frames) if address]
        if not all(map(self._place, calls)):
            self._read_maps()
        return CallSite(tuple(filter(None, map(self._place, calls))))
