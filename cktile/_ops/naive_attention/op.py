"""`ck.ops.naive_attention`."""

from __future__ import annotations

from typing import Any

from cktile._kernels import grids
from cktile._kernels.naive_attention import kernel
from cktile._kernels.naive_attention.addressers import DENSE_LAYOUTS, PAGED_LAYOUTS
from cktile._launch.backends import BackendLike
from cktile._launch.kernel import shipped_kernel
from cktile._ops.naive_attention import host
from cktile._ops.op import Op, P, Prepared, R
from cktile._ops.operands import IntegersLike, require_float_output, require_ratio, scale_log2e
from cktile._ops.outputs import output
from cktile_common.hardware.dtypes import DTypeLike, as_dtype
from cktile_common.runtime.arguments import ArrayLike

_KERNEL = shipped_kernel(kernel.naive_attention, kernel.BLOCK_SIZE)


class _OpWithLaunchFacts(Op[P, R]):
    """CK's reference kernel also answers these questions."""

    get_grid_size = staticmethod(kernel.get_grid_size)
    scale_max = staticmethod(host.scale_max)

    @staticmethod
    def get_block_size() -> int:
        return kernel.BLOCK_SIZE


@_OpWithLaunchFacts
def naive_attention(
    q: ArrayLike,
    k: ArrayLike,
    v: ArrayLike,
    *,
    scale: float | None = None,
    q_layout: str = "bshd",
    k_layout: str = "bshd",
    v_layout: str = "bshd",
    o_layout: str | None = None,
    page_table: IntegersLike | None = None,
    context_len: IntegersLike | None = None,
    quant: str | None = None,
    k_scale: ArrayLike | None = None,
    v_scale: ArrayLike | None = None,
    k_scale_layout: str = "scale_hs",
    v_scale_layout: str = "scale_hs",
    acc_dtype: DTypeLike | None = None,
    out_dtype: DTypeLike | None = None,
    out: ArrayLike | None = None,
    on: BackendLike = None,
) -> Prepared[Any]:
    """CK's reference attention, softmax(scale * q k^T) v, in `out` or a new array. No mask.

    Layouts are "bshd", "bhsd" and "bs3hd", and for a paged k and v "phsd", "phdsx" and "phds",
    which need `page_table` and `context_len`. An int8 or fp8 cache takes `quant`, "per_token" or
    "per_head", with `k_scale` and `v_scale`. The output has q's type and layout by default.
    The result of a bound call is `run.outputs["o"]`.
    """
    queries = host.read_operand(q, "q", q_layout, DENSE_LAYOUTS)
    keys = host.read_operand(k, "k", k_layout, DENSE_LAYOUTS + PAGED_LAYOUTS)
    values = host.read_operand(v, "v", v_layout, DENSE_LAYOUTS + PAGED_LAYOUTS)
    host.check_agreement(queries, keys, values)
    quant = host.check_types(queries, keys, values, quant)
    batch_kv = queries.entries if keys.is_paged else keys.entries
    require_ratio(queries.entries, batch_kv, "batch entries")
    require_ratio(queries.heads, keys.heads, "heads")
    pages, contexts = host.read_contexts(page_table, context_len, queries.entries, keys)
    longest = int(contexts.max(initial=0))
    scales = (
        host.read_scales(k_scale, "k_scale", k_scale_layout, quant, keys, longest),
        host.read_scales(v_scale, "v_scale", v_scale_layout, quant, values, longest),
    )

    o_layout = host.one_of(
        queries.layout if o_layout is None else o_layout, DENSE_LAYOUTS, "o_layout"
    )
    o_layout = o_layout.replace("3", "")
    lengths = dict(b=queries.entries, s=queries.tokens, h=queries.heads, d=values.hdim)
    inputs = dict(
        q=queries.array, k=keys.array, v=values.array, k_scale=scales[0], v_scale=scales[1]
    )
    shape = tuple(lengths[letter] for letter in o_layout)
    o, result = output(out, shape, out_dtype, as_dtype(queries.dtype), on, **inputs)
    require_float_output(o)

    grid = kernel.get_grid_size(queries.entries, queries.heads, queries.tokens, values.hdim)
    plan = kernel.NaivePlan(
        queries.layout,
        keys.layout,
        values.layout,
        o_layout,
        keys.x,
        values.x,
        quant,
        acc_dtype=host.choose_accumulator(acc_dtype, keys.dtype),
        q_passes=-(-queries.hdim // kernel.BLOCK_SIZE) if quant else 0,
        folded_grid=grids.too_long(grid),
    )
    call = _KERNEL.bind(
        queries.array,
        keys.array,
        values.array,
        o,
        pages,
        contexts,
        *scales,
        scale_log2e(scale, queries.hdim),
        queries.entries // max(batch_kv, 1),
        queries.heads // max(keys.heads, 1),
        grid=grids.launched(grid),
        plan=plan,
    )
    return Prepared(call, result)
