"""How a room asks for something that a higher room provides, without importing it.

A few conveniences point upward: `ck.int64(x)` casts, `layout.show()` draws and `print(finding)`
formats. The lower room declares a `Port`, typed with what it needs, and `wiring.py` connects it.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Generic, TypeVar

T = TypeVar("T")


class Port(Generic[T]):
    """Call it to get what it is connected to, which is loaded at the first call."""

    _load: Callable[[], T]
    _provider: T | None = None

    def connect(self, load: Callable[[], T]) -> None:
        self._load = load

    def __call__(self) -> T:
        if self._provider is None:
            self._provider = self._load()
        return self._provider
