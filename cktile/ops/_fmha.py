"""`ck.ops.fmha_fwd`."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cktile._backends import as_backend
from cktile._kernel import Call, Kernel, shipped_kernel
from cktile_common.arguments import as_array
from cktile_common.dtypes import as_dtype, fp32
from cktile_common.errors import InputError
from cktile_common.kernels.fmha import host, kernel
from cktile_common.kernels.fmha.policy import FmhaPlan
from cktile_common.kernels.fmha.shape import TileFmhaShape
from cktile_common.kernels.operands import finite_number, new_output, permuted, scale_log2e
from cktile_common.lang.trace import MathMode
from cktile_common.launch import Backend
from cktile_common.targets import Target

_ABSENT = np.empty(0, np.int32)
"""Stands for a tensor that the plan tells the kernel not to touch."""


@functools.cache
def _kernel(math: MathMode) -> Kernel:
    return shipped_kernel(kernel.fmha_fwd, lambda plan: plan.block_size, math)


class _FmhaFwd:
    """Flash attention on the matrix cores: softmax(scale * q k^T + bias) v, as a new array.

    The tensors are [batch, head, token, dim], with any strides; k and v may have fewer heads.
    `window` is how many keys a query sees left and right of the diagonal, so causal is (-1, 0).
    With `cu_seqlens_*`, sequences lie end to end in a batch of 1, or padded in one entry each.
    With `return_lse` the result is (o, lse), where lse is each row's log of its sum of exp.
    """

    def __call__(
        self,
        q: Any,
        k: Any,
        v: Any,
        *,
        scale: float | None = None,
        window: Sequence[int] = (-1, -1),
        top_left: bool = False,
        bias: Any = None,
        pipeline: str | None = None,
        shape: TileFmhaShape | None = None,
        cu_seqlens_q: Any = None,
        cu_seqlens_k: Any = None,
        scale_p: float = 1.0,
        scale_o: float = 1.0,
        out_dtype: Any = None,
        return_lse: bool = False,
        math: MathMode = "portable",
        on: Backend | str | None = None,
    ) -> Any:
        backend = as_backend(on)
        call, o, lse = _prepare(
            *(q, k, v, scale, window, top_left, bias, pipeline, shape, cu_seqlens_q, cu_seqlens_k),
            *(scale_p, scale_o, out_dtype, return_lse, math, backend.target),
        )
        call.run(backend)
        return (o, lse) if return_lse else o

    def bind(
        self,
        q: Any,
        k: Any,
        v: Any,
        *,
        scale: float | None = None,
        window: Sequence[int] = (-1, -1),
        top_left: bool = False,
        bias: Any = None,
        pipeline: str | None = None,
        shape: TileFmhaShape | None = None,
        cu_seqlens_q: Any = None,
        cu_seqlens_k: Any = None,
        scale_p: float = 1.0,
        scale_o: float = 1.0,
        out_dtype: Any = None,
        return_lse: bool = False,
        math: MathMode = "portable",
    ) -> Call:
        """The call, not yet run. Its results are `run.outputs["o"]` and `run.outputs["lse"]`."""
        return _prepare(
            *(q, k, v, scale, window, top_left, bias, pipeline, shape, cu_seqlens_q, cu_seqlens_k),
            *(scale_p, scale_o, out_dtype, return_lse, math, None),
        )[0]

    def __repr__(self) -> str:
        return "<ck.ops.fmha_fwd>"


def _prepare(
    q: Any,
    k: Any,
    v: Any,
    scale: Any,
    window: Any,
    top_left: bool,
    bias: Any,
    pipeline: Any,
    shape: Any,
    cu_q: Any,
    cu_k: Any,
    scale_p: Any,
    scale_o: Any,
    out_dtype: Any,
    return_lse: bool,
    math: MathMode,
    target: Target | None,
) -> tuple[Call, NDArray[Any], NDArray[Any]]:
    q, k, v = as_array(q, "q"), as_array(k, "k"), as_array(v, "v")
    cu_q = host.cumulative_lengths(cu_q, "cu_seqlens_q")
    cu_k = host.cumulative_lengths(cu_k, "cu_seqlens_k")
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

    o = new_output(
        (*rows_as_given, hdim_v), as_dtype(dtype if out_dtype is None else out_dtype, target)
    )
    lse = new_output((*q.shape[:3],) if return_lse else (0, 0, 0), fp32)
    o_view = o if o.ndim == 4 else permuted(o, axes)

    key_rows, granule = keys.longest, keys.granule
    v_dims = (1, 0) if shape.is_v_layout_row_major else (0, 1)
    bias_access, bias_is_packed = None, (False, False)
    if bias is not None:
        bias, bias_is_packed = host.broadcast_bias(bias, heads, queries, keys)
        bias_access = host.widest_access("bias", bias, kM0, (1, granule), kN0)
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
    )
    tiles = -(-queries.most_room // kM0) * -(-hdim_v // kN1)
    call = _kernel(math).bind(
        *(q, k, v, o_view, lse),
        *(_ABSENT if optional is None else optional for optional in (bias, cu_q, cu_k)),
        *(c, scale_p, scale_o, left, right),
        grid=(heads, tiles, queries.count),
        plan=plan,
    )
    return call, o, lse if o.ndim == 4 or not return_lse else lse[0]


fmha_fwd = _FmhaFwd()
