"""gfx950's `v_cvt_scalef32_*`."""

from __future__ import annotations

from cktile_common.hardware.dtypes import bf16, fp16, fp32
from cktile_emulator.isa.decoding import Instruction, Operand
from cktile_emulator.isa.decoding.opcodes.scaled_conversions import CONVERSIONS
from cktile_emulator.isa.handlers.places import Value
from cktile_emulator.isa.handlers.scaled_conversions import convert, through_conversion
from cktile_emulator.isa.translation.writer import UnsupportedError, Writer, register

_WATCHED = {fp32: "f32", fp16: "f16", bf16: "bf16"}
_COST_PER_ELEMENT = 4


def _source(writer: Writer, operand: Operand) -> Value:
    """In vector registers, after `abs` and `neg`."""
    if operand.sign_extend:
        raise UnsupportedError("a modifier on this operand is not modelled")
    value, signs = writer.places(operand), 0x80008000 if operand.type.endswith("16") else 1 << 31
    if operand.absolute:
        value = writer.vector("v_and_b32", None, value, signs ^ 0xFFFFFFFF)
    if operand.negate:
        value = writer.vector("v_xor_b32", None, value, signs)
    return writer.in_vector(value)


def translate_scaled_conversion(writer: Writer, instruction: Instruction) -> None:
    conversion, selection = CONVERSIONS[instruction.name], instruction.fields["op_sel"]
    if instruction.fields["clamp"] or instruction.fields["omod"]:
        raise UnsupportedError("an output modifier on a scaled conversion is not modelled")
    # The two low bits of op_sel pick a byte of the input, and the two high ones one of the result.
    input_bit = {8: 8 * (selection & 3), 16: 16 * (selection & 1)}.get(conversion.input_bits, 0)
    result_bit = {8: 8 * (selection >> 2), 16: 16 * (selection >> 3)}.get(conversion.result_bits, 0)
    result = writer.places(instruction.operands["dst"])
    sources = [register(_source(writer, operand)) for operand in instruction.sources]
    writer.emit(
        convert(conversion=conversion),
        register(result),
        result_bit,
        input_bit,
        *sources,
        cost=_COST_PER_ELEMENT * conversion.count,
        taint=through_conversion(conversion=conversion),
    )
    if not conversion.narrows and conversion.result_bits >= 32:
        writer.watch(result, _WATCHED[conversion.result], is_packed=conversion.result is not fp32)
    writer.evidence[instruction.name] = "model"
