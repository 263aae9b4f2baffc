"""Run-time control flow, as `with` blocks. Values leave a block through a `Local` or memory."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import Any

from llvmlite import ir

from cktile_emulator.native.cpu import architecture
from cktile_emulator.native.memory import Local, stack, store
from cktile_emulator.native.scopes import RunTimeBlock, run_time_block, scope
from cktile_emulator.native.values import (
    Vec,
    boolean,
    builder,
    common,
    current_builder,
    intrinsic,
    u8,
    u32,
    u64,
)


@contextmanager
def emitting(target: ir.IRBuilder) -> Iterator[None]:
    """Emit into `target`, such as a numba intrinsic's builder. Wrap its values as `Vec(x, u64)`."""
    token = current_builder.set(target)
    try:
        yield
    finally:
        current_builder.reset(token)


def _continue_in(block: ir.Block | None = None) -> None:
    builder().position_at_end(block or builder().append_basic_block())


@run_time_block
def if_(condition: Vec, likely: bool | None = None) -> Iterator[None]:
    """`with if_(condition):`"""
    with builder().if_then(boolean(condition).llvm, likely), scope():
        yield


@run_time_block
def _branch(emitter: AbstractContextManager[object]) -> Iterator[None]:
    with emitter, scope():
        yield


@contextmanager
def if_else(
    condition: Vec, likely: bool | None = None
) -> Iterator[tuple[RunTimeBlock[None], RunTimeBlock[None]]]:
    """`with if_else(condition) as (then, otherwise):`, holding `with then:`, `with otherwise:`."""
    with builder().if_else(boolean(condition).llvm, likely) as (then, otherwise):
        yield _branch(then), _branch(otherwise)


def return_(value: Vec | None = None) -> None:
    """Leave the function here."""
    if value is None:
        builder().ret_void()
    else:
        builder().ret(value.llvm)
    _continue_in()


@dataclass(frozen=True)
class Loop:
    _start: ir.Block
    _end: ir.Block

    def break_if(self, condition: Any = True) -> None:
        self._jump_if(condition, self._end)

    def continue_if(self, condition: Any = True) -> None:
        self._jump_if(condition, self._start)

    @staticmethod
    def _jump_if(condition: Any, target: ir.Block) -> None:
        rest = builder().append_basic_block()
        builder().cbranch(boolean(condition).llvm, target, rest)
        _continue_in(rest)


@run_time_block
def loop() -> Iterator[Loop]:
    """`with loop() as this:` repeats until `this.break_if(condition)`."""
    start, end = builder().append_basic_block(), builder().append_basic_block()
    builder().branch(start)
    _continue_in(start)
    with scope():
        yield Loop(start, end)
    builder().branch(start)
    _continue_in(end)


@run_time_block
def for_range(start: Any, stop: Any = None, step: Any = 1) -> Iterator[Vec]:
    """`with for_range(n) as i:` counts upward, in the type of the bounds; u64 for plain ints."""
    bounds = (0, start, step) if stop is None else (start, stop, step)
    typed = any(isinstance(bound, Vec) for bound in bounds)
    start, stop, step = common(*bounds) if typed else map(u64, bounds)
    counter = Local(start)
    with loop() as this:
        index = counter.get()
        this.break_if(index >= stop)
        yield index
        counter.set(index + step)


@contextmanager
def ieee_arithmetic() -> Iterator[None]:
    """Round to nearest and keep subnormals in all that the block calls. Do not return from it.

    Libraries built with -ffast-math, and `torch.set_flush_denormal`, leave threads flushing.
    """
    if architecture() == "x86_64":
        saved = stack(8)
        store(saved + 4, u32(0x1F80))
        _mxcsr("st", saved)
        _mxcsr("ld", saved + 4)
        yield
        _mxcsr("ld", saved)
    elif architecture() in ("aarch64", "arm64"):
        saved = intrinsic("llvm.aarch64.get.fpcr", u64)
        intrinsic("llvm.aarch64.set.fpcr", None, u64(0))
        yield
        intrinsic("llvm.aarch64.set.fpcr", None, saved)
    else:
        yield


def _mxcsr(direction: str, address: Vec) -> None:
    pointer = builder().inttoptr(address.llvm, u8.llvm.as_pointer())
    signature = ir.FunctionType(ir.VoidType(), [pointer.type])
    name = f"llvm.x86.sse.{direction}mxcsr"
    builder().call(builder().module.declare_intrinsic(name, fnty=signature), [pointer])


def switch(value: Vec, cases: Mapping[int, Callable[[], object]]) -> None:
    """Run the case that `value` names, if there is one."""
    end = builder().append_basic_block()
    table = builder().switch(value.llvm, end)
    for key, emit in cases.items():
        _continue_in()
        table.add_case(value.type(key).llvm, builder().block)
        with scope():
            emit()
        builder().branch(end)
    _continue_in(end)
