"""What logic can do that Python has no operator for.

Each has a body in Python, for `NUMBA_DISABLE_JIT=1`, and an emitter. Given a `Vec`, it emits, so a
record's method that uses only these serves native code too.
"""

from __future__ import annotations

import ctypes
import functools
import threading
from collections.abc import Callable, Iterator
from typing import Any, TypeVar, cast

from llvmlite import ir

from cktile_emulator.native import memory
from cktile_emulator.native.values import Type, Vec, builder, intrinsic, u8, u64

F = TypeVar("F", bound=Callable[..., Any])
EMITTERS: dict[Callable[..., Any], Callable[..., Vec | None]] = {}
_WORD_MASK = (1 << 64) - 1
_atomics_lock = threading.Lock()


def _primitive(emit: Callable[..., Vec | None]) -> Callable[[F], F]:
    def decorate(body: F) -> F:
        @functools.wraps(body)
        def either(*arguments: Any) -> Any:
            emits = any(isinstance(argument, Vec) for argument in arguments)
            return emit(*arguments) if emits else body(*arguments)

        EMITTERS[either] = emit
        return cast(F, either)

    return decorate


def items(element: Type, address: Any) -> Any:
    """The array of integers at `address`, to index. Nothing checks an index."""
    return ctypes.cast(address, ctypes.POINTER(element.c_type))


def set_bits(bits: int) -> Iterator[int]:
    """The positions of the ones, rising: `for lane in set_bits(lanes)`."""
    return (position for position in range(64) if (bits >> position) & 1)


@_primitive(lambda value: value.to(u64))
def as_word(value: Any) -> Any:
    """For native code, the value as a u64. Numbers in logic are that wide already."""
    return value


@_primitive(lambda value: value.to(u8))
def as_byte(value: Any) -> Any:
    return value & 0xFF


@_primitive(lambda bits: bits.apply("cttz", flag=False))
def lowest_bit(bits: int) -> int:
    """The position of the lowest one, or 64 if there is none."""
    return next(set_bits(bits), 64)


@_primitive(lambda bits: 63 - bits.apply("ctlz", flag=False))
def highest_bit(bits: int) -> int:
    """The position of the highest one, or -1 if there is none."""
    return (bits & _WORD_MASK).bit_length() - 1


@_primitive(lambda bits: bits.apply("ctpop"))
def count_bits(bits: int) -> int:
    return (bits & _WORD_MASK).bit_count()


def _update(address: int, change: Callable[[int], int]) -> int:
    with _atomics_lock:
        old: int = items(u64, address)[0]
        items(u64, address)[0] = change(old)
    return old


def _pointer(address: Vec, pointee: Type = u64) -> ir.Value:
    return builder().inttoptr(address.llvm, pointee.llvm.as_pointer())


@_primitive(functools.partial(memory.atomic, "add"))
def atomic_add(address: int, value: int) -> int:
    """On the u64 at `address`. Like the next three, it gives the old value."""
    return _update(address, lambda old: old + value)


@_primitive(functools.partial(memory.atomic, "xchg"))
def atomic_exchange(address: int, value: int) -> int:
    return _update(address, lambda old: value)


@_primitive(functools.partial(memory.atomic, "umax"))
def atomic_max(address: int, value: int) -> int:
    return _update(address, lambda old: max(old, value & _WORD_MASK))


def _emit_compare_exchange(address: Vec, expected: Vec, value: Vec) -> Vec:
    pair = builder().cmpxchg(_pointer(address), expected.llvm, value.llvm, "seq_cst")
    return Vec(builder().extract_value(pair, 0), u64)


@_primitive(_emit_compare_exchange)
def compare_exchange(address: int, expected: int, value: int) -> int:
    return _update(address, lambda old: value if old == (expected & _WORD_MASK) else old)


@_primitive(lambda address: Vec(builder().load_atomic(_pointer(address), "acquire", 8), u64))
def load_shared(address: int) -> int:
    """A u64 that another thread may change."""
    return int(items(u64, address)[0])


def _emit_store_shared(address: Vec, value: Vec) -> None:
    builder().store_atomic(value.llvm, _pointer(address), "release", 8)


@_primitive(_emit_store_shared)
def store_shared(address: int, value: int) -> None:
    """Whoever sees it through `load_shared` sees what this thread wrote before."""
    items(u64, address)[0] = value


def _emit_call(address: Vec, *arguments: Any) -> Vec:
    result: Vec = memory.call(address, u64, *(u64(as_word(value)) for value in arguments))
    return result


@_primitive(_emit_call)
def call(address: int, *arguments: int) -> int:
    """Call the C function of u64s at `address`."""
    signature = ctypes.CFUNCTYPE(ctypes.c_uint64, *[ctypes.c_uint64] * len(arguments))
    return int(signature(address)(*arguments))


def _emit_bulk(name: str, target: Vec, source: ir.Value, size: Any) -> None:
    pointer, length = _pointer(target, u8), u64(as_word(size)).llvm
    overloads = [pointer.type] * (2 if name == "memmove" else 1) + [length.type]
    function = builder().module.declare_intrinsic(f"llvm.{name}", overloads)
    builder().call(function, [pointer, source, length, ir.IntType(1)(0)])


@_primitive(lambda target, byte, size: _emit_bulk("memset", target, u8(as_byte(byte)).llvm, size))
def fill_bytes(target: int, byte: int, size: int) -> None:
    ctypes.memset(target, byte, size)


@_primitive(lambda target, source, size: _emit_bulk("memmove", target, _pointer(source, u8), size))
def move_bytes(target: int, source: int, size: int) -> None:
    """The two ranges may overlap."""
    ctypes.memmove(target, source, size)


@functools.cache
def heap_functions() -> dict[str, int]:
    """The addresses of Python's raw allocator, which needs no GIL, by the symbols that we use."""
    functions = {
        "cktile.allocate": ctypes.pythonapi.PyMem_RawCalloc,
        "cktile.release": ctypes.pythonapi.PyMem_RawFree,
    }
    return {name: ctypes.cast(f, ctypes.c_void_p).value or 0 for name, f in functions.items()}


@_primitive(lambda size: intrinsic("cktile.allocate", u64, size, u64(1)))
def allocate(size: int) -> int:
    """The address of `size` zero bytes, aligned to 16; or 0 if the system has none to give."""
    return call(heap_functions()["cktile.allocate"], size, 1)


def _emit_release(address: Vec) -> None:
    intrinsic("cktile.release", None, address)


@_primitive(_emit_release)
def release(address: int) -> None:
    """Give back what `allocate` gave. 0 is ignored."""
    call(heap_functions()["cktile.release"], address)
