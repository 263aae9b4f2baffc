"""Naive attention against the outputs of CK's own kernel."""

import json

import ml_dtypes
import numpy as np
import pytest

import cktile as ck
from tests.cktile.kernels.reference import DATA

CASES = json.loads((DATA / "ck" / "naive_attention.json").read_text())["cases"]
ARRAYS = np.load(DATA / "ck" / "naive_attention.npz")
TYPES = dict(fp16=np.float16, bf16=ml_dtypes.bfloat16, fp8=ml_dtypes.float8_e4m3fnuz, int8=np.int8)


@pytest.mark.parametrize("target", ["gfx90a", "gfx942", "gfx950"])
@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_equals_ck(case, target):
    prefix = case["name"] + "."
    given = {key.removeprefix(prefix): ARRAYS[key] for key in ARRAYS if key.startswith(prefix)}
    for name in "qkvo":
        given[name] = given[name].view(TYPES[case["q_type" if name in "qo" else "kv_type"]])
    expected = given.pop("o")
    run = ck.ops.naive_attention.bind(
        **given,
        **{name: case[name].upper() for name in ("q_layout", "k_layout", "v_layout")},
        scale=case["scale_s"],
        quant="per_token" if case["quant_algo"] else None,
    ).run(f"emulator:{target}")
    found = run.outputs["o"]
    assert not run.findings
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape)

    largest = abs(expected.astype(float)).max()
    last_place = 2 ** np.floor(np.log2(largest)) * float(ml_dtypes.finfo(expected.dtype).eps)
    allowed = case["max_abs_error_vs_float64"] if case["quant_algo"] else 2 * last_place
    assert abs(found.astype(float) - expected.astype(float)).max() <= allowed
    assert found.tobytes() == expected.tobytes()  # More than is promised: CK used another exp2.
