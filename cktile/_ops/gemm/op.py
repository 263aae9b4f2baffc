"""`ck.ops.gemm`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from cktile._kernels.gemm import kernel as gemm_kernel
from cktile._launch.backends import BackendLike
from cktile._launch.kernel import shipped_kernel
from cktile._ops.gemm.host import accumulator_of, block_scales, plan_gemm, product_shape
from cktile._ops.op import Op, Prepared
from cktile._ops.outputs import output
from cktile_common.hardware.dtypes import DTypeLike, as_dtype
from cktile_common.runtime.arguments import ArrayLike, as_array

_KERNEL = shipped_kernel(gemm_kernel.gemm, block_size=lambda plan: plan.block_size)
_SCALED_KERNEL = shipped_kernel(gemm_kernel.scaled_gemm, block_size=lambda plan: plan.block_size)
Tiling = Sequence[int] | None


@Op
def gemm(
    a: ArrayLike,
    b: ArrayLike,
    *,
    scale_a: ArrayLike | None = None,
    scale_b: ArrayLike | None = None,
    out_dtype: DTypeLike | None = None,
    block_tile: Tiling = None,
    warp_tile: Tiling = None,
    out: ArrayLike | None = None,
    on: BackendLike = None,
) -> Prepared[Any]:
    """`a @ b` on the matrix cores, in `out` or a new array. The inputs may have any strides.

    `out_dtype` defaults to the inputs' type if that has 16 bits or more, else to the accumulator's.
    Each element starts from zero and takes its `warp_tile`s in rising k.
    On gfx950, floats of 8, 6 or 4 bits may have scales, (M, K/32) and (K/32, N), of e8m0 or uint8.
    The result of a bound call is `run.outputs["c"]`.
    """
    a, b = as_array(a, "a"), as_array(b, "b")
    shape, dtype = product_shape(a, b), as_dtype(a.dtype)
    accumulator = accumulator_of(dtype, as_dtype(b.dtype))
    scales = block_scales(a, b, scale_a, scale_b)
    inputs = dict(zip(("a", "b", "scale_a", "scale_b"), (a, b, *scales), strict=False))
    default = dtype if dtype.bits >= 16 else accumulator
    c, result = output(out, shape, out_dtype, default, on, **inputs)
    plan = plan_gemm(a, b, c, block_tile, warp_tile, bool(scales))
    rows, columns = (-(-n // side) for n, side in zip(shape, plan.block_tile, strict=False))
    kernel = _SCALED_KERNEL if scales else _KERNEL
    return Prepared(kernel.bind(a, b, c, *scales, grid=rows * columns, plan=plan), result)
