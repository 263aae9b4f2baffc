"""Teaches numba what records, primitives and other units are."""

from __future__ import annotations

import functools
import inspect
import operator
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum
from types import ModuleType, SimpleNamespace
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types as numba_types
from numba.core.extending import models, register_model
from numba.core.imputils import (
    RefType,
    iternext_impl,
    lower_builtin,
    lower_getattr_generic,
    lower_setattr_generic,
)
from numba.core.typing.templates import (
    AbstractTemplate,
    AttributeTemplate,
    infer_getattr,
    infer_global,
    signature,
)

from cktile_emulator.native.control import emitting
from cktile_emulator.native.functions import maximum, minimum
from cktile_emulator.native.jit import NativeFunction
from cktile_emulator.native.logic import primitives
from cktile_emulator.native.logic.units import (
    Kind,
    Unit,
    attribute_of,
    is_record,
    meaning_of,
    member_of,
    native_symbol,
)
from cktile_emulator.native.memory import load, store
from cktile_emulator.native.records import Area, Field, Nested, Record
from cktile_emulator.native.values import Type, Vec, i64, intrinsic, u64

types: Any = numba_types  # Its stubs lack most of its classes.
WORD = types.int64
_LLVM_WORD = ir.IntType(64)
Emit = Callable[[Any, ir.IRBuilder, list[Any]], Any]
"""Given numba's context, a builder and the arguments, gives the result."""


class _Word(types.Type):
    """A value that is one word at run time, and carries a `subject` at compile time."""

    def __init__(self, subject: Any = None) -> None:
        self.subject = subject
        super().__init__(f"{type(self).__name__}({getattr(subject, '__name__', subject)})")

    @property
    def key(self) -> Any:
        return self.subject


class View(_Word):
    """The address of a record. The subject is its class."""


class Items(_Word):
    """The address of an array. The subject is the type of its elements."""


class SetBits(types.SimpleIteratorType):
    def __init__(self) -> None:
        super().__init__("SetBits", WORD)


@dataclass(frozen=True)
class _Call:
    """What calling something with certain arguments means."""

    result: Any
    parameters: tuple[Any, ...]
    emit: Emit
    python: inspect.Signature | None = None


class _Callable(types.Callable):
    def meaning(self, arguments: tuple[Any, ...]) -> _Call | None:
        raise NotImplementedError

    def get_call_type(self, context: Any, arguments: Any, keywords: Any) -> Any:
        if (found := self.meaning(tuple(arguments))) is None:
            return None
        given = list(zip(arguments, found.parameters, strict=not found.python))
        if found.python:
            found.python.bind(*arguments, **dict(keywords))
            by_name = dict(zip(found.python.parameters, found.parameters, strict=True))
            given += [(value, by_name[name]) for name, value in dict(keywords).items()]
        if any(context.can_convert(actual, formal) is None for actual, formal in given):
            return None
        receiver = self if isinstance(self, Method) else None
        return signature(found.result, *found.parameters, recvr=receiver).replace(
            pysig=found.python
        )

    def get_call_signatures(self) -> tuple[list[Any], bool]:
        return [], True

    def get_impl_key(self, called: Any) -> Any:
        return _implementation_key(self, called.args[isinstance(self, Method) :])


@functools.cache
def _implementation_key(callee: _Callable, parameters: tuple[Any, ...]) -> object:
    found, key = callee.meaning(parameters), lambda: None

    @lower_builtin(key, types.VarArg(types.Any))
    def lower(context: Any, builder: ir.IRBuilder, called: Any, arguments: Any) -> Any:
        assert found
        with emitting(builder):
            value = found.emit(context, builder, list(arguments))
        return context.get_dummy_value() if found.result == types.none else value

    return key


def numba_type(kind: Kind) -> Any:
    if isinstance(kind, tuple):
        return types.Tuple([numba_type(part) for part in kind])
    return View(kind) if is_record(kind) else {int: WORD, bool: types.boolean}.get(kind, types.none)


def _call_of_unit(unit: Unit, skipped: int = 0) -> _Call:
    """`skipped` is 1 for a method, whose record is not among the arguments."""
    kinds, result_kind = unit.signature
    parameters, result = tuple(map(numba_type, kinds)), numba_type(result_kind)

    def emit(context: Any, builder: ir.IRBuilder, arguments: list[Any]) -> Any:
        function_type = context.call_conv.get_function_type(result, parameters)
        function = cgutils.get_or_insert_function(builder.module, function_type, unit.symbol)
        return context.call_conv.call_function(builder, function, result, parameters, arguments)[1]

    named = [
        item if item.default is item.empty else item.replace(default=meaning_of(item.default))
        for item in inspect.signature(unit.function).parameters.values()
    ]
    # numba binds keyword-only parameters by position.
    named = [item.replace(kind=item.POSITIONAL_OR_KEYWORD) for item in named[skipped:]]
    python = inspect.Signature(named, __validate_parameters__=False)
    return _Call(result, parameters[skipped:], emit, python)


def _on_words(result: Any, count: int, emitter: Callable[..., Vec | None]) -> _Call:
    def emit(context: Any, builder: ir.IRBuilder, arguments: list[Any]) -> Any:
        value = emitter(*(Vec(argument, u64) for argument in arguments))
        return None if value is None or result == types.none else value.to(u64).llvm

    return _Call(result, (WORD,) * count, emit)


def _extreme(choose: Callable[[Vec, Vec], Vec], *values: Vec) -> Vec:
    return functools.reduce(choose, (value.view(i64) for value in values))


def _emit_set_bits(context: Any, builder: ir.IRBuilder, arguments: list[Any]) -> Any:
    return cgutils.alloca_once_value(builder, arguments[0])


class Known(_Callable, types.Dummy):
    """A global: a function, a class, a module or an element type."""

    def __init__(self, subject: Any) -> None:
        self.subject = subject
        super().__init__(f"Known({getattr(subject, 'symbol', subject)})")

    @property
    def key(self) -> Any:
        return self.subject

    def meaning(self, arguments: tuple[Any, ...]) -> _Call | None:
        subject, count = self.subject, len(arguments)
        if isinstance(subject, Unit):
            return _call_of_unit(subject)
        if is_record(subject):
            return _on_words(View(subject), 1, lambda address: address)
        if inspect.ismethod(subject):  # `Record.at`
            return _on_words(View(subject.__self__), 2, lambda *words: subject(*words).address)
        if isinstance(subject, NativeFunction):
            if {*subject.parameters, subject.result} - {u64, None}:
                raise TypeError(f"logic passes only u64s, so it cannot call {subject.name}")
            emit = functools.partial(intrinsic, native_symbol(subject), subject.result)
            return _on_words(WORD if subject.result else types.none, len(subject.parameters), emit)
        if subject is primitives.items:
            element = arguments[0]
            return _Call(Items(element.subject), (element, WORD), lambda _, __, given: given[1])
        if subject is primitives.set_bits:
            return _Call(SetBits(), (WORD,), _emit_set_bits)
        if subject is int:
            return _on_words(WORD, 1, lambda word: word)
        if subject is min or subject is max:
            choose = minimum if subject is min else maximum
            return _on_words(WORD, count, functools.partial(_extreme, choose))
        if subject in primitives.EMITTERS:
            is_void = subject.__annotations__["return"] == "None"
            return _on_words(types.none if is_void else WORD, count, primitives.EMITTERS[subject])
        return None


class Method(_Callable, _Word):
    """A record's address, about to be passed to a method. The subject is (class, name)."""

    def meaning(self, arguments: tuple[Any, ...]) -> _Call | None:
        record, name = self.subject
        if name == "copy_from":
            copy = _on_words(types.none, 2, lambda to, source: record(to).copy_from(record(source)))
            return _Call(types.none, (View(record),), copy.emit)
        if name == "address_of":
            if not isinstance(arguments[0], types.StringLiteral):
                return None
            offset = _LLVM_WORD(vars(record)[arguments[0].literal_value].offset)
            return _Call(WORD, arguments, lambda _, builder, given: builder.add(given[0], offset))
        unit = member_of(record, name)
        return _call_of_unit(unit, skipped=1) if isinstance(unit, Unit) else None


def as_global(meaning: Any) -> Any:
    """What stands for it among the globals that numba sees."""
    if isinstance(meaning, int):  # A Python int would pin a variable's type to that one value.
        return np.int64(meaning)
    if any(meaning is kept for kept in (range, abs, bool)):
        return meaning
    return SimpleNamespace(_numba_type_=Known(meaning))


for _class in (View, Items, Method):
    register_model(_class)(lambda manager, kind: models.PrimitiveModel(manager, kind, _LLVM_WORD))
register_model(Known)(models.OpaqueModel)
register_model(SetBits)(
    lambda manager, kind: models.PrimitiveModel(manager, kind, _LLVM_WORD.as_pointer())
)


def _attribute_of_global(subject: Any, name: str) -> Any:
    if isinstance(subject, ModuleType):
        return attribute_of(subject, name)
    if isinstance(subject, Type):
        return subject.size if name == "size" else None
    if is_record(subject):
        return {"SIZE": subject.SIZE, "at": subject.at}.get(name)
    if isinstance(subject, type) and issubclass(subject, Enum):
        return meaning_of(subject.__members__.get(name))
    return None


def _attribute_of_view(record: type[Record], name: str) -> _Call | None:
    """As a call whose one argument is the record."""
    member = member_of(record, name)
    if isinstance(member, Unit) and isinstance(vars(record)[name], property):
        return _call_of_unit(member)
    if isinstance(member, Unit) or name in ("copy_from", "address_of"):
        return _on_words(Method((record, name)), 1, lambda address: address)
    if name == "address":
        return _on_words(WORD, 1, lambda address: address)
    if member is None:
        return None
    if isinstance(member, Field) and not member.type.lanes:
        return _on_words(WORD, 1, lambda address: load(member.type, address + member.offset))
    if isinstance(member, Nested):
        result: Any = View(member.record)
    else:
        result = WORD if isinstance(member, Area) else Items(member.type.element)
    return _on_words(result, 1, lambda address: address + member.offset)


@infer_getattr
class _GlobalAttributes(AttributeTemplate):
    key = Known

    def generic_resolve(self, owner: Known, name: str) -> Any:
        found = _attribute_of_global(owner.subject, name)
        return None if found is None else WORD if isinstance(found, int) else Known(found)


@infer_getattr
class _ViewAttributes(AttributeTemplate):
    key = View

    def generic_resolve(self, owner: View, name: str) -> Any:
        found = _attribute_of_view(owner.subject, name)
        return found and found.result


@lower_getattr_generic(Known)
def _get_global(context: Any, builder: ir.IRBuilder, owner: Known, value: Any, name: str) -> Any:
    found = _attribute_of_global(owner.subject, name)
    return _LLVM_WORD(int(found)) if isinstance(found, int) else context.get_dummy_value()


@lower_getattr_generic(View)
def _get_member(context: Any, builder: ir.IRBuilder, owner: View, value: Any, name: str) -> Any:
    found = _attribute_of_view(owner.subject, name)
    assert found
    with emitting(builder):
        return found.emit(context, builder, [value])


@lower_setattr_generic(View)
def _set_field(context: Any, builder: ir.IRBuilder, called: Any, given: Any, name: str) -> None:
    record = called.args[0].subject
    field = member_of(record, name)
    if not isinstance(field, Field) or field.type.lanes:
        raise TypeError(f"{record.__name__}.{name} is no scalar field, so it cannot be assigned")
    value = context.cast(builder, given[1], called.args[1], WORD)
    with emitting(builder):
        store(Vec(given[0], u64) + field.offset, Vec(value, u64).to(field.type))


@infer_global(operator.getitem)
class _GetItem(AbstractTemplate):
    def generic(self, arguments: Any, keywords: Any) -> Any:
        return signature(WORD, arguments[0], WORD) if isinstance(arguments[0], Items) else None


@infer_global(operator.setitem)
class _SetItem(AbstractTemplate):
    def generic(self, arguments: Any, keywords: Any) -> Any:
        is_ours = isinstance(arguments[0], Items)
        return signature(types.none, arguments[0], WORD, WORD) if is_ours else None


@lower_builtin(operator.getitem, Items, WORD)
def _get_item(context: Any, builder: ir.IRBuilder, called: Any, given: Any) -> Any:
    element, (array, index) = called.args[0].subject, (Vec(word, u64) for word in given)
    with emitting(builder):
        return load(element, array + index * element.size).to(u64).llvm


@lower_builtin(operator.setitem, Items, WORD, WORD)
def _set_item(context: Any, builder: ir.IRBuilder, called: Any, given: Any) -> Any:
    element, (array, index, value) = called.args[0].subject, (Vec(word, u64) for word in given)
    with emitting(builder):
        store(array + index * element.size, value.to(element))
    return context.get_dummy_value()


@lower_builtin("iternext", SetBits)
@iternext_impl(RefType.UNTRACKED)
def _next_bit(context: Any, builder: ir.IRBuilder, called: Any, given: Any, result: Any) -> None:
    with emitting(builder):
        left = Vec(builder.load(given[0]), u64)
        builder.store((left & (left - 1)).llvm, given[0])
        result.set_valid((left != 0).llvm)
        result.yield_(left.apply("cttz", flag=False).llvm)
