"""`cktile run` puts this folder on PYTHONPATH, so every Python below it starts here.

A Python that never imports Triton or torch pays nothing, and need not have cktile.
"""

from __future__ import annotations

import importlib
import importlib.util
import os
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType

_WATCHED = ("torch", "triton")


def _join() -> None:
    if importlib.util.find_spec("cktile") is None:
        print(f"cktile: note: {sys.executable} lacks cktile, and is not checked", file=sys.stderr)
        return
    from cktile._programs import remote

    if session := remote.current():
        importlib.import_module("cktile._programs.triton").join(session)


class _Watcher:
    """An import hook that joins the session when the first watched package has been imported."""

    def __init__(self) -> None:
        self._is_busy = False

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name not in _WATCHED or self._is_busy:
            return None
        self._is_busy = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._is_busy = False
        if spec and (loader := spec.loader):
            run_module = loader.exec_module

            def run_and_join(module: ModuleType) -> None:
                del loader.exec_module
                is_first = self in sys.meta_path
                if is_first:
                    sys.meta_path.remove(self)
                run_module(module)
                if is_first:
                    _join()

            loader.exec_module = run_and_join  # type: ignore[method-assign]
        return spec


def _run_the_hidden_sitecustomize() -> None:
    folder, own = os.path.dirname(__file__), sys.modules.pop("sitecustomize")
    sys.path[:] = [entry for entry in sys.path if entry != folder]
    if importlib.util.find_spec("sitecustomize"):
        importlib.import_module("sitecustomize")
    sys.modules.setdefault("sitecustomize", own)


sys.meta_path.insert(0, _Watcher())
_run_the_hidden_sitecustomize()
