"""`ck.ops.gemm`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cktile._backends import as_backend
from cktile._kernel import Call, shipped_kernel
from cktile_common.arguments import as_array
from cktile_common.dtypes import as_dtype
from cktile_common.errors import InputError
from cktile_common.kernels import gemm as gemm_kernel
from cktile_common.kernels.gemm_plan import accumulator_of, plan_gemm, product_shape
from cktile_common.launch import Backend
from cktile_common.targets import Target

_KERNEL = shipped_kernel(gemm_kernel.gemm, block_size=lambda plan: plan.block_size)
Tiling = Sequence[int] | None


class _Gemm:
    """`a @ b` on the matrix cores, as a new array. The inputs may have any strides.

    `out_dtype` defaults to the inputs' type if that has 16 bits or more, else to the accumulator's.
    Each element starts from zero and takes its `warp_tile`s in rising k.
    """

    def __call__(
        self,
        a: Any,
        b: Any,
        *,
        out_dtype: Any = None,
        block_tile: Tiling = None,
        warp_tile: Tiling = None,
        on: Backend | str | None = None,
    ) -> NDArray[Any]:
        backend = as_backend(on)
        call, c = _prepare(a, b, out_dtype, block_tile, warp_tile, backend.target)
        call.run(backend)
        return c

    def bind(
        self,
        a: Any,
        b: Any,
        *,
        out_dtype: Any = None,
        block_tile: Tiling = None,
        warp_tile: Tiling = None,
    ) -> Call:
        """The call, not yet run. Its result is `run.outputs["c"]`."""
        return _prepare(a, b, out_dtype, block_tile, warp_tile)[0]

    def __repr__(self) -> str:
        return "<ck.ops.gemm>"


def _prepare(
    a: Any, b: Any, out_dtype: Any, block_tile: Tiling, warp_tile: Tiling, on: Target | None = None
) -> tuple[Call, NDArray[Any]]:
    a, b = as_array(a, "a"), as_array(b, "b")
    shape, dtype = product_shape(a, b), as_dtype(a.dtype)
    accumulator = accumulator_of(dtype, as_dtype(b.dtype))
    if out_dtype is None:
        out_dtype = dtype if dtype.bits >= 16 else accumulator
    try:
        c = np.zeros(shape, as_dtype(out_dtype, on).dtype)
    except (MemoryError, ValueError):
        raise InputError(f"there is not enough memory for a product of shape {shape}") from None
    plan = plan_gemm(a, b, c, block_tile, warp_tile)
    rows, columns = (-(-n // side) for n, side in zip(shape, plan.block_tile, strict=False))
    return _KERNEL.bind(a, b, c, grid=rows * columns, plan=plan), c


gemm = _Gemm()
