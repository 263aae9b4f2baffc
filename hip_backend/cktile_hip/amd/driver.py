"""An AMD GPU through hip-python, whose calls return a status and never raise for one."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import weakref
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from cktile_common.base.errors import BackendError
from cktile_common.runtime.launch import Grid
from cktile_hip.amd.loading import WITHOUT_A_GPU, bindings
from cktile_hip.runtime.driver import Bytes, Driver, released_by

if TYPE_CHECKING:
    from cktile_common.code_object import CodeObject

Shape = tuple[Grid, Grid, int]
"""A grid, a block, and the bytes of dynamic LDS."""

_NO_DEVICE = 100
_ADVICE = {
    "hipErrorOutOfMemory": "An array is copied with the gaps between its elements; pass smaller or "
    "contiguous ones",
    "hipErrorNoBinaryForGpu": "The runtime refused the code object; try compiler='hiprtc'",
    "hipErrorIllegalAddress": "Run the kernel on ck.Emulator to find the access",
    "hipErrorLaunchFailure": "Run the kernel on ck.Emulator to find the fault",
}
_modules: weakref.WeakKeyDictionary[CodeObject, dict[int, Any]] = weakref.WeakKeyDictionary()
"""By the device's index."""


def _call(name: str, *arguments: Any, tolerate: int = 0) -> Any:
    """The call's result, if it has one and succeeds."""
    try:
        status, *results = getattr(bindings(), name)(*arguments)
    except RuntimeError as error:
        raise BackendError(f"the HIP runtime lacks {name}; ROCm 6 has it ({error})") from None
    except ValueError as error:
        raise BackendError(f"{name} failed with a status unknown to hip-python: {error}") from None
    if int(status) not in (0, tolerate):
        message = f"{name} failed with {status.name} ({int(status)})"
        raise BackendError(". ".join(filter(None, (message, _ADVICE.get(status.name)))))
    return results[0] if results and not int(status) else None


def runtime_version() -> str:
    major, rest = divmod(_call("hipRuntimeGetVersion"), 10_000_000)
    return f"{major}.{rest // 100_000}"


def device_count() -> int:
    return _call("hipGetDeviceCount", tolerate=_NO_DEVICE) or 0


@dataclass(frozen=True)
class DeviceProperties:
    name: str
    architecture: str
    """With its features, as in "gfx942:sramecc+:xnack-"."""
    wave_size: int


def _text(field: str | bytes) -> str:
    return field.decode(errors="replace") if isinstance(field, bytes) else field


@functools.cache
def _blob_type(nbytes: int) -> type[ctypes.Structure]:
    """hip-python's own packing widens ints and misplaces structs, so it gets one finished blob."""

    class Blob(ctypes.Structure):
        _fields_ = (("data", ctypes.c_uint8 * nbytes),)

    return Blob


class HipDriver(Driver):
    def __init__(self, index: int) -> None:
        count = device_count()
        if not count:
            raise BackendError(
                "the HIP runtime sees no GPU. If there is one, check that you can open /dev/kfd, "
                f"and that HIP_VISIBLE_DEVICES does not hide it. {WITHOUT_A_GPU}"
            )
        if index >= count:
            raise BackendError(f"there is no HIP device {index}: the last is {count - 1}")
        found = _call("hipGetDeviceProperties", index)
        self.index = index
        self.properties = DeviceProperties(
            _text(found.name), _text(found.gcnArchName), found.warpSize
        )

    @contextlib.contextmanager
    def current(self) -> Iterator[None]:
        # Other libraries in this thread keep the device that they chose.
        before = _call("hipGetDevice")
        _call("hipSetDevice", self.index)
        with released_by(_call, "hipSetDevice", before):
            yield

    @contextlib.contextmanager
    def allocate(self, nbytes: int) -> Iterator[int]:
        address = int(_call("hipMalloc", nbytes))
        with released_by(_call, "hipFree", address):
            yield address

    @contextlib.contextmanager
    def load(self, image: bytes, symbol: str) -> Iterator[Any]:
        module = _call("hipModuleLoadData", image)
        with released_by(_call, "hipModuleUnload", module):
            yield _call("hipModuleGetFunction", module, symbol.encode())

    def function_in(self, code: CodeObject, symbol: str) -> Any:
        """Its module, and so its variables, last as long as `code`."""
        modules = _modules.setdefault(code, {})
        if self.index not in modules:
            modules[self.index] = _call("hipModuleLoadData", code.elf)
            weakref.finalize(code, bindings().hipModuleUnload, modules[self.index]).atexit = False
        return _call("hipModuleGetFunction", modules[self.index], symbol.encode())

    def upload(self, address: int, source: Bytes) -> None:
        kind = bindings().hipMemcpyKind.hipMemcpyHostToDevice
        _call("hipMemcpy", address, source.ctypes.data, source.nbytes, kind)

    def download(self, destination: Bytes, address: int) -> None:
        kind = bindings().hipMemcpyKind.hipMemcpyDeviceToHost
        _call("hipMemcpy", destination.ctypes.data, address, destination.nbytes, kind)

    @contextlib.contextmanager
    def _event(self) -> Iterator[Any]:
        event = _call("hipEventCreate")
        with released_by(_call, "hipEventDestroy", event):
            yield event

    def _dispatch(self, function: Any, shape: Shape, arguments: bytes, stream: int) -> None:
        grid, block, lds_bytes = shape
        extra = (_blob_type(len(arguments)).from_buffer_copy(arguments),)
        _call(
            "hipModuleLaunchKernel", function, *grid, *block, lds_bytes, stream or None, None, extra
        )

    def enqueue(
        self, function: Any, grid: Grid, threads: int, arguments: bytes, stream: int
    ) -> None:
        self._dispatch(function, (grid, (threads, 1, 1), 0), arguments, stream)

    def launch(self, function: Any, grid: Grid, threads: int, arguments: bytes) -> float:
        return self.launch_in_shape(function, (grid, (threads, 1, 1), 0), arguments)

    def launch_in_shape(self, function: Any, shape: Shape, arguments: bytes) -> float:
        # Another library's streams may still be writing the device arrays.
        _call("hipDeviceSynchronize")
        with self._event() as start, self._event() as stop:
            _call("hipEventRecord", start, None)
            self._dispatch(function, shape, arguments, 0)
            _call("hipEventRecord", stop, None)
            _call("hipDeviceSynchronize")
            return float(_call("hipEventElapsedTime", start, stop))
