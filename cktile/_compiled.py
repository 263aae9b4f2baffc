"""`ck.CompiledEmulator`, which joins the HIP backend's compiler to the emulator's executor."""

from __future__ import annotations

import sys
from collections.abc import Callable

import numpy as np

from cktile_common.launch import Launch
from cktile_common.results import Run
from emulator.backend import MachineBackend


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
        from cktile_common.arguments import sparse_buffer
        from cktile_common.device_abi import DebugLog, Observed, kernel_symbol, pack_arguments
        from cktile_common.ir.provenance import written_parameters
        from cktile_common.launch import kernel_evidence
        from emulator.driver import raise_on_error
        from emulator.execution import bind_arguments
        from emulator.isa.execution import Dispatch, execute, load_cached
        from emulator.machine.address_space import Binding
        from hip_backend.compilers import code_object

        kernel, written = launch.kernel, written_parameters(launch.kernel)
        tensors = bind_arguments(launch, written)
        bindings, log = list(tensors.values()), DebugLog.for_launch(launch)
        if log:
            records = sparse_buffer(log.nbytes, np.uint8)
            records[: len(log.header)] = log.header
            bindings.append(Binding("the debug log", records))

        def pack(address: Callable[[int], int]) -> bytes:
            log_address = address(len(tensors)) if log else 0
            return pack_arguments(launch, lambda i: address(list(tensors).index(i)), log_address)

        code = load_cached(code_object(kernel))
        entry, block = code.kernel(kernel_symbol(kernel)), (kernel.block_size, 1, 1)
        result = execute(Dispatch(code, entry, launch.grid, block, 0, bindings, pack), self)
        observed = (
            log.read(lambda at, n: np.array(records[at : at + n])) if log else Observed((), {}, "")
        )
        sys.stdout.write(observed.text)
        run = Run(
            kernel.name,
            self.name,
            self.device,
            outputs={tensors[index].name: tensors[index].array for index in written},
            findings=(*observed.findings, *result.findings),
            probes=observed.probes,
            evidence=kernel_evidence(kernel),
            counters=result.counters,
        )
        return raise_on_error(run, self)
