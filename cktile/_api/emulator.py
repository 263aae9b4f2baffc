"""The emulator."""

from cktile_emulator.launch.backend import Emulator
