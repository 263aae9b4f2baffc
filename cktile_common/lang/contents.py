"""What a Python object holds, in a form that shows later whether it has changed."""

from __future__ import annotations

import array
import collections
import functools
import gc
import operator
import pickle
import random
import sys
import sysconfig
import zlib
from collections.abc import Callable, Hashable, Iterator, Mapping
from types import (
    BuiltinMethodType,
    CodeType,
    FrameType,
    FunctionType,
    GeneratorType,
    MethodType,
    ModuleType,
)
from typing import Any, NamedTuple

import numpy as np

from cktile_common.base.packages import is_library_module, is_library_object

Contents = dict[Hashable, Any]

_MAX_OBJECTS = 20_000
_MAX_ARRAY_BYTES = 1 << 24
_ATOMS = (int, float, str, bytes, type(None), ModuleType, np.generic)
_INSTALLED = tuple({sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")})
_STANDARD_CONTAINERS = ("types", "argparse", "collections", "queue")
_kernel_packages: set[str] = set()


def _package(module_name: str | None) -> str:
    return (module_name or "").partition(".")[0]


def count_as_users(function: FunctionType) -> None:
    """A package that defines a kernel or a helper is a user's, wherever it is installed."""
    _kernel_packages.add(_package(function.__module__))


@functools.cache
def _is_installed(module_name: str) -> bool:
    file = getattr(sys.modules.get(module_name), "__file__", None) or ""
    return module_name in sys.builtin_module_names or file.startswith(_INSTALLED)


def _is_foreign(module_name: str | None) -> bool:
    return _is_installed(module_name or "") and _package(module_name) not in _kernel_packages


def _hidden_state(x: Any) -> Hashable | None:
    """A digest of what an array or a random generator keeps outside Python's objects."""
    module = type(x).__module__
    if isinstance(x, np.ndarray | bytearray | array.array):
        elements = np.asarray(x)
        return zlib.crc32(elements.tobytes()) if elements.nbytes <= _MAX_ARRAY_BYTES else 0
    if isinstance(x, random.Random) and not isinstance(x, random.SystemRandom):
        return x.getstate()
    if module.startswith("numpy.random"):
        return pickle.dumps(x)
    if torch := sys.modules.get("torch"):
        if isinstance(x, torch.Generator):
            return bytes(x.get_state().numpy())
        if isinstance(x, torch.Tensor):
            return 0 if x.is_inference() else int(x._version)
    return None


def contents(x: Any) -> Contents:
    """What `x` refers to, by the text that leads there. Other state is a key with no value."""
    if isinstance(x, dict):
        return dict(x)
    if isinstance(x, list | tuple | collections.deque):
        return dict(enumerate(x))
    if isinstance(x, set):
        return dict.fromkeys(x)
    if isinstance(x, FunctionType):
        return {} if _is_foreign(x.__module__) else dict(_names_of(x))
    if is_library_object(x):
        return {}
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
    if isinstance(x, type):
        own = not (is_library_module(x.__module__) or _is_foreign(x.__module__))
        return {f".{n}": value for n, value in vars(x).items() if own and not n.startswith("__")}
    state = _hidden_state(x)
    return _attributes(x) if state is None else {(state,): None}


def _attributes(x: Any) -> Contents:
    """Another library's private attributes change for their own reasons, and so does a logger."""
    kind = type(x)
    package, is_foreign = _package(kind.__module__), _is_foreign(kind.__module__)
    if is_foreign and package in sys.stdlib_module_names:
        if package not in _STANDARD_CONTAINERS:
            return {}
        is_foreign = False
    slots = (name for base in kind.__mro__ for name in vars(base).get("__slots__", ()))
    found = {**getattr(x, "__dict__", {}), **{n: getattr(x, n) for n in slots if hasattr(x, n)}}
    return {".__class__": kind} | {
        f".{name}": value
        for name, value in found.items()
        if not (is_foreign and str(name).startswith("_"))
        and not isinstance(getattr(kind, str(name), None), functools.cached_property)
    }


def _names_of(function: FunctionType) -> Iterator[tuple[str, Any]]:
    if is_library_module(function.__module__):
        # Library functions change no Python state, but a @ck.device wrapper holds a user's.
        if hasattr(function, "__wrapped__"):
            yield ".__wrapped__", function.__wrapped__
        return
    code, names = function.__code__, _mentioned_in(function.__globals__, function.__code__)
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        try:
            names[name] = cell.cell_contents
        except ValueError:
            continue
    yield from (names | _in_modules(names, code)).items()
    yield ".__dict__", function.__dict__
    yield from ((f".__defaults__[{at}]", x) for at, x in enumerate(function.__defaults__ or ()))
    yield ".__kwdefaults__", function.__kwdefaults__


@functools.lru_cache(maxsize=1024)
def _mentioned(code: CodeType) -> tuple[str, ...]:
    """The global and attribute names in a function, its lambdas and its comprehensions."""
    inner = [name for part in code.co_consts if type(part) is CodeType for name in _mentioned(part)]
    return tuple(dict.fromkeys((*code.co_names, *inner)))


def _mentioned_in(namespace: Mapping[str, Any], code: CodeType) -> dict[str, Any]:
    return {name: namespace[name] for name in _mentioned(code) if name in namespace}


def _in_modules(names: Mapping[str, Any], code: CodeType) -> dict[str, Any]:
    """What the code may reach through the modules among `names`, such as `np.random.rand`."""
    found: dict[str, Any] = {}
    pending = [(name, x) for name, x in names.items() if isinstance(x, ModuleType)]
    seen = set()
    for path, module in pending:
        if module in seen or is_library_module(module.__name__):
            continue
        seen.add(module)
        members = _mentioned_in(vars(module), code)
        if module is np and "random" in _mentioned(code):
            members["random"] = np.random  # numpy loads it at its first use.
        if module.__name__ == "torch":
            members["default_generator"] = module.default_generator
        found |= {f"{path}.{name}": x for name, x in members.items()}
        pending += [(f"{path}.{name}", x) for name, x in members.items() if type(x) is ModuleType]
    return found


def shared_names(frame: FrameType) -> dict[str, Any]:
    """The globals that a frame mentions, and what it mentions in modules."""
    names = _mentioned_in(frame.f_globals, frame.f_code)
    return names | _in_modules({**names, **frame.f_locals}, frame.f_code)


def names_in(frame: FrameType) -> dict[str, Any]:
    """All from which a frame's code can reach an object."""
    return shared_names(frame) | dict(frame.f_locals)


def path_to(owner: Any, path: str, key: Hashable) -> str:
    """How a user would write the entry `key` of the object at `path`."""
    if isinstance(owner, dict | list | tuple | collections.deque):
        return f"{path}[{key!r}]"
    if isinstance(key, str) and not isinstance(owner, Iterator):
        return path + key if key.startswith(".") else key
    return path


def changed_keys(before: Contents, after: Contents) -> list[Hashable]:
    kept = {key for key, value in before.items() if key in after and after[key] is value}
    return [key for key in before | after if key not in kept]


class Reached(NamedTuple):
    object: Any
    path: str
    contents: Contents


def reachable(
    roots: Mapping[str, Any], leave_out: Callable[[Any], bool] = lambda x: False
) -> dict[int, Reached]:
    """The objects that `roots` lead to, by `id`, each with the shortest way to it."""
    seen: dict[int, Reached] = {}
    pending = collections.deque(roots.items())
    while pending and len(seen) < _MAX_OBJECTS:
        path, x = pending.popleft()
        if isinstance(x, _ATOMS) or id(x) in seen or leave_out(x):
            continue
        held = contents(x)
        seen[id(x)] = Reached(x, path, held)
        pending.extend(
            (path_to(x, path, key), item)
            for key, item in held.items()
            if not isinstance(item, _ATOMS)
        )
    return seen
