"""Refuses Python side effects in run-time regions, where they would happen once, while tracing."""

from __future__ import annotations

import collections
import functools
import gc
import operator
import sys
import sysconfig
import zlib
from collections.abc import Collection, Hashable, Iterator
from types import (
    BuiltinMethodType,
    CodeType,
    FrameType,
    FunctionType,
    GeneratorType,
    MethodType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any

import numpy as np

from cktile_common.base.errors import KernelError
from cktile_common.base.packages import is_library_module, is_library_object

_MAX_OBJECTS = 20_000
_MAX_ARRAY_BYTES = 1 << 24
_ATOMS = (int, float, str, bytes, type(None), ModuleType, np.generic)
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
        array = np.asarray(x)
        return {zlib.crc32(array.tobytes()): None} if array.nbytes <= _MAX_ARRAY_BYTES else {}
    if isinstance(x, MethodType):
        return {".__self__": x.__self__, ".__func__": x.__func__}
    if isinstance(x, BuiltinMethodType):
        return {".__self__": x.__self__}
    if isinstance(x, functools.partial):
        return {".func": x.func, ".args": x.args, ".keywords": x.keywords}
    if isinstance(x, GeneratorType):
        frame = x.gi_frame
        return dict([(frame.f_lasti, None), *frame.f_locals.items()]) if frame else {}
    if type(x).__module__ in ("builtins", "itertools") and isinstance(x, Iterator):
        # Only a few show their position: by what is left, by their text, or by what they wrap.
        return dict([((operator.length_hint(x), repr(x)), None), *enumerate(gc.get_referents(x))])
    if isinstance(x, FunctionType):
        return {} if _is_installed(x.__module__ or "") else dict(_names_of(x))
    if isinstance(x, type):
        own = not (is_library_module(x.__module__) or _is_installed(x.__module__))
        return {f".{n}": value for n, value in vars(x).items() if own and not n.startswith("__")}
    kind = type(x)
    if is_library_object(x) or (_is_installed(kind.__module__) and kind is not SimpleNamespace):
        return {}
    slots = [name for name in getattr(kind, "__slots__", ()) if hasattr(x, name)]
    attributes = getattr(x, "__dict__", {}) | {name: getattr(x, name) for name in slots}
    return {".__class__": kind} | {
        f".{name}": value
        for name, value in attributes.items()
        if not isinstance(getattr(kind, name, None), functools.cached_property)
    }


def _names_of(function: FunctionType) -> Iterator[tuple[str, Any]]:
    if is_library_module(function.__module__):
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
    yield from ((name, names[name]) for name in _mentioned(function.__code__) if name in names)
    yield ".__dict__", function.__dict__
    yield from ((f".__defaults__[{at}]", x) for at, x in enumerate(function.__defaults__ or ()))


@functools.lru_cache(maxsize=1024)
def _mentioned(code: CodeType) -> tuple[str, ...]:
    """The global and attribute names in a function, its lambdas and its comprehensions."""
    inner = [name for part in code.co_consts if type(part) is CodeType for name in _mentioned(part)]
    return tuple(dict.fromkeys((*code.co_names, *inner)))


def _path(owner: Any, path: str, key: Hashable) -> str:
    if isinstance(owner, dict | list | tuple | collections.deque):
        return f"{path}[{key!r}]"
    if isinstance(key, str) and not isinstance(owner, Iterator):
        return path + key if key.startswith(".") else key
    return path


def names_in(frame: FrameType) -> dict[str, Any]:
    """The globals that a frame mentions, and its locals."""
    return _globals_of(frame) | dict(frame.f_locals)


def _globals_of(frame: FrameType) -> dict[str, Any]:
    return {n: frame.f_globals[n] for n in _mentioned(frame.f_code) if n in frame.f_globals}


class MutationGuard:
    """Remembers all that `roots` can reach, and what `frame` shares with other functions.

    The frame's `rebound` names may change, since variables carry them. So may iterators, if a
    loop that `iterates` is under way.
    """

    def __init__(
        self,
        roots: dict[str, Any],
        where: str,
        frame: FrameType | None = None,
        rebound: Collection[str] = (),
        iterates: bool = False,
    ) -> None:
        self._where = where
        self._frame = frame
        self._rebound = rebound
        self._shared = self._shared_names()
        self._seen: dict[int, tuple[Any, str, dict[Hashable, Any]]] = {}
        pending = collections.deque(roots.items())
        while pending and len(self._seen) < _MAX_OBJECTS:
            path, x = pending.popleft()
            if (
                isinstance(x, _ATOMS)
                or id(x) in self._seen
                or (iterates and isinstance(x, Iterator))
            ):
                continue
            contents = _contents(x)
            self._seen[id(x)] = x, path, contents
            pending.extend(
                (_path(x, path, key), item)
                for key, item in contents.items()
                if not isinstance(item, _ATOMS)
            )

    @classmethod
    def of(cls, frame: FrameType, rebound: Collection[str], where: str) -> MutationGuard:
        return cls(names_in(frame), where, frame, rebound)

    def _shared_names(self) -> dict[str, Any]:
        if self._frame is None:
            return {}
        found, free = self._frame.f_locals, self._frame.f_code.co_freevars
        outer = {name: found[name] for name in free if name in found and name not in self._rebound}
        return _globals_of(self._frame) | outer

    def _is_carried(self, name: Hashable) -> bool:
        """Whether a closure's name is one of the frame's own, and not just spelled like one."""
        code = self._frame and self._frame.f_code
        return bool(code and name in self._rebound and name in code.co_cellvars + code.co_freevars)

    def check(self) -> None:
        shared = self._shared_names()
        for name, value in self._shared.items():
            if shared.get(name) is not value:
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
                elif key in before and not self._is_carried(key):
                    self._refuse(str(key))

    def _refuse(self, path: str) -> None:
        raise KernelError(
            f"`{path}` is changed {self._where}. Python would change it once, "
            "while tracing, however often the lanes pass. Rebind a plain name instead, keep the "
            "state in a ck.var, or unroll with ck.static_range"
        )
