"""A block that is held at a line of its kernel."""

from __future__ import annotations

from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cktile_common.base.source import Location
from cktile_common.lang.breakpoints import Scope
from cktile_common.runtime.launch import Launch
from cktile_common.runtime.observations import block_coordinates


@dataclass(frozen=True, repr=False)
class Pending:
    """A raw or direct-to-LDS load that no wait has covered yet."""

    warp: int
    counter: str
    needed: int
    """The count that a wait must have to complete it."""
    operation: str
    locations: tuple[Location, ...]

    def __repr__(self) -> str:
        at = self.locations[0]
        return f"warp {self.warp}: {self.operation} at {at} lands at {self.counter}({self.needed})"


@dataclass(frozen=True, eq=False)
class Stop:
    launch: Launch
    scope: Scope
    block: int
    iterations: tuple[int, ...]
    threads: NDArray[np.intp]
    """Those that are active here, rising."""
    values: tuple[NDArray[Any], ...]
    """For each of the scope's operands, an array [entry of `threads`, element]."""
    lds: NDArray[np.uint8]
    pending: tuple[Pending, ...]
    argument_at: Callable[[int], tuple[str, NDArray[Any], int] | None]
    """For a global address: the nearest argument's name and array, and the bytes into it."""

    def __str__(self) -> str:
        kernel = self.launch.kernel
        parts = [f"block {block_coordinates(self.block, self.launch.grid)}"]
        if self.iterations:
            parts.append(f"iteration {', '.join(map(str, self.iterations))}")
        parts.append(f"{len(self.threads)} of {kernel.block_size} threads")
        return f"[{kernel.name}: {', '.join(parts)}]"


current_stop: ContextVar[Stop | None] = ContextVar("stop", default=None)
"""Set while the prompt is open."""
