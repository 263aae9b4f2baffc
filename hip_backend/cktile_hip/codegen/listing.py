"""Lines of C++, each under the Python line that it came from."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from cktile_common.base.source import Location
from cktile_hip.codegen.text import comment, string_literal

_LAST_LINE = 2**31 - 1


class Listing:
    """With `line_directives`, the compiler also takes each line to be its Python line."""

    def __init__(self, line_directives: bool) -> None:
        self.lines: list[str] = []
        self.location: Location | None = None
        self._line_directives = line_directives
        self._shown: Location | None = None
        self._depth = 0

    def add(self, text: str) -> None:
        indent, location = "  " * self._depth, self.location
        if location and location != self._shown:
            self._shown = location
            self.lines.append(indent + comment(f"{location}  {location.text}"))
        if location and self._line_directives:
            number = min(max(location.line, 1), _LAST_LINE)
            self.lines.append(f"#line {number} {string_literal(location.file)}")
        self.lines.append(indent + text)

    @contextlib.contextmanager
    def block(self, head: str) -> Iterator[None]:
        """Braces around what is added meanwhile."""
        location = self.location
        self.add(f"{head} {{".lstrip())
        self._depth += 1
        yield
        self._depth -= 1
        self.location = self._shown = location
        self.add("}")
