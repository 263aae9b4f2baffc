"""What the backends that run on a GPU share: staging, the debug log, timing and errors."""

from __future__ import annotations

import math
import sys
from abc import abstractmethod
from contextlib import ExitStack
from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np

from cktile_common.base.errors import BackendError, InputError
from cktile_common.ir.nodes import Kernel
from cktile_common.ir.provenance import written_parameters
from cktile_common.runtime.arguments import DeviceArray
from cktile_common.runtime.device_abi import DebugLog, Observed, kernel_symbol, pack_arguments
from cktile_common.runtime.launch import Backend, Launch
from cktile_common.runtime.results import CheckError, Run
from cktile_hip.runtime.driver import Driver
from cktile_hip.runtime.staging import Staging

OnError = Literal["raise", "collect"]
_NOTHING = Observed((), {}, "")


@dataclass(frozen=True, eq=False, repr=False)
class DeviceRun(Run):
    """A run on a GPU. No checks ran, so its only findings are failed assertions."""

    kernel_ms: float = 0.0
    """The kernel's own time by the device's events, without compiling and copying."""

    def __repr__(self) -> str:
        failed = f", and {len(self.findings)} of its assertions failed" if self.findings else ""
        return f"<run of {self.kernel} on {self.backend}: no checks ran{failed}>"


class DeviceBackend(Backend):
    """A subclass supplies a driver and a compiler."""

    platform: ClassVar[str]
    """The `DeviceArray.platform` of the arrays that it takes without a copy."""

    def __init__(self, index: int, on_error: OnError) -> None:
        if isinstance(index, bool) or not isinstance(index, int | np.integer) or index < 0:
            raise InputError(f"a device's index is an int from 0, not {index!r}")
        if on_error not in ("raise", "collect"):
            raise InputError(f"on_error is 'raise' or 'collect', not {on_error!r}")
        self.index = int(index)
        self.on_error = on_error

    @property
    @abstractmethod
    def driver(self) -> Driver:
        """Raises a BackendError, saying what is missing, if the device cannot be used."""

    @abstractmethod
    def compile(self, kernel: Kernel) -> bytes:
        """An image for `driver.load`."""

    def execute(self, launch: Launch) -> DeviceRun:
        kernel = launch.kernel
        self._check(launch)
        milliseconds, observed = self._run(launch) if math.prod(launch.grid) else (0.0, _NOTHING)
        sys.stdout.write(observed.text)
        result = self.run_of(launch, findings=observed.findings, probes=observed.probes)
        run = DeviceRun(**vars(result), kernel_ms=milliseconds)
        if run.findings and self.on_error == "raise":
            failures = "\n\n".join(map(str, run.findings))
            raise CheckError(f"{kernel.name} on {self.name}: {failures}", run)
        return run

    def _check(self, launch: Launch) -> None:
        """Refuse what this device cannot run, before anything is compiled or copied."""
        kernel = launch.kernel
        if kernel.target is not self.target:
            raise BackendError(f"{self.name} runs {self.target} kernels, not {kernel.target}'s")
        for name, array in launch.tensors.items():
            if isinstance(array, DeviceArray):
                if (array.platform, array.device) != (self.platform, self.index):
                    raise BackendError(
                        f"{name} is on {array.platform} device {array.device}, and the kernel runs "
                        f"on {self.platform} device {self.index}. Move it there, or to the host"
                    )
        for index in written_parameters(kernel):
            output = launch.arguments[index]
            if output.read_only if isinstance(output, DeviceArray) else not output.flags.writeable:
                name = kernel.parameters[index].name
                raise InputError(f"{kernel.name} writes to {name}, which is read-only. Pass a copy")

    def _run(self, launch: Launch) -> tuple[float, Observed]:
        return self._run_image(launch, self.compile(launch.kernel))

    def _run_image(self, launch: Launch, image: bytes) -> tuple[float, Observed]:
        kernel, driver, log = launch.kernel, self.driver, DebugLog.for_launch(launch)
        with ExitStack() as stack:
            stack.enter_context(driver.current())
            function = stack.enter_context(driver.load(image, kernel_symbol(kernel)))
            staging = Staging(launch, driver, stack)
            log_address = 0
            if log:
                log_address = stack.enter_context(driver.allocate(log.nbytes))
                driver.upload(log_address, log.header)
            arguments = pack_arguments(launch, staging.address, log_address)
            milliseconds = driver.launch(function, launch.grid, kernel.block_size, arguments)
            for index in written_parameters(kernel):
                staging.copy_back(index)
            if log is None:
                return milliseconds, _NOTHING
            return milliseconds, log.read(lambda at, n: staging.fetch(log_address + at, n))
