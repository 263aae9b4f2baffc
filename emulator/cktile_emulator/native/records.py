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

    def __get__(self, record: Any, owner: type) -> Any:
        if isinstance(record.address, Vec):
            return load(self.type, record.address + self.offset)
        held = self.c_type.from_address(record.address + self.offset)
        return held if self.type.lanes else held.value

    def __set__(self, record: Record, value: Any) -> None:
        if isinstance(record.address, Vec):
            store(record.address + self.offset, self.type(value))
        else:
            self.c_type.from_address(record.address + self.offset).value = value


class Area(_Member):
    """An array that starts on a cache line. Attribute access gives its address."""

    alignment = CACHE_LINE

    def __init__(self, type_: Type, count: int) -> None:
        self.c_type = type_.c_type * count

    def __get__(self, record: Any, owner: type) -> Any:
        return record.address + self.offset


class Nested(_Member, Generic[R]):
    alignment = 8

    def __init__(self, record: type[R]) -> None:
        self.record, self.c_type = record, record.host

    def __get__(self, record: Any, owner: type) -> R:
        return self.record(record.address + self.offset)


class Record:
    """`Subclass(address)` is a view, for native code and logic. `Subclass.host` is a ctypes one."""

    SIZE: ClassVar[int]
    host: ClassVar[Any]

    def __init__(self, address: Any) -> None:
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
    def at(cls, array: Any, index: Vec | int) -> Self:
        """Entry `index` of the array that starts at this address."""
        return cls(array + (index if isinstance(index, int) else index.to(u64)) * cls.SIZE)

    def address_of(self, name: str) -> Any:
        return self.address + vars(type(self))[name].offset

    def copy_from(self, other: Self) -> None:
        if isinstance(self.address, Vec):
            store(self.address, load(u8[self.SIZE], other.address))
        else:
            ctypes.memmove(self.address, other.address, self.SIZE)


def _no_such_field(record: type[Record], name: str) -> str:
    if isinstance(vars(record).get(name), _Member):
        return f"{record.__name__}.{name} is no Field. Use store() or copy_from() to change it"
    fields = ", ".join(key for key, item in vars(record).items() if isinstance(item, Field))
    return f"{record.__name__} has no field {name!r}. Its fields are: {fields}"


def round_up(size: int, multiple: int = CACHE_LINE) -> int:
    return -(-size // multiple) * multiple
