"""Triton and Gluon kernels on the emulator."""

from cktile._programs.triton import install

__all__ = ["install"]
