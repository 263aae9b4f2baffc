"""Runs a program over a grid, on as many threads as can give the result of running it in order."""

from __future__ import annotations

import ctypes
import math
import os
import threading
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from cktile_common.errors import CheckError, CheckWarning
from cktile_common.launch import Grid
from cktile_common.results import Finding, LineCounters, Run
from cktile_common.source import user_stack_level
from emulator.checks.findings import explain
from emulator.checks.global_races import EXACT_ACCESSORS, MAX_ACCESSORS
from emulator.checks.scene import is_error
from emulator.checks.summaries import line_counters, unwritten_outputs
from emulator.machine.address_space import AddressSpace
from emulator.machine.pages import Pages
from emulator.machine.program import Program, Site
from emulator.machine.state import Dispatch, Fault, Origin, Status
from emulator.options import Options
from emulator.workers import HostWorker, WaveView

_STEPS_BEFORE_THREADS = 1 << 17
_STEPS_BETWEEN_PAUSES = 1 << 22
"""Some tens of milliseconds. Ctrl-C and progress wait for a pause."""
_MOST_SAVED_BYTES = 1 << 30


class Host(Protocol):
    """What a front end does when its code runs `control.call_host`."""

    def visit(self, worker: HostWorker, wave: WaveView) -> None:
        """Call `wave.go_on()`, or set its state to `PARKED`."""

    def all_parked(self, worker: HostWorker) -> None:
        """No wave of the block can go on. Let at least one parked wave do so."""


@dataclass(frozen=True)
class Outcome:
    findings: tuple[Finding, ...]
    counters: tuple[LineCounters, ...]


def _usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@dataclass
class _Pass:
    """One run through the grid."""

    program: Program
    space: AddressSpace
    grid: Grid
    options: Options
    presets: Mapping[int, int]
    host: Host | None

    def __post_init__(self) -> None:
        self.selection = self.options.chosen_blocks(self.grid)
        self.dispatch = dispatch = Dispatch.host()
        dispatch.grid[:3], dispatch.blocks = self.grid, math.prod(self.grid)
        if self.selection is not None:
            dispatch.selection, dispatch.blocks = self.selection.ctypes.data, len(self.selection)
        dispatch.regions = ctypes.addressof(self.space.regions)
        dispatch.region_count = len(self.space.regions)
        if self.options.checks:
            self.space.watch_for_races(self.program.smallest_access)
            wanted = 3 * EXACT_ACCESSORS + 4 * dispatch.blocks * self.program.waves
            dispatch.accessor_capacity = min(wanted, MAX_ACCESSORS)
            self._accessors = Pages(dispatch.accessor_capacity * Origin.SIZE)
            dispatch.accessors = self._accessors.address
        self.workers: list[HostWorker] = []
        self._abandoned = False
        self._failure: BaseException | None = None

    def _new_worker(self) -> HostWorker:
        worker = HostWorker.borrow(self.program)
        worker.prepare(self.dispatch, self.options, self.presets)
        self.workers.append(worker)
        return worker

    def _advance(self, worker: HostWorker, steps: int) -> bool:
        """Gives whether there is more to do."""
        status = worker.run(steps)
        if status is Status.NEEDS_TAINT_HANDLERS:
            self.program.link_taint_handlers()
        elif self.host and status is Status.HOST_CALL:
            self.host.visit(worker, worker.waves[worker.record.current])
        elif self.host and status is Status.ALL_PARKED:
            self.host.all_parked(worker)
        return status is not Status.DONE and not self._abandoned

    def _help(self, worker: HostWorker) -> None:
        try:
            while self._advance(worker, _STEPS_BETWEEN_PAUSES):
                pass
        except BaseException as failure:
            self._failure, self._abandoned = failure, True

    def _tell_progress(self) -> None:
        if self.options.progress:
            self.options.progress(self.dispatch.finished, self.dispatch.blocks)

    def run(self, threads: int) -> None:
        dispatch, worker = self.dispatch, self._new_worker()
        helpers: list[threading.Thread] = []
        steps = _STEPS_BEFORE_THREADS
        try:
            while self._advance(worker, steps):
                self._tell_progress()
                steps = _STEPS_BETWEEN_PAUSES
                for _ in range(min(threads - 1 - len(helpers), dispatch.blocks - dispatch.claimed)):
                    helper = threading.Thread(target=self._help, args=(self._new_worker(),))
                    try:
                        helper.start()
                    except RuntimeError:  # The system has no thread to spare.
                        threads = 1
                        break
                    helpers.append(helper)
            for helper in helpers:
                helper.join()
        finally:
            self._abandoned = True
            for helper in helpers:
                helper.join()
        if self._failure:
            raise self._failure
        self._tell_progress()

    def site_of_accessor(self, number: int) -> Site:
        origin = Origin.host.from_address(self.dispatch.accessors + number * Origin.SIZE)
        return self.program.code.sites[origin.site]

    def events(self) -> list[Any]:
        found = [event for worker in self.workers for event in worker.events]
        found.sort(key=lambda event: event.here.block)
        stops = self.options.on_error == "raise"
        for event in found:
            # In order, no later block would have started.
            if event.fault == Fault.STEP_LIMIT or (stops and is_error(event)):
                return [kept for kept in found if kept.here.block <= event.here.block]
        return found


def run_program(
    program: Program,
    space: AddressSpace,
    grid: Grid,
    options: Options,
    *,
    presets: Mapping[int, int] | None = None,
    host: Host | None = None,
) -> Outcome:
    """`presets` fills vector registers, which the code must not write, for the whole launch."""
    attempt = _Pass(program, space, grid, options, presets or {}, host)
    threads = min(options.threads or _usable_cores(), attempt.dispatch.blocks)
    outputs = [binding for binding in space.bindings if binding.is_writable]
    is_too_large = sum(output.array.nbytes for output in outputs) > _MOST_SAVED_BYTES
    can_restore = not is_too_large and not any(output.is_sparse for output in outputs)
    if program.in_order or (not can_restore if options.checks else program.may_spin):
        threads = 1
    saved = [output.array.copy("K") for output in outputs] if threads > 1 and options.checks else []
    attempt.run(threads)
    events = attempt.events()
    if len(attempt.workers) > 1 and options.checks and any(map(is_error, events)):
        # Which block met the fault, and what the others wrote meanwhile, was down to timing.
        if not all(event.fault == Fault.STEP_LIMIT for event in events):
            for output, contents in zip(outputs, saved, strict=True):
                np.copyto(output.array, contents)
            attempt = _Pass(program, space, grid, options, presets or {}, host)
            attempt.run(threads=1)
            events = attempt.events()
    findings = explain(events, program, space, grid, options)
    counters: tuple[LineCounters, ...] = ()
    if options.checks:
        counters = line_counters(program, attempt.workers)
        if options.blocks is None and not attempt.dispatch.halted:
            findings += unwritten_outputs(space, attempt.site_of_accessor)
    for worker in attempt.workers:
        worker.give_back()
    return Outcome(findings, counters)


def raise_on_error(run: Run, options: Options) -> Run:
    """Unless findings are being collected: raise the errors, or else issue the warnings."""
    if options.on_error == "collect":
        return run
    heading = f"{run.kernel} on {run.backend}"
    if errors := [finding for finding in run.findings if finding.severity == "error"]:
        raise CheckError(f"{heading}: " + "\n\n".join(map(str, errors)), run)
    for finding in run.findings:
        warnings.warn(f"{heading}: {finding}", CheckWarning, stacklevel=user_stack_level())
    return run
