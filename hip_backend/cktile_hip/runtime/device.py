"""What the backends that run on a GPU share: staging, the debug log, timing and errors."""

from __future__ import annotations

import math
import sys
from abc import abstractmethod
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Protocol
from weakref import WeakKeyDictionary

import numpy as np

from cktile_common.base.errors import BackendError, InputError
from cktile_common.ir.nodes import Kernel
from cktile_common.ir.provenance import written_parameters
from cktile_common.runtime.arguments import DeviceArray
from cktile_common.runtime.device_abi import (
    DebugLog,
    Observed,
    kernel_symbol,
    logged_ops,
    pack_arguments,
)
from cktile_common.runtime.launch import Backend, Launch
from cktile_common.runtime.results import CheckError, Run
from cktile_hip.runtime.driver import Driver
from cktile_hip.runtime.staging import Staging

OnError = Literal["raise", "collect"]
_NOTHING = Observed((), {}, "")
_resident: dict[tuple[str, int, bytes], tuple[Any, ExitStack]] = {}
"""Code that streams run, by device and image. Unloading it would mean waiting for the device."""


class TorchStream(Protocol):
    @property
    def cuda_stream(self) -> int: ...


class CupyStream(Protocol):
    @property
    def ptr(self) -> int: ...


StreamLike = int | TorchStream | CupyStream
"""A stream of torch or CuPy, or the runtime's own handle."""


def _handle_of(stream: Any, index: int) -> int:
    handle = getattr(stream, "cuda_stream", getattr(stream, "ptr", stream))
    if isinstance(handle, bool) or not isinstance(handle, int) or not 0 <= handle < 2**64:
        raise InputError(f"stream is a torch or CuPy stream, or a handle as an int, not {stream!r}")
    device = getattr(stream, "device_index", getattr(stream, "device_id", index))
    if device not in (index, -1):  # CuPy's null stream belongs to no one device.
        raise InputError(f"the stream is device {device}'s, and the index is {index}")
    return handle


@dataclass(frozen=True, eq=False, repr=False)
class DeviceRun(Run):
    """A run on a GPU. No checks ran, so its only findings are failed assertions."""

    kernel_ms: float = 0.0
    """The kernel's own time by the device's events, without compiling and copying.

    It is NaN for a launch on a stream, which has not been waited for.
    """

    def __repr__(self) -> str:
        failed = f", and {len(self.findings)} of its assertions failed" if self.findings else ""
        return f"<run of {self.kernel} on {self.backend}: no checks ran{failed}>"


class DeviceBackend(Backend):
    """A subclass supplies a driver and a compiler."""

    platform: ClassVar[str]
    """The `DeviceArray.platform` of the arrays that it takes without a copy."""

    def __init__(self, index: int, on_error: OnError, stream: StreamLike | None = None) -> None:
        if isinstance(index, bool) or not isinstance(index, int | np.integer) or index < 0:
            raise InputError(f"a device's index is an int from 0, not {index!r}")
        if on_error not in ("raise", "collect"):
            raise InputError(f"on_error is 'raise' or 'collect', not {on_error!r}")
        self.index = int(index)
        self.on_error = on_error
        self._stream = stream  # Its handle is good for only as long as it lives.
        self._stream_handle = None if stream is None else _handle_of(stream, self.index)
        self._functions: WeakKeyDictionary[Kernel, Any] = WeakKeyDictionary()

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
        return self._run_as(launch, launch.kernel)

    def _run_as(self, launch: Launch, original: Kernel) -> tuple[float, Observed]:
        """`compile` takes `original`, and gives the code of the launch's kernel."""
        on_host = any(isinstance(x, np.ndarray) and x.size for x in launch.arguments)
        if self._stream_handle is None or on_host or logged_ops(launch.kernel):
            return self._run_image(launch, self.compile(original))
        arguments = pack_arguments(launch, lambda i: getattr(launch.arguments[i], "address", 0))
        with self.driver.current():
            function, threads = self._resident_function(original), original.block_size
            self.driver.enqueue(function, launch.grid, threads, arguments, self._stream_handle)
        return math.nan, _NOTHING

    def _resident_function(self, kernel: Kernel) -> Any:
        if kernel not in self._functions:
            image = self.compile(kernel)
            if (key := (self.platform, self.index, image)) not in _resident:
                module = ExitStack()
                function = module.enter_context(self.driver.load(image, kernel_symbol(kernel)))
                _resident.setdefault(key, (function, module))
            self._functions[kernel] = _resident[key][0]
        return self._functions[kernel]

    def _run_image(self, launch: Launch, image: bytes) -> tuple[float, Observed]:
        kernel, driver, log = launch.kernel, self.driver, DebugLog.for_launch(launch)
        with ExitStack() as stack:
            stack.enter_context(driver.current())
            function = stack.enter_context(driver.load(image, kernel_symbol(kernel)))
            staging = Staging(launch.arguments, driver, stack)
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
