"""A plain numpy evaluator of the IR: slow, short, and independent of the wave machine.

It is the second opinion in tests. It gives the results of kernels that have no race and miss no
wait, and it does not look for either fault: every access completes at once.
"""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np

from cktile_common.hardware.targets import Target, as_target
from cktile_common.oracle.reference.memory import GlobalMemory
from cktile_common.oracle.reference.wave import Block, Wave
from cktile_common.runtime.launch import Backend, Launch
from cktile_common.runtime.results import Run


class Reference(Backend):
    """The evaluator as a backend.

    It raises KernelError on an access outside the arguments or the block's LDS, a failed `assert`,
    or a wave that runs more than `max_steps` ops. Printing, probes and breakpoints do nothing.
    """

    def __init__(self, target: Any = "gfx942", *, max_steps: int = 1_000_000) -> None:
        self._target = as_target(target)
        self.max_steps = max_steps

    @property
    def target(self) -> Target:
        return self._target

    @property
    def name(self) -> str:
        return f"reference:{self.target}"

    @property
    def device(self) -> str:
        return "the reference evaluator, in numpy on the CPU"

    def execute(self, launch: Launch) -> Run:
        kernel = launch.kernel
        memory = GlobalMemory(launch.arguments)
        slots = launch.slot_values(memory.address_of)
        for z, y, x in itertools.product(*map(range, reversed(launch.grid))):
            block = Block(launch, (x, y, z), slots, memory, self.max_steps)
            waves = [Wave(block, index).run() for index in range(kernel.waves)]
            with np.errstate(all="ignore"):
                while waves:  # Each pass takes every unfinished wave to its next barrier.
                    waves = [wave for wave in waves if next(wave, None)]
        return self.run_of(launch)
