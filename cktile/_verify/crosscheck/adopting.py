"""Letting one backend go on with another's results of `approximate` ops.

The device writes each such result to a tape. The other backend then reads the tape, and takes a
value from it if that lies within the op's stated error of its own.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cktile._verify.crosscheck.editing import Editor
from cktile._verify.running import Side, run_instrumented
from cktile_common.base.errors import BackendError
from cktile_common.hardware import dtypes as dt
from cktile_common.hardware.mfma import find_mfma
from cktile_common.ir.nodes import Kernel, Op, Type, walk
from cktile_common.ir.ops import evidence_of
from cktile_common.runtime.launch import Launch

MOST_TAPE_BYTES = 1 << 30
_CELL = 4
"""Values per access. A thread's first cell says how much tape it needed."""
_FIRST_GUESS_VISITS = 4


def approximate_ops(kernel: Kernel) -> list[Op]:
    return [op for op in walk(kernel.body) if evidence_of(op, kernel.target)[1] == "approximate"]


def stated_error(op: Op) -> str:
    return "K * 2^-23 * (|C| + |A| |B|)" if op.name == "mfma" else "1 ulp"


def _words(op: Op) -> int:
    return -(-op.result.length // _CELL) * _CELL


class _Tape:
    def __init__(self, launch: Launch, words: NDArray[np.uint32]) -> None:
        self.editor = e = Editor(launch)
        self.ops = set(approximate_ops(launch.kernel))
        self._room = e.argument(np.int32(words.shape[1] - _CELL))
        pitch = e.apply("mul", e.cast(e.apply("add", self._room, _CELL), dt.int64), 4)
        self.start = e.apply("add", e.argument(words), e.apply("mul", e.global_thread(), pitch))
        self.used = e.counter()

    def cells(self, op: Op) -> Iterator[Op]:
        """The addresses for this visit. Past its end, the tape's last cell stands for all."""
        e = self.editor
        first = e.advance(self.used, _words(op))
        for word in range(_CELL, _CELL + _words(op), _CELL):
            position = e.cast(e.apply("min", e.apply("add", first, word), self._room), dt.int64)
            yield e.apply("add", self.start, e.apply("mul", position, 4))


def _write_tape(side: Side, words_per_thread: int) -> NDArray[np.uint32]:
    threads = math.prod(side.launch.grid) * side.launch.kernel.block_size
    if 4 * threads * (words_per_thread + _CELL) > MOST_TAPE_BYTES:
        raise BackendError(
            f"the results of approximate ops take over {MOST_TAPE_BYTES >> 20} MiB. Use a smaller "
            "problem, or math='portable'"
        )
    tape = _Tape(side.launch, np.zeros((threads, words_per_thread + _CELL), np.uint32))
    e = tape.editor

    def after(op: Op) -> None:
        if op in tape.ops:
            for cell, address in enumerate(tape.cells(op)):
                elements = [min(cell * _CELL + i, op.result.length - 1) for i in range(_CELL)]
                e.emit("global_store", (address, e.pick((e.new[op],), elements)))
            e.emit("global_store", (tape.start, e.advance(tape.used, 0)))

    words: Any = run_instrumented(side.backend, e.finish(after))[0].arguments[-1]
    needed = int(words[:, 0].max())
    return words if needed <= words_per_thread else _write_tape(side, needed)


def _magnitudes(e: Editor, value: Op) -> Op:
    dtype = value.result.dtype
    mask = sum(((1 << (dtype.bits - 1)) - 1) << shift for shift in range(0, 32, dtype.bits))
    return e.bitcast(e.apply("and", e.bitcast(value, dt.uint32), mask), dtype)


def _is_within_error(e: Editor, own: Op, theirs: Op) -> Op:
    if own.name == "mfma":
        depth = find_mfma(own.attrs["instruction"], e.launch.kernel.target).k
        sizes = [_magnitudes(e, x) for x in own.operands[:3]]
        size = e.emit("mfma", [*sizes, *own.operands[3:]], own.type, **own.attrs)
        room = e.apply("mul", size, depth * 2.0**-23)
        close = e.apply("le", e.apply("abs", e.apply("sub", theirs, own)), room)
        return e.apply("and", close, e.apply("lt", room, math.inf))
    a, b = (e.cast(e.bitcast(value, dt.uint32), dt.int64) for value in (own, theirs))
    are_numbers = e.apply("and", e.apply("eq", own, own), e.apply("eq", theirs, theirs))
    return e.apply("and", are_numbers, e.apply("le", e.apply("abs", e.apply("sub", a, b)), 1))


@dataclass(frozen=True, eq=False)
class Adoption:
    launch: Launch
    """The follower's launch, with the tape as further arguments."""
    new: dict[Op, Op]
    """What stands in it for each op of the original."""


def adopt(follower: Launch, device: Side) -> Adoption:
    """Both launches have the same IR."""
    per_pass = sum(map(_words, approximate_ops(follower.kernel)))
    loops = any(op.name == "loop" for op in walk(follower.kernel.body))
    tape = _Tape(follower, _write_tape(device, per_pass * (_FIRST_GUESS_VISITS if loops else 1)))
    e = tape.editor

    def after(op: Op) -> Op | None:
        if op not in tape.ops:
            return None
        own, cell = e.new[op], Type(op.result.dtype, _CELL)
        parts = [e.emit("global_load", (address,), cell) for address in tape.cells(op)]
        theirs = e.pick(parts, range(op.result.length))
        return e.apply("select", _is_within_error(e, own, theirs), theirs, own)

    return Adoption(e.finish(after, keep=("probe",)), e.new)
