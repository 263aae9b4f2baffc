"""C structures, declared once for both native code and Python."""

from __future__ import annotations

import ctypes
from typing import Any, ClassVar, Generic, Self, TypeVar

from cktile_emulator.native.memory import load, store
from cktile_emulator.native.values import Type, Vec, u8, u64

R = TypeVar("R", bound="Record")
CACHE_LINE = 64


class _Member:
    offset: int
    c_type: Any
    alignment = 1


class Field(_Member):
    """A scalar or short vector, loaded and stored by attribute access."""

    def __init__(self, type_: Type = u64) -> None:
        self.type, self.c_type, self.alignment = type_, type_.c_type, type_.element.size

    def __get__(self, record: Any, owner: type) -> Vec:
        return load(self.type, record.address + self.offset)

    def __set__(self, record: Record, value: Any) -> None:
        store(record.address + self.offset, self.type(value))


class Area(_Member):
    """An array that starts on a cache line. Attribute access gives its address."""

    alignment = CACHE_LINE

    def __init__(self, type_: Type, count: int) -> None:
        self.c_type = type_.c_type * count

    def __get__(self, record: Any, owner: type) -> Vec:
        address: Vec = record.address + self.offset
        return address


class Nested(_Member, Generic[R]):
    alignment = 8

    def __init__(self, record: type[R]) -> None:
        self.record, self.c_type = record, record.host

    def __get__(self, record: Any, owner: type) -> R:
        return self.record(record.address + self.offset)


class Record:
    """In native code, `Subclass(address)` is a view. In Python, `Subclass.host` is a ctypes one."""

    SIZE: ClassVar[int]
    host: ClassVar[Any]

    def __init__(self, address: Vec) -> None:
        self.address = address

    def __setattr__(self, name: str, value: Any) -> None:
        # Python would take a misspelt field for a new attribute, and emit no store.
        if name != "address" and not isinstance(vars(type(self)).get(name), Field):
            raise AttributeError(_no_such_field(type(self), name))
        super().__setattr__(name, value)

    def __init_subclass__(cls) -> None:
        members = {name: item for name, item in vars(cls).items() if isinstance(item, _Member)}
        fields, end = [], 0
        for name, member in members.items():
            member.offset = round_up(end, member.alignment)
            fields += [(f"_before_{name}", ctypes.c_uint8 * (member.offset - end))]
            fields += [(name, member.c_type)]
            end = member.offset + ctypes.sizeof(member.c_type)
        cls.SIZE = round_up(end, max(8, *(member.alignment for member in members.values())))
        fields += [("_after", ctypes.c_uint8 * (cls.SIZE - end))]
        cls.host = type(cls.__name__, (ctypes.Structure,), {"_fields_": fields, "__slots__": ()})

    @classmethod
    def at(cls, array: Vec, index: Vec | int) -> Self:
        """Entry `index` of the array that starts at this address."""
        return cls(array + (u64(index) if isinstance(index, int) else index.to(u64)) * cls.SIZE)

    def address_of(self, name: str) -> Vec:
        address: Vec = self.address + vars(type(self))[name].offset
        return address

    def copy_from(self, other: Self) -> None:
        store(self.address, load(u8[self.SIZE], other.address))


def _no_such_field(record: type[Record], name: str) -> str:
    if isinstance(vars(record).get(name), _Member):
        return f"{record.__name__}.{name} is no Field. Use store() or copy_from() to change it"
    fields = ", ".join(key for key, item in vars(record).items() if isinstance(item, Field))
    return f"{record.__name__} has no field {name!r}. Its fields are: {fields}"


def round_up(size: int, multiple: int = CACHE_LINE) -> int:
    return -(-size // multiple) * multiple
