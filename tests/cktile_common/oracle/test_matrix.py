"""The reference MFMA model against the golden vectors and the captures."""

import numpy as np
import pytest

from cktile_common.oracle.reference.matrix import multiply_blocks
from tests.support.matrices import (
    CAPTURE_FILES,
    VECTORS,
    capture_cases,
    needs_captures,
    vector_case,
)


@pytest.mark.parametrize("path", VECTORS, ids=lambda path: path.stem)
def test_the_model_matches_the_golden_vectors(path):
    case = vector_case(path)
    instruction, stacks, d = case.instruction, case.stacks, case.expected
    with np.load(path) as golden:
        kinds, every_bit = golden["kind"], bool(golden["nan_bits_known"])
    # The exact-fraction paths are slow, so they get a corner of one entry of each kind.
    if instruction.arithmetic == "exact_steps" or instruction.c_dtype.bits == 64:
        some = np.unique(kinds, return_index=True)[1]
        stacks, d = [case.a[some, :8], case.b[some, :, :8], case.c[some, :8, :8]], d[some, :8, :8]
    result = multiply_blocks(instruction, *stacks)
    same = result.view(d.dtype) == d
    if not every_bit:
        same |= np.isnan(result) & np.isnan(d.view(result.dtype))
    assert same.all()


@needs_captures
@pytest.mark.parametrize("stem", CAPTURE_FILES)
def test_the_model_matches_the_captures(stem):
    for case in capture_cases(stem):
        case.check(multiply_blocks(case.instruction, *case.stacks, saturates=case.fp16_ovfl))
