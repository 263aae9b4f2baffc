"""The emulator."""

from emulator.backend import Emulator

__all__ = ["Emulator"]
