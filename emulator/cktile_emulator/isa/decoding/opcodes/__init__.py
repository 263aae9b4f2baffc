"""Opcode numbers, as in chapter 13 of AMD's CDNA ISA guides, under the mnemonics that LLVM uses."""

from __future__ import annotations

import functools

from cktile_common.hardware.targets import Target
from cktile_emulator.isa.decoding.opcodes import (
    buffer,
    compare,
    flat,
    lds,
    matrix,
    packed,
    scalar,
    scaled_conversions,
    vector,
)
from cktile_emulator.isa.decoding.opcodes.row import DECODED_TARGETS, SINCE_CDNA3, Opcode, Row
from cktile_emulator.isa.decoding.opcodes.traits import Trait

_TABLES: dict[str, tuple[Row, ...]] = {
    "SOP2": scalar.SOP2,
    "SOPK": scalar.SOPK,
    "SOP1": scalar.SOP1,
    "SOPC": scalar.SOPC,
    "SOPP": scalar.SOPP,
    "VOP2": vector.VOP2,
    "VOP1": vector.VOP1,
    "VOP3": vector.VOP3 + scaled_conversions.VOP3,
    "VOPC": compare.VOPC,
    "VOP3P": packed.VOP3P + matrix.VOP3P,
    "DS": lds.DS,
    "SMEM": buffer.SMEM,
    "MUBUF": buffer.MUBUF,
    "MTBUF": buffer.MTBUF,
    "FLAT": flat.FLAT,
    "SCRATCH": flat.SCRATCH,
    "GLOBAL": flat.GLOBAL,
}
FLAT_SEGMENTS = ("FLAT", "SCRATCH", "GLOBAL")
"""The FLAT format has a table for each value of its `segment` field."""
_VOP3_OFFSETS = {"VOPC": 0, "VOP2": 256, "VOP1": 320}
"""Each short vector instruction is also a VOP3 one, at this distance, unless it has a literal."""
WITH_CONSTANT = Trait.CONSTANT_FACTOR | Trait.CONSTANT_ADDEND


@functools.cache
def opcode_table(target: Target) -> dict[tuple[str, int], Opcode]:
    """Every instruction of `target`, by table and number."""
    opcodes = {}
    for table, rows in _TABLES.items():
        format = "FLAT" if table in FLAT_SEGMENTS else table
        for row in rows:
            if target in row.gpus:
                opcode = opcodes[table, row.number] = Opcode(**vars(row), format=format)
                if table in _VOP3_OFFSETS and not row.has(WITH_CONSTANT):
                    opcodes["VOP3", row.number + _VOP3_OFFSETS[table]] = opcode
    return opcodes


@functools.cache
def _opcodes_by_name() -> dict[str, Opcode]:
    return {op.name: op for target in DECODED_TARGETS for op in opcode_table(target).values()}


def opcode_named(name: str) -> Opcode:
    return _opcodes_by_name()[name]


def has_architected_scratch(target: Target) -> bool:
    """Whether it is CDNA3 or later, where scratch needs no descriptor and cache bits are scopes."""
    return target in SINCE_CDNA3
