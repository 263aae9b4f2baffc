"""A port of CK's `naive_attention_fwd_kernel`: no matrix cores, no masks, any cache layout.

A block serves one query and takes its keys 256 at a time. While they are scored, a thread owns one
key; while V is summed, it owns one column of the output.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import cktile as ck
from cktile._kernels.grids import Position
from cktile._kernels.naive_attention.addressers import (
    PAGED_LAYOUTS,
    Addresser,
    KvScaleAddresser,
    PageAddresser,
    by_letter,
)

BLOCK_SIZE = 256
Quantisation = Literal["per_token", "per_head"]


@dataclass(frozen=True)
class NaivePlan:
    """Everything about a launch that is fixed at compile time, bar the tensors' types."""

    q_layout: str
    k_layout: str
    v_layout: str
    o_layout: str
    k_x: int | None
    """The length of PHDSX's last dimension."""
    v_x: int | None
    quant: Quantisation | None
    acc_dtype: ck.DType
    q_passes: int
    """How many dims of Q each thread quantises."""
    folded_grid: tuple[int, int, int] | None = None
    """The grid, if it is too long to launch as it is."""


def scale_max(dtype: ck.DType) -> float:
    """What the largest magnitude is scaled to: 127 for int8, and 240 for either kind of fp8."""
    return 127.0 if dtype is ck.int8 else 240.0


def get_grid_size(batch_q: int, nhead_q: int, seqlen_q: int, hdim_v: int) -> tuple[int, int, int]:
    """(groups of 256 output columns, queries, batch entries times heads)."""
    return -(-hdim_v // BLOCK_SIZE), seqlen_q, batch_q * nhead_q


def naive_attention(
    q: ck.Tensor,
    k: ck.Tensor,
    v: ck.Tensor,
    o: ck.Tensor,
    page_table: ck.Tensor,
    context_len: ck.Tensor,
    k_scale: ck.Tensor,
    v_scale: ck.Tensor,
    scale_log2e: ck.fp32,  # type: ignore[valid-type]
    batch_ratio_kv: int,
    nhead_ratio_kv: int,
    *,
    plan: NaivePlan,
) -> None:
    block = Position(plan.folded_grid)
    if block.is_surplus:
        return
    thread, acc = ck.get_thread_id(), plan.acc_dtype
    q_lengths = by_letter(plan.q_layout, q.lengths)
    heads, hdim = ck.int32(q_lengths["h"]), ck.int32(q_lengths["d"])
    batch, head = block.along(2) // heads, block.along(2) % heads
    kv_batch, kv_head = batch // batch_ratio_kv, head // nhead_ratio_kv
    column = block.along(0) * BLOCK_SIZE + thread
    has_column = column < by_letter(plan.o_layout, o.lengths)["d"]

    pages = page_table[batch] if plan.k_layout in PAGED_LAYOUTS else None
    keys, values = (
        Addresser(t, layout, kv_batch, kv_head, part)
        if pages is None
        else PageAddresser(t, layout, pages, kv_head, x)
        for t, layout, x, part in ((k, plan.k_layout, plan.k_x, 1), (v, plan.v_layout, plan.v_x, 2))
    )
    k_scales, v_scales = (KvScaleAddresser(t, kv_head, kv_batch, pages) for t in (k_scale, v_scale))
    length = ck.readfirstlane(context_len[batch])

    # As in CK, the reductions and P take turns in one piece of LDS.
    smem = ck.shared(ck.fp32, BLOCK_SIZE * max(v.dtype.bits // 32, 1), name="smem")
    p_smem, p_vector = smem.view(v.dtype), ck.get_target().max_access_bytes // v.dtype.itemsize

    query = Addresser(q, plan.q_layout, batch, head).row(block.along(1))
    if plan.quant:
        folded = k_scales if plan.quant == "per_head" else None
        query, q_scale = quantise_query(query, hdim, folded, k.dtype, plan.q_passes, smem)

    m, total, result = -ck.inf, 0.0, 0.0
    for first in range(0, length, BLOCK_SIZE):
        key = first + thread
        s, v_token_scale = -ck.inf, 0.0
        if key < length:
            row, dot = keys.row(key), acc(0)
            for dim in range(hdim):
                dot += acc(query[dim]) * acc(row[dim])
            s = ck.fp32(dot) * scale_log2e
            if plan.quant:
                s *= q_scale
            if plan.quant == "per_token":
                s *= k_scales.load(key)
                v_token_scale = v_scales.load(key)

        m_new = ck.max(m, block_reduce(s, ck.max, smem))
        p, shrink = ck.exp2(s - m_new), ck.exp2(m - m_new)
        total = shrink * total + block_reduce(p, ck.add, smem)
        m = m_new

        if plan.quant == "per_token":
            p *= v_token_scale
        if plan.quant:
            p_scale = quantisation_scale(abs(p), v.dtype, smem)
            p /= p_scale
        ck.s_barrier()  # Every wave has read the last reduction.
        p_smem[thread] = p
        ck.block_sync_lds()

        part = acc(0)
        if has_column:
            for start in range(0, ck.min(length - first, BLOCK_SIZE), p_vector):
                weights = acc(p_smem.load(start, p_vector))
                for i in ck.static_range(p_vector):
                    # The cache past the context may hold NaN, which a weight of 0 would keep.
                    if first + start + i < length:
                        part += weights[i] * acc(values.row(first + start + i)[column])
        result = result * shrink + (ck.fp32(part) * p_scale if plan.quant else ck.fp32(part))

    if has_column:
        if plan.quant == "per_head":
            result *= v_scales.load(column)
        out = Addresser(o, plan.o_layout, batch, head).row(block.along(1))
        out[column] = result * (1 / total) if length > 0 else 0.0


def block_reduce(x: Any, reduce_f: Callable[[Any, Any], Any], smem: ck.Pointer) -> Any:
    return ck.cross_wave_reduce(ck.wave_reduce(x, reduce_f), reduce_f, smem)


def quantisation_scale(magnitude: Any, dtype: ck.DType, smem: ck.Pointer) -> Any:
    """What to divide by, so that the block's largest magnitude fills `dtype`. It is never 0."""
    scale = block_reduce(magnitude, ck.max, smem) / scale_max(dtype)
    return ck.where(scale == 0, 1.0, scale)


@ck.device
def quantise_query(
    query: ck.Tensor,
    hdim: Any,
    folded: KvScaleAddresser | None,
    dtype: ck.DType,
    passes: int,
    smem: ck.Pointer,
) -> tuple[ck.Pointer, Any]:
    """The query in LDS, in the cache's type, and its scale. `folded` multiplies its dims first."""
    dims = [i * BLOCK_SIZE + ck.get_thread_id() for i in range(passes)]
    own = ck.var(0.0, ck.ext_vector(ck.fp32, passes))
    for i, dim in enumerate(dims):
        if dim < hdim:
            own[i] = ck.fp32(query[dim]) * folded.load(dim) if folded else ck.fp32(query[dim])
    scale = quantisation_scale(ck.max(0.0, *abs(own.get())), dtype, smem)
    quantised = ck.shared(dtype, passes * BLOCK_SIZE, name="q_smem")
    for i, dim in enumerate(dims):
        quantised[dim] = own[i] / scale
    ck.block_sync_lds()
    return quantised, scale
