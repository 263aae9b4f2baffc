"""Prints instructions as LLVM does, so that a report can be matched with a compiler's listing."""

from __future__ import annotations

from collections.abc import Iterator

from cktile_common.hardware.targets import MAX_LGKMCNT, MAX_VMCNT
from cktile_emulator.isa.decoding.buffer_formats import format_text
from cktile_emulator.isa.decoding.formats import HARDWARE_REGISTER, wait_counts
from cktile_emulator.isa.decoding.instruction import (
    EXEC,
    FIRST_TTMP,
    FLAT_SCRATCH,
    INLINE_FLOATS,
    INLINE_INTEGERS,
    M0,
    STATUS_NAMES,
    VCC,
    XNACK_MASK,
    Instruction,
    Operand,
    inline_bits,
)
from cktile_emulator.isa.decoding.lane_patterns import dpp_pattern, swizzle_pattern
from cktile_emulator.isa.decoding.opcodes import (
    WITH_CONSTANT,
    has_architected_scratch,
)
from cktile_emulator.isa.decoding.opcodes.traits import Trait

_PAIRS = {FLAT_SCRATCH: "flat_scratch", XNACK_MASK: "xnack_mask", VCC: "vcc", EXEC: "exec"}
_SELECTIONS = ("BYTE_0", "BYTE_1", "BYTE_2", "BYTE_3", "WORD_0", "WORD_1", "DWORD")
_UNUSED_BITS = ("PAD", "SEXT", "PRESERVE")
_OUTPUT_SCALES = ("", "mul:2", "mul:4", "div:2")
_INDEXED = ("SRC0", "SRC1", "SRC2", "DST")
_NO_WAIT = {"vmcnt": MAX_VMCNT, "expcnt": 7, "lgkmcnt": MAX_LGKMCNT}
_HARDWARE_REGISTERS = dict(
    enumerate(("MODE", "STATUS", "TRAPSTS", "HW_ID", "GPR_ALLOC", "LDS_ALLOC", "IB_STS"), 1)
) | {15: "SH_MEM_BASES", 20: "XCC_ID"}


def _registers(prefix: str, first: int, count: int) -> str:
    return f"{prefix}{first}" if count == 1 else f"{prefix}[{first}:{first + count - 1}]"


def _inline(code: int, type: str) -> str:
    if code in INLINE_INTEGERS:
        return str(INLINE_INTEGERS[code])
    value = INLINE_FLOATS[code]
    return str(value) if value % 0.5 == 0 or type.endswith("64") else f"{value:.8f}"


def _inline_code(literal: Operand) -> int | None:
    codes = (*INLINE_INTEGERS, *INLINE_FLOATS)
    return next((c for c in codes if inline_bits(c, literal.type) == literal.number), None)


def _plain(operand: Operand) -> str:
    kind, number, count, type = operand[:4]
    if kind == "off":
        return kind
    if kind == "status":
        return STATUS_NAMES[number]
    if kind == "inline":
        return _inline(number, type)
    if kind == "literal":
        number &= 0xFFFF if type.endswith("16") else 0xFFFFFFFF
        return hex(number) if _inline_code(operand) is None else f"lit({number:#x})"
    if kind == "s" and number >= FLAT_SCRATCH:
        if (number & ~1) in _PAIRS:
            return _PAIRS[number & ~1] + ("" if count == 2 else ("_lo", "_hi")[number & 1])
        return "m0" if number == M0 else _registers("ttmp", number - FIRST_TTMP, count)
    return _registers(kind, number, count)


def _operand(operand: Operand) -> str:
    text = _plain(operand)
    if operand.absolute:
        text = f"|{text}|"
    if operand.negate:
        is_number = operand.kind in ("inline", "literal") and not operand.absolute
        text = f"neg({text})" if is_number else f"-{text}"
    return f"sext({text})" if operand.sign_extend else text


def _hardware_register(imm: int) -> str:
    field = HARDWARE_REGISTER.read(imm)
    name = _HARDWARE_REGISTERS.get(field["id"])
    whole = field["offset"] == 0 and field["last"] == 31
    bits = "" if whole else f", {field['offset']}, {field['last'] + 1}"
    return f"hwreg({f'HW_REG_{name}' if name else field['id']}{bits})"


def _indexed(mask: int) -> str:
    if mask >> len(_INDEXED):
        return hex(mask)
    return f"gpr_idx({','.join(name for bit, name in enumerate(_INDEXED) if (mask >> bit) & 1)})"


def _immediate(instruction: Instruction) -> str:
    """The operand that an instruction of format SOPK or SOPP has in its low half."""
    name, imm = instruction.name, instruction.fields["imm"]
    if name == "s_waitcnt":
        counts = wait_counts(imm)
        shown = [key for key in counts if counts[key] != _NO_WAIT[key]] or counts
        return " ".join(f"{key}({counts[key]})" for key in shown)
    if instruction.has(Trait.GETS_REGISTER | Trait.SETS_REGISTER):
        return _hardware_register(imm)
    if name == "s_set_gpr_idx_mode":
        return _indexed(imm)
    if name == "s_sendmsg" and imm == 1:
        return "sendmsg(MSG_INTERRUPT)"
    if instruction.has(Trait.NO_IMMEDIATE) and not imm:
        return ""
    is_count = imm <= 64 and instruction.encoding == "SOPP"
    return str(imm) if is_count or instruction.has(Trait.BRANCHES) else hex(imm)


def _flags(fields: dict[str, int], *keys: str) -> Iterator[str]:
    return (key for key in keys if fields.get(key))


def _numbers(fields: dict[str, int], *keys: str) -> Iterator[str]:
    return (f"{key}:{fields[key]}" for key in _flags(fields, *keys))


def _bit_list(key: str, bits: int, places: list[int], default: int = 0) -> Iterator[str]:
    values = [(bits >> place) & 1 for place in places]
    if any(value != default for value in values):
        yield f"{key}:[{','.join(map(str, values))}]"


def _cache_bits(instruction: Instruction) -> Iterator[str]:
    older = {"sc0": "glc", "nt": "slc", "sc1": "scc"}
    for key in _flags(instruction.fields, *older):
        yield key if has_architected_scratch(instruction.target) else older[key]


def _vector_modifiers(instruction: Instruction) -> Iterator[str]:
    fields, encoding = instruction.fields, instruction.encoding
    places = list(range(len(instruction.sources)))
    if instruction.has(Trait.SWAPS_LANES):
        yield from _numbers(fields, "bound_ctrl", "fi")
    elif encoding == "VOP3":
        if fields.get("table"):
            yield f"bitop3:{fields['table']:{'#x' if fields['table'] > 10 else 'd'}}"
        selects_byte = instruction.has(Trait.STOCHASTIC | Trait.SELECTS_RESULT_BYTE)
        selected = [0, 1, 2] if selects_byte else places
        yield from _bit_list("op_sel", fields["op_sel"], [*selected, 3])
    elif encoding == "VOP3P" and not instruction.has(Trait.FROM_ACCUMULATOR | Trait.TO_ACCUMULATOR):
        is_mixed = instruction.has(Trait.MIXED)
        yield from _bit_list("op_sel", fields["op_sel"], places)
        yield from _bit_list("op_sel_hi", fields["op_sel_hi"], places, int(not is_mixed))
        if not is_mixed:
            yield from _bit_list("neg_lo", fields["neg"], places)
            yield from _bit_list("neg_hi", fields["neg_hi"], places)
    yield from _flags(fields, "clamp")
    yield _OUTPUT_SCALES[fields.get("omod", 0)]
    if encoding == "SDWA":
        if "dst_sel" in fields and not instruction.has(Trait.FROM_FLOAT8):
            yield f"dst_sel:{_SELECTIONS[fields['dst_sel']]}"
            yield f"dst_unused:UNUSED_{_UNUSED_BITS[fields['dst_unused']]}"
        yield from (f"src{place}_sel:{_SELECTIONS[fields[f'sel{place}']]}" for place in places[:2])
    elif encoding == "DPP" and (pattern := dpp_pattern(fields["control"])):
        yield f"{pattern.text} row_mask:{fields['row_mask']:#x} bank_mask:{fields['bank_mask']:#x}"
        yield from _numbers(fields, "bound_ctrl")


def _modifiers(instruction: Instruction) -> Iterator[str]:
    name, fields, encoding = instruction.name, instruction.fields, instruction.encoding
    if instruction.has(Trait.SCALED_MATRIX):
        yield from _bit_list("op_sel", fields["op_sel"], [0, 1, 2])
        yield from _bit_list("op_sel_hi", fields["op_sel_hi"], [0, 1, 2], default=1)
        yield from _numbers(fields, "cbsz", "blgp")
    elif encoding == "MATRIX":
        yield from _numbers(fields, "cbsz", "abid")
        negates = instruction.has(Trait.NEGATES)
        yield from (
            _bit_list("neg", fields["blgp"], [0, 1, 2]) if negates else _numbers(fields, "blgp")
        )
    elif instruction.opcode.is_vector_alu:
        yield from _vector_modifiers(instruction)
    elif name == "ds_swizzle_b32" and fields["offset"]:
        yield f"offset:{swizzle_pattern(fields['offset']).text}"
    elif encoding == "SMEM":
        if "soffset" in instruction.operands and fields["has_offset"]:
            yield f"offset:{fields['offset']:#x}"
        yield from _flags(fields, "glc")
    elif encoding in ("DS", "MUBUF", "MTBUF", "FLAT"):
        yield format_text(fields["format"]) if encoding == "MTBUF" else ""
        yield from _flags(fields, "idxen", "offen")
        yield from _numbers(fields, "offset", "offset0", "offset1")
        yield from _cache_bits(instruction)
        yield from () if instruction.has(Trait.TO_LDS) else _flags(fields, "lds")


def _suffix(instruction: Instruction) -> str:
    encoding = instruction.encoding
    if encoding in ("SDWA", "DPP"):
        return f"_{encoding.lower()}"
    if instruction.opcode.format not in ("VOP1", "VOP2", "VOPC"):
        return ""
    if encoding == "VOP3":
        return "_e64"
    return "" if instruction.has(Trait.NO_SUFFIX) else "_e32"


def disassemble(instruction: Instruction) -> str:
    name, fields = instruction.name, instruction.fields
    operands = list(map(_operand, instruction.operands.values()))
    if name == "s_setreg_imm32_b32" and (code := _inline_code(instruction.sources[0])):
        operands = [_inline(code, "b32")]
    elif instruction.has(WITH_CONSTANT):
        place = 2 if instruction.has(Trait.CONSTANT_FACTOR) else 3
        operands[place] = hex(instruction.sources[place - 1].number)
    if "imm" in fields:
        operands.insert(0 if instruction.has(Trait.SETS_REGISTER) else 1, _immediate(instruction))
    elif name == "s_set_gpr_idx_on":
        operands.append(_indexed(fields["src1"]))
    elif instruction.encoding == "SMEM" and len(operands) == 2:
        operands.append(hex(fields["offset"]))
    parts = name + _suffix(instruction), ", ".join(operands), *_modifiers(instruction)
    return " ".join(filter(None, parts))
