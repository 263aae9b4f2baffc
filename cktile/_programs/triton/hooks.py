"""Puts the driver in Triton's place for it, and takes it out again."""

from __future__ import annotations

import contextlib
import gc
import hashlib
import os
from collections.abc import Callable, Iterator
from unittest import mock

import torch
import triton
from triton.backends import Backend, backends
from triton.compiler.compiler import ASTSource, CompiledKernel, max_shared_mem
from triton.runtime.autotuner import Autotuner
from triton.runtime.jit import JITFunction

from cktile._programs.triton.blas import blas_in_torch
from cktile._programs.triton.cuda_module import cuda_module
from cktile._programs.triton.cuda_tensors import GPU, cuda_tensors
from cktile._programs.triton.driver import Driver
from cktile._programs.triton.gpu import Gpu, LoadedKernel
from cktile._programs.triton.timing import MEANINGLESS, Autotune, without_timing


def _with_subclasses(*classes: type) -> list[type]:
    return [each for cls in classes for each in (cls, *_with_subclasses(*cls.__subclasses__()))]


def _forget_device() -> None:
    """Triton remembers kernels and configurations by the device's number, which stays 0."""
    max_shared_mem.cache_clear()
    # Triton keeps no list of these, but each object refers to its class.
    for item in gc.get_referrers(*_with_subclasses(JITFunction, Autotuner, CompiledKernel)):
        if isinstance(item, JITFunction):
            item.device_caches.clear()
        elif isinstance(item, Autotuner):
            item.cache.clear()
        elif isinstance(item, CompiledKernel) and isinstance(
            vars(item).get("module"), LoadedKernel
        ):
            item.module = None


def _hash_with_file() -> Callable[[ASTSource], str]:
    """Triton's cache takes a copied or moved kernel for the old one, whose file its lines name."""
    plain = ASTSource.hash

    def with_file(source: ASTSource) -> str:
        key = f"{plain(source)} {os.path.abspath(source.fn.fn.__code__.co_filename)}"
        return hashlib.sha256(os.fsencode(key)).hexdigest()

    return with_file


@contextlib.contextmanager
def _as_active(driver: Driver) -> Iterator[None]:
    # Triton's own `is_hip()` asks the registered back ends.
    backend = Backend(backends["amd"].compiler, Driver)
    _forget_device()
    with (
        # To read `active`, so as to restore it, would look for a real GPU.
        mock.patch.multiple(triton.runtime.driver, _active=driver, _default=driver),
        mock.patch.dict(backends, amd=backend),
        mock.patch.object(ASTSource, "hash", _hash_with_file()),
    ):
        try:
            yield
        finally:
            _forget_device()


@contextlib.contextmanager
def hooked(
    gpu: Gpu, *, cuda: bool, autotune: Autotune, note: Callable[[str], None]
) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        stack.enter_context(_as_active(Driver(gpu, GPU if cuda else torch.device("cpu"))))
        stack.enter_context(without_timing(gpu, autotune, note))
        stack.enter_context(gpu.addresses.watching())
        stack.enter_context(blas_in_torch())
        if cuda:
            stack.enter_context(cuda_tensors())
            stack.enter_context(cuda_module(gpu.target, lambda: note(MEANINGLESS)))
        yield
