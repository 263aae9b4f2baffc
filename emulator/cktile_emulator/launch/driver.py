"""Runs a program over a grid, on as many threads as can give the result of running it in order."""

from __future__ import annotations

import contextlib
import functools
import math
import os
import threading
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol

from cktile_common.base.errors import BackendError, CheckWarning
from cktile_common.base.source import user_stack_level
from cktile_common.runtime.launch import Grid
from cktile_common.runtime.results import CheckError, Finding, LineCounters, Run
from cktile_emulator.checks.footprints import mark_footprint, take_footprints
from cktile_emulator.checks.global_races import EXACT_ACCESSORS, MAX_ACCESSORS, restore_memory
from cktile_emulator.checks.shadows import Shadows
from cktile_emulator.checks.stream_races import Footprint
from cktile_emulator.checks.unwritten import check_written
from cktile_emulator.device.address_space import AddressSpace
from cktile_emulator.device.allocations import Allocation
from cktile_emulator.device.pages import Pages, has_room_for
from cktile_emulator.findings.deadlock import Stall, deadlock
from cktile_emulator.findings.explain import explain
from cktile_emulator.findings.scene import Scene, is_error
from cktile_emulator.findings.summaries import line_counters, unwritten_outputs
from cktile_emulator.launch.crews import Crew
from cktile_emulator.launch.options import Options
from cktile_emulator.launch.workers import HostWorker, WaveView
from cktile_emulator.machine.faults import Fault
from cktile_emulator.machine.program import Program, Site
from cktile_emulator.machine.state import Accessor, Dispatch, Status
from cktile_emulator.native.interrupts import interrupts_deferred

_STEPS_BEFORE_THREADS = 1 << 17
_STEPS_BETWEEN_PAUSES = 1 << 22
"""Some tens of milliseconds. Ctrl-C and progress wait for a pause."""
_MOST_SHOWN_FINDINGS = 10
_MOST_RESTORED_BYTES = 1 << 30
_THREAD_BYTES = 1 << 28
"""Address space for a helper: its worker, its stack and the allocator's arena."""


class Host(Protocol):
    """What a front end does when its code runs `control.call_host`."""

    def begin_pass(self) -> None:
        """The grid is about to be run, perhaps after an earlier pass was undone."""

    def visit(self, worker: HostWorker, wave: WaveView) -> None:
        """Call `wave.go_on()`, or set its state to `PARKED`."""

    def all_parked(self, worker: HostWorker) -> None:
        """No wave of the block can go on. Let at least one parked wave do so."""


@dataclass(frozen=True)
class Outcome:
    findings: tuple[Finding, ...]
    counters: tuple[LineCounters, ...]
    footprints: tuple[tuple[Allocation, Footprint], ...]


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
    threads: int
    keeps_footprints: bool

    def __post_init__(self) -> None:
        self.selection = self.options.chosen_blocks(self.grid)
        self.dispatch = dispatch = Dispatch.host()
        dispatch.grid[:3], dispatch.blocks = self.grid, math.prod(self.grid)
        if self.selection is not None:
            dispatch.selection, dispatch.blocks = self.selection.ctypes.data, len(self.selection)
        dispatch.arrays = self.space.table.address
        dispatch.allocations = self.space.memory.table.address if self.space.memory else 0
        self.threads = min(self.threads, dispatch.blocks)
        self.unwatched: list[str] = []
        if self.options.checks:
            if self.space.may_have_unwritten:
                dispatch.check_written = check_written.address
            if self.keeps_footprints:
                dispatch.mark_footprint = mark_footprint.address
            wanted = 8 * EXACT_ACCESSORS + 4 * dispatch.blocks * self.program.waves
            dispatch.accessor_capacity = min(wanted, MAX_ACCESSORS)
            self._accessors = Pages(dispatch.accessor_capacity * Accessor.SIZE)
            dispatch.accessors = self._accessors.address
            smallest = self.program.smallest_access
            self.shadows = Shadows(self.space, smallest, saves=self.threads > 1)
            self.unwatched = self.shadows.unwatched
            if self.unwatched:  # It could not be restored.
                self.threads = 1
        self.crews: list[Crew] = []
        self._abandoned = False
        self._helpers_done = threading.Semaphore(0)
        self._failure: BaseException | None = None

    @property
    def workers(self) -> list[HostWorker]:
        """One for each thread, with its events and counters."""
        return [crew.first for crew in self.crews]

    def _new_crew(self) -> Crew:
        self.crews.append(Crew(self.program, self.dispatch, self.options, self.presets))
        return self.crews[-1]

    def _advance(self, crew: Crew, steps: int) -> bool:
        """Gives whether there is more to do."""
        status, worker = crew.run(steps), crew.active
        if status is Status.NEEDS_TAINT_HANDLERS:
            self.program.link_taint_handlers()
        elif self.host and status is Status.HOST_CALL:
            self.host.visit(worker, worker.waves[worker.record.current])
        elif self.host and status is Status.ALL_PARKED:
            self.host.all_parked(worker)
        return status is not Status.DONE and not self._abandoned

    def _help(self, crew: Crew) -> None:
        try:
            while self._advance(crew, _STEPS_BETWEEN_PAUSES):
                pass
        except BaseException as failure:
            self._failure, self._abandoned = failure, True
        finally:
            self._helpers_done.release()

    def _start_helper(self) -> threading.Thread | None:
        """None if the system has no address space or thread to spare."""
        with contextlib.suppress(RuntimeError, BackendError):
            if has_room_for(_THREAD_BYTES):
                helper = threading.Thread(target=self._help, args=(self._new_crew(),))
                helper.start()
                return helper
        return None

    def _tell_progress(self) -> None:
        if self.options.progress:
            self.options.progress(self.dispatch.finished, self.dispatch.blocks)

    @property
    def saw_every_access(self) -> bool:
        """Whether the shadows are complete."""
        return bool(self.dispatch.accessor_count < self.dispatch.accessor_capacity)

    @property
    def can_restore(self) -> bool:
        return len(self.workers) > 1 and self.saw_every_access

    def run(self) -> None:
        if self.host:
            self.host.begin_pass()
        dispatch, crew, threads = self.dispatch, self._new_crew(), self.threads
        helpers: list[threading.Thread] = []
        steps = _STEPS_BEFORE_THREADS
        try:
            while self._advance(crew, steps):
                self._tell_progress()
                steps = _STEPS_BETWEEN_PAUSES
                while len(helpers) < threads - 1 and dispatch.claimed < dispatch.blocks:
                    with interrupts_deferred():
                        if helper := self._start_helper():
                            helpers.append(helper)
                        else:
                            threads = 1
            for _ in helpers:  # Once interrupted, `join` takes a running thread for finished.
                self._helpers_done.acquire()
        finally:
            self._abandoned = True
            for helper in helpers:
                with interrupts_deferred():
                    helper.join()
            self.space.collect_touched(dispatch.touched)
            reached = self.space.touched_allocations() if self.keeps_footprints else ()
            self.footprints = tuple(take_footprints(reached, self.program.code.sites))
            if self.options.checks:
                self.shadows.detach()
        if self._failure:
            raise self._failure
        self._tell_progress()

    def site_of_accessor(self, number: int) -> Site:
        accessor = Accessor.host.from_address(self.dispatch.accessors + number * Accessor.SIZE)
        return self.program.code.sites[accessor.origin.site]

    def stall(self) -> Stall | None:
        """The deadlock that one thread would have met."""
        stalls = (crew.stall() for crew in self.crews if crew.is_deadlocked)
        return min(stalls, key=lambda stall: stall.waiters[0].origin.block, default=None)

    def events(self) -> list[Any]:
        found = [event for worker in self.workers for event in worker.events]
        if len(self.crews) == 1:
            return found
        found.sort(key=lambda event: event.here.block)
        if stall := self.stall():
            found = [event for event in found if event.here.block <= stall.waiters[0].origin.block]
        stops = self.options.stops_at_errors
        for event in found:
            # In order, no later block would have started.
            if event.fault == Fault.STEP_LIMIT or (stops and is_error(event)):
                return [kept for kept in found if kept.here.block <= event.here.block]
        return found


def _threads_for(program: Program, space: AddressSpace, options: Options) -> int:
    outputs = (binding for binding in space.bindings if binding.is_writable)
    # Restoring looks at every cell between the lowest and the highest that was written.
    is_vast = any(out.is_sparse or out.array.nbytes > _MOST_RESTORED_BYTES for out in outputs)
    if program.in_order or options.schedule != "in-order":
        return 1
    if is_vast if options.checks else program.may_spin:
        return 1
    return options.threads or _usable_cores()


def _warn(text: str) -> None:
    warnings.warn(text, CheckWarning, stacklevel=user_stack_level())


def run_program(
    program: Program,
    space: AddressSpace,
    grid: Grid,
    options: Options,
    *,
    presets: Mapping[int, int] | None = None,
    host: Host | None = None,
    is_foreign: bool = False,
    count_lines: bool = True,
    keeps_footprints: bool = False,
) -> Outcome:
    """`presets` fills vector registers, which the code must not write, for the whole launch.

    Foreign code was not written with cktile. Counting by line has to read its line tables.
    """
    start = functools.partial(
        _Pass, program, space, grid, options, presets or {}, host, keeps_footprints=keeps_footprints
    )
    attempt = start(threads=_threads_for(program, space, options))
    attempt.run()
    events = attempt.events()
    has_error = any(is_error(event) and event.fault != Fault.STEP_LIMIT for event in events)
    if attempt.can_restore and (has_error or attempt.stall()):
        # Which block met the fault, and what the others wrote meanwhile, was down to timing.
        for shadow in attempt.shadows.addresses:
            restore_memory.callable()(shadow)
        space.end_pass(is_undone=True)
        attempt = start(threads=1)
        attempt.run()
        events = attempt.events()
    space.end_pass()
    findings = explain(events, program, space, grid, options.max_steps)
    if stall := attempt.stall():
        stuck = deadlock(Scene(program, space, grid, options.max_steps, None), stall)
        findings = tuple(sorted((*findings, stuck), key=lambda finding: finding.severity))
    counters: tuple[LineCounters, ...] = ()
    if options.checks:
        counters = line_counters(program, attempt.workers) if count_lines else ()
        if attempt.unwatched:
            _warn(
                f"{program.name} was not checked for races or holes in "
                f"{', '.join(attempt.unwatched)}, for want of address space. Raise `ulimit -v`"
            )
        if not attempt.saw_every_access:
            _warn(
                f"{program.name} is so long that its end was not checked for global races. "
                "Run it in parts, with blocks="
            )
        elif options.blocks is None and not attempt.dispatch.halted:
            findings += unwritten_outputs(
                space, attempt.shadows, attempt.site_of_accessor, is_foreign
            )
    for worker in attempt.workers:
        worker.give_back()
    return Outcome(options.wanted(findings), counters, attempt.footprints)


def raise_on_error(run: Run, options: Options) -> Run:
    """Unless findings are being collected: raise the errors, or else issue the warnings."""
    if options.on_error == "collect":
        return run
    heading = f"{run.kernel} on {run.backend}"
    if errors := [finding for finding in run.findings if finding.severity == "error"]:
        texts = [*map(str, errors[:_MOST_SHOWN_FINDINGS])]
        if len(errors) > len(texts):
            texts.append(f"and {len(errors) - len(texts)} more, in this error's .findings")
        raise CheckError(f"{heading}: " + "\n\n".join(texts), run)
    for finding in run.findings[:_MOST_SHOWN_FINDINGS]:
        _warn(f"{heading}: {finding}")
    return run
