"""From a Python function that emits IR to the address of machine code, compiled once."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import os
import re
import threading
from collections.abc import Callable, Iterator
from typing import Any

from llvmlite import binding as llvm, ir

from cktile_common.base.cache import Cache, announce_compile, digest
from cktile_common.base.packages import EMULATOR
from cktile_emulator.native.control import emitting
from cktile_emulator.native.cpu import target_cpu
from cktile_emulator.native.fingerprint import describe, file_digest, our_sources, toolchain
from cktile_emulator.native.interrupts import interrupts_deferred
from cktile_emulator.native.memory import function_type
from cktile_emulator.native.values import Type, Vec

_CACHE = Cache("native")
_PLACEHOLDER = "cktile.unnamed"
_addresses: dict[str, int] = {}
_lock = threading.RLock()
if hasattr(os, "register_at_fork"):  # A child must not inherit LLVM in the middle of a change.
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )


def _new_target_machine() -> llvm.TargetMachine:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    triple = llvm.get_process_triple()
    # The relocation models that numba pairs with this engine.
    reloc = {"x86": "static", "ppc": "pic"}.get(triple[:3], "default")
    target = llvm.Target.from_triple(triple)
    return target.create_target_machine(*target_cpu(), opt=2, reloc=reloc, jit=True)


_target_machine = functools.cache(_new_target_machine)


@functools.cache
def _engine() -> llvm.ExecutionEngine:
    return llvm.create_mcjit_compiler(llvm.parse_assembly(""), _new_target_machine())


def _optimised(text: str) -> llvm.ModuleRef:
    module = llvm.parse_assembly(text)
    module.triple, module.data_layout = _target_machine().triple, str(_target_machine().target_data)
    module.verify()
    tuning = llvm.create_pipeline_tuning_options(speed_level=2)
    tuning.loop_vectorization = tuning.loop_unrolling = tuning.loop_interleaving = False
    passes = llvm.create_pass_builder(_target_machine(), tuning)
    passes.getModulePassManager().run(module, passes)
    return module


@contextlib.contextmanager
def compiling() -> Iterator[None]:
    """Hold this around any use of LLVM."""
    with _lock, interrupts_deferred():  # Interrupted, llvmlite may free an object twice.
        yield


def object_code(text: str) -> bytes:
    return bytes(_target_machine().emit_object(_optimised(text)))


def link(entry: bytes) -> int:
    """Load a symbol's name, a zero byte and an object. Gives the symbol's address."""
    name, _, code = entry.partition(b"\0")
    symbol = name.decode()
    if symbol not in _addresses:
        _engine().add_object_file(llvm.ObjectFileRef.from_data(code))
        _engine().finalize_object()
        _addresses[symbol] = _engine().get_function_address(symbol)
    return _addresses[symbol]


class NativeFunction:
    """A C function. Keyword arguments of its body are compile-time parameters."""

    def __init__(self, body: Any, result: Type | None, parameters: tuple[Type, ...]) -> None:
        self.body, self.result, self.parameters = body, result, parameters
        # Read the sources now, while they are still those that were imported.
        self._identity = digest(our_sources(), describe((body, result, parameters)))

    def address(self, **static: Any) -> int:
        """Its entry point, valid for the life of the process."""
        key = digest(toolchain(), self._identity, describe(static))
        if key not in _addresses:
            with compiling():
                if (entry := _CACHE.get(key)) is None:
                    _CACHE.put(key, entry := self._compile(static))
                _addresses[key] = link(entry)
        return _addresses[key]

    def callable(self, **static: Any) -> Callable[..., Any]:
        """The function for Python to call. It releases the GIL."""
        result = self.result.c_type if self.result else None
        signature = ctypes.CFUNCTYPE(result, *(parameter.c_type for parameter in self.parameters))
        return signature(self.address(**static))

    def __call__(self, *arguments: int) -> Any:
        """How logic calls it."""
        return self._for_logic(*arguments)

    @functools.cached_property
    def _for_logic(self) -> Callable[..., Any]:
        return self.callable()

    def assembly(self, **static: Any) -> str:
        """What it compiles to, for tuning."""
        with _lock:
            text = self._emit(static).replace(_PLACEHOLDER, self.name)
            return str(_target_machine().emit_assembly(_optimised(text)))

    @property
    def name(self) -> str:
        """The body's module and name, as a debugger or a profiler shows them."""
        module = getattr(self.body, "__module__", "").removeprefix(f"{EMULATOR}.")
        return re.sub(
            r"\W+", "_", f"{module}.{getattr(self.body, '__name__', 'function')}", flags=re.ASCII
        )

    def _emit(self, static: dict[str, Any]) -> str:
        module = ir.Module()
        function = ir.Function(module, function_type(self.result, self.parameters), _PLACEHOLDER)
        function.attributes.add("nounwind")
        target = ir.IRBuilder(function.append_basic_block())
        with emitting(target):
            value = self.body(*map(Vec, function.args, self.parameters), **static)
            if self.result is None:
                target.ret_void()
            else:
                target.ret(self.result(0 if value is None else value).llvm)
        return str(module)

    def _compile(self, static: dict[str, Any]) -> bytes:
        # Most edits to a source leave most of its functions as they were, so look up the IR too.
        text = self._emit(static)
        key = digest(toolchain(), file_digest(__file__), self.name, text)
        if (entry := _CACHE.get(key)) is None:
            announce_compile(getattr(self.body, "__name__", "function"))
            symbol = f"{self.name}_{key}"
            code = object_code(text.replace(_PLACEHOLDER, symbol))
            _CACHE.put(key, entry := symbol.encode() + b"\0" + code)
        return entry


def native(result: Type | None, *parameters: Type) -> Callable[[Any], NativeFunction]:
    """Decorate a function of Vecs with its C signature. `None` is void."""
    return lambda body: NativeFunction(body, result, parameters)
