"""gfx950's conversions to and from the small floats, which divide or multiply by a scale."""

from __future__ import annotations

from dataclasses import dataclass

from cktile_common.hardware.dtypes import DType, bf6, bf16, fp4, fp6, fp16, fp32
from cktile_common.hardware.targets import GFX950
from cktile_emulator.isa.decoding.opcodes.row import CDNA4, Row
from cktile_emulator.isa.decoding.opcodes.traits import Trait as T

_FP8, _BF8 = GFX950.fp8, GFX950.bf8
_FLOAT_TYPES = {fp32: "f32", fp16: "f16", bf16: "bf16"}


@dataclass(frozen=True)
class Conversion:
    """Its sources are the inputs, a random word if it is stochastic, and the scale."""

    source: DType
    result: DType
    count: int
    """Of the elements that it converts. They are packed, lowest first."""
    inputs: int = 1
    """How many operands hold them. Two take turns."""
    is_stochastic: bool = False

    @property
    def narrows(self) -> bool:
        return self.result.bits < self.source.bits

    @property
    def input_bits(self) -> int:
        """Of each input. `op_sel` says where one lies that does not fill its register."""
        return self.count // self.inputs * self.source.bits

    @property
    def result_bits(self) -> int:
        """One that does not fill its register leaves the rest as it was."""
        return self.count * self.result.bits


def _type(dtype: DType, bits: int) -> str:
    return _FLOAT_TYPES.get(dtype, "b32") if bits <= 32 else f"b{bits}"


def _row(number: int, name: str, conversion: Conversion) -> tuple[Row, Conversion]:
    inputs = [_type(conversion.source, conversion.input_bits)] * conversion.inputs
    sources = (*inputs, *["b32"] * conversion.is_stochastic, "f32")
    traits = T.SCALED_CONVERSION
    if conversion.count <= 2:
        traits |= T.SELECTS_HALVES
    if conversion.result_bits == 8:
        traits |= T.SELECTS_RESULT_BYTE
    result = _type(conversion.result, conversion.result_bits)
    return Row(number, name, result, sources, traits=traits, gpus=CDNA4), conversion


_ROWS = (
    _row(565, "v_cvt_scalef32_pk_fp8_f32", Conversion(fp32, _FP8, 2, inputs=2)),
    _row(566, "v_cvt_scalef32_pk_bf8_f32", Conversion(fp32, _BF8, 2, inputs=2)),
    _row(567, "v_cvt_scalef32_sr_fp8_f32", Conversion(fp32, _FP8, 1, is_stochastic=True)),
    _row(568, "v_cvt_scalef32_sr_bf8_f32", Conversion(fp32, _BF8, 1, is_stochastic=True)),
    _row(569, "v_cvt_scalef32_pk_f32_fp8", Conversion(_FP8, fp32, 2)),
    _row(570, "v_cvt_scalef32_pk_f32_bf8", Conversion(_BF8, fp32, 2)),
    _row(571, "v_cvt_scalef32_f32_fp8", Conversion(_FP8, fp32, 1)),
    _row(572, "v_cvt_scalef32_f32_bf8", Conversion(_BF8, fp32, 1)),
    _row(573, "v_cvt_scalef32_pk_fp4_f32", Conversion(fp32, fp4, 2, inputs=2)),
    _row(574, "v_cvt_scalef32_sr_pk_fp4_f32", Conversion(fp32, fp4, 2, is_stochastic=True)),
    _row(575, "v_cvt_scalef32_pk_f32_fp4", Conversion(fp4, fp32, 2)),
    _row(576, "v_cvt_scalef32_pk_fp8_f16", Conversion(fp16, _FP8, 2)),
    _row(577, "v_cvt_scalef32_pk_bf8_f16", Conversion(fp16, _BF8, 2)),
    _row(578, "v_cvt_scalef32_sr_fp8_f16", Conversion(fp16, _FP8, 1, is_stochastic=True)),
    _row(579, "v_cvt_scalef32_sr_bf8_f16", Conversion(fp16, _BF8, 1, is_stochastic=True)),
    _row(580, "v_cvt_scalef32_pk_fp8_bf16", Conversion(bf16, _FP8, 2)),
    _row(581, "v_cvt_scalef32_pk_bf8_bf16", Conversion(bf16, _BF8, 2)),
    _row(582, "v_cvt_scalef32_sr_fp8_bf16", Conversion(bf16, _FP8, 1, is_stochastic=True)),
    _row(583, "v_cvt_scalef32_sr_bf8_bf16", Conversion(bf16, _BF8, 1, is_stochastic=True)),
    _row(584, "v_cvt_scalef32_pk_f16_fp8", Conversion(_FP8, fp16, 2)),
    _row(585, "v_cvt_scalef32_pk_f16_bf8", Conversion(_BF8, fp16, 2)),
    _row(586, "v_cvt_scalef32_f16_fp8", Conversion(_FP8, fp16, 1)),
    _row(587, "v_cvt_scalef32_f16_bf8", Conversion(_BF8, fp16, 1)),
    _row(588, "v_cvt_scalef32_pk_fp4_f16", Conversion(fp16, fp4, 2)),
    _row(589, "v_cvt_scalef32_pk_fp4_bf16", Conversion(bf16, fp4, 2)),
    _row(590, "v_cvt_scalef32_sr_pk_fp4_f16", Conversion(fp16, fp4, 2, is_stochastic=True)),
    _row(591, "v_cvt_scalef32_sr_pk_fp4_bf16", Conversion(bf16, fp4, 2, is_stochastic=True)),
    _row(592, "v_cvt_scalef32_pk_f16_fp4", Conversion(fp4, fp16, 2)),
    _row(593, "v_cvt_scalef32_pk_bf16_fp4", Conversion(fp4, bf16, 2)),
    _row(594, "v_cvt_scalef32_2xpk16_fp6_f32", Conversion(fp32, fp6, 32, inputs=2)),
    _row(595, "v_cvt_scalef32_2xpk16_bf6_f32", Conversion(fp32, bf6, 32, inputs=2)),
    _row(596, "v_cvt_scalef32_sr_pk32_fp6_f32", Conversion(fp32, fp6, 32, is_stochastic=True)),
    _row(597, "v_cvt_scalef32_sr_pk32_bf6_f32", Conversion(fp32, bf6, 32, is_stochastic=True)),
    _row(598, "v_cvt_scalef32_pk32_f32_fp6", Conversion(fp6, fp32, 32)),
    _row(599, "v_cvt_scalef32_pk32_f32_bf6", Conversion(bf6, fp32, 32)),
    _row(600, "v_cvt_scalef32_pk32_fp6_f16", Conversion(fp16, fp6, 32)),
    _row(601, "v_cvt_scalef32_pk32_fp6_bf16", Conversion(bf16, fp6, 32)),
    _row(602, "v_cvt_scalef32_pk32_bf6_f16", Conversion(fp16, bf6, 32)),
    _row(603, "v_cvt_scalef32_pk32_bf6_bf16", Conversion(bf16, bf6, 32)),
    _row(604, "v_cvt_scalef32_sr_pk32_fp6_f16", Conversion(fp16, fp6, 32, is_stochastic=True)),
    _row(605, "v_cvt_scalef32_sr_pk32_fp6_bf16", Conversion(bf16, fp6, 32, is_stochastic=True)),
    _row(606, "v_cvt_scalef32_sr_pk32_bf6_f16", Conversion(fp16, bf6, 32, is_stochastic=True)),
    _row(607, "v_cvt_scalef32_sr_pk32_bf6_bf16", Conversion(bf16, bf6, 32, is_stochastic=True)),
    _row(608, "v_cvt_scalef32_pk32_f16_fp6", Conversion(fp6, fp16, 32)),
    _row(609, "v_cvt_scalef32_pk32_bf16_fp6", Conversion(fp6, bf16, 32)),
    _row(610, "v_cvt_scalef32_pk32_f16_bf6", Conversion(bf6, fp16, 32)),
    _row(611, "v_cvt_scalef32_pk32_bf16_bf6", Conversion(bf6, bf16, 32)),
    _row(617, "v_cvt_scalef32_pk_bf16_fp8", Conversion(_FP8, bf16, 2)),
    _row(618, "v_cvt_scalef32_pk_bf16_bf8", Conversion(_BF8, bf16, 2)),
)
VOP3 = tuple(row for row, _ in _ROWS)
CONVERSIONS = {row.name: conversion for row, conversion in _ROWS}
