"""Where the prompt's commands come from: a terminal, a notebook, a pipe, or nowhere."""

from __future__ import annotations

import builtins
import contextlib
import os
import select
import sys
from collections.abc import Iterator
from types import BuiltinFunctionType
from typing import TextIO
from weakref import WeakSet

PATIENCE_SECONDS = 3.0
_has_spoken: WeakSet[TextIO] = WeakSet()


class NoInput(Exception):
    """Nobody is there to type a command."""


def is_interactive() -> bool:
    """Notebooks have no terminal, but replace `input`."""
    is_terminal = sys.stdin is not None and not sys.stdin.closed and sys.stdin.isatty()
    return is_terminal or not isinstance(builtins.input, BuiltinFunctionType)


class PipedCommands:
    """Standard input that is no terminal. A pipe that never says anything is given up on."""

    def readline(self) -> str:
        stream = sys.stdin
        try:
            if stream is not None and self._is_worth_reading(stream):
                if line := stream.readline():
                    _has_spoken.add(stream)
                    return line
        except (OSError, ValueError):
            pass
        raise NoInput

    @staticmethod
    def _is_worth_reading(stream: TextIO) -> bool:
        # Setting PYTHONBREAKPOINT asks for a debugger outright, as in an IDE's console.
        if stream in _has_spoken or os.environ.get("PYTHONBREAKPOINT"):
            return True
        try:
            return bool(select.select([stream], [], [], PATIENCE_SECONDS)[0])
        except OSError:  # It has no descriptor to wait on.
            return True


@contextlib.contextmanager
def outside_pytest_capture() -> Iterator[None]:
    """Give the terminal back while the prompt is open, as pytest does for its own pdb."""
    manager = None
    if type(sys.stdin).__module__ == "_pytest.capture":
        wrapper = getattr(sys.modules.get("_pytest.debugging"), "pytestPDB", None)
        plugins = getattr(wrapper, "_pluginmanager", None)
        manager = plugins and plugins.getplugin("capturemanager")
    if manager is None:
        yield
        return
    manager.suspend(in_=True)
    try:
        yield
    finally:
        manager.resume()
