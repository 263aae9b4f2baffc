"""One line of an opcode table."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass

from cktile_common.hardware.targets import GFX90A, GFX942, GFX950, Target
from cktile_emulator.isa.decoding.opcodes.traits import Trait

CDNA2, CDNA3, CDNA4 = (GFX90A,), (GFX942,), (GFX950,)
SINCE_CDNA3 = (*CDNA3, *CDNA4)
DECODED_TARGETS = (*CDNA2, *SINCE_CDNA3)
RESULT = -1
"""In `Row.order`: what the destination held before."""


@dataclass(frozen=True)
class Row:
    """An instruction. Code asks these fields about it, and never takes its name apart."""

    number: int
    name: str
    result: str = ""
    """A type such as `f32`, or nothing."""
    sources: tuple[str, ...] = ()
    meaning: str = ""
    """Its key in `SCALAR_OPS`, `VECTOR_OPS` or `UPDATES`, if one of those tables has it."""
    _: KW_ONLY
    via: str = ""
    """Another instruction that does its work."""
    order: tuple[int, ...] = ()
    """The sources to give to `via`, by number, if they are not its own in turn."""
    size: int = 0
    """The bytes that a lane moves at one address."""
    transposed_bits: int = 0
    """For a transposing load, the width of an element."""
    traits: Trait = Trait.NONE
    gpus: tuple[Target, ...] = DECODED_TARGETS

    def has(self, traits: Trait) -> bool:
        """Whether it has any of these."""
        return bool(self.traits._value_ & traits._value_)  # Flag's own `&` is many times slower.

    @property
    def data_dwords(self) -> int:
        """The registers that `size` bytes take."""
        return -(-self.size // 4)


@dataclass(frozen=True, kw_only=True)
class Opcode(Row):
    """A row that knows its table."""

    format: str
    """Its own format, also when it is encoded as VOP3."""

    @property
    def is_vector_alu(self) -> bool:
        return self.format in ("VOP1", "VOP2", "VOP3", "VOP3P", "VOPC")
