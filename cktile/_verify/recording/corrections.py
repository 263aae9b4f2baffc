"""The rules that cktile has corrected, so that an older recording's mismatch can be explained.

A recording lists the corrections that its maker knew. A row's name is therefore fixed for good.
"""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass

from cktile_common.hardware.dtypes import bf16, fp32
from cktile_common.hardware.targets import Target
from cktile_common.ir.nodes import Kernel, Op, walk
from cktile_common.ir.ops import evidence_of
from cktile_common.ir.typing_rules import matrix_instruction


@dataclass(frozen=True)
class Correction:
    name: str
    rule: str
    """What holds now."""
    changes: Callable[[Op, Target], bool]
    """Whether this op's results may have changed."""


def _may_underflow(op: Op, target: Target) -> bool:
    if op.name != "mfma":
        return False
    instruction = matrix_instruction(op, target)
    return instruction.is_aligned and instruction.a_dtype in (bf16, fp32)


def _sums_in_chunks(op: Op, target: Target) -> bool:
    return op.name == "mfma" and matrix_instruction(op, target).arithmetic == "aligned_chunks"


def _adds_fp32_to_memory(op: Op, target: Target) -> bool:
    return op.name in ("global_atomic", "buffer_atomic") and op.result.dtype is fp32


CORRECTIONS = (
    Correction(
        "gfx950-fp8-mfma",
        "gfx950 sums 8-bit floats in chunks of eight at 13 bits, not by gfx942's rule",
        _sums_in_chunks,
    ),
    Correction(
        "mfma-underflow",
        "a bf16 or xf32 MFMA result that underflows to zero is +0, never -0",
        _may_underflow,
    ),
    Correction(
        "atomic-add-subnormal",
        "an fp32 atomic add in global memory keeps a subnormal result",
        _adds_fp32_to_memory,
    ),
)
KNOWN_CORRECTIONS = tuple(correction.name for correction in CORRECTIONS)


def missed_corrections(kernel: Kernel, older: Collection[str], newer: Collection[str]) -> list[str]:
    """In words, those that bear on `kernel` and that only the `newer` of two runs knew."""
    found = []
    for each in CORRECTIONS:
        if each.name in newer and each.name not in older:
            ops = (op for op in walk(kernel.body) if each.changes(op, kernel.target))
            if names := sorted({evidence_of(op, kernel.target)[0] for op in ops}):
                found.append(f"{each.name}, which changes {', '.join(names)}: {each.rule}")
    return found
