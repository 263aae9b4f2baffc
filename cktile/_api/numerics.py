"""The matrix core on the host."""

from cktile._launch.mfma import emulate_mfma
