"""The host's side of `print`, `probe` and `breakpoint`. To the checks, none of it happens."""

from __future__ import annotations

import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cktile_common import dtypes as dt
from cktile_common.ir.nodes import Kernel, Op
from cktile_common.launch import Grid, Launch
from cktile_common.observations import Samples, block_coordinates, collect_probes, format_prints
from cktile_common.targets import WAVE_SIZE
from emulator.lowering.values import register_count
from emulator.machine.state import WaveState
from emulator.workers import HostWorker, PendingLoad, WaveView


@dataclass(frozen=True, eq=False)
class Stop:
    """A block that is held at a `breakpoint` op. The arrays are snapshots."""

    kernel: Kernel
    op: Op
    block: Grid
    iterations: tuple[int, ...]
    threads: NDArray[np.intp]
    """Those that are active at this op, rising."""
    values: tuple[NDArray[Any], ...]
    """For each operand, an array [entry of `threads`, element]."""
    lds: NDArray[np.uint8]
    pending: tuple[list[PendingLoad], ...]
    """For each wave of the block."""


def _operand_values(wave: WaveView, op: Op, lanes: NDArray[np.intp]) -> list[NDArray[Any]]:
    dwords, values, start = wave.registers[wave.operands][:, lanes].T, [], 0
    for operand in op.operands:
        (dtype, length), end = operand.result, start + register_count(operand.result)
        own = np.ascontiguousarray(dwords[:, start:end])
        values.append(own != 0 if dtype is dt.bool_ else own.view(dtype.dtype)[:, :length])
        start = end
    return values


class Observer:
    """The driver's `Host` for a lowered kernel. Its blocks run in order."""

    def __init__(self, launch: Launch, on_stop: Callable[[Stop], object]) -> None:
        self._launch, self._on_stop = launch, on_stop
        self._probed: list[Samples] = []
        self._printed: list[Samples] = []
        self._clock = 0

    def visit(self, worker: HostWorker, wave: WaveView) -> None:
        op, block = wave.site.payload, worker.record.block
        if self._printed and self._printed[-1].block[0] != block:
            self.flush()
        if op.name == "breakpoint":
            wave.record.state = WaveState.PARKED
            return
        lanes = wave.active_lanes
        self._clock += 1
        blocks, times = (np.broadcast_to(number, lanes.shape) for number in (block, self._clock))
        threads, values = lanes + WAVE_SIZE * wave.record.index, _operand_values(wave, op, lanes)
        samples = Samples(op, blocks, threads, times, tuple(values))
        (self._printed if op.name == "print" else self._probed).append(samples)
        wave.go_on()

    def all_parked(self, worker: HostWorker) -> None:
        self.flush()
        parked = [wave for wave in worker.waves if wave.record.state == WaveState.PARKED]
        # Waves at a later place wait there, so that the others can catch up.
        first = min(map(_progress, parked))
        here = [wave for wave in parked if _progress(wave) == first]
        site, lanes = here[0].site, [wave.active_lanes for wave in here]
        pairs = list(zip(here, lanes, strict=True))
        values = zip(*(_operand_values(w, site.payload, own) for w, own in pairs), strict=True)
        self._on_stop(
            Stop(
                self._launch.kernel,
                site.payload,
                block_coordinates(worker.record.block, self._launch.grid),
                tuple(here[0].record.iterations[: len(site.loops)]),
                np.concatenate([own + WAVE_SIZE * wave.record.index for wave, own in pairs]),
                tuple(map(np.concatenate, values)),
                worker.lds.copy(),
                tuple(wave.pending_loads for wave in worker.waves),
            )
        )
        for wave in here:
            wave.go_on()

    def flush(self) -> None:
        if self._printed:
            printed, self._printed = self._printed, []
            sys.stdout.write(format_prints(self._launch.kernel, self._launch.grid, printed))

    def probes(self) -> dict[str, Any]:
        return collect_probes(self._launch.kernel, self._launch.grid, self._probed)


def _progress(wave: WaveView) -> tuple[int, ...]:
    """Orders waves by how far through the kernel they are."""
    passes = zip(wave.site.loops, wave.record.iterations, strict=False)
    return (*(n for loop, count in passes for n in (loop.order, count)), wave.site.order)
