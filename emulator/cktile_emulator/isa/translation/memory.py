"""Scalar, LDS, buffer, global, scratch and flat memory instructions."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from cktile_common.hardware.targets import WAVE_SIZE
from cktile_emulator.isa.decoding import Instruction
from cktile_emulator.isa.decoding.lane_patterns import swizzle_pattern
from cktile_emulator.isa.decoding.opcodes.traits import Trait
from cktile_emulator.isa.handlers import crosslane, flow, memory
from cktile_emulator.isa.handlers.places import Value, constant_places
from cktile_emulator.isa.semantics.atomics import UPDATES
from cktile_emulator.isa.translation.scalar import M0_PLACES
from cktile_emulator.isa.translation.vector import lane_table, pull_lanes
from cktile_emulator.isa.translation.writer import (
    ZEROS,
    UnsupportedError,
    Writer,
    register,
    registers,
)
from cktile_emulator.machine import accesses
from cktile_emulator.machine.accesses import Flag, Space

_ACCESS_COST = 40


@dataclass(frozen=True)
class _Transfer:
    """What an instruction does at its address."""

    size: int
    result: Value = ()
    data: Value = ()
    signed: bool = False
    update: str = ""
    """The key in `UPDATES`, if it is atomic."""
    lds_offset: int | None = None
    """For a load that goes straight to LDS."""
    is_scoped: bool = False
    """Atomic and volatile loads and stores carry scope bits, which mean nothing to LDS."""

    def as_atomic(self) -> _Transfer:
        if self.size not in (4, 8):
            return self
        data, update = self.data or ZEROS * len(self.result), "swap" if self.data else "read"
        return _Transfer(self.size, self.result, data, update=update)


class MemoryWriter:
    def __init__(self, writer: Writer, lds_bytes: int, scratch_is_buffer: bool) -> None:
        self.writer, self.lds_range = writer, (0, lds_bytes)
        self.scratch_is_buffer = scratch_is_buffer
        self.smallest_access, self.has_global_atomics = 4, False
        self.swap_seeds: set[int] = set()
        """The addresses of the loads that feed compare-and-swap loops."""
        self.scoped_accesses: set[int] = set()

    def _access(
        self, transfer: _Transfer, space: Space, address: Sequence[int], counted: bool = True
    ) -> None:
        if transfer.is_scoped and space is Space.GLOBAL:
            transfer = transfer.as_atomic()
        size, result, data = transfer.size, registers(transfer.result), registers(transfer.data)
        ranges = self.lds_range if space is Space.LDS else ()
        in_global = space in (Space.GLOBAL, Space.BUFFER)
        if in_global:
            self.smallest_access = min(self.smallest_access, size)
        if update := transfer.update:
            self.has_global_atomics |= in_global
            update = "fadd_flushed" if (update, size, in_global) == ("fadd", 4, True) else update
            function = accesses.atomic_update(
                space=space,
                size=size,
                combine=UPDATES[update],
                operands=4 * len(data) // size,
                returns=bool(result),
                needs_old=update not in ("swap", "read"),
            )
        elif transfer.lds_offset is not None:
            base = self.writer.vector("v_and_b32", None, M0_PLACES, self._m0_mask)
            data, ranges = [register(base), transfer.lds_offset], self.lds_range
            function = accesses.load_to_lds(space=space, size=size, signed=transfer.signed)
        elif result:
            function = accesses.load_data(space=space, size=size, signed=transfer.signed)
        else:
            function = accesses.store_data(space=space, size=size)
        flags = Flag.EXPLICIT_WAIT | (Flag.NONE if counted else Flag.UNCOUNTED)
        self.writer.emit(function, flags, *address, *result, *data, *ranges, cost=_ACCESS_COST)

    @property
    def _m0_mask(self) -> int:
        return (1 << (self.writer.target.lds_bytes - 1).bit_length()) - 1

    def _transfer(self, instruction: Instruction, operands: dict[str, Value]) -> _Transfer:
        opcode = instruction.opcode
        size, signed = opcode.size, opcode.has(Trait.SIGNED)
        result, data = operands.get("dst", ()), operands.get("data", ())
        if opcode.has(Trait.FORMATTED | Trait.ADDS_LANE) or opcode.transposed_bits in (4, 6):
            raise UnsupportedError
        if opcode.has(Trait.ATOMIC):
            if not opcode.meaning or opcode.has(Trait.PAIR):
                raise UnsupportedError
            if "data1" in operands:
                data = (
                    operands["data1"] + data
                    if opcode.has(Trait.COMPARES)
                    else data + operands["data1"]
                )
            if instruction.encoding == "MUBUF" and instruction.fields["sc0"]:
                result = data[: size // 4]
            return _Transfer(size, result, data, update=opcode.meaning)
        if instruction.fields.get("lds"):
            return _Transfer(size, signed=signed, lds_offset=instruction.fields["offset"])
        if instruction.address in self.swap_seeds:
            return _Transfer(size, result, data).as_atomic()
        if data and opcode.has(Trait.HIGH_HALF):
            data = self.writer.vector("v_lshrrev_b32", None, 16, data)
        is_scoped = instruction.address in self.scoped_accesses
        return _Transfer(size, result, data, signed, is_scoped=is_scoped)

    def _lds(
        self, instruction: Instruction, operands: dict[str, Value], transfer: _Transfer
    ) -> None:
        fields, address = instruction.fields, operands["address"]
        if bits := instruction.opcode.transposed_bits:
            function = accesses.load_transposed(bits=bits)
            words = register(address), fields["offset"], *registers(operands["dst"])
            return self.writer.emit(
                function, Flag.EXPLICIT_WAIT, *words, *self.lds_range, cost=_ACCESS_COST
            )
        if "offset" in fields:
            return self._access(transfer, Space.LDS, (register(address), fields["offset"]))
        size, count = transfer.size, transfer.size // 4
        if address[0] in transfer.result[:count]:
            address = self.writer.vector("v_mov_b32", None, address)
        for half, data in enumerate(("data", "data1")):
            part = _Transfer(size, transfer.result[half * count :][:count], operands.get(data, ()))
            offset = (
                fields[f"offset{half}"] * size * (64 if instruction.has(Trait.STRIDE_64) else 1)
            )
            self._access(part, Space.LDS, (register(address), offset), counted=not half)

    def _between_lanes(self, instruction: Instruction, operands: dict[str, Value]) -> None:
        writer, offset = self.writer, instruction.fields["offset"]
        result, address = operands["dst"], operands["address"]
        if instruction.name == "ds_swizzle_b32":
            pull_lanes(writer, result, address, lane_table(writer, swizzle_pattern(offset).sources))
        else:
            address = writer.vector("v_add_u32", None, address, offset) if offset else address
            lanes = writer.vector("v_bfe_u32", None, address, 2, 6)
            if instruction.name == "ds_bpermute_b32":
                pull_lanes(writer, result, operands["data"], lanes)
            else:
                writer.emit(crosslane.push(), *registers(result + operands["data"] + lanes), cost=4)
        writer.emit(memory.count_as_load(is_lgkm=True), 1, register(result))

    def _scratch(self, transfer: _Transfer, address: Value, base: Value, offset: int) -> None:
        if base:
            address = self.writer.vector("v_add_u32", None, address, base)
        self._access(transfer, Space.SCRATCH, (register(address), offset))

    def _buffer(
        self, instruction: Instruction, operands: dict[str, Value], transfer: _Transfer
    ) -> None:
        writer, fields, descriptor = self.writer, instruction.fields, operands["base"]
        address = operands.get("address", ZEROS)
        index, offset = address[:1], address[-1:] if fields["offen"] else ZEROS

        def through_descriptor() -> None:
            words, unmodelled = registers(writer.spare_vector(5)), writer.spare_scalar()
            writer.emit(
                memory.buffer_address(indexed=bool(fields["idxen"])),
                *(words[0], register(index), register(offset), fields["offset"]),
                *(*operands["soffset"], *descriptor, *unmodelled),
            )
            with writer.unless_zero(unmodelled):
                writer.refuse("swizzled and lane-indexed buffers are not modelled")
            self._access(transfer, Space.BUFFER, words)

        def in_scratch() -> None:
            # The scalar offset counts the bytes of a whole wave.
            base = writer.quiet_scalar(
                "s_lshr_b32", operands["soffset"], WAVE_SIZE.bit_length() - 1
            )
            self._scratch(transfer, offset, base, fields["offset"])

        if not self.scratch_is_buffer:
            return through_descriptor()
        is_scratch = writer.quiet_scalar("s_and_b32", descriptor[3:], memory.LANE_INDEXED)
        with writer.unless_zero(is_scratch):
            in_scratch()
        with writer.unless_zero(writer.quiet_scalar("s_xor_b32", is_scratch, memory.LANE_INDEXED)):
            through_descriptor()

    def _flat(self, transfer: _Transfer, address: Value, offset: int) -> None:
        """Each lane goes to the memory that its address names. It counts in both counters."""
        writer = self.writer
        low, high = registers(self._add_offset(address, constant_places(offset, 2)))
        masks = [writer.spare_scalar(2) for _ in range(3)]
        writer.emit(memory.split_flat(), high, *(place for mask in masks for place in mask))
        writer.emit(memory.count_flat())
        for mask, space in zip(masks, (Space.LDS, Space.SCRATCH, Space.GLOBAL), strict=True):
            with writer.unless_zero(mask), writer.only_lanes(mask):
                words = (low, high, 0) if space is Space.GLOBAL else (low, 0)
                self._access(transfer, space, words, counted=False)
        if filled := registers(transfer.result):
            writer.emit(memory.count_as_load(is_lgkm=False), 0, *filled)
            with writer.unless_zero(masks[0]):
                writer.emit(memory.count_as_load(is_lgkm=True), 0, *filled)

    def _add_offset(self, address: Value, offset: Value) -> Value:
        return self.writer.vector("v_lshl_add_u64", None, address, 0, offset)

    def _scalar(self, instruction: Instruction, operands: dict[str, Value]) -> None:
        writer = self.writer
        if instruction.has(Trait.NO_OPERANDS):
            return
        if instruction.has(Trait.READS_CLOCK):
            writer.emit(flow.give_way())
            return writer.emit(memory.read_clock(), instruction.operands["dst"].number)
        if not instruction.has(Trait.LOADS) or instruction.has(Trait.SCRATCH):
            raise UnsupportedError
        offsets = (
            *operands.get("soffset", constant_places(0)),
            *constant_places(instruction.fields["offset"]),
        )
        base = operands["base"]
        is_seed = instruction.address in self.swap_seeds
        function = memory.scalar_load(through_descriptor=len(base) == 4, is_atomic=is_seed)
        first = instruction.operands["dst"].number
        writer.emit(function, first, len(operands["dst"]), *offsets, *base, cost=4)

    def translate(self, instruction: Instruction) -> None:
        writer, offset = self.writer, instruction.fields.get("offset", 0)
        present = {role: item for role, item in instruction.operands.items() if item.kind != "off"}
        operands = {role: writer.places(operand) for role, operand in present.items()}
        if instruction.encoding == "SMEM":
            return self._scalar(instruction, operands)
        if not operands:  # Memory is coherent here, so a cache instruction only counts.
            return writer.emit(memory.count_as_load(is_lgkm=instruction.encoding == "DS"), 1)
        if instruction.has(Trait.BETWEEN_LANES):
            return self._between_lanes(instruction, operands)
        transfer, address = self._transfer(instruction, operands), operands.get("address", ZEROS)
        fills_half = bool(transfer.result) and instruction.has(Trait.LOW_HALF | Trait.HIGH_HALF)
        # With ECC, a load of 16 bits clears the other half of its register.
        other_half = ZEROS
        if fills_half and not writer.code.has_ecc:
            other_half = writer.vector("v_mov_b32", None, transfer.result)
        if instruction.encoding == "DS":
            self._lds(instruction, operands, transfer)
        elif instruction.encoding == "MUBUF":
            self._buffer(instruction, operands, transfer)
        elif instruction.has(Trait.ANY_SPACE):
            if transfer.lds_offset is not None:
                raise UnsupportedError
            self._flat(transfer, address, offset)
        elif instruction.has(Trait.SCRATCH):
            self._scratch(transfer, address, operands.get("base", ()), offset)
        else:
            if "base" in operands:
                address = self._add_offset(operands["base"], address + ZEROS)
            self._access(transfer, Space.GLOBAL, (*registers(address), offset))
        if fills_half:
            offset = 16 if instruction.has(Trait.HIGH_HALF) else 0
            loaded = writer.vector("v_lshlrev_b32", None, offset, transfer.result)
            writer.vector("v_bfi_b32", transfer.result, 0xFFFF << offset, loaded, other_half)
