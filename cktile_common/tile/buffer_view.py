"""Vector accesses at an offset with a validity flag, alike on global memory and LDS."""

from __future__ import annotations

import contextlib
import dataclasses
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, Literal, get_args

from cktile_common import lang
from cktile_common.base.errors import KernelError
from cktile_common.hardware import dtypes as dt
from cktile_common.hardware.caching import CachePolicy
from cktile_common.hardware.dtypes import DType
from cktile_common.hardware.targets import get_target
from cktile_common.lang.elementwise import Operand
from cktile_common.lang.memory import TileNote, check_cache
from cktile_common.layout.index import Index, Stepped, joined
from cktile_common.layout.transposing import TRANSPOSED_LANES

MemoryOperation = Literal["set", "add", "atomic_add", "atomic_max"]
_ATOMIC_TYPES = {
    "atomic_add": (dt.int32, dt.uint32, dt.fp32, dt.fp16, dt.bf16),
    "atomic_max": (dt.int32, dt.uint32, dt.fp32),
}


def as_memory_operation(name: Any) -> MemoryOperation:
    if name not in get_args(MemoryOperation):
        names = ", ".join(get_args(MemoryOperation))
        raise KernelError(f"memory_operation must be one of {names}, not {name!r}")
    operation: MemoryOperation = name
    return operation


def _only_where(valid: Any) -> AbstractContextManager[None]:
    return contextlib.nullcontext() if valid is True else lang.if_(valid)


@dataclass(frozen=True)
class BufferView:
    """`size` elements, of which `front` lie before `pointer`. Offsets count from `pointer`.

    Global accesses are masked by the hardware's range check, so they are always issued. LDS has no
    such check, and branches on the flag.
    """

    pointer: lang.Pointer
    size: Index
    front: Index = 0
    cache: CachePolicy | None = None

    def __post_init__(self) -> None:
        check_cache(self.cache, "buffer" if self.is_global else "lds")

    @property
    def dtype(self) -> DType:
        return self.pointer.dtype

    @property
    def is_global(self) -> bool:
        return self.pointer.address_space == "global"

    def get(self, offset: Index, valid: Operand, count: int, note: TileNote = None) -> lang.Value:
        if self.is_global:
            buffer, at = self._ranged(offset)
            return buffer.load(at, count, valid=valid, cache=self.cache, tile=note)
        if valid is True and self.pointer.is_packed:  # Its elements have no address of their own.
            return self.pointer.load(joined(offset), count)
        if valid is True:
            return self._at(offset).load(0, count, tile=note)
        result = lang.var(0, lang.ext_vector(self.dtype, count))
        with lang.if_(valid):
            result.set(self.get(offset, True, count, note))
        return result.get()

    def get_raw(
        self, into: lang.Variable, start: int, count: int, offset: Index, valid: Any, note: TileNote
    ) -> None:
        if self.is_global:
            buffer, at = self._ranged(offset)
            buffer.load_raw(into, at, start, count, valid=valid, cache=self.cache, tile=note)
        else:
            self._at(offset).load_raw(into, 0, start, count, tile=note)

    def get_transposed(self, offset: Index, valid: Any, note: TileNote) -> lang.Value:
        if valid is True:
            return self._at(offset).load_transpose(tile=note)
        # Every lane must take part, and an invalid lane's bytes arrive in other lanes.
        vector = self.pointer.load_transpose(lang.where(valid, joined(offset), 0), tile=note)
        flags, lane, count = lang.ballot(valid), lang.get_lane_id(), len(vector)
        first = (lane & -TRANSPOSED_LANES) + lane % TRANSPOSED_LANES // count
        givers = (first + n * (TRANSPOSED_LANES // count) for n in range(count))
        return lang.where(lang.concat([((flags >> giver) & 1) != 0 for giver in givers]), vector, 0)

    def get_to_lds(
        self, into: lang.Pointer, count: int, offset: Index, valid: Any, note: TileNote
    ) -> None:
        buffer, at = self._ranged(offset)
        buffer.load_to_lds(into, at, count, valid=valid, cache=self.cache, tile=note)

    def update(
        self,
        operation: MemoryOperation,
        offset: Index,
        valid: Operand,
        x: Operand,
        note: TileNote = None,
    ) -> None:
        value = lang.as_value(lang.cast(self.dtype, x))
        if operation in _ATOMIC_TYPES:
            self._check_atomic(operation, len(value))
            self._atomic(operation.removeprefix("atomic_"), offset, valid, value, note)
            return
        if operation == "add":
            value = self.get(offset, valid, len(value), note) + value
        if self.is_global:
            buffer, at = self._ranged(offset)
            buffer.store(at, value, valid=valid, cache=self.cache, tile=note)
        else:
            with _only_where(valid):
                self._at(offset).store(0, value, tile=note)

    def _check_atomic(self, operation: str, count: int) -> None:
        if self.dtype not in _ATOMIC_TYPES[operation]:
            types = ", ".join(map(str, _ATOMIC_TYPES[operation]))
            raise KernelError(f"there is no {operation} on {self.dtype}, only on {types}")
        if self.dtype.bits == 16 and count % 2:
            raise KernelError(
                f"{self.dtype} is added atomically in pairs, but this access has {count} of them. "
                "Give the view an even vector_length, and each thread neighbouring elements along "
                "that dimension; or accumulate in fp32"
            )

    def _atomic(
        self, kind: str, offset: Index, valid: Any, value: lang.Value, note: TileNote
    ) -> None:
        if kind == "max" and self.dtype is dt.fp32:
            # Positive floats are ordered as signed integers, negative ones against unsigned.
            for i, element in enumerate(value):
                negative = lang.bit_cast(dt.int32, element) < 0
                for order, dtype, applies in (
                    ("max", dt.int32, ~negative),
                    ("min", dt.uint32, negative),
                ):
                    bits = dataclasses.replace(self, pointer=self.pointer.view(dtype))
                    pattern, its_note = (
                        lang.bit_cast(dtype, element),
                        note and (note[0], note[1] + i),
                    )
                    bits._atomic(order, offset + i, applies & valid, pattern, its_note)
            return
        if self.is_global:
            buffer, at = self._ranged(offset)
            if self.dtype is not dt.bf16 or "buffer" in get_target().packed_bf16_atomics:
                buffer.atomic(kind, at, value, valid=valid, tile=note)
                return
            valid = valid & (at >= 0) & (at <= self.size - len(value))
        with _only_where(valid):
            self._at(offset).atomic(kind, 0, value, tile=note)

    def _ranged(self, offset: Index) -> tuple[lang.Buffer, Index]:
        return lang.Buffer(self.pointer - self.front, self.size), joined(offset + self.front)

    def _at(self, offset: Index) -> lang.Pointer:
        if isinstance(offset, Stepped) and not self.pointer.is_packed:
            return self.pointer + offset.shared + offset.step
        return self.pointer + joined(offset)
