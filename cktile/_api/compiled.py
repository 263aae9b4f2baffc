"""Compiled code, executed without a GPU."""

from cktile._launch.code_objects import load_code_object
from cktile._launch.compiled import CompiledEmulator
