"""The traces of one kernel for one set of template arguments, which calls can share."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field

from cktile_common.hardware.targets import Target
from cktile_common.ir.nodes import Kernel
from cktile_common.lang.definition import Bound, Definition, breaks_a_promise, known_slots
from cktile_common.lang.trace import Promise
from cktile_common.runtime.launch import Grid, Launch

_MOST_REMEMBERED = 1024


@dataclass
class _Traced:
    kernel: Kernel
    promises: list[Promise]
    accepted: set[Hashable] = field(default_factory=set)
    """The shapes, strides and integers for which the promises have been checked."""


class Traces:
    """There is one for each target and each set of argument types."""

    def __init__(self, definition: Definition) -> None:
        self._definition = definition
        self._traced: dict[Hashable, _Traced] = {}

    def launch(self, bound: Bound, grid: Grid, target: Target) -> Launch:
        definition = self._definition
        arguments = definition.arguments_for(bound, target)
        key = target, definition.parameters_for(arguments)
        traced = self._traced.get(key)
        if traced is None:
            promises: list[Promise] = []
            kernel = definition.trace(bound, target, promises=promises)
            self._traced[key] = _Traced(kernel, promises)
            return Launch(kernel, grid, arguments)
        if traced.promises and (slots := tuple(known_slots(arguments))) not in traced.accepted:
            if breaks_a_promise(traced.kernel, traced.promises, slots):
                # Only tracing knows whether this launch gets there, and which line to blame.
                definition.trace(bound, target)
            if len(traced.accepted) >= _MOST_REMEMBERED:
                traced.accepted.clear()
            traced.accepted.add(slots)
        return Launch(traced.kernel, grid, arguments)
