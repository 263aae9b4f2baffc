"""Decodes one instruction. The tables give its fields and types, from which its operands follow."""

from __future__ import annotations

from collections.abc import Callable

from cktile_common.base.errors import InputError
from cktile_common.hardware.matrix import FORMATS
from cktile_common.hardware.mfma import find_mfma
from cktile_common.hardware.targets import Target
from cktile_emulator.isa.decoding import formats
from cktile_emulator.isa.decoding.formats import Format, signed
from cktile_emulator.isa.decoding.instruction import (
    DPP_FOLLOWS,
    FIRST_TTMP,
    FIRST_VGPR,
    INLINE_FLOATS,
    INLINE_INTEGERS,
    LITERAL_FOLLOWS,
    M0,
    OFF,
    SCALAR_CODES,
    SDWA_FOLLOWS,
    SGPR_COUNT,
    STATUS_NAMES,
    VCC,
    Instruction,
    Operand,
    dwords,
    is_float,
)
from cktile_emulator.isa.decoding.lane_patterns import dpp_pattern
from cktile_emulator.isa.decoding.opcodes import (
    FLAT_SEGMENTS,
    WITH_CONSTANT,
    has_architected_scratch,
    opcode_table,
)
from cktile_emulator.isa.decoding.opcodes.matrix import SCALE_PREFIX, SCALED
from cktile_emulator.isa.decoding.opcodes.row import DECODED_TARGETS, Opcode
from cktile_emulator.isa.decoding.opcodes.traits import Trait

LONGEST_BYTES = 16
"""The size of a scaled matrix instruction. No other has more than 8."""
_NO_BASE = 0x7F
_VCC = Operand("s", VCC, 2, "b64")


class UndecodableError(InputError):
    """These bytes are no instruction of the target, or one whose operands are not modelled."""

    def __init__(self, message: str, name: str = "") -> None:
        super().__init__(message)
        self.name = name
        """The instruction's, if it has one."""


class _Decoding:
    """The state of decoding one instruction. There is a method for each format."""

    def __init__(self, bits: int, format: Format, opcode: Opcode, target: Target) -> None:
        self.bits, self.opcode, self.target = bits, opcode, target
        self.name, self.encoding, self.size = opcode.name, format.name, format.size
        self.fields = format.layout.read(bits)
        self.operands: dict[str, Operand] = {}

    def refuse(self, reason: str) -> UndecodableError:
        return UndecodableError(f"{self.name} with {reason}", self.name)

    def has(self, traits: Trait) -> bool:
        return self.opcode.has(traits)

    @property
    def data_dwords(self) -> int:
        """Outside LDS, a compare-and-swap has both of its values in one operand."""
        return self.opcode.data_dwords * (2 if self.has(Trait.COMPARES) else 1)

    def literal(self, type: str) -> Operand:
        if self.encoding not in ("SOP1", "SOP2", "SOPC", "SOPK", "VOP1", "VOP2", "VOPC"):
            raise self.refuse("a literal, for which its format has no room")
        self.size = 8
        return Operand("literal", self.bits >> 32, dwords(type), type)

    def source(self, code: int, type: str, count: int = 0, accumulator: int = 0) -> Operand:
        count = count or dwords(type)
        if code >= FIRST_VGPR:
            return self.vector(code - FIRST_VGPR, count, type, accumulator)
        if code < SCALAR_CODES:
            return self.scalar(code, count, type)
        if code == LITERAL_FOLLOWS:
            return self.literal(type)
        if code in INLINE_INTEGERS or code in INLINE_FLOATS:
            return Operand("inline", code, count, type)
        if code in STATUS_NAMES:
            return Operand("status", code, count, type)
        raise self.refuse(f"the reserved operand {code}")

    def scalar(self, number: int, count: int, type: str = "b32") -> Operand:
        if number < SGPR_COUNT:
            fits = number + count <= SGPR_COUNT
        elif FIRST_TTMP <= number < M0:
            fits = number + count <= M0
        else:
            fits = count <= (2 if number != M0 else 1) and number not in (M0 + 1, SCALAR_CODES)
        if not fits or number % min(count, 4) or number >= SCALAR_CODES:
            raise self.refuse(f"{count} scalar registers from number {number}")
        return Operand("s", number, count, type)

    def vector(self, number: int, count: int, type: str = "b32", accumulator: int = 0) -> Operand:
        if number + count > FIRST_VGPR:
            raise self.refuse(f"{count} vector registers from number {number}")
        return Operand("a" if accumulator else "v", number, count, type)

    def data(self, field: str, count: int) -> Operand:
        return self.vector(self.fields[field], count, accumulator=self.fields["acc"])

    def add_sources(self, codes: list[int], count: int = 0) -> None:
        for index, (code, type) in enumerate(zip(codes, self.opcode.sources, strict=False)):
            self.operands[f"src{index}"] = self.source(code, type, count)

    def codes(self) -> list[int]:
        return [self.fields[key] for key in ("src0", "src1", "src2") if key in self.fields]

    def modify(self, index: int, negate: int, absolute: int, sign_extend: int = 0) -> None:
        if (negate or absolute or sign_extend) and (role := f"src{index}") in self.operands:
            self.operands[role] = self.operands[role]._replace(
                negate=bool(negate), absolute=bool(absolute), sign_extend=bool(sign_extend)
            )

    def scalar_alu(self) -> None:
        if result := self.opcode.result:
            self.operands["dst"] = self.scalar(self.fields["dst"], dwords(result), result)
        self.add_sources(self.codes())

    def scalar_immediate(self) -> None:
        if self.name == "s_setreg_imm32_b32":
            self.operands["src0"] = self.literal("b32")
        else:
            role = "src0" if self.has(Trait.SETS_REGISTER | Trait.COMPARES) else "dst"
            type = self.opcode.result
            self.operands[role] = self.scalar(self.fields["dst"], dwords(type), type)

    def vector_results(self, mask: Operand) -> None:
        number, type = self.fields.get("dst", 0), self.opcode.result
        if self.name in ("v_readlane_b32", "v_readfirstlane_b32"):
            self.operands["dst"] = self.scalar(number, 1)
        elif type:
            to_accumulator = self.has(Trait.TO_ACCUMULATOR)
            count = 2 if self.is_packed_32 else dwords(type)
            self.operands["dst"] = self.vector(number, count, type, to_accumulator)
        if self.opcode.format == "VOPC" or self.has(Trait.WRITES_MASK):
            self.operands["mask_out"] = mask

    @property
    def is_packed_32(self) -> bool:
        return self.has(Trait.PACKED) and self.opcode.result in ("f32", "b32")

    def short_vector(self) -> None:
        fields, mask = self.fields, _VCC
        if fields["src0"] == SDWA_FOLLOWS:
            is_compare = self.encoding == "VOPC"
            fields |= (formats.SDWA_COMPARE if is_compare else formats.SDWA).read(self.bits)
            self.encoding, self.size = "SDWA", 8
            if fields.get("has_sdst"):
                mask = self.scalar(fields["sdst"], 2, "b64")
            selects = [fields.get(key, 0) for key in ("sel0", "sel1", "dst_sel")]
            if 7 in selects or fields.get("dst_unused") == 3:
                raise self.refuse("a reserved SDWA selection")
            if "64" in "".join(self.opcode.sources) or self.opcode.result == "f64":
                raise self.refuse("SDWA, which is not for 64-bit operands")
        elif fields["src0"] == DPP_FOLLOWS:
            fields |= formats.DPP.read(self.bits)
            self.encoding, self.size = "DPP", 8
            if dpp_pattern(fields["control"]) is None:
                raise self.refuse(f"the reserved DPP control {fields['control']:#x}")
        extended = self.encoding in ("SDWA", "DPP")
        codes = self.codes()
        for index in range(0 if extended else 1, len(codes)):
            codes[index] += 0 if fields.get(f"scalar{index}") else FIRST_VGPR
        self.vector_results(mask)
        if self.has(Trait.FROM_ACCUMULATOR):
            self.operands["src0"] = self.source(codes[0], "b32", accumulator=True)
        elif self.has(WITH_CONSTANT):
            type = self.opcode.result
            sources = [self.source(code, type) for code in codes]
            sources.insert(1 if self.has(Trait.CONSTANT_FACTOR) else 2, self.literal(type))
            self.operands |= {f"src{index}": source for index, source in enumerate(sources)}
        else:
            self.add_sources(codes)
        if self.has(Trait.READS_MASK):
            self.operands["mask_in"] = _VCC
        for index in range(2 if extended else 0):
            self.modify(index, *(fields.get(f"{key}{index}", 0) for key in ("neg", "abs", "sext")))

    def long_vector(self) -> None:
        fields, mask = self.fields, OFF
        if self.opcode.format == "VOPC":
            mask = self.scalar(fields["dst"], 2, "b64")
        elif self.has(Trait.WRITES_MASK):
            mask = self.scalar(fields["sdst"], 2, "b64")
            fields["abs"] = 0
        elif self.has(Trait.TRUTH_TABLE):
            fields["table"] = (fields["omod"] << 6) | (fields["abs"] << 3) | fields["neg"]
            fields["omod"] = fields["abs"] = fields["neg"] = 0
        if self.has(Trait.SWAPS_LANES):
            fields["bound_ctrl"], fields["fi"] = divmod(fields["op_sel"] & 3, 2)
        if not self.has(Trait.SELECTS_HALVES):
            fields["op_sel"] = 0
        self.vector_results(mask)
        self.add_sources(self.codes())
        if self.has(Trait.READS_MASK):
            self.operands["mask_in"] = self.source(fields["src2"], "b64")
        for index, type in enumerate(self.opcode.sources):
            negate, absolute = (fields["neg"] >> index) & 1, (fields["abs"] >> index) & 1
            if is_float(type) or self.name == "v_cndmask_b32":
                self.modify(index, negate, absolute)
            elif absolute:
                raise self.refuse("the absolute value of an integer operand")
            else:
                self.modify(index, 0, 0, sign_extend=negate)

    def packed_vector(self) -> None:
        if self.has(Trait.MATRIX | Trait.SPARSE_MATRIX):
            return self.matrix()
        fields = self.fields
        fields["op_sel_hi"] |= fields.pop("op_sel_hi2") << 2
        self.vector_results(OFF)
        if self.has(Trait.FROM_ACCUMULATOR):
            self.operands["src0"] = self.source(fields["src0"], "b32", accumulator=True)
        else:
            self.add_sources(self.codes(), 2 if self.is_packed_32 else 1)
        for index in range(3 if self.has(Trait.MIXED) else 0):
            self.modify(index, (fields["neg"] >> index) & 1, (fields["neg_hi"] >> index) & 1)

    def matrix(self) -> None:
        self.encoding = "MATRIX"
        fields = self.fields = formats.MATRIX.read(self.bits)
        shape = find_mfma(self.name, self.target)
        if shape.blgp == "format":
            if max(fields["cbsz"], fields["blgp"]) >= len(FORMATS):
                raise self.refuse("a reserved format")
            shape = find_mfma(self.name, self.target, cbsz=fields["cbsz"], blgp=fields["blgp"])
        type, accumulator = self.opcode.result, fields["acc_cd"]
        self.operands = {
            "dst": self.vector(fields["dst"], shape.c.registers, type, accumulator),
            "src0": self.source(fields["src0"], type, shape.a.registers, fields["acc0"]),
            "src1": self.source(fields["src1"], type, shape.b.registers, fields["acc1"]),
        }
        if shape.is_sparse:  # Its result is also its addend, and this holds the indices.
            self.operands["src2"] = self.source(fields["src2"], "b32")
        else:
            self.operands["src2"] = self.source(
                fields["src2"], type, shape.c.registers, accumulator
            )

    def scale_prefix(self, bits: int) -> None:
        """Adds the scales that stand before a matrix instruction."""
        prefix, self.size = formats.SCALE_PREFIX.read(bits), LONGEST_BYTES
        for role in ("src3", "src4"):
            self.operands[role] = self.source(prefix.pop(role), "f32")
        self.fields |= prefix

    def scalar_memory(self) -> None:
        fields = self.fields
        if self.has(Trait.NO_OPERANDS):
            return
        role = "dst" if self.has(Trait.LOADS | Trait.READS_CLOCK) else "data"
        self.operands[role] = self.scalar(fields["data"], self.data_dwords)
        if self.has(Trait.READS_CLOCK):
            return
        base_dwords = 4 if self.has(Trait.DESCRIPTOR) else 2
        self.operands["base"] = self.scalar(fields["base"] * 2, base_dwords)
        if fields["has_soffset"]:
            self.operands["soffset"] = self.scalar(fields["soffset"], 1)
        elif not fields["has_offset"]:
            self.operands["soffset"] = self.scalar(fields["offset"] % SCALAR_CODES, 1)
        fields["offset"] = signed(fields["offset"], 21) if fields["has_offset"] else 0

    def lds(self) -> None:
        if self.fields["gds"]:
            raise self.refuse("the global data share, which is not modelled")
        if self.has(Trait.NO_OPERANDS):
            return
        count, is_pair = self.opcode.data_dwords, self.has(Trait.PAIR)
        if self.has(Trait.LOADS | Trait.RETURNS):
            self.operands["dst"] = self.data("dst", 2 * count if is_pair else count)
        if not self.has(Trait.ADDS_LANE | Trait.COUNTS_LANES):
            self.operands["address"] = self.vector(self.fields["address"], 1)
        if not self.has(Trait.LOADS | Trait.COUNTS_LANES) and self.name != "ds_swizzle_b32":
            self.operands["data"] = self.data("data", count)
        if self.has(Trait.TWO_DATA):
            self.operands["data1"] = self.data("data1", count)
        for key in ("offset",) if is_pair else ("offset0", "offset1"):
            del self.fields[key]

    def buffer(self) -> None:
        fields, loads = self.fields, self.has(Trait.LOADS)
        if self.has(Trait.NO_OPERANDS):
            return
        if not fields.get("lds"):
            self.operands["dst" if loads else "data"] = self.data("data", self.data_dwords)
        elif not loads:
            raise self.refuse("the LDS bit")
        count = fields["idxen"] + fields["offen"]
        self.operands["address"] = self.vector(fields["address"], count) if count else OFF
        self.operands["base"] = self.scalar(fields["base"] * 4, 4)
        self.operands["soffset"] = self.source(fields["soffset"], "b32")

    def flat(self) -> None:
        fields, loads = self.fields, self.has(Trait.LOADS)
        is_scratch, has_base = self.has(Trait.SCRATCH), fields["base"] != _NO_BASE
        architected = has_architected_scratch(self.target)
        fields["lds"] = self.has(Trait.TO_LDS) or (fields["sve"] and not architected)
        if (loads and not fields["lds"]) or (self.has(Trait.ATOMIC) and fields["sc0"]):
            self.operands["dst"] = self.data("dst", self.opcode.data_dwords)
        if is_scratch:
            has_address = fields["sve"] if architected else not has_base
            self.operands["address"] = self.vector(fields["address"], 1) if has_address else OFF
        else:
            is_offset = has_base and not self.has(Trait.ANY_SPACE)
            self.operands["address"] = self.vector(fields["address"], 1 if is_offset else 2)
        if not loads:
            self.operands["data"] = self.data("data", self.data_dwords)
        if not self.has(Trait.ANY_SPACE):
            count = 1 if is_scratch else 2
            self.operands["base"] = self.scalar(fields["base"], count) if has_base else OFF
            fields["offset"] = signed(fields["offset"], 13)


_OPERAND_RULES: dict[str, Callable[[_Decoding], None]] = {
    **dict.fromkeys(("SOP1", "SOP2", "SOPC"), _Decoding.scalar_alu),
    **dict.fromkeys(("VOP1", "VOP2", "VOPC"), _Decoding.short_vector),
    "SOPK": _Decoding.scalar_immediate,
    "SOPP": lambda _: None,
    "SMEM": _Decoding.scalar_memory,
    "VOP3": _Decoding.long_vector,
    "VOP3P": _Decoding.packed_vector,
    "DS": _Decoding.lds,
    "FLAT": _Decoding.flat,
    "MUBUF": _Decoding.buffer,
    "MTBUF": _Decoding.buffer,
}


def _start(code: bytes, target: Target) -> tuple[int, Format, Opcode]:
    bits = int.from_bytes(code[:8], "little")
    word = bits & 0xFFFFFFFF
    format = formats.FORMAT_BY_TOP_BITS[word >> 23]
    if (word >> 26) == formats.IMAGE_PREFIX and not has_architected_scratch(target):
        raise UndecodableError("an image instruction, which is not modelled", "image_*")
    if format is None:
        raise UndecodableError(f"the word {word:#010x}, which has no format of {target}")
    fields, table = format.layout.read(bits), format.name
    if table == "FLAT" and fields["segment"] >= len(FLAT_SEGMENTS):
        raise UndecodableError(f"a flat access with segment {fields['segment']}")
    if table == "FLAT":
        table = FLAT_SEGMENTS[fields["segment"]]
    opcode = opcode_table(target).get((table, fields["op"]))
    if opcode is None:
        for other in DECODED_TARGETS:
            if foreign := opcode_table(other).get((table, fields["op"])):
                raise UndecodableError(
                    f"{foreign.name} of {other}, in code for {target}", foreign.name
                )
        raise UndecodableError(f"the word {word:#010x}, which is no instruction that LLVM 22 knows")
    if opcode.has(Trait.ONLY_NAMED):
        raise UndecodableError(f"{opcode.name}, which is not modelled", opcode.name)
    return bits, format, opcode


def _scaled_matrix(code: bytes, target: Target) -> _Decoding:
    bits, format, plain = _start(code[8:], target)
    row = next((row for row in SCALED if row.via == plain.name), None)
    if row is None:
        raise UndecodableError(f"matrix scales before {plain.name}, which takes none")
    state = _Decoding(bits, format, Opcode(**vars(row), format=plain.format), target)
    state.matrix()
    state.scale_prefix(int.from_bytes(code[:8], "little"))
    return state


def decode(code: bytes, address: int, target: Target) -> Instruction:
    """The instruction at the start of `code`, which lies at `address`."""
    if int.from_bytes(code[2:4], "little") == SCALE_PREFIX and target in SCALED[0].gpus:
        state = _scaled_matrix(code, target)
    else:
        bits, format, opcode = _start(code, target)
        state = _Decoding(bits, format, opcode, target)
        _OPERAND_RULES[format.name](state)
    if state.size > len(code):
        raise state.refuse("its end cut off")
    return Instruction(
        address,
        state.size,
        target,
        state.name,
        state.opcode,
        state.encoding,
        state.operands,
        state.fields,
    )
