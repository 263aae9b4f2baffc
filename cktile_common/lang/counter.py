"""CK's compile-time counter."""

from __future__ import annotations

from cktile_common.lang.value import static_int


class static_counter:
    """Counts while tracing: each `next()` in the traced code gives the next Python int."""

    def __init__(self, start: int = 0, step: int = 1) -> None:
        self._step = static_int(step, "a static counter's step")
        self._current = static_int(start, "a static counter's start") - self._step

    def next(self) -> int:
        """Advance, and give the new value. The first is `start`."""
        self._current += self._step
        return self._current

    def current(self) -> int:
        """The value that `next()` last gave."""
        return self._current
