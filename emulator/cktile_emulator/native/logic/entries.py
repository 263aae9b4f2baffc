"""From a function of logic to the address of a C function. A warm start never imports numba."""

from __future__ import annotations

import ctypes
import functools
import importlib
import os
from collections.abc import Callable
from typing import Any

from llvmlite import binding as llvm

from cktile_common.base.cache import Cache, announce_compile, digest
from cktile_common.base.packages import EMULATOR
from cktile_emulator.native import jit
from cktile_emulator.native.fingerprint import our_sources, toolchain
from cktile_emulator.native.logic.primitives import heap_functions
from cktile_emulator.native.logic.units import (
    BRIDGE,
    NATIVE_PREFIX,
    Unit,
    is_record,
    reachable_from,
    unit_of,
)

_CACHE = Cache("logic")
_WORD = ctypes.c_uint64


def _is_interpreted() -> bool:
    return os.environ.get("NUMBA_DISABLE_JIT", "0") not in ("", "0")


def _module_of(unit: Unit) -> llvm.ModuleRef:
    if (text := _CACHE.get(unit.key)) is None:
        announce_compile(unit.function.__name__)
        from cktile_emulator.native.logic.compiler import translate

        _CACHE.put(unit.key, text := translate(unit).encode())
    return llvm.parse_assembly(text.decode())


def _undefined(module: llvm.ModuleRef) -> list[str]:
    return [function.name for function in module.functions if function.is_declaration]


def _build(entry: Unit, units: dict[str, Unit], symbol: str) -> bytes:
    """The symbols that it needs, then its object. Units are optimised together, so they inline."""
    module = _module_of(entry)
    module.get_function(f"{entry.symbol}.entry").name = symbol
    while missing := [units[name] for name in _undefined(module) if name in units]:
        for unit in missing:
            module.link_in(_module_of(unit))
    for definition in (*module.functions, *module.global_variables):
        if not definition.is_declaration and definition.name != symbol:
            definition.linkage = "internal"
    imports = " ".join(_undefined(module))
    return b"\0".join((imports.encode(), symbol.encode(), jit.object_code(str(module))))


def _link(built: bytes, native_named: Callable[[str], jit.NativeFunction]) -> int:
    imports, _, code = built.partition(b"\0")
    for name in imports.decode().split():
        if name.startswith(NATIVE_PREFIX):
            llvm.add_symbol(name, native_named(name).address())
        elif name in heap_functions():
            llvm.add_symbol(name, heap_functions()[name])
    return jit.link(code)


def _native_in_its_module(symbol: str) -> jit.NativeFunction:
    module, _, name = symbol.removeprefix(NATIVE_PREFIX).rpartition(".")
    function: jit.NativeFunction = getattr(importlib.import_module(module), name)
    return function


def _shortcut_for(body: Any) -> str | None:
    """For the emulator's own logic, a key that spares finding its units until a source changes."""
    if not body.__module__.startswith(f"{EMULATOR}.") or body.__closure__:
        return None
    return digest(our_sources(), BRIDGE, toolchain(), body.__module__, body.__qualname__)


class Logic:
    """An entry point: a C function whose parameters and result are u64s."""

    def __init__(self, body: Any) -> None:
        self.logic_body = body
        self.__name__, self.__doc__ = body.__name__, body.__doc__
        self._shortcut = _shortcut_for(body)

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        """As Python, which is how other logic reaches it when nothing is compiled."""
        return self.logic_body(*arguments, **keywords)

    @functools.cached_property
    def address(self) -> int:
        """Valid for the life of the process."""
        if _is_interpreted():
            return ctypes.cast(self._interpreted, ctypes.c_void_p).value or 0
        with jit.compiling():
            if self._shortcut and (built := _CACHE.get(self._shortcut)):
                return _link(built, _native_in_its_module)
            entry = unit_of(self.logic_body)
            units = reachable_from(entry)
            key = digest(*(unit.key for unit in units.values()))
            if (built := _CACHE.get(key)) is None:
                _CACHE.put(key, built := _build(entry, units, f"{self.__name__}_{key}"))
            if self._shortcut:
                _CACHE.put(self._shortcut, built)
            natives = {name: f for unit in units.values() for name, f in unit.natives.items()}
            return _link(built, natives.__getitem__)

    def callable(self) -> Callable[..., int]:
        """For Python to call, with an address in place of each record. It releases the GIL."""
        return self._callable

    @functools.cached_property
    def _callable(self) -> Any:
        return self._c_signature(self.address)

    @functools.cached_property
    def _c_signature(self) -> Any:
        return ctypes.CFUNCTYPE(_WORD, *[_WORD] * self.logic_body.__code__.co_argcount)

    @functools.cached_property
    def _interpreted(self) -> Any:
        kinds, result_kind = unit_of(self.logic_body).signature

        def enter(*words: int) -> int:
            result = self.logic_body(*(kind(w) for kind, w in zip(kinds, words, strict=True)))
            return int(result.address if is_record(result_kind) else result or 0)

        return self._c_signature(enter)


def logic(body: Callable[..., Any]) -> Logic:
    """Decorate a function that native code or Python is to call."""
    return Logic(body)
