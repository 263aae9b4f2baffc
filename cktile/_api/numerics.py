"""The matrix core on the host."""

from cktile._mfma import emulate_mfma

__all__ = ["emulate_mfma"]
