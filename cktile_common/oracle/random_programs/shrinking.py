"""Making a failing program small.

Whole statements go, and zeros stand in for their results. A statement holds its own barriers,
waits and guards, so what remains is as free of races and findings as the original.
"""

from __future__ import annotations

import dataclasses
import itertools
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Set

import numpy as np

from cktile_common.base.errors import KernelError
from cktile_common.base.source import Location
from cktile_common.ir.nodes import Kernel, Op, Region, parameter_slots, walk
from cktile_common.ir.ops import TERMINATORS, is_pure
from cktile_common.ir.verifier import verify
from cktile_common.oracle.random_programs.program import SETUP
from cktile_common.runtime.launch import Launch

Line = tuple[Location, ...]


def fresh_copy(launch: Launch) -> Launch:
    """The same generated program with arrays of its own, to run on another backend."""
    copies = (a.copy("K") if isinstance(a, np.ndarray) else a for a in launch.arguments)
    return dataclasses.replace(launch, arguments=tuple(copies))


def shrink(launch: Launch, fails: Callable[[Launch], bool], max_trials: int = 400) -> Launch:
    """A smaller generated program for which `fails` still holds.

    `launch` must not have been run. `fails` gets fresh arrays, at most `max_trials` times.
    """
    trials = 0

    def adopt(dropped: Set[Line] = frozenset(), inlined: Mapping[Op, int] = {}) -> bool:
        nonlocal launch, trials
        if trials >= max_trials:
            return False
        try:
            candidate = _edited(launch, dropped, inlined)
        except KernelError:
            return False
        trials += 1
        if not fails(fresh_copy(candidate)):
            return False
        launch = candidate
        return True

    size = None
    while size != (size := sum(1 for _ in walk(launch.kernel.body))):
        lines = _statements(launch.kernel)
        run = max(len(lines) // 2, 1)
        while run:
            for end in range(len(lines), 0, -run):
                if dropped := {*lines[max(end - run, 0) : end]} & {*_statements(launch.kernel)}:
                    adopt(dropped)
            lines, run = _statements(launch.kernel), run // 2
        while any(adopt(inlined={op: region}) for op, region in _wrappers(launch.kernel)):
            pass
    return launch


def _is_setup(line: Line) -> bool:
    return line[0].function == SETUP


def _statements(kernel: Kernel) -> list[Line]:
    return [*dict.fromkeys(op.source for op in walk(kernel.body) if not _is_setup(op.source))]


def _wrappers(kernel: Kernel) -> Iterator[tuple[Op, int]]:
    """Regions that can take their op's place. A loop's own exit test shares the loop's line."""
    holders = [op for op in walk(kernel.body) if op.regions and not _is_setup(op.source)]
    per_line = Counter(op.source for op in holders)
    for op in holders:
        if per_line[op.source] == 1:
            for index, region in enumerate(op.regions):
                if any(inner.source != op.source for inner in region):
                    yield op, index


def _rebuilt(
    region: Region, dropped: Set[Line], inlined: Mapping[Op, int], new: dict[Op, Op]
) -> Region:
    result: Region = []
    for op in region:
        if op in inlined:
            result += _rebuilt(op.regions[inlined[op]], dropped, inlined, new)
        elif op.source not in dropped and all(operand in new for operand in op.operands):
            inner = tuple(_rebuilt(each, dropped, inlined, new) for each in op.regions)
            operands = tuple(new[operand] for operand in op.operands)
            new[op] = Op(op.name, operands, op.type, dict(op.attrs), inner, op.source)
            result.append(new[op])
        elif op.type is not None and op.name != "declare":
            new[op] = Op("constant", (), op.type, {"bits": (0,) * op.type.length}, (), op.source)
            result.append(new[op])
        if result and result[-1].name in TERMINATORS:
            break
    return result


def _prune(body: Region) -> None:
    """Drop pure ops that nothing uses, and the setup of memory that nothing touches."""
    while True:
        ops = list(walk(body))
        used = {operand for op in ops for operand in op.operands}
        needed = {o.source for op in ops for o in op.operands if o.source != op.source}
        work = [op for op in ops if not _is_setup(op.source)]
        touched = {op.attrs.get("buffers") for op in work} - {None}
        needed |= {op.source for op in ops if op.attrs.get("buffers") in touched}
        dead = {op for op in ops if is_pure(op) and op not in used}
        dead |= {op for op in ops if _is_setup(op.source) and op.source not in needed}
        if not dead:
            return
        for region in (body, *itertools.chain.from_iterable(op.regions for op in ops)):
            region[:] = [op for op in region if op not in dead]


def _edited(launch: Launch, dropped: Set[Line], inlined: Mapping[Op, int]) -> Launch:
    old = launch.kernel
    body = _rebuilt(old.body, dropped, inlined, {})
    _prune(body)
    readers = [op for op in walk(body) if op.name == "parameter"]
    kept = sorted({old.slots[op.attrs["slot"]].parameter for op in readers})
    parameters = tuple(old.parameters[index] for index in kept)
    slots = {slot.name: index for index, slot in enumerate(parameter_slots(parameters))}
    for op in readers:
        op.attrs["slot"] = slots[old.slots[op.attrs["slot"]].name]
    kernel = dataclasses.replace(old, parameters=parameters, body=body)
    verify(kernel)
    return Launch(kernel, launch.grid, tuple(launch.arguments[index] for index in kept))
