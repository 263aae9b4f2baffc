"""The emulated GPU under Triton's driver: it loads kernels, and runs them on torch's memory."""

from __future__ import annotations

import contextlib
import dataclasses
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from cktile._programs.profiles import Profiler
from cktile._programs.triton.addresses import KnownAddresses
from cktile._programs.triton.arguments import Arguments, Parameter
from cktile_common.code_object import read_code_object
from cktile_common.hardware.targets import Target
from cktile_common.runtime.launch import Grid, as_grid
from cktile_common.runtime.results import Finding, Run
from cktile_emulator.findings.languages.triton import TRITON
from cktile_emulator.launch.compiled import Dispatch
from cktile_emulator.launch.device import Device
from cktile_emulator.launch.options import Options


class Trial(NamedTuple):
    """A launch that the autotuner makes. It leaves every tensor as it was."""

    configuration: str
    runs: bool
    """If not, the kernel was compiled and loaded, which shows whether it fits."""

    def named_in(self, finding: Finding) -> Finding:
        message = f"{finding.message} (while autotuning, with {self.configuration})"
        return dataclasses.replace(finding, message=message)


class Gpu:
    """`on_run` is given the outcome of each launch."""

    def __init__(self, target: Target, options: Options, on_run: Callable[[Run], object]) -> None:
        self.target, self.on_run = target, on_run
        # A tensor outlives a launch, and is often filled by several, or scattered into.
        ignore = (*options.ignore, "unwritten-output")
        self.device = Device(target, options=dataclasses.replace(options, ignore=ignore))
        self.addresses = KnownAddresses()
        self.trial: Trial | None = None
        self.profiler: Profiler | None = None
        self.running = ""
        """The name of the kernel that was launched last."""

    def load(self, image: bytes, name: str) -> LoadedKernel:
        return LoadedKernel(self, image, name)

    @contextlib.contextmanager
    def trying(self, trial: Trial) -> Iterator[None]:
        outer, self.trial = self.trial, trial
        try:
            yield
        finally:
            self.trial = outer


class LoadedKernel:
    def __init__(self, gpu: Gpu, image: bytes, name: str) -> None:
        self.gpu, self._module = gpu, gpu.device.load(read_code_object(image))
        self.code = self._module.code.kernel(name)
        weakref.finalize(self, gpu.device.unload, self._module).atexit = False

    def launch(
        self, grid: Grid, threads: int, lds_bytes: int, parameters: Sequence[Parameter]
    ) -> None:
        gpu, trial, name = self.gpu, self.gpu.trial, self.code.name
        if trial and not trial.runs:
            return
        gpu.running = name
        arguments = Arguments(self.code, parameters, gpu.addresses)
        if gpu.profiler:
            shape = as_grid(grid), (threads, 1, 1), lds_bytes
            dispatch = Dispatch(
                self._module,
                self.code,
                *shape,
                arguments.arrays,
                arguments.pack,
                by_host_address=arguments.has_addresses,
            )
            gpu.profiler.before(gpu.device, dispatch)
        saved = [(whole, whole.copy()) for whole in arguments.wholes.values()] if trial else []
        try:
            result = gpu.device.launch(
                self._module,
                name,
                as_grid(grid),
                (threads, 1, 1),
                arguments.pack,
                lds_bytes=lds_bytes,
                arrays=arguments.arrays,
                by_host_address=arguments.has_addresses,
            )
        finally:
            for whole, before in saved:
                whole[:] = before
        findings = map(TRITON.translate, result.findings)
        findings = map(trial.named_in, findings) if trial else findings
        gpu.on_run(Run(name, f"triton:{gpu.target}", "the emulator", findings=tuple(findings)))
