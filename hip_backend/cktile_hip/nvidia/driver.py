"""An NVIDIA GPU through cuda-bindings, in the primary context that torch and CuPy also use."""

from __future__ import annotations

import contextlib
import ctypes
import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from cktile_common.base.errors import BackendError
from cktile_common.runtime.launch import Grid
from cktile_hip.nvidia.bindings import open_bindings
from cktile_hip.runtime.driver import Bytes, Driver, released_by

_WITHOUT_A_GPU = "ck.Emulator gives the same results without a GPU"
_AFTER_A_FAULT = (
    "Run the kernel on ck.Emulator to find the access. After a fault, CUDA refuses all work until "
    "the process is restarted"
)
_ADVICE = {
    "CUDA_ERROR_NO_DEVICE": f"Check that CUDA_VISIBLE_DEVICES hides no GPU. {_WITHOUT_A_GPU}",
    "CUDA_ERROR_OUT_OF_MEMORY": "A host array is copied with the gaps between its elements; pass "
    "smaller or contiguous ones",
    "CUDA_ERROR_INVALID_IMAGE": "The driver may be older than NVRTC; update it",
    "CUDA_ERROR_ILLEGAL_ADDRESS": _AFTER_A_FAULT,
    "CUDA_ERROR_MISALIGNED_ADDRESS": _AFTER_A_FAULT,
    "CUDA_ERROR_LAUNCH_FAILED": _AFTER_A_FAULT,
}
_BUFFER_POINTER, _BUFFER_SIZE, _END = 1, 2, 0
"""CU_LAUNCH_PARAM_*."""


def _bindings() -> Any:
    missing = f"NVIDIA's driver could not be loaded, so there is no CUDA device. {_WITHOUT_A_GPU}"
    return open_bindings("driver", "cuDriverGetVersion", missing)


def _call(name: str, *arguments: Any) -> Any:
    """The call's first result, if it has one."""
    status, *results = getattr(_bindings(), name)(*arguments)
    if int(status):
        failure = f"{name} failed with {status.name} ({int(status)})"
        raise BackendError(f"{failure}. {_ADVICE.get(status.name, '')}".rstrip(". "))
    return next(iter(results), None)


@functools.cache
def _context(index: int) -> Any:
    """It is kept until the process ends, as making one takes far longer than most launches."""
    return _call("cuDevicePrimaryCtxRetain", _call("cuDeviceGet", index))


class _Function(NamedTuple):
    handle: Any
    shared_bytes: int


class CudaDriver(Driver):
    def __init__(self, index: int) -> None:
        _call("cuInit", 0)
        if index >= (count := _call("cuDeviceGetCount")):
            raise BackendError(f"there is no CUDA device {index}: the last is {count - 1}")
        device = _call("cuDeviceGet", index)

        def ask(name: str) -> int:
            attribute = getattr(_bindings().CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
            return int(_call("cuDeviceGetAttribute", attribute, device))

        self.index = index
        self.name = _call("cuDeviceGetName", 256, device).partition(b"\0")[0].decode()
        self.capability = 10 * ask("COMPUTE_CAPABILITY_MAJOR") + ask("COMPUTE_CAPABILITY_MINOR")
        self.most_shared_bytes = ask("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN")
        self.largest_grid = tuple(ask(f"MAX_GRID_DIM_{axis}") for axis in "XYZ")

    @contextlib.contextmanager
    def current(self) -> Iterator[None]:
        _call("cuCtxPushCurrent", _context(self.index))
        with released_by(_call, "cuCtxPopCurrent"):
            yield

    @contextlib.contextmanager
    def allocate(self, nbytes: int) -> Iterator[int]:
        memory = _call("cuMemAlloc", nbytes)
        with released_by(_call, "cuMemFree", memory):
            yield int(memory)

    @contextlib.contextmanager
    def load(self, image: bytes, symbol: str) -> Iterator[_Function]:
        """The prelude gives every kernel the same symbol, and says what shared memory it needs."""
        module = _call("cuModuleLoadData", image)
        with released_by(_call, "cuModuleUnload", module):
            handle, size = _call("cuModuleGetFunction", module, b"cktile_kernel"), np.zeros(1, "u4")
            stated_at = _call("cuModuleGetGlobal", module, b"cktile_shared_bytes")
            self.download(size.view(np.uint8), int(stated_at))
            limit = _bindings().CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
            _call("cuFuncSetAttribute", handle, limit, size.item())
            yield _Function(handle, size.item())

    def upload(self, address: int, source: Bytes) -> None:
        _call("cuMemcpyHtoD", address, source.ctypes.data, source.nbytes)

    def download(self, destination: Bytes, address: int) -> None:
        _call("cuMemcpyDtoH", destination.ctypes.data, address, destination.nbytes)

    def enqueue(
        self, function: _Function, grid: Grid, threads: int, arguments: bytes, stream: int
    ) -> None:
        blob, size = ctypes.create_string_buffer(arguments), ctypes.c_size_t(len(arguments))
        extra = (ctypes.c_void_p * 5)(
            _BUFFER_POINTER, ctypes.addressof(blob), _BUFFER_SIZE, ctypes.addressof(size), _END
        )
        shape = *grid, threads, 1, 1, function.shared_bytes
        _call("cuLaunchKernel", function.handle, *shape, stream, 0, ctypes.addressof(extra))

    def launch(self, function: _Function, grid: Grid, threads: int, arguments: bytes) -> float:
        _call("cuCtxSynchronize")  # Another library's streams may still be writing device arrays.
        with contextlib.ExitStack() as stack:
            start, stop = (self._event(stack) for _ in range(2))
            _call("cuEventRecord", start, 0)
            self.enqueue(function, grid, threads, arguments, 0)
            _call("cuEventRecord", stop, 0)
            _call("cuCtxSynchronize")
            return float(_call("cuEventElapsedTime", start, stop))

    @staticmethod
    def _event(stack: contextlib.ExitStack) -> Any:
        event = _call("cuEventCreate", 0)
        stack.enter_context(released_by(_call, "cuEventDestroy", event))
        return event
