"""A function of logic, with all that its code can depend on. Finding that needs no numba.

The compiler is given a unit's `names` and nothing else of its module, and the key describes each of
them. So a change either alters the key or cannot reach the code.
"""

from __future__ import annotations

import builtins
import functools
import importlib.util
import inspect
import sys
import typing
from collections.abc import Iterator
from enum import Enum
from pathlib import Path
from types import FunctionType, ModuleType, NoneType
from typing import Any

from cktile_common.base.cache import digest
from cktile_emulator.native.fingerprint import file_digest, toolchain
from cktile_emulator.native.jit import NativeFunction
from cktile_emulator.native.logic.primitives import EMITTERS, items, set_bits
from cktile_emulator.native.records import Area, Field, Nested, Record
from cktile_emulator.native.values import Type

Kind = Any
"""What a parameter or a result is: `int`, `bool`, `None`, a `Record` class, or a tuple of kinds."""
BUILT_IN = (range, min, max, abs, int, bool, items, set_bits)
_KNOWN = {*map(id, (*BUILT_IN, *EMITTERS))}
_NEED_THE_SIZE = {"SIZE", "at", "copy_from"}
NATIVE_PREFIX = "cktile.native."
"""In a symbol, before the function's module and name."""


def _bridge_sources() -> list[str]:
    """What turns a unit into code: this folder, the emitters that it uses, and numba."""
    folder, numba = Path(__file__).parent, importlib.util.find_spec("numba")
    files = [*sorted(folder.glob("*.py")), *sorted(folder.parent.glob("*.py"))]
    files.append(Path((numba and numba.origin) or "").with_name("_version.py"))
    return [file_digest(str(file)) for file in files]


# Read now, while they are still the sources that were imported.
BRIDGE = digest(sys.version, *_bridge_sources())


def is_record(value: Any) -> bool:
    return isinstance(value, type) and issubclass(value, Record) and value is not Record


def _kind(annotation: Any) -> Kind:
    if typing.get_origin(annotation) is tuple:
        return tuple(map(_kind, typing.get_args(annotation)))
    if annotation is NoneType:
        return None
    return annotation if annotation is bool or is_record(annotation) else int


def _name_of(thing: Any) -> str:
    return f"{thing.__module__}.{thing.__qualname__}"


def _describe_kind(kind: Kind, records: list[type[Record]]) -> str:
    if isinstance(kind, tuple):
        return f"({','.join(_describe_kind(part, records) for part in kind)})"
    if is_record(kind) and kind not in records:
        records.append(kind)
    return _name_of(kind) if kind else "None"


def member_of(record: Any, name: str) -> Field | Area | Nested[Any] | Unit | None:
    """What `record.name` means in logic. A method or a property is a unit."""
    member = vars(record).get(name)
    function = member.fget if isinstance(member, property) else member
    if isinstance(function, FunctionType):
        return unit_of(function, record)
    return member if isinstance(member, Field | Area | Nested) else None


def meaning_of(value: Any) -> Any:
    """What a global stands for in logic, or None if logic cannot use it."""
    value = getattr(value, "logic_body", value)
    if isinstance(value, int):
        # As 64 bits with a sign, so that numba never mixes signs into a float.
        return value if isinstance(value, bool) else (int(value) + 2**63) % 2**64 - 2**63
    if id(value) in _KNOWN:
        return value
    if isinstance(value, FunctionType):
        return unit_of(value)
    is_enum = isinstance(value, type) and issubclass(value, Enum)
    is_known = isinstance(value, Type | ModuleType | NativeFunction)
    return value if is_known or is_enum or is_record(value) else None


def attribute_of(module: ModuleType, name: str) -> Any:
    meaning = meaning_of(vars(module).get(name))
    return None if isinstance(meaning, ModuleType) else meaning


def native_symbol(function: NativeFunction) -> str:
    return f"{NATIVE_PREFIX}{_name_of(function.body)}"


class Unit:
    """Compiled by itself. It knows only the signatures of the units that it calls."""

    def __init__(self, function: FunctionType, owner: type[Record] | None) -> None:
        self.function, self._owner = function, owner
        self.symbol = f"cktile.logic.{_name_of(function)}"
        self.callees: dict[str, Unit] = {}
        """Those that it may call, by symbol. Filled by `key`, as is `natives`."""
        self.natives: dict[str, NativeFunction] = {}

    @functools.cached_property
    def signature(self) -> tuple[tuple[Kind, ...], Kind]:
        """The kinds of the parameters, and that of the result."""
        try:
            hints = typing.get_type_hints(self.function)
        except NameError:  # Such as a name that is imported for type checkers only.
            hints = {}
        kinds = [_kind(hints.get(name)) for name in inspect.signature(self.function).parameters]
        if self._owner:
            kinds[0] = self._owner
        return tuple(kinds), _kind(hints.get("return"))

    @functools.cached_property
    def _parameters(self) -> str:
        """Their names and defaults, which a caller's code depends on."""
        code, function = self.function.__code__, self.function
        names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        defaults = [
            *enumerate(function.__defaults__ or ()),
            *(function.__kwdefaults__ or {}).items(),
        ]
        numbers = [(key, meaning_of(x) if isinstance(x, int) else None) for key, x in defaults]
        return repr((names, code.co_argcount, numbers))

    @functools.cached_property
    def names(self) -> dict[str, Any]:
        """The meanings of the globals and free variables that it may refer to."""
        code, scope = self.function.__code__, self.function.__globals__
        values = {name: scope.get(name, vars(builtins).get(name)) for name in code.co_names}
        for name, cell in zip(code.co_freevars, self.function.__closure__ or (), strict=True):
            values[name] = cell.cell_contents
        meanings = {name: meaning_of(value) for name, value in values.items()}
        return {name: meaning for name, meaning in meanings.items() if meaning is not None}

    @functools.cached_property
    def key(self) -> str:
        code = self.function.__code__
        records: list[type[Record]] = []
        # Logic can have no inner function, so those of a method that it never calls are left out.
        constants = [None if inspect.iscode(value) else value for value in code.co_consts]
        parts = [self._describe(self, records)]
        parts += [repr((constants, code.co_names, code.co_varnames, code.co_freevars))]
        parts += [f"{name}={self._describe(x, records)}" for name, x in self.names.items()]
        for record in records:  # The list grows as members lead to other records.
            parts += self._describe_members(record, records)
        return digest(BRIDGE, toolchain(), code.co_code, *parts)

    def _describe_members(self, record: type[Record], records: list[type[Record]]) -> Iterator[str]:
        """Only those that the code names, so that adding a field at the end changes no key."""
        code = self.function.__code__
        yield f"{_name_of(record)}:{record.SIZE if _NEED_THE_SIZE & {*code.co_names} else ''}"
        for name in (*code.co_names, *(text for text in code.co_consts if isinstance(text, str))):
            if member := member_of(record, name):
                is_property = isinstance(vars(record)[name], property)
                yield f".{name}={self._describe(member, records)}{is_property}"

    def _describe(self, thing: Any, records: list[type[Record]]) -> str:
        if isinstance(thing, Unit):
            if self.callees.setdefault(thing.symbol, thing) is not thing:
                raise TypeError(f"{self.symbol} calls two functions named {thing.symbol}")
            return f"{thing.symbol}{_describe_kind(thing.signature, records)}{thing._parameters}"
        if isinstance(thing, NativeFunction):
            self.natives[native_symbol(thing)] = thing
            return f"{native_symbol(thing)}{thing.parameters}{thing.result}"
        if isinstance(thing, ModuleType):
            names = self.function.__code__.co_names
            return repr([self._describe(attribute_of(thing, name), records) for name in names])
        if isinstance(thing, Field):
            return f"{thing.type}@{thing.offset}"
        if isinstance(thing, Area):
            return f"area@{thing.offset}"
        if isinstance(thing, Nested):
            return f"{_describe_kind(thing.record, records)}@{thing.offset}"
        if is_record(thing):
            return _describe_kind(thing, records)
        if isinstance(thing, type) and issubclass(thing, Enum):
            return repr([(name, meaning_of(x)) for name, x in thing.__members__.items()])
        return repr(thing) if thing is None or isinstance(thing, int | Type) else _name_of(thing)


@functools.cache
def unit_of(function: FunctionType, owner: Any = None) -> Unit:
    return Unit(function, owner)


def reachable_from(entry: Unit) -> dict[str, Unit]:
    """By symbol, every unit that a call of `entry` may reach."""
    found, waiting = {entry.symbol: entry}, [entry]
    while waiting:
        unit = waiting.pop()
        _ = unit.key
        for symbol, callee in unit.callees.items():
            if symbol not in found:
                found[symbol] = callee
                waiting.append(callee)
            elif found[symbol] is not callee:
                raise TypeError(f"{entry.symbol} reaches two functions named {symbol}")
    return found
