"""Vector ALU instructions in all their encodings."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext

from cktile_common.hardware.targets import ALL_LANES, WAVE_SIZE
from cktile_emulator.isa.decoding import Instruction, Operand
from cktile_emulator.isa.decoding.lane_patterns import dpp_pattern
from cktile_emulator.isa.decoding.opcodes.row import RESULT, Opcode
from cktile_emulator.isa.decoding.opcodes.traits import Trait
from cktile_emulator.isa.handlers import crosslane
from cktile_emulator.isa.handlers.places import EXEC_PLACES, Value, constant_places
from cktile_emulator.isa.translation.matrix import translate_matrix
from cktile_emulator.isa.translation.scaled_conversions import translate_scaled_conversion
from cktile_emulator.isa.translation.writer import (
    VCC_PLACES,
    Source,
    Writer,
    register,
)

_SDWA_FIELDS = ((0, 8), (8, 8), (16, 8), (24, 8), (0, 16), (16, 16), (0, 32))
"""The offset and width of each selection."""
_SIGN_EXTEND, _PRESERVE = 1, 2
_OUTPUT_SCALES = (None, 2.0, 4.0, 0.5)


def lane_table(writer: Writer, lanes: Sequence[int]) -> Value:
    table, words = writer.spare_vector(), struct.unpack("<16I", struct.pack("64b", *lanes))
    writer.emit(crosslane.lane_table(), register(table), *words)
    return table


def pull_lanes(writer: Writer, result: Value, data: Value, lanes: Value) -> Value:
    """Each lane reads the one that `lanes` names. Gives the mask of those that could."""
    found = writer.spare_scalar(2)
    for index in range(len(data)):
        operands = register(result, index), register(data, index), register(lanes)
        writer.emit(crosslane.pull(), *operands, *found, cost=4)
    return found


def _signed(writer: Writer, value: Value, operand: Operand, sign: int | None = None) -> Value:
    """After `abs` and `neg`, which only touch the sign bit."""
    sign = sign or (1 << 15 if operand.type.endswith("16") else 1 << 31)
    top = value[-1:]
    if operand.absolute:
        top = writer.vector("v_and_b32", None, top, sign ^ 0xFFFFFFFF)
    if operand.negate:
        top = writer.vector("v_xor_b32", None, top, sign)
    return value[:-1] + top


def _insert(writer: Writer, target: Value, value: Value, offset: int, width: int) -> None:
    shifted = writer.vector("v_lshlrev_b32", None, offset, value) if offset else value
    writer.vector("v_bfi_b32", target, ((1 << width) - 1) << offset, shifted, target)


def _resolve_alias(opcode: Opcode, sources: list[Value], result: Value) -> tuple[str, list[Value]]:
    """The instruction that does the work, and its sources."""
    if opcode.order:
        sources = [result if pick == RESULT else sources[pick] for pick in opcode.order]
    return opcode.via or opcode.name, sources


def _apply_dpp(writer: Writer, instruction: Instruction, sources: list[Value]) -> Value:
    """Replaces the first source, and gives the lanes that take part."""
    fields = instruction.fields
    pattern, moved = dpp_pattern(fields["control"]), writer.spare_vector(len(sources[0]))
    found = pull_lanes(
        writer, moved, sources[0], lane_table(writer, pattern.sources if pattern else ())
    )
    sources[0] = moved
    enabled = sum(
        ((fields["row_mask"] >> (lane // 16)) & (fields["bank_mask"] >> (lane // 4 % 4)) & 1)
        << lane
        for lane in range(WAVE_SIZE)
    )
    lanes = writer.quiet_scalar("s_and_b64", EXEC_PLACES, enabled)
    return lanes if fields["bound_ctrl"] else writer.quiet_scalar("s_and_b64", lanes, found)


def _selected(writer: Writer, instruction: Instruction, index: int, value: Value) -> Value:
    """The part of a source that SDWA or `op_sel` picks, with its modifiers."""
    operand, fields = instruction.sources[index], instruction.fields
    offset, width = _SDWA_FIELDS[fields.get(f"sel{index}", -1)]
    if (fields.get("op_sel", 0) >> index) & 1 and not instruction.has(Trait.STOCHASTIC):
        offset, width = 16, 16
    if width < 32:
        extract = "v_bfe_i32" if operand.sign_extend else "v_bfe_u32"
        value = writer.vector(extract, None, value, offset, width)
    return _signed(writer, value, operand)


def _result_field(instruction: Instruction) -> tuple[int, int, int]:
    """The offset and width of the result in its register, and what becomes of the other bits."""
    fields, opcode = instruction.fields, instruction.opcode
    if "dst_sel" in fields and not opcode.has(Trait.FROM_FLOAT8):
        return *_SDWA_FIELDS[fields["dst_sel"]], fields["dst_unused"]
    selection = fields.get("op_sel", 0)
    if opcode.has(Trait.TO_FLOAT8):
        return (
            (8 * (selection >> 2), 8, _PRESERVE)
            if opcode.has(Trait.STOCHASTIC)
            else (16 * (selection >> 3), 16, _PRESERVE)
        )
    if opcode.has(Trait.STOCHASTIC):
        return 16 * (selection >> 3), 16, _PRESERVE
    if opcode.format == "VOP3" and opcode.result.endswith("16"):
        if selection >> 3 or not opcode.has(Trait.CLEARS_HIGH_HALF):
            return 16 * (selection >> 3), 16, _PRESERVE
    return 0, 32, 0


def _output_scale(writer: Writer, instruction: Instruction) -> int | None:
    """The bits of the `omod` factor. It is ignored in IEEE mode, and if subnormals are kept."""
    scale, type = _OUTPUT_SCALES[instruction.fields.get("omod", 0)], instruction.opcode.result
    if scale is None or type[:1] != "f" or writer.mode & (0x220 if type == "f32" else 0x280):
        return None
    return int.from_bytes(
        struct.pack({"f16": "<e", "f32": "<f", "f64": "<d"}[type], scale), "little"
    )


def _ordinary(writer: Writer, instruction: Instruction) -> None:
    operands = {role: writer.places(operand) for role, operand in instruction.operands.items()}
    sources = [value for role, value in operands.items() if role.startswith("src")]
    lanes: AbstractContextManager[None] = nullcontext()
    if instruction.encoding == "DPP":
        lanes = writer.only_lanes(_apply_dpp(writer, instruction, sources))
    target, mask_out = operands.get("dst", ()), operands.get("mask_out")
    with lanes:
        sources = [_selected(writer, instruction, *item) for item in enumerate(sources)]
        name, sources = _resolve_alias(instruction.opcode, sources, target)
        if "table" in instruction.fields:
            sources.append(constant_places(instruction.fields["table"]))
        offset, width, unused = _result_field(instruction)
        scale = _output_scale(writer, instruction)
        clamp = bool(instruction.fields.get("clamp")) and bool(target)
        result = target if width == 32 else None
        mask_in = operands.get("mask_in", VCC_PLACES if instruction.has(Trait.READS_VCC) else 0)
        value = writer.vector(
            name, result, *sources, clamp=clamp and not scale, mask_out=mask_out, mask_in=mask_in
        )
        if scale:
            writer.vector(f"v_fma_{instruction.opcode.result}", value, value, scale, 0, clamp=clamp)
        if width < 32 and unused == _PRESERVE:
            _insert(writer, target, value, offset, width)
        elif width < 32:
            extend = "v_bfe_i32" if unused == _SIGN_EXTEND else "v_bfe_u32"
            writer.vector(
                "v_lshlrev_b32", target, offset, writer.vector(extend, None, value, 0, width)
            )
    if instruction.has(Trait.WRITES_EXEC) and mask_out:
        writer.scalar("s_mov_b64", EXEC_PLACES, mask_out)


def _bit(instruction: Instruction, field: str, index: int) -> int:
    return (instruction.fields[field] >> index) & 1


def _mixed_precision(writer: Writer, instruction: Instruction, target: Value) -> None:
    sources = []
    for index, operand in enumerate(instruction.sources):
        is_half = _bit(instruction, "op_sel_hi", index)
        value = writer.places(operand if is_half else operand._replace(type="f32"))
        if is_half:
            if _bit(instruction, "op_sel", index):
                value = writer.vector("v_lshrrev_b32", None, 16, value)
            value = writer.vector("v_cvt_f32_f16", None, value)
        sources.append(_signed(writer, value, operand, 1 << 31))
    is_wide, clamp = instruction.opcode.result == "f32", bool(instruction.fields["clamp"])
    value = writer.vector("v_fma_f32", target if is_wide else None, *sources, clamp=clamp)
    if not is_wide:
        half = writer.vector("v_cvt_f16_f32", None, value)
        _insert(writer, target, half, 16 if instruction.name == "v_fma_mixhi_f16" else 0, 16)


def _packed_dwords(writer: Writer, instruction: Instruction, target: Value) -> None:
    """Two 32-bit instructions. The low result must not overwrite a source of the high one."""
    halves: list[list[Value]] = [[], []]
    for index, operand in enumerate(instruction.sources):
        is_float = operand.kind == "inline" and operand.number >= 240
        pair = writer.places(operand if is_float else operand._replace(type="b64"))
        for half, selector, negated in zip(
            halves, ("op_sel", "op_sel_hi"), ("neg", "neg_hi"), strict=True
        ):
            value: Value = (pair[_bit(instruction, selector, index)],)
            if instruction.name == "v_pk_mov_b32":
                value = (pair[_bit(instruction, "op_sel", index)],)
            elif _bit(instruction, negated, index):
                value = writer.vector("v_xor_b32", None, value, 1 << 31)
            half.append(value)
    if instruction.name == "v_pk_mov_b32":
        halves = [halves[0][:1], halves[1][1:]]
    name, clamp = instruction.opcode.via, bool(instruction.fields["clamp"])
    overlaps = target[:1] in halves[1]
    low = writer.vector(name, None if overlaps else target[:1], *halves[0], clamp=clamp)
    writer.vector(name, target[1:], *halves[1], clamp=clamp)
    if overlaps:
        writer.vector("v_mov_b32", target[:1], low)


def _packed_halves(writer: Writer, instruction: Instruction, target: Value) -> None:
    sources = []
    for index, operand in enumerate(instruction.sources):
        value = writer.places(operand)
        low, high = (_bit(instruction, field, index) for field in ("op_sel", "op_sel_hi"))
        signs = (_bit(instruction, "neg", index) << 15) | (_bit(instruction, "neg_hi", index) << 31)
        if not operand.type.endswith("16"):
            signs = _bit(instruction, "neg", index) << 31
        elif (low, high) != (0, 1):
            selectors = 0x01000100 + 0x0202 * (low | (high << 16))
            value = writer.vector("v_perm_b32", None, 0, value, selectors)
        if signs and "f" in operand.type:
            value = writer.vector("v_xor_b32", None, value, signs)
        sources.append(value)
    name, sources = _resolve_alias(instruction.opcode, sources, target)
    writer.vector(name, target, *sources, clamp=bool(instruction.fields["clamp"]))


def _swap(writer: Writer, instruction: Instruction, first: Value, second: Value) -> None:
    if not instruction.has(Trait.SWAPS_LANES):
        saved = writer.vector("v_mov_b32", None, first)
        writer.vector("v_mov_b32", first, second)
        writer.vector("v_mov_b32", second, saved)
        return
    distance = 16 if instruction.name == "v_permlane16_swap_b32" else 32
    upper = sum(1 << lane for lane in range(WAVE_SIZE) if lane & distance)
    crossed, fields = writer.spare_vector(2), instruction.fields
    # A lane whose partner is inactive keeps its value, unless it is to fetch it or to take zero.
    with writer.only_lanes(ALL_LANES) if fields.get("fi") else nullcontext():
        partners = lane_table(writer, [lane ^ distance for lane in range(WAVE_SIZE)])
        found: Source = pull_lanes(writer, crossed, first + second, partners)
    found = ALL_LANES if fields.get("bound_ctrl") else found
    for target, new, lanes in (
        (first, crossed[1:], upper),
        (second, crossed[:1], ALL_LANES ^ upper),
    ):
        taken = writer.quiet_scalar("s_and_b64", found, lanes)
        writer.vector("v_cndmask_b32", target, target, new, mask_in=taken)


def translate_vector(writer: Writer, instruction: Instruction) -> None:
    name = instruction.name
    if instruction.has(Trait.NO_EFFECT):
        return
    if instruction.encoding == "MATRIX":
        return translate_matrix(writer, instruction)
    if instruction.has(Trait.SCALED_CONVERSION):
        return translate_scaled_conversion(writer, instruction)
    if instruction.encoding == "VOP3P":
        target = writer.places(instruction.operands["dst"])
        if instruction.has(Trait.MIXED):
            return _mixed_precision(writer, instruction, target)
        rule = _packed_dwords if len(target) > 1 else _packed_halves
        return rule(writer, instruction, target)
    if not instruction.has(Trait.ONE_LANE | Trait.SWAPS):
        return _ordinary(writer, instruction)
    target, source, *lane = map(writer.places, instruction.operands.values())
    if instruction.has(Trait.SWAPS):
        register(source)
        _swap(writer, instruction, target, source)
    elif name == "v_writelane_b32":
        writer.emit(crosslane.write_lane(), register(target), *source, *lane[0])
    else:
        read = crosslane.read_lane(first=not lane)
        writer.emit(read, register(source), *target, *(lane[0] if lane else ()))
