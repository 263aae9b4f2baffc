"""A plain numpy evaluator of the IR: slow, short, and independent of the wave machine.

It is the second opinion in tests. It gives the results of kernels that have no race and miss no
wait, and it does not look for either fault: every access completes at once. All blocks
are resident, and take turns where they may be waiting for each other.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from cktile_common.hardware.targets import Target, as_target
from cktile_common.ir.nodes import Op
from cktile_common.oracle.reference.memory import GlobalMemory
from cktile_common.oracle.reference.wave import Block, Wave
from cktile_common.runtime.launch import Backend, Launch
from cktile_common.runtime.results import Run


def _run_block(block: Block) -> Iterator[bool]:
    """Yields whenever a wave goes round a loop that looks at atomics, so that others can answer."""
    running = [Wave(block, index).run() for index in range(block.launch.kernel.waves)]
    at_barrier: list[Iterator[Op]] = []
    while running:
        stops = [(wave, op) for wave in running if (op := next(wave, None))]
        at_barrier += [wave for wave, op in stops if op.name == "barrier"]
        running = [wave for wave, op in stops if op.name == "loop"]
        if running:
            yield True
        else:
            running, at_barrier = at_barrier, []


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
        memory = GlobalMemory(launch.arguments)
        slots = launch.slot_values(memory.address_of)
        places = itertools.product(*map(range, reversed(launch.grid)))
        blocks: Iterable[Iterator[bool]] = (
            _run_block(Block(launch, (x, y, z), slots, memory, self.max_steps))
            for z, y, x in places
        )
        with np.errstate(all="ignore"):
            while blocks:  # Each pass takes every block to its end, or to where it may be waiting.
                blocks = [block for block in blocks if next(block, False)]
        return self.run_of(launch)
