"""One MFMA instruction on host arrays."""

from __future__ import annotations

import numbers
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cktile_common.base.errors import InputError
from cktile_common.hardware.dtypes import DType
from cktile_common.hardware.mfma import find_mfma
from cktile_common.hardware.targets import TargetLike
from cktile_common.runtime.arguments import ArrayLike


def _checked(name: str, operand: Any, dtype: DType, shape: tuple[int, int]) -> NDArray[Any]:
    try:
        array = np.asarray(operand)
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"{name} is not an array: {error}") from None
    if array.dtype.type is not dtype.dtype.type:
        raise InputError(
            f"{name} must be {dtype} ({dtype.dtype.name}), not {array.dtype.name}: "
            f"convert values with .astype(), or bit patterns with .view()"
        )
    if array.shape[-2:] != shape:
        raise InputError(
            f"{name} must have the shape (..., {shape[0]}, {shape[1]}), not {array.shape}"
        )
    return array


def _whole_instructions(array: NDArray[Any], dtype: DType, blocks: int) -> NDArray[Any]:
    flat = np.ascontiguousarray(array, dtype.dtype).reshape(-1, *array.shape[-2:])
    if missing := -len(flat) % blocks:
        return np.concatenate([flat, np.zeros((missing, *flat.shape[1:]), flat.dtype)])
    return flat


def emulate_mfma(
    name: str,
    a: ArrayLike,
    b: ArrayLike,
    c: ArrayLike,
    target: TargetLike = "gfx942",
    *,
    cbsz: int = 0,
    abid: int = 0,
    blgp: int = 0,
) -> NDArray[Any]:
    """`a @ b + c` as the instruction `name` computes it, through the emulator's own code.

    The operands have the instruction's types and the shapes (..., M, K), (..., K, N) and
    (..., M, N), one block per entry. Consecutive entries share a multi-block instruction, which
    matters only to `cbsz`, `abid` and `blgp`. The result is a new array like `c`.
    """
    instruction = find_mfma(name, target)
    if not all(isinstance(field, numbers.Integral) for field in (cbsz, abid, blgp)):
        raise InputError(f"cbsz, abid and blgp are integers, not {cbsz!r}, {abid!r} and {blgp!r}")
    m, k, blocks = instruction.m, instruction.k, instruction.blocks
    a = _checked(f"a of {name}", a, instruction.a_dtype, (m, k))
    b = _checked(f"b of {name}", b, instruction.b_dtype, (k, m))
    c = _checked(f"c of {name}", c, instruction.c_dtype, (m, m))
    if not a.shape[:-2] == b.shape[:-2] == c.shape[:-2]:
        raise InputError(
            f"a, b and c must be stacked alike, not as {a.shape}, {b.shape} and {c.shape}: "
            f"repeat an operand with numpy.broadcast_to"
        )
    count = c.size // (m * m)
    instruction.check_modifiers(cbsz, abid, blgp)
    if count % blocks and (cbsz or (blgp and instruction.blgp == "lanes")):
        raise InputError(
            f"cbsz and blgp mix the {blocks} blocks of one {name}, so the stack needs a multiple "
            f"of {blocks} entries, not {count}"
        )

    from cktile_emulator.numerics.mfma import mfma_address  # These load LLVM.
    from cktile_emulator.numerics.stacks import multiply_stacks

    d = multiply_stacks(
        instruction,
        mfma_address(instruction, int(cbsz), int(abid), int(blgp)),
        _whole_instructions(a, instruction.a_dtype, blocks),
        _whole_instructions(b, instruction.b_dtype, blocks),
        _whole_instructions(c, instruction.c_dtype, blocks),
    )
    return d[:count].reshape(c.shape)
