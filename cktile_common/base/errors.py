"""The exceptions that users can catch."""

from __future__ import annotations

import itertools

from cktile_common.base.source import Location, current_call_chain


class Error(Exception):
    """Base of every exception that cktile raises on purpose."""


class KernelError(Error):
    """A kernel, layout or argument breaks a rule. Names the user's line.

    `locations` is the call chain, innermost first. By default it is taken from the Python stack.
    """

    def __init__(self, message: str, locations: tuple[Location, ...] | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.locations = current_call_chain() if locations is None else locations

    def __str__(self) -> str:
        lines = [self.message]
        for depth, location in enumerate(self._distinct_lines()):
            lead = "called from" if depth else "at"
            lines.append(f"  {lead} {location.file}:{location.line}  {location.text}".rstrip())
        return "\n".join(lines)

    def _distinct_lines(self) -> list[Location]:
        """Lambdas and recursion put one line in the chain many times running."""
        runs = itertools.groupby(self.locations, lambda location: (location.file, location.line))
        return [next(run) for _, run in runs]


class InputError(Error, ValueError):
    """A file, array or option given on the host is unusable."""


class CheckWarning(UserWarning):
    """A run found something that is legal, and probably not meant."""


class BackendError(Error):
    """A backend is missing, cannot run this kernel, or failed."""
