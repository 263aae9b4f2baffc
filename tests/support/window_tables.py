"""CK's descriptor and window tables, turned into cktile objects."""

import json

import numpy as np
import pytest

import cktile as ck
from tests.support.paths import DATA

FOLDER = DATA / "ck"
DESCRIPTORS = json.loads((FOLDER / "descriptors.json").read_text())
WINDOWS = json.loads((FOLDER / "windows.json").read_text())


def array(topic, case, key):
    with np.load(FOLDER / f"{topic}.npz") as arrays:
        return arrays[f"{case['name']}.{key}"]


def each(cases):
    return pytest.mark.parametrize("case", cases, ids=[case["name"] for case in cases])


def descriptor(spec, runtime=ck.runtime):
    """`runtime` turns a number of a descriptor that is not static into a run-time one."""

    def number(value):
        if isinstance(value, list):
            return tuple(map(number, value))
        return value if spec["static"] else runtime(value)

    base = spec["base"]
    arguments = [number(base[key]) for key in ("lengths", "strides", "offset") if key in base]
    arguments += [base[key] for key in ("vector_length", "vector_stride") if key in base]
    desc = {
        "packed": ck.make_naive_tensor_descriptor_packed,
        "naive": ck.make_naive_tensor_descriptor,
        "naive_with_offset": ck.make_naive_tensor_descriptor_with_offset,
    }[base["kind"]](*arguments)
    for stage in spec["stages"]:
        transforms = [
            _factory(step["op"])(
                *(number(v) for key, v in step.items() if key not in ("op", "lower", "upper"))
            )
            for step in stage
        ]
        lower, upper = ([step[key] for step in stage] for key in ("lower", "upper"))
        desc = ck.transform_tensor_descriptor(desc, transforms, lower, upper)
    return desc


def _factory(op):
    if op == "merge_v3":
        return ck.make_merge_transform_v3_division_mod
    return getattr(ck, f"make_{op}_transform")


def distribution(case):
    return ck.make_static_tile_distribution(ck.tile_distribution_encoding(**case["encoding"]))
