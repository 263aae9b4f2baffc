"""`device="cuda"` with no GPU: such tensors are made on the CPU, and say that they are on a GPU."""

from __future__ import annotations

import contextlib
import functools
import inspect
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator
from typing import Any
from unittest import mock

import torch
import torch.utils._device as default_device
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode
from torch.utils import checkpoint

from cktile._programs.triton import storages

GPU = torch.device("cuda", 0)
Function = Callable[..., Any]

_ANSWERS_ON_GPU: dict[Function, Any] = {
    Tensor.device.__get__: GPU,
    Tensor.is_cuda.__get__: True,
    Tensor.is_cpu.__get__: False,
    Tensor.get_device: GPU.index,
}
_LEFT_ALONE = {
    # These take a device and make no tensor.
    torch.device,
    torch._C._nn._parse_to,
    # These are only a short cut: every launch calls them.
    Tensor.dtype.__get__,
    Tensor.element_size,
    Tensor.shape.__get__,
    Tensor.untyped_storage,
    Tensor.stride,
    Tensor.size,
    Tensor.numel,
}
_EMPTY_MAKERS = {
    torch.empty,
    torch.empty_like,
    torch.empty_strided,
    Tensor.new_empty,
    Tensor.new_empty_strided,
}
_CONVERTERS = {Tensor.to, Tensor.type_as, torch.as_tensor, torch.asarray}
"""These may give back the memory that they were given, which a transfer never does."""
_PRODUCTS = {torch.mm, torch.bmm, torch.addmm, torch.baddbmm}
"""Only on a GPU do these take `out_dtype`."""
_NORMS = {torch.layer_norm, torch.group_norm, functional.layer_norm, functional.group_norm}
"""A GPU keeps their statistics and gradients in fp32. The CPU's are too coarse for a reference."""
_HALVES = (torch.float16, torch.bfloat16)
_PLAIN_KERNEL_KEYS = ("", "CompositeExplicitAutograd", "CompositeImplicitAutograd", "Autograd")


def names_gpu(device: Any) -> bool:
    if isinstance(device, str):
        return device.partition(":")[0] == "cuda"
    return device.type == "cuda" if isinstance(device, torch.device) else type(device) is int


def _tensors_in(values: Iterable[Any]) -> Iterator[Tensor]:
    for value in values:
        if isinstance(value, Tensor):
            yield value
        elif isinstance(value, tuple | list):
            yield from (item for item in value if isinstance(item, Tensor))


def _as_to(function: Function, tensor: Tensor, options: dict[str, Any]) -> tuple[Any, ...]:
    """`x.cuda()` and `x.cpu()` as the function, arguments and keywords of `x.to(...)`."""
    layout = options.get("memory_format", torch.preserve_format)
    device = GPU if function is Tensor.cuda else "cpu"
    return Tensor.to, (tensor, device), {"memory_format": layout}


def _widened(value: Any) -> Any:
    return value.float() if isinstance(value, Tensor) and value.dtype in _HALVES else value


def _as_on_gpu(function: Function, args: list[Any], kwargs: dict[str, Any]) -> Any:
    if function in _PRODUCTS and (dtype := kwargs.pop("out_dtype", None)):
        args = [operand.to(dtype) for operand in args]
    elif function in _NORMS and args and args[0].dtype in _HALVES:
        wide = {name: _widened(value) for name, value in kwargs.items()}
        return function(*map(_widened, args), **wide).to(args[0].dtype)
    return function(*args, **kwargs)


class CudaOnCpu(TorchFunctionMode):
    """Sees every call of torch. A result is on the GPU if it was asked to be, or an input is."""

    def __init__(self) -> None:
        super().__init__()
        self.is_installed = True
        self.in_gpu_backward = False
        """Autograd makes gradients out of our sight, so there an unknown tensor is on the GPU."""

    def on_gpu(self, tensor: Tensor) -> bool:
        return storages.is_on_gpu(storages.storage_of(tensor), if_unknown=self.in_gpu_backward)

    def __torch_function__(
        self, function: Function, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if function in _LEFT_ALONE or not self.is_installed:
            return function(*args, **kwargs)
        if function in _ANSWERS_ON_GPU:
            return _ANSWERS_ON_GPU[function] if self.on_gpu(args[0]) else function(*args)
        if function is Tensor.pin_memory:
            return args[0].clone()
        if function is Tensor.cuda or function is Tensor.cpu:
            function, args, kwargs = _as_to(function, args[0], kwargs)
        return self._call(function, list(args), dict(kwargs))

    def _call(self, function: Function, args: list[Any], kwargs: dict[str, Any]) -> Any:
        inputs = [storages.storage_of(item) for item in _tensors_in((*args, *kwargs.values()))]
        sides = [storages.is_on_gpu(item, if_unknown=self.in_gpu_backward) for item in inputs]
        on_gpu = self._take_destination(function, args, kwargs)
        on_gpu = any(sides) if on_gpu is None else on_gpu
        if "pin_memory" in kwargs:
            kwargs["pin_memory"] = False
        result = _as_on_gpu(function, args, kwargs) if on_gpu else function(*args, **kwargs)
        if function in _CONVERTERS and on_gpu != any(sides[:1]):
            if not inputs or storages.storage_of(result) is inputs[0]:
                result = result.clone()
        for tensor in _tensors_in([result]):
            storage = storages.storage_of(tensor)
            if storage is not None and not any(storage is known for known in inputs):
                storages.place(storage, on_gpu=on_gpu)
                if function in _EMPTY_MAKERS:
                    storages.mark_unwritten(storage, tensor.dtype)
        return result

    def _take_destination(
        self, function: Function, args: list[Any], kwargs: dict[str, Any]
    ) -> bool | None:
        """Whether the call asks for the GPU, if it names a device. The CPU takes its place."""
        if function in (Tensor.to, Tensor.type_as) and len(args) > 1:
            if isinstance(args[1], Tensor):
                return self.on_gpu(args[1])
            if isinstance(args[1], str | int | torch.device):
                on_gpu = names_gpu(args[1])
                args[1] = "cpu" if on_gpu else args[1]
                return on_gpu
        device = kwargs.get("device")
        if device is None and function in default_device._device_constructors():
            is_conversion = function in (torch.tensor, *_CONVERTERS) and args
            if not (is_conversion and isinstance(args[0], Tensor)):
                device = default_device.CURRENT_DEVICE or "cpu"
        if names_gpu(device):
            kwargs["device"] = "cpu"
            return True
        return None if device is None else False

    def within(self, function: Function) -> Function:
        """torch drops a mode inside the calls that it sees. This restores it for users' code."""

        @functools.wraps(function)
        def with_mode(*args: Any, **kwargs: Any) -> Any:
            if self in torch.overrides._get_current_function_mode_stack():
                return function(*args, **kwargs)
            with self:
                return function(*args, **kwargs)

        return with_mode


def _backward(mode: CudaOnCpu) -> Function:
    run_backward = mode.within(torch.autograd._engine_run_backward)

    def backward(roots: Any, *args: Any, **kwargs: Any) -> Any:
        on_gpu = any(map(mode.on_gpu, _tensors_in([roots])))
        with mock.patch.object(mode, "in_gpu_backward", on_gpu):
            return run_backward(roots, *args, **kwargs)

    return backward


def _start_thread(mode: CudaOnCpu) -> Function:
    """A mode belongs to one thread."""
    start = threading.Thread.start

    def start_with_mode(thread: Any) -> None:
        thread.run = mode.within(thread.run)
        start(thread)

    return start_with_mode


def _register_kernel(mode: CudaOnCpu) -> Function:
    """Custom ops. torch only ever calls their kernel for the CPU, so that one has to choose."""
    register = torch.library.Library.impl
    libraries: weakref.WeakKeyDictionary[Any, dict[Any, dict[str, Function]]]
    libraries = weakref.WeakKeyDictionary()

    def impl(library: Any, op_name: Any, fn: Any, dispatch_key: str = "", **options: Any) -> None:
        key = dispatch_key or library.dispatch_key
        is_users = library.ns not in ("aten", "prims") and inspect.isfunction(fn)
        if not is_users or fn is torch.library.fallthrough_kernel:
            register(library, op_name, fn, dispatch_key, **options)
        elif key in ("CPU", "CUDA"):
            kernels = libraries.setdefault(library, {}).setdefault(op_name, {})

            def choose(*args: Any, **kwargs: Any) -> Any:
                wanted = "CUDA" if any(map(mode.on_gpu, _tensors_in(args))) else "CPU"
                return kernels.get(wanted, fn)(*args, **kwargs)

            if not kernels:
                register(library, op_name, mode.within(choose), "CPU", **options)
            kernels[key] = fn
        else:
            kernel = mode.within(fn) if key in _PLAIN_KERNEL_KEYS else fn
            register(library, op_name, kernel, dispatch_key, **options)

    return impl


def _restore_location() -> Function:
    """For `torch.load` of what a GPU saved, or with `map_location="cuda"`."""
    restore = torch.serialization.default_restore_location

    def restore_location(storage: Any, location: str) -> Any:
        if not names_gpu(location):
            return restore(storage, location)
        storages.place(storage, on_gpu=True)
        return storage

    return restore_location


def _without_mode(function: Function) -> Function:
    def plain(*args: Any) -> Any:
        with torch._C.DisableTorchFunction():
            return function(*args)

    return plain


@contextlib.contextmanager
def cuda_tensors() -> Iterator[None]:
    mode = CudaOnCpu()
    # A checkpoint compares the devices that it saw inside an operation with those outside one.
    describers = checkpoint._allowed_determinism_checks_to_fns
    with (
        mode,
        mock.patch.dict(describers, default=_without_mode(describers["default"])),
        mock.patch.object(torch.autograd, "_engine_run_backward", _backward(mode)),
        mock.patch.object(threading.Thread, "start", _start_thread(mode)),
        mock.patch.object(torch.library.Library, "impl", _register_kernel(mode)),
        mock.patch.object(torch.serialization, "default_restore_location", _restore_location()),
    ):
        try:
            yield
        finally:
            mode.is_installed = False  # Threads and custom ops may still hold it.
