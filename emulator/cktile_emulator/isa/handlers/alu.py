"""Runs the functions of `semantics` on a wave.

Every operand takes two words, of which a 32-bit one uses the first. A scalar instruction has its
result, then its sources. A vector one has its result, the mask it writes, the mask it reads, the
handler that `with_rounding` calls, and its sources.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Literal

from cktile_common.hardware.targets import WAVE_SIZE, Target
from cktile_emulator.isa.decoding.instruction import dwords
from cktile_emulator.isa.decoding.opcodes.row import Opcode
from cktile_emulator.isa.handlers.places import (
    SCC_SLOT,
    is_vector,
    locate,
    read_scalar,
    register_of,
    write_scalar,
)
from cktile_emulator.isa.semantics.scalar import SCALAR_OPS
from cktile_emulator.isa.semantics.typed import DEFAULT_MODE, VectorForm, as_integer
from cktile_emulator.isa.semantics.vector import VECTOR_OPS
from cktile_emulator.machine.handlers import Instruction, handler
from cktile_emulator.machine.lanes import join_halves, split_halves, spread, store_lanes
from cktile_emulator.machine.state import REGISTER, Wave
from cktile_emulator.machine.taints import ALL_BYTES, on_bytes
from cktile_emulator.native import (
    Local,
    Type,
    Vec,
    boolean,
    call,
    for_range,
    i32,
    intrinsic,
    load,
    maximum,
    minimum,
    select,
    stack,
    store,
    u16,
    u32,
    u64,
)

_RESULT, _MASK_OUT, _MASK_IN, _INNER, _SOURCES = 0, 2, 4, 6, 7
_CHUNK = u32[16]

TaintRule = Literal["copy", "select", "any", "all"]


@handler
def scalar_alu(wave: Wave, instruction: Instruction, *, opcode: Opcode) -> None:
    operation, scc = SCALAR_OPS[opcode.meaning], wave.scalar(SCC_SLOT)

    def read(index: int, type: str) -> Vec:
        return as_integer(read_scalar(wave, instruction, index, dwords(type)), type)

    operands = [read(2 + 2 * index, type) for index, type in enumerate(opcode.sources)]
    for extra in operation.reads:
        operands.append(load(u32, scc) != 0 if extra == "scc" else read(_RESULT, opcode.result))
    result = operation.compute(*operands)
    value, flag = result if isinstance(result, tuple) else (result, None)
    if opcode.result:
        write_scalar(wave, instruction, _RESULT, value.to(Type("u", 32 * dwords(opcode.result))))
    if not opcode.result or operation.flag == "nonzero":
        flag = value != 0
    if flag is not None:
        store(scc, flag.to(u32))


def _chunk_reader(wave: Wave, instruction: Instruction, index: int) -> Callable[[Vec], Vec]:
    """Reads one dword operand at a byte offset into the lanes. A scalar is spread out first."""
    address, spare = locate(wave, instruction, index), stack(_CHUNK.size)
    store(spare, _CHUNK(load(u32, address)))
    varies = is_vector(instruction[index])
    start, offset_mask = select(varies, address, spare), 0 - varies.to(u64)
    return lambda offset: load(_CHUNK, start + (offset & offset_mask))


def _chunk_of(mask: Vec, first: Vec) -> Vec:
    return (mask >> first).to(u16).view(boolean)


@handler
def vector_alu(
    wave: Wave,
    instruction: Instruction,
    *,
    opcode: Opcode,
    clamp: bool,
    reads_mode: bool,
    target: Target | None,
) -> None:
    operation = VECTOR_OPS[opcode.meaning]
    form = VectorForm(opcode, operation, clamp, wave.mode if reads_mode else u32(DEFAULT_MODE))
    readers = [
        [_chunk_reader(wave, instruction, _SOURCES + 2 * index + n) for n in range(dwords(type))]
        for index, type in enumerate(opcode.sources)
    ]
    mask_in = read_scalar(wave, instruction, _MASK_IN, 2) if "mask" in operation.reads else u64(0)
    active, mask_out = wave.exec, Local(u64(0))
    results = [wave.address + word.to(u64) for word in instruction.words(2, _RESULT)]
    with for_range(0, WAVE_SIZE, _CHUNK.lanes) as first:
        offset = first * u32.size
        parts = [[read(offset) for read in source] for source in readers]
        sources = [join_halves(*part) if len(part) == 2 else part[0] for part in parts]
        lane = _CHUNK(range(16)) + first.to(u32)
        value, mask = form.apply(sources, mask=_chunk_of(mask_in, first), lane=lane, target=target)
        if value is not None:
            # Blended with arithmetic: a select here becomes a masked store, which is slow.
            written = 0 - _chunk_of(active, first).to(u32)
            halves = split_halves(value) if value.type.bits == 64 else (value,)
            for address, new in zip(results, halves, strict=False):
                old = load(_CHUNK, address + offset)
                store(address + offset, old ^ ((old ^ new) & written))
        if mask is not None:
            mask_out.set(mask_out.get() | (mask.view(u16).to(u64) << first))
    if mask is not None:
        write_scalar(wave, instruction, _MASK_OUT, mask_out.get() & active)


@handler
def with_rounding(wave: Wave, instruction: Instruction, *, mode_shift: int) -> None:
    """Runs a vector instruction with the host rounding as two bits of MODE say."""
    inner = load(u64, wave.worker.handlers + instruction[_INNER].to(u64) * u64.size)
    # LLVM numbers the four directions as the GPU does, plus one.
    intrinsic("llvm.set.rounding", None, (((wave.mode >> mode_shift) + 1) & 3).to(i32))
    call(inner, u64, wave.address, instruction.address)
    intrinsic("llvm.set.rounding", None, i32(1))


@handler
def propagate_taints(
    wave: Wave, instruction: Instruction, *, rule: TaintRule, needed: tuple[int, ...], results: int
) -> None:
    """`needed` has, for each source, the bytes that must be tainted for the result to be.

    Compilers compute on garbage that they later mask away, so a doubtful taint is dropped.
    """

    def taints_of(index: int) -> Vec:
        word = instruction[index]
        known = load(REGISTER, wave.taint(select(is_vector(word), register_of(word), 0)))
        return select(is_vector(word), known, 0)

    for part in range(results):
        if rule == "copy":
            merged = taints_of(_SOURCES + part)
        elif rule == "select":
            chosen = spread(read_scalar(wave, instruction, _MASK_IN, 2))
            merged = select(chosen, taints_of(_SOURCES + 2), taints_of(_SOURCES))
        else:
            sources = [taints_of(_SOURCES + 2 * index) for index in range(len(needed))]
            kept = [select((t & n) == n, t, 0) for t, n in zip(sources, needed, strict=True)]
            merged = functools.reduce(maximum if rule == "any" else minimum, kept)
            merged = on_bytes(merged, ALL_BYTES)
        store_lanes(wave.taint(register_of(instruction[_RESULT + part])), merged, wave.exec)
