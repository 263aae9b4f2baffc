"""A crosscheck of a loaded code object. It has no IR, so only its arrays can be compared."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cktile._launch.code_objects import CompiledCall
from cktile._verify.crosscheck.differences import are_same, compare
from cktile._verify.crosscheck.result import Comparison, Crosscheck
from cktile._verify.running import Identity
from cktile_common.base.errors import CheckWarning, Error
from cktile_common.hardware.dtypes import as_dtype
from cktile_common.runtime.launch import Backend
from cktile_common.runtime.results import Run

Arrays = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class _Outcome:
    identity: Identity
    run: Run
    after: Arrays


def _comparable(array: NDArray[Any]) -> NDArray[Any]:
    """A copy. Records, and types that kernels of ours do not have, become their bytes."""
    try:
        as_dtype(array.dtype)
    except Error:
        return np.array(array, order="C")[..., None].view(np.uint8)
    return np.array(array)


def _observe(call: CompiledCall, backend: Backend) -> _Outcome:
    """On the arrays themselves, since any of them may hold addresses of the others."""
    arrays = call.writable_arrays
    saved = {name: array.copy() for name, array in arrays.items()}
    try:
        with warnings.catch_warnings(action="ignore", category=CheckWarning):
            run = call.with_fresh_variables().run(backend)
        after = {name: _comparable(array) for name, array in arrays.items()}
    finally:
        for name, array in arrays.items():
            array[...] = saved[name]
    return _Outcome(Identity.of(backend), run, after)


def _compare(before: Arrays, first: _Outcome, other: _Outcome) -> Comparison:
    pairs = {name: (first.after[name], other.after[name]) for name in before}
    differences = tuple(filter(None, (compare(name, *pair) for name, pair in pairs.items())))
    problems, notes = [], []
    if not differences and all(are_same(before[name], first.after[name]) for name in before):
        problems.append(
            "neither backend changed an array, so nothing was compared. Clear the outputs, if they "
            "hold the answer of an earlier run"
        )
    if differences:
        notes.append(
            "machine code cannot be probed for the first differing op, and its approximate "
            "instructions and float atomics get no tolerance"
        )
    return Comparison(
        first.identity,
        other.identity,
        differences,
        tuple(problems),
        notes=tuple(notes),
        arrays={each.name: pairs[each.name] for each in differences},
    )


def compare_machine_code(call: CompiledCall, backends: Sequence[Backend]) -> Crosscheck:
    before = {name: _comparable(array) for name, array in call.writable_arrays.items()}
    first, *others = outcomes = [_observe(call, backend) for backend in backends]
    findings = {(f.kind, f.message): f for each in outcomes for f in each.run.findings}
    return Crosscheck(
        first.run.kernel,
        tuple(each.identity for each in outcomes),
        tuple(_compare(before, first, other) for other in others),
        {op: level for each in outcomes for op, level in each.run.evidence.items()},
        tuple(findings.values()),
        {name: f"{array.dtype} array of shape {array.shape}" for name, array in before.items()},
    )
