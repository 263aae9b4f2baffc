"""TileFmhaShape, the default shapes and the LDS policy, against CK's tables."""

import json

import numpy as np
import pytest

import cktile as ck
from cktile._kernels.fmha.policy import lds_buffer_sequence
from tests.cktile.kernels.reference import DATA

TABLES = json.loads((DATA / "ck" / "fmha_shapes.json").read_text())
TILING = (
    *("block_tile", "gemm0_block_warps", "gemm0_warp_tile"),
    *("gemm1_block_warps", "gemm1_warp_tile"),
)
PIPELINES = {"qr": "qr_ks_vs", "qr_async": "qr_ks_vs_async"}


def shape_of(case):
    return ck.TileFmhaShape(*(case[name] for name in TILING), case.get("v_row_major", True))


@pytest.mark.parametrize("case", TABLES["cases"])
def test_derived_values(case):
    shape = shape_of(case)
    derived = {name: case[name] for name in case.keys() - {*TILING, "v_row_major"}}
    assert {name: getattr(shape, name) for name in derived} == derived
    assert shape.is_v_layout_row_major == case["v_row_major"]


@pytest.mark.parametrize(
    ("case", "reason"),
    list(zip(TABLES["rejected"], ("power of two", "must divide", "multiple of"), strict=True)),
)
def test_refuses_what_ck_refuses(case, reason):
    with pytest.raises(ck.KernelError, match=reason):
        shape_of(case)


@pytest.mark.parametrize("tile", [(128, 64, 32), (128, 64, 0, 64, 32, 64), (1.5,) * 6, None])
def test_refuses_malformed_tiles(tile):
    with pytest.raises(ck.KernelError, match="block_tile"):
        ck.TileFmhaShape(tile, (4, 1, 1), (32, 32, 16), (4, 1, 1), (32, 32, 16), True)


def test_default_shapes_are_those_of_cks_generator():
    rows = [row for row in TABLES["codegen"] if PIPELINES.keys() & row["pipelines"]]
    assert len(rows) == 42
    for row in rows:
        dtype = "fp8" if row["dtype"].startswith("fp8") else row["dtype"]
        assert ck.TileFmhaShape.default(dtype, row["hdim_q"], row["hdim_v"]) == shape_of(row)


@pytest.mark.parametrize("row", TABLES["policy_gfx942_fp16"])
def test_lds_is_used_as_in_ck(row):
    _, kN0, kK0, kN1, kK1, hdim = row["block_tile"]
    q, v = np.zeros((1, 1, 8, hdim), np.float16), np.zeros((1, 1, 8, kN1), np.float16)
    call = ck.ops.fmha_fwd.bind(q, q, v, pipeline=PIPELINES[row["pipeline"]])
    used = call.launch_for("gfx942").kernel.shared[-1].end
    if row["pipeline"] == "qr_async":
        assert [*sum(lds_buffer_sequence(hdim // kK0, kN0 // kK1), ())] == row[
            "lds_buffer_sequence"
        ]
    if row["pipeline"] == "qr" or kK0 == kK1:  # CK sizes its async K buffers by kK1.
        buffers = 1 if row["pipeline"] == "qr" else 3
        assert used + 16 * buffers == row["smem_bytes"]  # We leave out the last padding.
    assert used <= row["smem_bytes"]
