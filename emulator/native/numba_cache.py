"""numba functions in our cache. numba's own misses edits to callees, and trusts damaged files."""

from __future__ import annotations

import pickle
from collections.abc import Callable
from typing import Any

import numba
from numba.core import caching, compiler, serialize

from cktile_common.cache import Cache, announce_compile, digest
from emulator.native.fingerprint import describe, toolchain

_CACHE = Cache("numba")


class _FunctionCache(caching.NullCache):
    def __init__(self, function: Any, options: dict[str, Any]) -> None:
        self._name = function.__name__
        self._identity = digest(numba.__version__, toolchain(), describe((function, options)))

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        if (stored := _CACHE.get(digest(self._identity, str(sig)))) is None:
            announce_compile(self._name)
            return None
        target_context.refresh()
        return compiler.CompileResult._rebuild(target_context, *pickle.loads(stored))

    def save_overload(self, sig: Any, data: Any) -> None:
        if not data.library.has_dynamic_globals:
            _CACHE.put(digest(self._identity, str(sig)), serialize.dumps(data._reduce()))


def cached_njit(**options: Any) -> Callable[[Any], Any]:
    """`numba.njit(nogil=True, **options)`, compiled on first use and cached by its sources."""

    def decorate(function: Any) -> Any:
        dispatcher = numba.njit(**{"nogil": True, **options})(function)
        dispatcher._cache = _FunctionCache(function, options)
        return dispatcher

    return decorate
