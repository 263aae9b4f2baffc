"""Comparing backends."""

from cktile._verify.crosscheck import crosscheck
from cktile._verify.recording import Recording
from cktile._verify.result import Crosscheck, MismatchError

__all__ = ["Crosscheck", "MismatchError", "Recording", "crosscheck"]
