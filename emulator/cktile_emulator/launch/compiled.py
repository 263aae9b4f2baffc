"""One launch of a compiled kernel: what a runtime would put in memory, the run, its findings."""

from __future__ import annotations

import functools
import math
import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cktile_common.base.errors import InputError
from cktile_common.code_object import CodeObject, KernelCode, read_code_object
from cktile_common.hardware.mfma import Evidence
from cktile_common.runtime.arguments import sparse_buffer
from cktile_common.runtime.compiled_arguments import relocate
from cktile_common.runtime.launch import Grid
from cktile_common.runtime.results import Finding, LineCounters, Run
from cktile_emulator.device.address_space import AddressSpace, Binding
from cktile_emulator.device.regions import REGION_BITS
from cktile_emulator.isa.translation import Addresses, translate
from cktile_emulator.isa.translation.writer import refusal
from cktile_emulator.launch.driver import raise_on_error, run_program
from cktile_emulator.launch.options import Options
from cktile_emulator.launch.workers import HostWorker, WaveView

_IMAGE, _ARGUMENTS, _PACKET = "the code object", "the kernel's arguments", "the dispatch packet"
_OWN_REGIONS = 3
MAX_ARRAYS = (1 << (48 - REGION_BITS)) - 1 - _OWN_REGIONS
"""A buffer descriptor has 48 bits for its address."""
_LARGE_IMAGE_BYTES = 1 << 24
_ARGUMENT_SLACK = 64
"""Compilers read the arguments in wider pieces than there are arguments to fill."""

_translate = functools.lru_cache(maxsize=64)(translate)
load_cached = functools.lru_cache(maxsize=64)(read_code_object)


@dataclass(frozen=True)
class Dispatch:
    """`pack(address)` gives the explicit arguments, where `address(i)` is that of `bindings[i]`."""

    code: CodeObject
    kernel: KernelCode
    grid: Grid
    block: Grid
    dynamic_lds_bytes: int
    bindings: Sequence[Binding]
    pack: Callable[[Callable[[int], int]], bytes]

    @property
    def lds_bytes(self) -> int:
        return self.kernel.descriptor.lds_bytes + self.dynamic_lds_bytes


@dataclass(frozen=True)
class Result:
    findings: tuple[Finding, ...]
    counters: tuple[LineCounters, ...]
    evidence: dict[str, Evidence]


class _Refuser:
    """Compiled code calls the host only where it cannot go on."""

    def visit(self, worker: HostWorker, wave: WaveView) -> None:
        raise refusal(wave.site, wave.site.payload)

    def all_parked(self, worker: HostWorker) -> None:
        """It parks no wave."""


def _dimensions(dispatch: Dispatch) -> int:
    used = (axis + 1 for axis in range(3) if dispatch.grid[axis] * dispatch.block[axis] > 1)
    return max(used, default=1)


def _fill_arguments(segment: NDArray[np.uint8], explicit: bytes, dispatch: Dispatch) -> None:
    """Hidden arguments that are not named here, such as the remainders, are zero."""
    hidden = {"grid_dims": _dimensions(dispatch), "dynamic_lds_size": dispatch.dynamic_lds_bytes}
    for axis, blocks, threads in zip("xyz", dispatch.grid, dispatch.block, strict=True):
        hidden |= {f"block_count_{axis}": blocks, f"group_size_{axis}": threads}
    explicit = explicit[: dispatch.kernel.argument_bytes]
    segment[: len(explicit)] = np.frombuffer(explicit, np.uint8)
    for argument in dispatch.kernel.arguments:
        if argument.is_hidden:
            value = hidden.get(argument.kind.removeprefix("hidden_"), 0)
            data = value.to_bytes(argument.size + 8, "little")[: argument.size]
            segment[argument.offset :][: argument.size] = np.frombuffer(data, np.uint8)


def _dispatch_packet(dispatch: Dispatch, arguments: int) -> NDArray[np.uint8]:
    """HSA's kernel dispatch packet. Its grid counts threads."""
    threads = (n * size % (1 << 32) for n, size in zip(dispatch.grid, dispatch.block, strict=True))
    sizes = dispatch.kernel.descriptor.scratch_bytes, dispatch.lds_bytes
    fields = 2, _dimensions(dispatch), *dispatch.block, *threads, *sizes, arguments
    return np.frombuffer(struct.pack("<5H2x5I8xQ16x", *fields), np.uint8)


def _map_image(code: CodeObject, address: int) -> NDArray[np.uint8]:
    """A fresh copy, so that every launch finds its device variables as they were compiled."""
    size = max(segment.address + segment.size for segment in code.segments)
    image = (sparse_buffer if size > _LARGE_IMAGE_BYTES else np.zeros)(size, np.uint8)
    for segment in code.segments:
        image[segment.address :][: len(segment.data)] = np.frombuffer(segment.data, np.uint8)
    for place, value in code.pointers:
        image[place : place + 8].view("<u8")[0] = (address + value) % (1 << 64)
    return image


def _own_bindings(image: NDArray[np.uint8], *others: NDArray[np.uint8]) -> list[Binding]:
    read_only = (
        Binding(name, array, False)
        for name, array in zip((_ARGUMENTS, _PACKET), others, strict=True)
    )
    return [Binding(_IMAGE, image), *read_only]


@functools.cache
def _addresses() -> Addresses:
    """They depend only on the order of the bindings."""
    space = AddressSpace(_own_bindings(*(np.zeros(1, np.uint8) for _ in range(_OWN_REGIONS))))
    return Addresses(*map(space.address, range(_OWN_REGIONS)))


def _concerns_the_author(finding: Finding) -> bool:
    """Compilers merge accesses without regard to alignment, as the driver allows."""
    if finding.kind == "misaligned":
        return "straddles" in finding.message
    return (finding.kind, finding.buffer) != ("unwritten-output", _IMAGE)


def _with_instruction(finding: Finding) -> Finding:
    if not finding.accesses:
        return finding
    return replace(finding, message=f"{finding.message} [{finding.accesses[0].operation}]")


def execute(dispatch: Dispatch, options: Options) -> Result:
    code, kernel, addresses = dispatch.code, dispatch.kernel, _addresses()
    if len(dispatch.bindings) > MAX_ARRAYS:
        raise InputError(f"a launch may have {MAX_ARRAYS} arrays, not {len(dispatch.bindings)}")
    if dispatch.lds_bytes > code.target.lds_bytes:
        raise InputError(
            f"{kernel.name} would use {dispatch.lds_bytes} bytes of LDS, "
            f"{dispatch.dynamic_lds_bytes} of them dynamic, and {code.target} has "
            f"{code.target.lds_bytes}"
        )
    if not 1 <= math.prod(dispatch.block) <= kernel.max_block_size:
        raise InputError(
            f"{kernel.name} was compiled for blocks of 1 to {kernel.max_block_size} threads, "
            f"not {math.prod(dispatch.block)}"
        )
    translation = _translate(
        code, kernel, dispatch.block, dispatch.lds_bytes, addresses, options.nan_origin
    )
    image = _map_image(code, addresses.image) if translation.uses_image else np.zeros(0, np.uint8)
    arguments = np.zeros(kernel.argument_bytes + _ARGUMENT_SLACK, np.uint8)
    own = _own_bindings(image, arguments, _dispatch_packet(dispatch, addresses.arguments))
    space = AddressSpace([*own, *dispatch.bindings])
    explicit = dispatch.pack(lambda index: space.address(_OWN_REGIONS + index))
    _fill_arguments(arguments, explicit, dispatch)
    outcome = run_program(translation.program, space, dispatch.grid, options, host=_Refuser())
    findings = filter(_concerns_the_author, outcome.findings)
    return Result(tuple(map(_with_instruction, findings)), outcome.counters, translation.evidence)


def execute_raw(
    image: bytes,
    name: str,
    grid: Grid,
    block: Grid,
    lds_bytes: int,
    argument_bytes: bytes,
    allocations: Sequence[NDArray[Any]],
) -> None:
    """A launch as a HIP runtime gets it. Pointers are the host addresses of `allocations`."""

    def pack(address: Callable[[int], int]) -> bytes:
        return relocate(argument_bytes, allocations, address)

    code, options = load_cached(image), Options()
    bindings = [Binding(f"allocation{index}", array) for index, array in enumerate(allocations)]
    dispatch = Dispatch(code, code.kernel(name), grid, block, lds_bytes, bindings, pack)
    findings = execute(dispatch, options).findings
    raise_on_error(Run(name, f"compiled:{code.target}", "software", findings=findings), options)
