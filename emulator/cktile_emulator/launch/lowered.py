"""One launch of an IR kernel: lower it, bind its arguments, run it and gather the results."""

from __future__ import annotations

import functools
from dataclasses import dataclass, field

import numpy as np

from cktile_common.base.errors import KernelError
from cktile_common.ir.nodes import Kernel
from cktile_common.ir.provenance import follows_pointers, written_parameters
from cktile_common.runtime.arguments import DeviceArray
from cktile_common.runtime.launch import Launch
from cktile_common.runtime.results import Run
from cktile_emulator.device.address_space import AddressSpace
from cktile_emulator.device.bindings import Binding
from cktile_emulator.launch.backend import Emulator
from cktile_emulator.launch.driver import raise_on_error, run_program
from cktile_emulator.launch.observer import Observer
from cktile_emulator.lowering.regions import Lowered, lower

_CACHED_KERNELS = 64


@dataclass(frozen=True)
class _Key:
    fingerprint: str
    nan_origin: bool
    kernel: Kernel = field(compare=False)


@functools.lru_cache(maxsize=_CACHED_KERNELS)
def _prepare(key: _Key) -> Lowered:
    return lower(key.kernel, key.nan_origin)


def bind_arguments(launch: Launch) -> dict[int, Binding]:
    """By parameter. A kernel that follows pointers may write any of them."""
    written, follows = written_parameters(launch.kernel), follows_pointers(launch.kernel)
    bindings = {}
    for index, argument in enumerate(launch.arguments):
        name = launch.kernel.parameters[index].name
        if isinstance(argument, DeviceArray):
            raise KernelError(f"{name} is in a GPU's memory. Copy it to the host for the emulator")
        if isinstance(argument, np.ndarray):
            bindings[index] = Binding(name, argument, follows or index in written)
    return bindings


def execute(launch: Launch, backend: Emulator) -> Run:
    kernel = launch.kernel
    lowered = _prepare(_Key(kernel.fingerprint, backend.nan_origin, kernel))
    bindings = bind_arguments(launch)
    space = AddressSpace(
        list(bindings.values()),
        placement=backend.placement,
        by_host_address=follows_pointers(kernel),
    )
    order = {parameter: position for position, parameter in enumerate(bindings)}
    slots = launch.slot_values(lambda index: space.address(order[index]))
    presets: dict[int, int] = {}
    for slot, registers in lowered.slot_registers.items():
        bits = int.from_bytes(slots[slot].tobytes(), "little")
        presets.update(zip(registers, (bits & 0xFFFFFFFF, bits >> 32), strict=False))
    observer = Observer(launch, space)
    try:
        outcome = run_program(
            lowered.program, space, launch.grid, backend, presets=presets, host=observer
        )
    finally:
        observer.flush()
    run = backend.run_of(
        launch, findings=outcome.findings, probes=observer.probes(), counters=outcome.counters
    )
    return raise_on_error(run, backend)
