"""Unmodified Triton and Gluon on the emulator: a Triton driver, and a torch that has a GPU."""

from cktile._programs.triton.installation import Installation, install, join

__all__ = ["Installation", "install", "join"]
