"""The reference MFMA model against the golden vectors."""

import numpy as np
import pytest

from cktile_common.hardware.mfma import find_mfma
from cktile_common.oracle.reference.matrix import multiply_blocks
from tests.support.paths import DATA

VECTORS = sorted((DATA / "mfma").glob("*.npz"))


@pytest.mark.parametrize("path", VECTORS, ids=lambda path: path.stem)
def test_the_model_matches_the_golden_vectors(path):
    target, name = path.stem.split(".")
    instruction = find_mfma(name, target)
    with np.load(path) as golden:
        # The exact-fraction paths are slow, so they get one entry of each kind.
        slow = instruction.arithmetic == "exact_steps" or instruction.c_dtype.bits == 64
        some = np.unique(golden["kind"], return_index=True)[1] if slow else np.s_[:]
        a, b, c, d = (golden[key][some] for key in "abcd")
        every_bit = bool(golden["nan_bits_known"])
    if slow:
        a, b, c, d = a[:, :8], b[:, :, :8], c[:, :8, :8], d[:, :8, :8]
    types = instruction.a_dtype, instruction.b_dtype, instruction.c_dtype
    result = multiply_blocks(
        instruction, *(x.view(t.dtype) for x, t in zip((a, b, c), types, strict=True))
    )
    same = result.view(d.dtype) == d
    if not every_bit:
        same |= np.isnan(result) & np.isnan(d.view(result.dtype))
    assert same.all()
