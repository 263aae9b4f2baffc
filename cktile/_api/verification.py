"""Comparing backends."""

from cktile._verify.crosscheck import crosscheck
from cktile._verify.recording import Recording, load_recording
from cktile._verify.result import Crosscheck, MismatchError

__all__ = ["Crosscheck", "MismatchError", "Recording", "crosscheck", "load_recording"]
