"""A habit from Triton or numpy fails with the cure."""

import re
import traceback

import numpy as np
import pytest

import cktile as ck
from cktile._launch import hints as _hints

DSTR = ck.make_static_tile_distribution(
    ck.tile_distribution_encoding.from_names(x=[dict(M=2), dict(N=64)], p=["N"], y="M")
)


@ck.kernel(block_size=64)
def attempt(x: ck.Tensor, *, mistake):
    mistake(x, ck.full(DSTR, 1.0, ck.fp32))


def failure_of(mistake):
    with pytest.raises((AttributeError, IndexError, TypeError)) as caught:
        attempt.bind(np.zeros(4, np.float32), mistake=mistake).ir()
    return caught.value


@pytest.mark.parametrize(
    ("mistake", "cure"),
    [
        (lambda x, t: t.to(ck.fp16), "ck.fp32(x)"),
        (lambda x, t: x[0].astype(np.float16), "ck.fp32(x)"),
        (lambda x, t: t.sum(axis=1), "ck.block_tile_reduce"),
        (lambda x, t: ck.sum(t, 1), "ck.block_tile_reduce"),
        (lambda x, t: ck.max(t, axis=1), "ck.block_tile_reduce"),
        (lambda x, t: ck.min(t), "ck.block_tile_reduce"),
        (lambda x, t: np.sqrt(t), "ck.sqrt"),
        (lambda x, t: np.exp(x[0]), "ck.exp"),
        (lambda x, t: t @ t, "block GEMM"),
        (lambda x, t: t.T, "ck.transpose_tile2d"),
        (lambda x, t: t.shape, "get_lengths()"),
        (lambda x, t: x.stride(0), "t.strides[i]"),
        (lambda x, t: ck.get_block_id(1), "ck.block_idx"),
        (lambda x, t: x.lengths[1], "x is 1-dimensional"),
        (lambda x, t: x.strides[-2], "x is 1-dimensional"),
    ],
)
def test_the_traceback_ends_with_the_cure(mistake, cure):
    assert cure in "".join(traceback.format_exception_only(failure_of(mistake)))


@pytest.mark.parametrize(
    "mistake", [lambda x, t: "text".sum(), lambda x, t: None + 1, lambda x, t: [x][1]]
)
def test_other_errors_are_left_alone(mistake):
    assert not hasattr(failure_of(mistake), "__notes__")


def test_a_missing_name_has_its_hint_on_the_host():
    with pytest.raises(AttributeError, match="integer_divide_ceil"):
        ck.cdiv(3, 2)
    assert not hasattr(ck, "no_such_name")


def test_hints_are_for_missing_names_and_name_real_ones():
    assert not _hints._MODULE.keys() & vars(ck).keys()
    tables = _hints._MODULE, _hints._TILE, _hints._TENSOR, _hints._TYPE_ERRORS
    text = " ".join(hint for table in tables for hint in table.values())
    assert set(re.findall(r"\bck\.(\w+)", text)) <= vars(ck).keys()


def test_a_grid_in_brackets():
    with pytest.raises(ck.KernelError, match=r"attempt.launch\(..., grid=\(3,\)\)"):
        attempt[(3,)]
