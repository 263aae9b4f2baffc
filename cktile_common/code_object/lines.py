"""From an instruction's address to its source line and the calls it was inlined through."""

from __future__ import annotations

import bisect
import contextlib
import functools
import io
import itertools
import os
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from cktile_common.base.source import Location


class _Span(NamedTuple):
    start: int
    stop: int
    location: Location


def _file_names(program: Any, folder: str) -> dict[int, str]:
    header = program.header
    first = 0 if header.version >= 5 else 1
    folders = [folder] * first + [os.fsdecode(name) for name in header.include_directory]
    names = {}
    for index, entry in enumerate(header.file_entry, first):
        name = os.fsdecode(entry.name)
        if not (name.startswith("<") and name.endswith(">")):
            name = os.path.normpath(os.path.join(folder, folders[entry.dir_index], name))
        names[index] = name
    return names


def _line_spans(program: Any, files: dict[int, str]) -> Iterator[_Span]:
    states = [entry.state for entry in program.get_entries() if entry.state]
    known = None
    for state, following in itertools.pairwise(states):
        if state.end_sequence:
            known = None
            continue
        # Line 0 marks code merged from several lines; the one before it is the best guess.
        if state.line:
            known = Location(files[state.file], state.line)
        if known and following.address > state.address:
            yield _Span(state.address, following.address, known)


def _address_ranges(entry: Any) -> Iterator[tuple[int, int]]:
    attributes = entry.attributes
    if "DW_AT_high_pc" in attributes:
        low, high = attributes["DW_AT_low_pc"].value, attributes["DW_AT_high_pc"]
        yield low, high.value + (0 if high.form.startswith("DW_FORM_addr") else low)
    elif "DW_AT_ranges" in attributes:
        low = entry.cu.get_top_DIE().attributes.get("DW_AT_low_pc")
        base = low.value if low else 0
        lists = entry.dwarfinfo.range_lists()
        for item in lists.get_range_list_at_offset(attributes["DW_AT_ranges"].value, entry.cu):
            if hasattr(item, "base_address"):
                base = item.base_address
            else:
                origin = 0 if item.is_absolute else base
                yield origin + item.begin_offset, origin + item.end_offset


def _inlined_spans(unit: Any, files: dict[int, str]) -> Iterator[_Span]:
    """The call site of each inlined function, callers first."""
    for entry in unit.iter_DIEs():
        if entry.tag == "DW_TAG_inlined_subroutine" and "DW_AT_call_line" in entry.attributes:
            file, line = (entry.attributes[f"DW_AT_call_{key}"].value for key in ("file", "line"))
            for start, stop in _address_ranges(entry):
                yield _Span(start, stop, Location(files[file], line))


class _Unit:
    """One source file's tables. A program has many, and a finding lies in few."""

    def __init__(self, unit: Any) -> None:
        self._unit, top = unit, unit.get_top_DIE()
        self.ranges = list(_address_ranges(top))
        folder = top.attributes.get("DW_AT_comp_dir")
        self.folder = os.fsdecode(folder.value) if folder else ""

    @functools.cached_property
    def _spans(self) -> tuple[list[_Span], list[_Span]]:
        lines: list[_Span] = []
        calls: list[_Span] = []
        with _damage_ignored():
            program = self._unit.dwarfinfo.line_program_for_CU(self._unit)
            files = _file_names(program, self.folder)
            lines += _line_spans(program, files)
            calls += _inlined_spans(self._unit, files)
        return sorted(lines, key=lambda span: span.start), calls

    def _line(self, address: int) -> Location | None:
        if self.ranges and not any(start <= address < stop for start, stop in self.ranges):
            return None
        lines, _ = self._spans
        index = bisect.bisect_right(lines, address, key=lambda span: span.start) - 1
        return lines[index].location if index >= 0 and address < lines[index].stop else None

    def call_chains(self, addresses: Iterable[int]) -> dict[int, list[Location]]:
        """For those of these rising addresses that it knows."""
        chains = {address: [line] for address in addresses if (line := self._line(address))}
        known = list(chains)
        for start, stop, place in reversed(self._spans[1] if chains else ()):
            if place.line and start <= known[-1] and stop > known[0]:
                for address in known[
                    bisect.bisect_left(known, start) : bisect.bisect_left(known, stop)
                ]:
                    chains[address].append(place)
        return chains


def _damage_ignored() -> contextlib.suppress:
    """Absent or damaged debug data costs a finding its line, and must not hide the finding."""
    return contextlib.suppress(Exception)


class LineTable:
    """Reads the DWARF sections at the first look-up: most runs never need them."""

    def __init__(self, elf: bytes) -> None:
        self._elf = elf

    @functools.cached_property
    def _units(self) -> list[_Unit]:
        from elftools.elf.elffile import ELFFile

        units: list[_Unit] = []
        with _damage_ignored():
            elf = ELFFile(io.BytesIO(self._elf))
            debug = elf.get_dwarf_info(relocate_dwarf_sections=False, follow_links=False)
            units += map(_Unit, debug.iter_CUs())
        return units

    def call_chain(self, address: int) -> tuple[Location, ...]:
        """Innermost first; empty where the object says nothing."""
        return self.call_chains([address])[0]

    def call_chains(self, addresses: Sequence[int]) -> list[tuple[Location, ...]]:
        """For many addresses, this is much quicker than `call_chain` for each."""
        found: dict[int, list[Location]] = {}
        for unit in self._units:
            found |= unit.call_chains(sorted({*addresses} - found.keys()))
        return [tuple(found.get(address, ())) for address in addresses]

    def full_path(self, file: str) -> str:
        """Of a file as `__FILE__` names it."""
        return os.path.normpath(os.path.join(self._units[0].folder if self._units else "", file))
