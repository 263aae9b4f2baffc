"""The tables computed by the real CK."""

import json

import numpy as np

from cktile_common.layout.cpp.encodings import ARGUMENT_DEPTHS
from tests.support.paths import DATA

CK_DATA = DATA / "ck"


def load(topic):
    return json.loads((CK_DATA / f"{topic}.json").read_text())["cases"], np.load(
        CK_DATA / f"{topic}.npz"
    )


def arguments(encoding):
    return [encoding[name] for name in ARGUMENT_DEPTHS]
