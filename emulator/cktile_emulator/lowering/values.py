"""Where the elements of each IR value are, and which registers a load may still be filling.

A value is a tuple of pieces, each `4 * register + first byte`. A piece is one element, or half of
a 64-bit one. Registers are written once, so slicing, permuting and reinterpreting a value only make
another tuple; narrow elements are packed when an instruction needs them side by side.
"""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from cktile_common.hardware import dtypes as dt
from cktile_common.hardware.dtypes import DType
from cktile_common.ir.nodes import Type
from cktile_emulator.checks import propagation
from cktile_emulator.lowering.emitter import Emitter
from cktile_emulator.machine import alu, counters

Pieces = Sequence[int]


def piece_bytes(dtype: DType) -> int:
    return 4 if dtype is dt.bool_ else min(dtype.itemsize, 4)


def piece_count(type_: Type) -> int:
    return type_.length * alu.registers_of(type_.dtype)


def register_count(type_: Type) -> int:
    return -(-piece_count(type_) * piece_bytes(type_.dtype) // 4)


def pieces_in(registers: Sequence[int], type_: Type) -> Pieces:
    """Of a value that is packed into these registers."""
    starts = range(0, 4, piece_bytes(type_.dtype))
    return [4 * register + start for register in registers for start in starts][
        : piece_count(type_)
    ]


def interleaved(*columns: Sequence[int]) -> list[int]:
    """Rows laid end to end. A column of one entry is repeated."""
    length = max(map(len, columns))
    words = [0] * (length * len(columns))
    for index, column in enumerate(columns):
        words[index :: len(columns)] = column if len(column) == length else [*column] * length
    return words


class Values:
    def __init__(self, emitter: Emitter) -> None:
        self._emitter = emitter
        self._packed: ChainMap[tuple[int, ...], int] = ChainMap()
        self._pending: set[int] = set()
        self._awaited: list[int] = []

    @contextmanager
    def region(self) -> Iterator[None]:
        """What was packed or awaited in a region does not count after it."""
        outer, self._awaited = self._awaited, []
        self._packed = self._packed.new_child()
        yield
        self._packed = self._packed.parents
        self._pending.update(self._awaited)
        self._awaited = outer

    def mark_pending(self, registers: Iterable[int]) -> None:
        self._pending.update(registers)

    def use(self, registers: Sequence[int]) -> Sequence[int]:
        """Wait for any load that is filling these, as the compiler would here."""
        if awaited := self._pending.intersection(registers):
            self._pending -= awaited
            self._awaited += awaited
            self._emitter.emit(counters.await_registers(), sorted(awaited))
        return registers

    def carry_tickets(self, pairs: Iterable[tuple[int, int]]) -> None:
        """After moves from the second register of each pair to the first."""
        words = [register for pair in pairs if pair[1] in self._pending for register in pair]
        if words:
            self._emitter.emit(counters.carry_tickets(), words, row=2)

    def move(self, targets: Sequence[int], sources: Sequence[int]) -> None:
        words = interleaved(targets, sources)
        self._emitter.emit(alu.move(), words, taint=propagation.through_move(), row=2)

    def packed(self, pieces: Pieces, dtype: DType, per_register: int | None = None) -> list[int]:
        """Registers that hold the pieces from their low bytes up: by default as many as fit."""
        size = piece_bytes(dtype)
        if size == 4:
            return [piece >> 2 for piece in pieces]
        count = per_register or 4 // size
        registers, words, carried = [], [], []
        for start in range(0, len(pieces), count):
            group = tuple(pieces[start : start + count])
            first = group[0] & ~3
            if group == tuple(range(first, first + size * len(group), size)):
                registers.append(first >> 2)
                continue
            if (key := (size, *group)) not in self._packed:
                self._packed[key] = target = self._emitter.fresh(1)[0]
                words.append(target)
                for piece in group + group[-1:] * (count - len(group)):
                    words += piece >> 2, piece & 3
                    carried += [(target, piece >> 2)] if (piece >> 2) in self._pending else []
            registers.append(self._packed[key])
        if words:
            taint = propagation.through_pack(size=size, count=count)
            self._emitter.emit(
                alu.pack(size=size, count=count), words, taint=taint, row=1 + 2 * count
            )
        if carried:
            targets = sorted({target for target, _ in carried})
            self._emitter.emit(counters.forget_tickets(), targets, row=1)
            self.carry_tickets(carried)
            self.mark_pending(targets)
        return registers

    def consecutive(self, registers: Sequence[int]) -> int:
        """The first of consecutive registers with these contents."""
        if not self._emitter.are_consecutive(registers):
            if (key := (0, *registers)) not in self._packed:
                copies = self._emitter.fresh(len(registers))
                self.move(copies, registers)
                self._packed[key] = copies[0]
            registers = range(self._packed[key], self._packed[key] + len(registers))
        self._emitter.keep(registers)
        return registers[0]
