"""What the algebra needs of the language when its indices are a kernel's run-time values."""

from __future__ import annotations

from typing import Any, Protocol

from cktile_common.base.ports import Port


class Tracer(Protocol):
    """`tile/layout_tracer.py` provides this."""

    def is_tracing(self) -> bool: ...

    def is_traced(self, value: object) -> bool: ...

    def as_index(self, value: object) -> Any | None:
        """A traced integer scalar as a signed one. None for anything else."""

    def add_static(self, traced: Any, static: int) -> Any | None:
        """Their sum, if `static` is too large for the traced type. None if `+` will do."""

    def divide(self, value: Any, divisor: Any) -> tuple[Any, Any]:
        """Quotient and remainder, truncating as C++ does."""

    def var(self, value: Any) -> Any:
        """A variable that a run-time loop may change."""

    def launch_value(self, value: Any) -> Any:
        """What `value` is in the launch being traced, where the host knows that."""

    def partition_index(self, distribution: Any) -> tuple[Any, ...]:
        """The running thread's P index."""


tracer: Port[Tracer] = Port()
