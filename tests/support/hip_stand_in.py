"""A HIP runtime in software, behind the unmodified hip-python.

hip-python finds its library once per process, so the stand-in lives in a child:

- `@with_stand_in` runs a test there, and gives it a fresh `runtime`.
- `python -m tests.support.hip_stand_in ARGUMENTS` is the `cktile` command with the stand-in as
  its GPU.

Kernels are executed by the ISA emulator. This proves our calls and our code objects, not that
AMD's loader accepts them.
"""

import atexit
import ctypes
import functools
import importlib
import inspect
import itertools
import multiprocessing
import os
import struct
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from cktile_common.code_object import read_code_object
from cktile_common.runtime.results import CheckError
from cktile_hip.amd.toolchains import find_compiler
from cktile_hip.runtime import device

DEVICE_NAME = "cktile stand-in: software, not a GPU"
INVALID_VALUE, OUT_OF_MEMORY, NO_DEVICE, NO_BINARY, NOT_FOUND = 1, 2, 100, 209, 500
LAUNCH_FAILURE, UNKNOWN = 719, 999
_HOST_TO_DEVICE = 1
_POISONED_BYTES = 1 << 20


def _word(address):
    return ctypes.c_uint64.from_address(address)


def _elf_at(address):
    """The loader is given no size. The section headers come last."""
    header = ctypes.string_at(address, 64)
    (start,), (size, count) = (
        struct.unpack_from("<Q", header, 40),
        struct.unpack_from("<HH", header, 58),
    )
    return ctypes.string_at(address, start + size * count)


def _execute(image, name, grid, block, lds_bytes, argument_bytes, allocations):
    """Pointers are the host addresses of `allocations`."""
    from cktile_common.runtime.compiled_arguments import relocate
    from cktile_common.runtime.results import Run
    from cktile_emulator.device.bindings import Binding
    from cktile_emulator.launch.compiled import load_cached
    from cktile_emulator.launch.device import Device
    from cktile_emulator.launch.driver import raise_on_error
    from cktile_emulator.launch.options import Options

    code = load_cached(image)
    device = Device(code.target, options=Options())
    result = device.launch(
        device.load(code),
        name,
        grid,
        block,
        lambda address: relocate(argument_bytes, allocations, address),
        lds_bytes=lds_bytes,
        arrays=[Binding(f"allocation{index}", array) for index, array in enumerate(allocations)],
    )
    run = Run(name, f"compiled:{code.target}", "software", findings=result.findings)
    raise_on_error(run, device.options)


@dataclass
class Runtime:
    """The state of the stand-in. Its methods are the C functions, and return a status or None."""

    devices: list = field(default_factory=lambda: [("gfx942:sramecc+:xnack-", 64)])
    """The architecture and wave size of each."""
    failures: dict = field(default_factory=dict)
    """The status to give instead of making a call, by its position in `calls`."""
    execute: object = _execute
    calls: list = field(default_factory=list)
    current: int = 0
    memory: dict = field(default_factory=dict)
    modules: dict = field(default_factory=dict)
    events: dict = field(default_factory=dict)
    functions: dict = field(default_factory=dict)
    errors: list = field(default_factory=list)
    """What went wrong in a kernel, or in the stand-in itself."""
    streams: list = field(default_factory=list)
    """The stream of each launch."""
    pending_status: int = 0
    handles: object = field(default_factory=lambda: itertools.count(0x1000, 0x10))

    def handle(self, name, arguments):
        self.calls.append(name)
        if status := self.failures.get(len(self.calls) - 1):
            return status
        method = getattr(self, name)
        try:
            return method(*arguments[: method.__code__.co_argcount - 1]) or 0
        except Exception as error:  # It cannot cross the C frames.
            self.errors.append(error)
            print(f"stand-in: {name}: {error!r}", file=sys.stderr)
            return UNKNOWN

    @property
    def held(self):
        """How many allocations, modules and events have not been released."""
        return len(self.memory) + len(self.modules) + len(self.events)

    def allocate(self, nbytes):
        spare = np.empty(nbytes + 256, np.uint8)
        spare[:_POISONED_BYTES] = 0xA5
        aligned = spare[-spare.ctypes.data % 256 :][:nbytes]
        self.memory[aligned.ctypes.data] = aligned
        return aligned

    def _new(self, table, place, value):
        handle = _word(place).value = next(self.handles)
        table[handle] = value

    def hipRuntimeGetVersion(self, version):
        ctypes.c_int.from_address(version).value = 60_300_000

    def hipGetDeviceCount(self, count):
        ctypes.c_int.from_address(count).value = len(self.devices)
        return 0 if self.devices else NO_DEVICE

    def hipGetDevicePropertiesR0600(self, properties, index):
        architecture, wave_size = self.devices[index]
        record = struct.pack(
            "308si848s312s", DEVICE_NAME.encode(), wave_size, b"", architecture.encode()
        )
        ctypes.memmove(properties, record, len(record))

    def hipGetDevice(self, index):
        ctypes.c_int.from_address(index).value = self.current

    def hipSetDevice(self, index):
        self.current = range(len(self.devices))[index]

    def hipDeviceSynchronize(self):
        status, self.pending_status = self.pending_status, 0
        return status

    def hipMalloc(self, address, size):
        if size > 1 << 30:
            return OUT_OF_MEMORY
        _word(address).value = self.allocate(size).ctypes.data

    def hipFree(self, address):
        del self.memory[address]

    def hipMemcpy(self, to, source, size, kind):
        device = to if kind == _HOST_TO_DEVICE else source
        if not any(0 <= device - start <= len(data) - size for start, data in self.memory.items()):
            return INVALID_VALUE
        ctypes.memmove(to, source, size)

    def hipModuleLoadData(self, module, image):
        found = read_code_object(_elf_at(image))
        if not self.devices[self.current][0].startswith(found.target.name):
            return NO_BINARY
        self._new(self.modules, module, found)

    def hipModuleGetFunction(self, function, module, name):
        symbol = ctypes.string_at(name).decode()
        if symbol not in self.modules[module].kernels:
            return NOT_FOUND
        self._new(self.functions, function, (module, symbol))

    def hipModuleUnload(self, module):
        del self.modules[module]

    def hipEventCreate(self, event):
        self._new(self.events, event, None)

    def hipEventRecord(self, event, stream):
        self.events[event] = time.perf_counter()

    def hipEventElapsedTime(self, milliseconds, start, stop):
        ctypes.c_float.from_address(milliseconds).value = 1e3 * (
            self.events[stop] - self.events[start]
        )

    def hipEventDestroy(self, event):
        del self.events[event]

    def hipModuleLaunchKernel(
        self, function, gx, gy, gz, bx, by, bz, lds, stream, parameters, extra
    ):
        module, symbol = self.functions[function]
        self.streams.append(stream)
        code, kernel = self.modules[module].elf, self.modules[module].kernel(symbol)
        pointer_tag, blob, size_tag, size, end_tag = (ctypes.c_uint64 * 5).from_address(extra)
        arguments = ctypes.string_at(blob, _word(size).value)
        last = kernel.explicit_arguments[-1]
        is_packed = not parameters and (pointer_tag, size_tag, end_tag) == (1, 2, 3)
        fits = len(arguments) >= last.offset + last.size and bx * by * bz <= kernel.max_block_size
        if not (is_packed and fits and gx * gy * gz) or max(gy, gz) > 65536:
            return INVALID_VALUE
        try:
            self.execute(
                code, symbol, (gx, gy, gz), (bx, by, bz), lds, arguments, [*self.memory.values()]
            )
        except CheckError as error:
            # As on a GPU, a fault shows at the next wait.
            self.errors.append(error)
            self.pending_status = LAUNCH_FAILURE


class _Library:
    """Builds the C library, and makes it the one that hip-python finds."""

    def __init__(self):
        self.folder = tempfile.TemporaryDirectory(prefix="cktile-stand-in-")
        path = Path(self.folder.name, "lib", "libamdhip64.so")
        path.parent.mkdir()
        zig, source = find_compiler("zig").program, Path(__file__).with_suffix(".c")
        build = functools.partial(subprocess.run, cwd=self.folder.name, check=True)
        build([zig, "clang", "-c", "-fPIC", "-fno-stack-protector", source, "-o", "stand_in.o"])
        build([zig, "ld.lld", "-shared", "-z", "noexecstack", "stand_in.o", "-o", path])
        os.environ["ROCM_PATH"] = self.folder.name
        self.runtime = Runtime()
        signature = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_char_p, ctypes.POINTER(ctypes.c_uint64))
        self.handler = signature(lambda name, words: self.runtime.handle(name.decode(), words))
        slot = ctypes.c_void_p.in_dll(ctypes.CDLL(str(path)), "cktile_stand_in")
        slot.value = ctypes.cast(self.handler, ctypes.c_void_p).value


_library = functools.cache(_Library)


def _run_test(module, name, arguments):
    runtime = _library().runtime = Runtime()
    device._resident.clear()
    test = getattr(importlib.import_module(module), name).__wrapped__
    try:
        test(runtime=runtime, **arguments)
    except BaseException as error:  # pytest's own exceptions cannot be pickled.
        raise AssertionError(f"{error!r}; the stand-in's errors: {runtime.errors}") from error


@functools.cache
def _child():
    pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
    atexit.register(pool.shutdown)
    return pool


def with_stand_in(test):
    """Run a module-level test in the child. Its other arguments must be picklable."""

    @functools.wraps(test)
    def in_child(**arguments):
        try:
            _child().submit(_run_test, test.__module__, test.__name__, arguments).result()
        except BrokenProcessPool:
            _child.cache_clear()
            raise

    parameters = inspect.signature(test).parameters.values()
    in_child.__signature__ = inspect.Signature([p for p in parameters if p.name != "runtime"])
    return in_child


if __name__ == "__main__":
    from cktile._cli import main

    _library()
    sys.exit(main())
