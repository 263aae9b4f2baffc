"""Hints to the compiler's scheduler and to the GPU's. None changes a value."""

from __future__ import annotations

from cktile_common.base.errors import KernelError
from cktile_common.ir.limits import HINT_LIMITS
from cktile_common.lang.trace import current_trace
from cktile_common.lang.value import static_int


def _hint(name: str, **numbers: int) -> None:
    for keyword, number in numbers.items():
        what, most = f"the {keyword} of {name}", HINT_LIMITS[keyword]
        if not 0 <= static_int(number, what) <= most:
            raise KernelError(f"{what} is from 0 to {most}, not {number}")
    current_trace().emit(name, **{keyword: int(number) for keyword, number in numbers.items()})  # type: ignore[arg-type]


def sched_barrier(mask: int = 0) -> None:
    """Keep the compiler from moving instructions across this point, bar the kinds in `mask`."""
    _hint("sched_barrier", mask=mask)


def sched_group_barrier(mask: int, size: int, group: int = 0) -> None:
    """Ask for `size` of the instructions above, of the kinds in `mask`, to be issued next.

    The calls with one `group` lay out a sequence, such as an MFMA and an LDS read in turn.
    """
    _hint("sched_group_barrier", mask=mask, size=size, group=group)


def s_setprio(level: int) -> None:
    """Set this wave's priority among those of its SIMD, from 0, with which it starts, to 3."""
    _hint("s_setprio", level=level)
