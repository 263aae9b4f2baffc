"""Questions to ask at a kernel's `breakpoint()`."""

from __future__ import annotations

from typing import Any

from numpy.typing import NDArray

from cktile_common.base.errors import InputError
from cktile_emulator.debugger.stop import Pending, Stop, current_stop

__all__ = ["lds", "pending"]


class _PendingLoads(list[Pending]):
    def __repr__(self) -> str:
        return "\n".join(map(repr, self)) or "no raw or async load is in flight"


def _stop() -> Stop:
    if (stop := current_stop.get()) is None:
        raise InputError("ck.debug answers at the (Pdb) prompt. Put breakpoint() in the kernel")
    return stop


def pending(warp: int | None = None) -> list[Pending]:
    """The raw and async loads in flight in one warp, or in all, with the wait that each needs."""
    stop = _stop()
    if warp is not None and warp not in range(stop.launch.kernel.waves):
        raise InputError(f"the block has warps 0 to {stop.launch.kernel.waves - 1}, not {warp}")
    return _PendingLoads(load for load in stop.pending if warp in (None, load.warp))


def lds(name: str | None = None) -> NDArray[Any]:
    """The `ck.shared` allocation of this name, as it lies in memory; by default all LDS bytes."""
    stop = _stop()
    if name is None:
        return stop.lds.copy()
    for buffer in stop.launch.kernel.shared:
        if buffer.name == name:
            return stop.lds[buffer.offset : buffer.end].view(buffer.dtype.dtype).copy()
    names = ", ".join(buffer.name for buffer in stop.launch.kernel.shared) or "none"
    raise InputError(f"no LDS allocation is named {name!r}. There are: {names}")
