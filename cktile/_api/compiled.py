"""Compiled code, executed without a GPU."""

from cktile._code_objects import load_code_object
from cktile._compiled import CompiledEmulator

__all__ = ["CompiledEmulator", "load_code_object"]
