"""Refuses Python side effects in run-time regions, where they would happen once, while tracing."""

from __future__ import annotations

import collections
import functools
import sys
import sysconfig
from collections.abc import Collection, Hashable, Iterator
from types import FrameType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from cktile_common.errors import KernelError
from cktile_common.source import is_library_object

_MAX_OBJECTS = 20_000
_MAX_ARRAY_BYTES = 1 << 16
_ATOMS = (int, float, str, bytes, type(None), type, ModuleType, np.generic)
_INSTALLED = tuple({sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")})


@functools.cache
def _is_installed(module_name: str) -> bool:
    """Other libraries' objects, such as loggers, change for their own reasons."""
    file = getattr(sys.modules.get(module_name), "__file__", None) or ""
    return module_name in sys.builtin_module_names or file.startswith(_INSTALLED)


def _contents(x: Any) -> dict[Hashable, Any]:
    """What `x` refers to, by the text that leads there."""
    if isinstance(x, dict):
        return dict(x)
    if isinstance(x, list | tuple | collections.deque):
        return dict(enumerate(x))
    if isinstance(x, set):
        return dict.fromkeys(x)
    if isinstance(x, np.ndarray | bytearray):
        return {np.asarray(x).tobytes(): None} if np.asarray(x).nbytes <= _MAX_ARRAY_BYTES else {}
    if isinstance(x, MethodType):
        return {".__self__": x.__self__, ".__func__": x.__func__}
    if isinstance(x, FunctionType):
        return {} if _is_installed(x.__module__ or "") else dict(_names_of(x))
    kind = type(x)
    if is_library_object(x) or (_is_installed(kind.__module__) and kind is not SimpleNamespace):
        return {}
    slots = [name for name in getattr(kind, "__slots__", ()) if hasattr(x, name)]
    attributes = getattr(x, "__dict__", {}) | {name: getattr(x, name) for name in slots}
    return {
        f".{name}": value
        for name, value in attributes.items()
        if not isinstance(getattr(kind, name, None), functools.cached_property)
    }


def _names_of(function: FunctionType) -> Iterator[tuple[str, Any]]:
    if (function.__module__ or "").startswith("cktile_common."):
        # Library functions change no Python state, but a @ck.device wrapper holds a user's.
        if hasattr(function, "__wrapped__"):
            yield ".__wrapped__", function.__wrapped__
        return
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        try:
            yield name, cell.cell_contents
        except ValueError:
            continue
    names = function.__globals__
    yield from ((name, names[name]) for name in function.__code__.co_names if name in names)


def _path(owner: Any, path: str, key: Hashable) -> str:
    if isinstance(owner, dict | list | tuple | collections.deque):
        return f"{path}[{key!r}]"
    if isinstance(key, str):
        return path + key if key.startswith(".") else key
    return path


class MutationGuard:
    """Remembers all that a frame can reach. `rebound` names may change: variables carry them."""

    def __init__(self, frame: FrameType, rebound: Collection[str], what: str) -> None:
        self._rebound = rebound
        self._what = what
        self._globals = frame.f_globals
        used = {n: frame.f_globals[n] for n in frame.f_code.co_names if n in frame.f_globals}
        self._used_globals = used
        self._seen: dict[int, tuple[Any, str, dict[Hashable, Any]]] = {}
        pending = collections.deque((used | dict(frame.f_locals)).items())
        while pending and len(self._seen) < _MAX_OBJECTS:
            path, x = pending.popleft()
            if isinstance(x, _ATOMS) or id(x) in self._seen:
                continue
            contents = _contents(x)
            self._seen[id(x)] = x, path, contents
            pending.extend(
                (_path(x, path, key), item)
                for key, item in contents.items()
                if not isinstance(item, _ATOMS)
            )

    def check(self) -> None:
        for name, value in self._used_globals.items():
            if self._globals.get(name) is not value:
                self._refuse(name)
        for x, path, before in self._seen.values():
            if isinstance(x, tuple):
                continue
            after = _contents(x)
            for key in before.keys() | after.keys():
                if key in before and key in after and before[key] is after[key]:
                    continue
                if not isinstance(x, FunctionType):
                    self._refuse(_path(x, path, key) if key in before else path)
                elif key in before and key not in self._rebound:
                    self._refuse(str(key))

    def _refuse(self, path: str) -> None:
        raise KernelError(
            f"`{path}` is changed inside this run-time {self._what}. Python would change it once, "
            "while tracing, however often the lanes pass. Rebind a plain name instead, keep the "
            "state in a ck.var, or unroll with ck.static_range"
        )
