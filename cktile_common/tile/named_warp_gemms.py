"""The warp GEMMs that a reader of C++ can choose from, by names such as `fp16_32x32x8`."""

from __future__ import annotations

import contextlib
import itertools
from typing import Any

from cktile_common.base.errors import KernelError
from cktile_common.hardware.dtypes import as_dtype
from cktile_common.layout.cpp.warp_gemms import WarpGemmFacts
from cktile_common.tile.warp_gemm_dispatch import WARP_TILES, WarpGemmDispatcher

_ACCUMULATORS = {
    **dict.fromkeys(("fp16", "bf16", "fp32", "fp8", "bf8"), "fp32"),
    "int8": "int32",
    "fp64": "fp64",
}
_VARIANTS: dict[str, dict[str, Any]] = {
    "": {},
    "_transposed": {"transpose_c": True},
    "_swizzled": {"swizzle_a": True},
    "_transposed_swizzled": {"transpose_c": True, "swizzle_a": True},
    "_transposed_swizzled4": {"transpose_c": True, "swizzle_a": True, "swizzle_factor": 4},
}


def named_warp_gemms() -> dict[str, WarpGemmFacts]:
    """Their layouts are the same on every GPU that has them, so no name says which."""
    named = {}
    for inputs, accumulator in _ACCUMULATORS.items():
        shapes = WARP_TILES[as_dtype(inputs).bits]
        for (m, n, k), (suffix, options) in itertools.product(shapes, _VARIANTS.items()):
            with contextlib.suppress(KernelError):  # The dispatcher knows which ones exist.
                gemm = WarpGemmDispatcher(inputs, inputs, accumulator, m, n, k, **options)
                operands = gemm.a_distribution, gemm.b_distribution, gemm.c_distribution
                encodings = tuple(operand.encoding for operand in operands)
                named[f"{inputs}_{m}x{n}x{k}{suffix}"] = WarpGemmFacts((m, n, k), encodings)
    return named
