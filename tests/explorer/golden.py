"""The tables computed by the real CK."""

import json
from pathlib import Path

import numpy as np

from cktile_common.layout.cpp_reader import ARGUMENT_DEPTHS

DATA = Path(__file__).parents[1] / "data" / "ck"


def load(topic):
    return json.loads((DATA / f"{topic}.json").read_text())["cases"], np.load(DATA / f"{topic}.npz")


def arguments(encoding):
    return [encoding[name] for name in ARGUMENT_DEPTHS]
