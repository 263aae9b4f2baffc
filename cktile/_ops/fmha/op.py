"""`ck.ops.fmha_fwd`."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from cktile._kernels import grids
from cktile._kernels.fmha import kernel
from cktile._kernels.fmha.policy import FmhaPlan
from cktile._launch.backends import BackendLike
from cktile._launch.kernel import Kernel, shipped_kernel
from cktile._ops.fmha import host
from cktile._ops.fmha.shape import TileFmhaShape
from cktile._ops.op import Op, Prepared
from cktile._ops.operands import (
    IntegersLike,
    finite_number,
    permuted,
    require_float_output,
    scale_log2e,
)
from cktile._ops.outputs import output
from cktile_common.base.errors import InputError
from cktile_common.hardware.dtypes import DTypeLike, fp32
from cktile_common.lang.trace import MathMode
from cktile_common.runtime.arguments import ArrayLike, as_array

_ABSENT = np.empty(0, np.int32)
"""Stands for a tensor that the plan tells the kernel not to touch."""


@functools.cache
def _kernel(math: MathMode) -> Kernel:
    return shipped_kernel(kernel.fmha_fwd, lambda plan: plan.block_size, math)


@Op
def fmha_fwd(
    q: ArrayLike,
    k: ArrayLike,
    v: ArrayLike,
    *,
    scale: float | None = None,
    window: Sequence[int] = (-1, -1),
    top_left: bool = False,
    bias: ArrayLike | None = None,
    pipeline: str | None = None,
    shape: TileFmhaShape | None = None,
    cu_seqlens_q: IntegersLike | None = None,
    cu_seqlens_k: IntegersLike | None = None,
    scale_p: float = 1.0,
    scale_o: float = 1.0,
    out_dtype: DTypeLike | None = None,
    return_lse: bool = False,
    math: MathMode = "portable",
    out: ArrayLike | tuple[ArrayLike, ArrayLike] | None = None,
    on: BackendLike = None,
) -> Prepared[Any]:
    """Flash attention on the matrix cores: softmax(scale * q k^T + bias) v.

    The tensors are [batch, head, token, dim], with any strides; k and v may have fewer heads.
    `window` is how many keys a query sees left and right of the diagonal, so causal is (-1, 0).
    With `cu_seqlens_*`, sequences lie end to end in a batch of 1, or padded in one entry each.
    With `return_lse` the result is (o, lse), where lse is each row's log of its sum of exp.
    Results go into new arrays, or into `out`, which may then be a pair.
    The results of a bound call are `run.outputs["o"]` and `run.outputs["lse"]`.
    """
    q, k, v = as_array(q, "q"), as_array(k, "k"), as_array(v, "v")
    cu_q = host.cumulative_lengths(cu_seqlens_q, "cu_seqlens_q")
    cu_k = host.cumulative_lengths(cu_seqlens_k, "cu_seqlens_k")
    axes, rows_as_given = host.batch_axes(q, k, v, cu_q, cu_k), q.shape[:-1]
    if q.ndim == 3:
        q, k, v = (permuted(x, axes) for x in (q, k, v))
    column_major = isinstance(shape, TileFmhaShape) and not shape.is_v_layout_row_major
    if column_major and v.shape[2] != k.shape[2] == v.shape[3]:
        v = permuted(v, (0, 1, 3, 2))  # It can only be meant as [batch, head, dim, token].
    dtype = host.check_operands(q, k, v)
    queries, keys = host.find_sequences(q, cu_q, "q"), host.find_sequences(k, cu_k, "k")
    if queries.count != keys.count:
        raise InputError(
            f"q has a batch of {queries.count} sequences, and k and v one of {keys.count}. Packed "
            "tensors each need their cumulative lengths"
        )
    heads, hdim_q, hdim_v = q.shape[1], q.shape[3], v.shape[3]
    shape = host.choose_shape(shape, dtype, q, v)
    kM0, kN0, _, kN1, _, width = shape.block_tile
    left, right = host.window_sizes(window, queries, keys)
    c = scale_log2e(scale, hdim_q)
    scale_p, scale_o = finite_number(scale_p, "scale_p"), finite_number(scale_o, "scale_o")

    key_rows, granule = keys.longest, keys.granule
    v_dims = (1, 0) if shape.is_v_layout_row_major else (0, 1)
    bias_access, bias_is_packed = None, (False, False)
    if bias is not None:
        bias, bias_is_packed = host.broadcast_bias(bias, heads, queries, keys)
        bias_access = host.widest_access("bias", bias, kM0, (1, granule), kN0)

    if isinstance(out, tuple) and not (return_lse and len(out) == 2):
        raise InputError("out is one array, or with return_lse it may be the pair (o, lse)")
    o_out, lse_out = out if isinstance(out, tuple) else (out, None)
    inputs = dict(q=q, k=k, v=v, bias=bias)
    o, o_result = output(o_out, (*rows_as_given, hdim_v), out_dtype, dtype, on, **inputs)
    require_float_output(o)
    lse_shape = q.shape[4 - o.ndim : 3] if return_lse else (0, 0, 0)
    lse, lse_result = output(lse_out, lse_shape, fp32, fp32, on, o=o, **inputs)
    o_view = o if o.ndim == 4 else permuted(o, axes)

    grid = heads, -(-queries.most_room // kM0) * -(-hdim_v // kN1), queries.count
    plan = FmhaPlan(
        shape,
        host.choose_pipeline(pipeline, dtype, shape, bias is not None),
        q=host.widest_access("q", q, kM0, (1, hdim_q), width),
        k=host.widest_access("k", k, key_rows, (granule, hdim_q), width, (1, 0)),
        v=host.widest_access("v", v, key_rows, (granule, hdim_v), kN1, v_dims),
        o=host.widest_access("o", o_view, kM0, (1, hdim_v), kN1),
        bias=bias_access,
        ragged_q=cu_q is not None,
        ragged_k=cu_k is not None,
        bias_is_packed=bias_is_packed,
        is_masking=(left, right) != (-1, -1),
        is_local=left != -1,
        top_left=bool(top_left),
        scales_first=bias is not None or bool(c < np.finfo(np.float32).tiny),
        scales_p=scale_p != 1,
        stores_lse=bool(return_lse),
        folded_grid=grids.too_long(grid),
    )
    call = _kernel(math).bind(
        q,
        k,
        v,
        o_view,
        lse if lse.ndim == 3 else permuted(lse, (None, 0, 1)),
        _ABSENT if bias is None else bias,
        _ABSENT if cu_q is None else cu_q,
        _ABSENT if cu_k is None else cu_k,
        c,
        scale_p,
        scale_o,
        left,
        right,
        grid=grids.launched(grid),
        plan=plan,
    )
    return Prepared(call, (o_result, lse_result) if return_lse else o_result)
