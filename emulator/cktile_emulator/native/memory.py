"""Loads, stores and calls at 64-bit integer addresses. No alignment is assumed."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from llvmlite import ir

from cktile_emulator.native.functions import concat, select
from cktile_emulator.native.values import Type, Vec, builder, u8, u64


def _pointer(address: Vec, pointee: ir.Type) -> ir.Value:
    if address.type.bits != 64 or address.type.lanes:
        raise TypeError(f"an address is a 64-bit scalar, not {address.type}")
    return builder().inttoptr(address.llvm, pointee.as_pointer())


def _allocate(type_: ir.Type) -> tuple[ir.Value, ir.Value]:
    """A stack slot and its address, made on entry so that every block may use them."""
    entry = builder().function.entry_basic_block
    with builder().goto_block(entry):
        builder().position_at_start(entry)
        slot = builder().alloca(type_)
        return slot, builder().ptrtoint(slot, u64.llvm)


def load(type_: Type, address: Vec, *, volatile: bool = False) -> Vec:
    """`volatile` rereads an aligned scalar that another thread may change."""
    pointer = _pointer(address, type_.llvm)
    if volatile:
        return Vec(builder().load_atomic(pointer, "monotonic", type_.size), type_)
    return Vec(builder().load(pointer, align=1), type_)


def store(address: Vec, value: Vec) -> None:
    builder().store(value.llvm, _pointer(address, value.type.llvm), align=1)


def atomic(operation: str, address: Vec, value: Vec) -> Vec:
    """An atomic `add`, `or`, `xchg`, `umax`, ... on an aligned scalar. Gives the old value."""
    pointer = _pointer(address, value.type.llvm)
    return Vec(builder().atomic_rmw(operation, pointer, value.llvm, "seq_cst"), value.type)


def stack(size: int) -> Vec:
    """The u64 address of `size` bytes, aligned to 64, that last until the function returns."""
    slot, address = _allocate(ir.ArrayType(u8.llvm, size))
    slot.align = 64
    return Vec(address, u64)


def table(element: Type, values: Iterable[Any]) -> Vec:
    """The u64 address of a constant array."""
    items = [element(value).llvm for value in values]
    array, module = ir.ArrayType(element.llvm, len(items)), builder().module
    constant = ir.GlobalVariable(module, array, module.get_unique_name("table"))
    constant.initializer, constant.global_constant = array(items), True
    constant.linkage = "private"
    return Vec(constant.ptrtoint(u64.llvm), u64)


def _or_spare(addresses: Vec, mask: Vec | None, size: int) -> Vec:
    return addresses if mask is None else select(mask, addresses, stack(size).to(addresses.type))


def gather(item: Type, addresses: Vec, mask: Vec | None = None) -> Vec:
    """One `item` (it may be a vector) per address, end to end. Masked lanes give any value."""
    addresses = _or_spare(addresses, mask, item.size)
    return concat(*(load(item, addresses[lane]) for lane in range(len(addresses))))


def scatter(addresses: Vec, values: Vec, mask: Vec | None = None) -> None:
    """An equal share of `values` to each address, in rising lane order."""
    share = len(values) // len(addresses)
    addresses = _or_spare(addresses, mask, values.type[share].size)
    for lane in range(len(addresses)):
        store(addresses[lane], values[lane * share : (lane + 1) * share])


def function_type(result: Type | None, parameters: tuple[Type, ...]) -> ir.FunctionType:
    return ir.FunctionType(result.llvm if result else ir.VoidType(), [p.llvm for p in parameters])


def call(address: Vec, result: Type | None, *arguments: Vec) -> Any:
    """Call the C function at a run-time address. Gives a Vec, or None without a result."""
    signature = function_type(result, tuple(argument.type for argument in arguments))
    called = builder().call(_pointer(address, signature), [x.llvm for x in arguments])
    return Vec(called, result) if result else None


class Local:
    """A mutable variable, which LLVM keeps in registers."""

    def __init__(self, initial: Vec) -> None:
        self.type = initial.type
        self._slot, _ = _allocate(self.type.llvm)
        self.set(initial)

    def get(self) -> Vec:
        return Vec(builder().load(self._slot), self.type)

    def set(self, value: Any) -> None:
        builder().store(self.type(value).llvm, self._slot)
