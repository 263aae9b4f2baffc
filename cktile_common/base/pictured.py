"""What a class inherits to get `.show()`. The drawing itself is in `display/pictures`."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any, Protocol

from cktile_common.base.errors import Error
from cktile_common.base.ports import Port


class Drawing(Protocol):
    """What a caller can do with a picture."""

    def to_svg(self) -> str: ...

    def to_text(self, *, color: bool = False, width: int | None = None) -> str: ...

    def save(self, path: str | os.PathLike[str]) -> None: ...


painter: Port[Callable[..., Drawing]] = Port()


class Pictured:
    """Lets an object draw itself. Register its class in `display/pictures/subjects.py`."""

    __slots__ = ()

    def show(self, **options: Any) -> Drawing:
        """A picture: SVG in a notebook, a coloured grid in a terminal, a file with `.save()`."""
        return painter()(self, **options)

    def _repr_svg_(self) -> str | None:
        try:
            return self.show().to_svg()
        except Error:  # Too large, or known only at run time: the notebook shows the repr.
            return None

    def _as_text(self) -> str:
        """The picture for `print`, or the repr if there is none."""
        try:
            return repr(self.show())
        except Error:
            return repr(self)
