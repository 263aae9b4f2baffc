"""MMA-Sim, a bit-exact model of the arithmetic alone."""

import numpy as np
import torch
from mmasim.amd import MFMA

import cktile as ck
from benchmarks.measure import against_blas, normal

NAME = "f32_32x32x8_f16"


def _ratio(side, calls):
    instruction = MFMA("CDNA3", NAME)
    a, b, c = normal("f2", side, 8), normal("f2", 8, side, seed=1), normal("f4", side, side, seed=2)
    tensors = [torch.from_numpy(x) for x in (a, b, c)]
    ours = ck.emulate_mfma(f"v_mfma_{NAME}", a[:32], b[:, :32], c[:32, :32])
    np.testing.assert_array_equal(instruction(*tensors)[:32, :32], ours)
    return against_blas(
        "", lambda: [instruction(*tensors) for _ in range(calls)], calls * c.size * 8, rounds=3
    ).value


def cases():
    return [
        ("mfma", "one instruction a call", _ratio(32, 100), None),
        ("mfma", "128x128 outputs a call", _ratio(128, 10), None),
    ]
