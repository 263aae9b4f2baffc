"""How an instruction's meaning is written, and how it finds its operands.

    @handler
    def negate(wave, instruction, *, element):
        with instruction.rows(2) as (result, source):
            wave.write(result, -wave.read(source).view(element))

    assembler.emit(negate(element=f32), 7, 3, 8, 4, site=site)

A body that gives None falls through. Otherwise it gives the next instruction's address, from
`instruction.jump` or `instruction.next`, or that of `stop`.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import Any

from cktile_emulator.machine.state import Header, Wave, WaveState, as_u64
from cktile_emulator.native import Vec, for_range, i32, i64, load, native, run_time_block, u32, u64

WORD_BYTES = 4


class Instruction:
    """The running instruction. Indexing gives an operand word, a u32."""

    def __init__(self, address: Vec) -> None:
        self.address = address
        self.operands = address + Header.SIZE
        self.next = address + Header(address).length.to(u64)

    def __getitem__(self, index: int | Vec) -> Vec:
        return load(u32, self.operands + as_u64(index) * WORD_BYTES)

    def words(self, count: int, start: int = 0) -> list[Vec]:
        return [self[index] for index in range(start, start + count)]

    @run_time_block
    def rows(self, width: int, start: int = 0) -> Iterator[list[Vec]]:
        """Loop over the operands from `start` on, `width` at a time: a tile is one instruction."""
        with for_range(self.operands + start * WORD_BYTES, self.next, width * WORD_BYTES) as row:
            yield [load(u32, row + column * WORD_BYTES) for column in range(width)]

    def jump(self, index: int) -> Vec:
        """The address of the `Label` that was given as this operand."""
        return self.address + self[index].view(i32).to(i64).view(u64)


class Handler:
    """A native function that is compiled, or fetched from the cache, when first needed."""

    def __init__(self, link: Callable[[], int], family: object = None, /, **static: Any) -> None:
        self._link, self.family, self.static = link, family, static
        """`family` is what `handler` gave, and `static` what that was called with."""

    @functools.cached_property
    def address(self) -> int:
        return self._link()


def handler(body: Callable[..., Vec | None]) -> Callable[..., Handler]:
    """Decorate `body(wave, instruction, **static)`. Call the result with the static arguments."""

    @functools.wraps(body)
    def entry(wave: Vec, address: Vec, **static: Any) -> Vec:
        instruction = Instruction(address)
        following = body(Wave(wave), instruction, **static)
        return instruction.next if following is None else following

    function = native(u64, u64, u64)(entry)

    @functools.cache
    def specialised(**static: Any) -> Handler:
        return Handler(lambda: function.address(**static), specialised, **static)

    return specialised


def service(body: Callable[..., Vec | None]) -> Handler:
    """Decorate `body(wave, *u64s)`, a routine for `Services`. It gives a u64, by default 0."""

    @functools.wraps(body)
    def entry(wave: Vec, *arguments: Vec) -> Vec | None:
        return body(Wave(wave), *arguments)

    return Handler(native(u64, *[u64] * body.__code__.co_argcount)(entry).address)


def stop(wave: Wave, state: WaveState) -> Vec:
    """Hand the wave to the scheduler. It will resume after this instruction."""
    wave.state = state
    return u64(0)
