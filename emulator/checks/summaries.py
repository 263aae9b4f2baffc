"""What can be said only when a launch is over: counters per line, and holes in its outputs."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cktile_common.results import Finding, LineCounters
from cktile_common.source import Location
from emulator.machine.address_space import AddressSpace
from emulator.machine.program import Program, Site

_NOWHERE = Location("<unknown>", 0)
_MOST_SCANNED_ELEMENTS = 1 << 30


def line_counters(program: Program, usages: Sequence[NDArray[Any]]) -> tuple[LineCounters, ...]:
    totals: dict[Location, Counter[str]] = defaultdict(Counter)
    for usage in usages:
        used = np.flatnonzero(usage["instructions"])
        for index, row in zip(used.tolist(), usage[used].tolist(), strict=True):
            count, lds_bytes, cycles, ideal_cycles, worst, global_bytes, lines = row
            site = program.code.sites[index]
            total = totals[site.locations[0] if site.locations else _NOWHERE]
            kind = "lds" if lds_bytes else "global" if global_bytes else "mfma"
            total[f"{kind}_instructions"] += count
            total["lds_bytes"] += lds_bytes
            total["lds_cycles"] += cycles
            total["lds_ideal_cycles"] += ideal_cycles
            total["global_bytes"] += global_bytes
            total["cache_lines"] += lines
            total["conflict_degree"] = max(total["conflict_degree"], worst)
    ordered = sorted(totals, key=lambda location: (location.file, location.line))
    return tuple(LineCounters(location, **totals[location]) for location in ordered)


def _first_zero(array: NDArray[Any]) -> tuple[int, ...]:
    """Without a temporary of the array's size."""
    index: tuple[int, ...] = ()
    while len(index) < array.ndim:
        part = array[index]
        index += (int(part.min(axis=tuple(range(1, part.ndim))).argmin()),)
    return index


def unwritten_outputs(
    program: Program, space: AddressSpace, site_of_accessor: Callable[[int], Site]
) -> tuple[Finding, ...]:
    findings = []
    for index, binding in enumerate(space.bindings):
        size = binding.array.size
        # A sparse buffer has holes by design.
        if not binding.is_writable or binding.is_sparse or not 0 < size <= _MOST_SCANNED_ELEMENTS:
            continue
        writers = space.last_writers(index)
        if writers is None or (written := int(np.count_nonzero(writers))) in (0, size):
            continue
        first = _first_zero(writers)
        findings.append(
            Finding(
                "unwritten-output",
                "warning",
                f"{size - written} of the {size} elements of {binding.name} were never written; "
                f"the first is {binding.name}{list(first)}",
                site_of_accessor(int(writers.max()) >> 6).locations,
                buffer=binding.name,
                coordinates=first,
                fix="check that the grid covers the array, or pass only the part that is written",
                details={"unwritten": size - written},
            )
        )
    return tuple(findings)
