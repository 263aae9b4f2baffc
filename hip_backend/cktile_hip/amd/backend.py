"""The backend for AMD GPUs."""

from __future__ import annotations

import functools

from cktile_common.base.errors import BackendError, InputError
from cktile_common.hardware.targets import TARGETS, WAVE_SIZE, Target, as_target
from cktile_common.ir.nodes import Kernel
from cktile_common.runtime.launch import Launch
from cktile_hip.amd.driver import HipDriver
from cktile_hip.runtime.device import DeviceBackend, OnError

SOFTWARE_MARK = "stand-in"
"""In the name of a device that software plays, as it does under `cktile run`."""
_MAX_THREADS_PER_AXIS = 2**32 - 1


class Hip(DeviceBackend):
    """Runs kernels on the AMD GPU of this index, and on nothing else.

    `compiler` is "zig", "clang", "hiprtc" or the path of a clang; by default, the first found.
    The runtime is loaded at the first use, which raises a BackendError if anything is missing.
    """

    platform = "hip"

    def __init__(
        self, index: int = 0, *, compiler: str | None = None, on_error: OnError = "raise"
    ) -> None:
        super().__init__(index, on_error)
        if not isinstance(compiler, str | None):
            raise InputError(f"compiler is a name or a path, as a string, not {compiler!r}")
        self.compiler = compiler

    def __repr__(self) -> str:
        return f"Hip({self.index})"

    @functools.cached_property
    def driver(self) -> HipDriver:
        return HipDriver(self.index)

    @property
    def name(self) -> str:
        return f"hip:{self.index}"

    @property
    def device(self) -> str:
        found = self.driver.properties
        return f"{found.name} ({found.architecture})"

    @property
    def target(self) -> Target:
        found = self.driver.properties
        usable = [target for target in TARGETS.values() if target.compilable]
        cure = f"Kernels run on {', '.join(f'{t} ({t.product})' for t in usable)}, or ck.Emulator"
        if found.wave_size != WAVE_SIZE:
            raise BackendError(
                f"{self.device} has waves of {found.wave_size} lanes, not {WAVE_SIZE}. {cure}"
            )
        try:
            target = as_target(found.architecture)
        except InputError:
            target = None
        if target is None or target not in usable:
            raise BackendError(f"{self.device} is not supported. {cure}")
        return target

    def compile(self, kernel: Kernel) -> bytes:
        from cktile_hip.amd.compilers import (
            code_object,  # `import cktile` need not load the emitter.
        )

        return code_object(kernel, self.compiler)

    def _check(self, launch: Launch) -> None:
        super()._check(launch)
        blocks, threads = launch.grid[0], launch.kernel.block_size
        if blocks * threads > _MAX_THREADS_PER_AXIS:
            raise BackendError(
                f"HIP launches at most {_MAX_THREADS_PER_AXIS} threads along x, not {blocks} "
                f"blocks of {threads}. Spread the grid over y and z"
            )
