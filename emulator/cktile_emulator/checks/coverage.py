"""How much of an array a launch has written, as its shadow tells."""

from __future__ import annotations

import ctypes
from dataclasses import dataclass

import numpy as np

from cktile_common.runtime.arguments import address_of
from cktile_emulator.checks.shadows import Shadow, Survey, survey_writes
from cktile_emulator.device.address_space import AddressSpace
from cktile_emulator.device.bindings import element_at
from cktile_emulator.device.regions import Extent

_MOST_SCANNED_ELEMENTS = 1 << 30


@dataclass(frozen=True)
class Coverage:
    written: int
    first_hole: tuple[int, ...]
    last_accessor: int
    is_one_piece: bool
    """Whether no hole lies between written elements."""


def coverage_of(space: AddressSpace, index: int) -> Coverage | None:
    """Of a binding, if plain stores wrote some of it and not all."""
    region, array = space.regions[index], space.bindings[index].array
    extent = Extent.host.from_address(region.extent)
    if not extent.shadow:
        return None
    shadow = Shadow.host.from_address(extent.shadow)
    if shadow.has_atomics or shadow.is_partial:
        return None
    start = region.extent_offset
    survey = Survey.host(start=start, end=start + region.size)
    if array.flags.forc:
        survey_writes.callable()(extent.shadow, ctypes.addressof(survey))
        if survey.written in (0, array.nbytes):
            return None
        hole = element_at(array, survey.first_hole - start) or ()
        return Coverage(
            survey.written // array.itemsize, hole, survey.last_accessor, survey.pieces == 1
        )

    grain = int(np.gcd.reduce([array.itemsize, *array.strides]))
    if region.size // grain > _MOST_SCANNED_ELEMENTS:
        return None
    flags = np.zeros(region.size // grain, np.bool_)
    survey.flags, survey.grain = address_of(flags), grain
    survey_writes.callable()(extent.shadow, ctypes.addressof(survey))
    shape = [n if stride else 1 for n, stride in zip(array.shape, array.strides, strict=True)]
    strides = [stride // grain for stride in array.strides]
    first = (address_of(array) - region.memory) // grain
    is_written = np.ndarray(shape, np.bool_, flags, first, strides)
    written = int(np.count_nonzero(is_written))
    if written in (0, is_written.size):
        return None
    hole = tuple(map(int, np.unravel_index(is_written.argmin(), is_written.shape)))
    is_one_piece = bool(is_written.flat[is_written.argmax() :][:written].all())
    copies = array.size // is_written.size
    return Coverage(written * copies, hole, survey.last_accessor, is_one_piece)
