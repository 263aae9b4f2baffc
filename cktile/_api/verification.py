"""Comparing backends."""

from cktile._verify.crosscheck.entry import crosscheck
from cktile._verify.crosscheck.result import Crosscheck, MismatchError
from cktile._verify.recording.recording import Recording, load_recording
