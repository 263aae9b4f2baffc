"""The tables that the real CK Tile computed."""

import functools
import json

import numpy as np

import cktile as ck
from tests.support.paths import DATA


@functools.cache
def table(topic):
    return json.loads((DATA / "ck" / f"{topic}.json").read_text())


@functools.cache
def arrays(topic):
    return np.load(DATA / "ck" / f"{topic}.npz")


def name_of(case):
    return case["name"]


def distribution(fields):
    return ck.make_static_tile_distribution(ck.tile_distribution_encoding(**fields))


def named_distribution(name):
    (case,) = (case for case in table("distributions")["cases"] if case["name"] == name)
    return distribution(case["encoding"])


def from_names(**names):
    return ck.make_static_tile_distribution(ck.tile_distribution_encoding.from_names(**names))
