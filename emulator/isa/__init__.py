"""Executes compiled code objects on the wave machine."""

from emulator.isa.execution import execute_raw

__all__ = ["execute_raw"]
