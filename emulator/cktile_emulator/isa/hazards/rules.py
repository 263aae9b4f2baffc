"""How many wait states must lie between two instructions."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from cktile_common.hardware.hazards import Dependence, Excuse
from cktile_common.hardware.targets import Target
from cktile_emulator.isa.decoding import Instruction
from cktile_emulator.isa.decoding.effects import (
    EXEC_BITS,
    M0_BIT,
    SCALARS,
    VCC_BITS,
    VECTORS,
    Registers,
    named,
)
from cktile_emulator.isa.decoding.opcodes import has_architected_scratch
from cktile_emulator.isa.decoding.opcodes.traits import Trait
from cktile_emulator.isa.hazards.facts import (
    DOUBLE_UNIT,
    HARDWARE_REGISTERS,
    Facts,
    Matrix,
    facts_of,
)

_LDS_LATENCY = 12
"""In wait states, rounded down from the 52 cycles that others measured on MI300."""


class Need(NamedTuple):
    wait_states: int
    dependence: Dependence
    excuse: Excuse = Excuse.NONE


def _is_cdna3_or_later(target: Target) -> bool:
    return has_architected_scratch(target)


def _until_written(matrix: Matrix, target: Target) -> int:
    """Before anything but the matrix core's own adder may use a result."""
    if matrix.core == "double":
        return matrix.passes + (2 if matrix.side == 4 else 3)
    if matrix.core == "single" and _is_cdna3_or_later(target):
        return matrix.passes + 2
    return matrix.passes + 3 + (target.has_fast_matrix_core and matrix.passes > 2)


def _until_addend(first: Matrix, second: Matrix, is_whole: bool, target: Target) -> int:
    """Before the result of `first`, or a part of it, may be the addend of `second`."""
    is_recent = _is_cdna3_or_later(target)
    if first.core == "double" and second.core != "double" and not is_recent:
        return 0
    if is_whole:
        if first.core == second.core == "double" and first.side == second.side == 4:
            return 4
        return 2 if is_recent and first.passes == 2 else 0
    if not is_recent and first.core != "double":
        return first.passes + (second.core == "double")
    if first.core != "narrow" and second.core == "narrow":
        return 0
    if first.core != "narrow":
        return first.passes + (first.core == "double" and first.side == 16)
    is_slower = target.has_fast_matrix_core and (second.core == "narrow" or first.passes > 2)
    return first.passes + 1 + is_slower


def _after_matrix(
    matrix: Matrix, result: Registers, live: Registers, second: Facts, target: Target
) -> Iterator[Need]:
    """`live` has those registers of the result and the addend that no later MFMA took over."""
    written = _until_written(matrix, target)
    if second.matrix:
        if second.matrix.factors & result & live:
            yield Need(written, Dependence.MATRIX_READ)
        if second.matrix.addend & result & live:
            is_whole = second.matrix.addend == result
            yield Need(
                _until_addend(matrix, second.matrix, is_whole, target), Dependence.MATRIX_ADDEND
            )
        return
    if second.unit not in ("vector", "memory", "lds"):
        return

    def overwriting(wait_states: int, dependence: Dependence) -> Need:
        is_slow = second.unit == "memory" or (second.unit == "lds" and wait_states <= _LDS_LATENCY)
        return Need(wait_states, dependence, Excuse.SLOW_LOAD if is_slow else Excuse.NONE)

    is_double = matrix.core == "double"
    if second.reads & result & live:
        stores_doubles = is_double and second.unit != "vector"
        in_memory = 9 if matrix.side == 4 else 18
        yield Need(in_memory if stores_doubles else written, Dependence.MATRIX_READ)
    if second.writes & result & live:
        yield overwriting(min(written, 11) if is_double else written, Dependence.MATRIX_OVERWRITTEN)
    reads_slowly = matrix.core == "narrow" or not (is_double or _is_cdna3_or_later(target))
    if second.writes & matrix.addend & live and reads_slowly:
        yield overwriting(matrix.passes - 1, Dependence.ADDEND_OVERWRITTEN)
    if second.reads & DOUBLE_UNIT and is_double:
        yield Need(2, Dependence.DOUBLE_UNIT)


def _after_vector_result(first: Instruction, second: Instruction) -> Iterator[Need]:
    one, other = facts_of(first), facts_of(second)
    result, is_recent = one.writes & VECTORS, _is_cdna3_or_later(first.target)
    is_read = bool(other.reads & result)
    if first.has(Trait.DOT) and other.unit in ("vector", "memory", "lds"):
        if second.name == first.name:  # Only its addend is forwarded.
            is_used = bool(named(second, "src0", "src1") & result)
        else:
            is_used = is_read or bool(other.writes & result)
        if is_used:
            yield Need(3, Dependence.DOT_PRODUCT)
    if other.unit not in ("vector", "matrix"):
        return
    if is_recent and one.writes_part and (is_read or (other.writes_part and other.writes & result)):
        yield Need(1, Dependence.PART_OF_REGISTER)
    if not is_read:
        return
    if other.matrix and not first.has(Trait.DOT):
        yield Need(2, Dependence.INTO_MATRIX)
    if second.encoding == "DPP" or second.has(Trait.SWAPS_LANES):
        crosses = second.encoding != "DPP" or named(second, "src0") & result
        yield Need(2, Dependence.ACROSS_LANES, Excuse.NONE if crosses else Excuse.OWN_LANE)
    if is_recent and second.has(Trait.ONE_LANE):
        yield Need(1, Dependence.ACROSS_LANES)
    if is_recent and first.has(Trait.TRANSCENDENTAL) and not second.has(Trait.TRANSCENDENTAL):
        yield Need(1, Dependence.TRANSCENDENTAL)


def _after_scalar_result(result: Registers, second: Instruction) -> Iterator[Need]:
    """A vector instruction wrote these scalar registers."""
    other, is_recent = facts_of(second), _is_cdna3_or_later(second.target)
    if other.unit == "memory" and other.reads & result:
        yield Need(5, Dependence.SCALAR_RESULT)
    if other.unit not in ("vector", "matrix"):
        return
    is_lane_number = second.has(Trait.ONE_LANE) and named(second, "src1") & result
    if is_lane_number or (second.has(Trait.READS_VCC) and result & VCC_BITS):
        yield Need(4, Dependence.SCALAR_RESULT)
    if is_recent and other.reads & result:
        is_constant = named(second, "src0", "src1", "src2") & result
        yield Need(2, Dependence.SCALAR_RESULT, Excuse.NONE if is_constant else Excuse.CARRY_IN)
    if result & EXEC_BITS:
        if second.encoding == "DPP":
            yield Need(5, Dependence.NEW_EXEC)
        if (
            other.matrix
            or second.has(Trait.SWAPS_LANES)
            or (is_recent and second.has(Trait.ONE_LANE))
        ):
            yield Need(4, Dependence.NEW_EXEC)


def needs(first: Instruction, second: Instruction, live: Registers = -1) -> Iterator[Need]:
    """One for each rule that applies. `live` is for `_after_matrix`."""
    one, other, target = facts_of(first), facts_of(second), first.target
    if one.matrix:
        yield from _after_matrix(one.matrix, one.writes, live, other, target)
    elif one.unit == "vector":
        if one.writes & VECTORS:
            yield from _after_vector_result(first, second)
        if one.writes & SCALARS:
            yield from _after_scalar_result(one.writes & SCALARS, second)
    elif one.stored & other.writes and other.unit in ("vector", "matrix"):
        yield Need(2 if _is_cdna3_or_later(target) else 1, Dependence.STORED_DATA)
    elif one.unit == "scalar":
        if one.leaves & other.reads & HARDWARE_REGISTERS:
            yield Need(2, Dependence.HARDWARE_REGISTER)
        implicit = other.reads & ~named(second, *second.operands)
        if one.writes & implicit & M0_BIT and not second.has(Trait.COUNTS_LANES):
            excuse = Excuse.BUFFER_TO_LDS if second.encoding == "MUBUF" else Excuse.NONE
            yield Need(1, Dependence.NEW_M0, excuse)
