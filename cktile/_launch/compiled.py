"""`ck.CompiledEmulator`, which joins the HIP backend's compiler to the emulator's executor."""

from __future__ import annotations

import sys
from collections.abc import Callable

import numpy as np

from cktile_common.runtime.launch import Launch
from cktile_common.runtime.results import Run
from cktile_emulator.launch.backend import MachineBackend


class CompiledEmulator(MachineBackend):
    """Compiles a kernel as `ck.Hip` does, and executes its machine code on the CPU.

    It takes the options of `ck.Emulator`, and needs the `hip` extra but no GPU.
    """

    @property
    def name(self) -> str:
        return f"compiled:{self.target}"

    @property
    def device(self) -> str:
        return f"cktile's emulator of {self.target} machine code, on the CPU"

    def execute(self, launch: Launch) -> Run:
        # These load LLVM and the compiler, which `import cktile` must not.
        from cktile_common.runtime.arguments import sparse_buffer
        from cktile_common.runtime.device_abi import (
            DebugLog,
            Observed,
            kernel_symbol,
            pack_arguments,
        )
        from cktile_emulator.device.bindings import Binding
        from cktile_emulator.launch.compiled import load_cached
        from cktile_emulator.launch.device import Device
        from cktile_emulator.launch.driver import raise_on_error
        from cktile_emulator.launch.lowered import bind_arguments
        from cktile_hip.amd.compilers import code_object

        kernel, tensors = launch.kernel, bind_arguments(launch)
        bindings, log = list(tensors.values()), DebugLog.for_launch(launch)
        if log:
            records = sparse_buffer(log.nbytes, np.uint8)
            records[: len(log.header)] = log.header
            bindings.append(Binding("the debug log", records))

        def pack(address: Callable[[int], int]) -> bytes:
            log_address = address(len(tensors)) if log else 0
            return pack_arguments(launch, lambda i: address(list(tensors).index(i)), log_address)

        code = load_cached(code_object(kernel))
        device = Device(self.target, options=self)
        result = device.launch(
            device.load(code),
            kernel_symbol(kernel),
            launch.grid,
            (kernel.block_size, 1, 1),
            pack,
            arrays=bindings,
            is_foreign=False,
            count_lines=True,
        )
        observed = (
            log.read(lambda at, n: np.array(records[at : at + n])) if log else Observed((), {}, "")
        )
        sys.stdout.write(observed.text)
        findings = (*self.wanted(observed.findings), *result.findings)
        run = self.run_of(
            launch, findings=findings, probes=observed.probes, counters=result.counters
        )
        return raise_on_error(run, self)
