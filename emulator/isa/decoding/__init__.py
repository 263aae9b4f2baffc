"""From instruction words to `Instruction`s, and from those to LLVM's assembly syntax."""

from emulator.isa.decoding.decoder import UndecodableError, decode
from emulator.isa.decoding.disassembly import disassemble
from emulator.isa.decoding.instruction import Instruction, Operand

__all__ = ["Instruction", "Operand", "UndecodableError", "decode", "disassemble"]
