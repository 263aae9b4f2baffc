"""`ck.ops.naive_attention`."""

from __future__ import annotations

from typing import Any

from numpy.typing import NDArray

from cktile._backends import as_backend
from cktile._kernel import Call, shipped_kernel
from cktile_common.dtypes import as_dtype
from cktile_common.kernels.naive_attention import host, kernel
from cktile_common.kernels.naive_attention.addressers import DENSE_LAYOUTS, PAGED_LAYOUTS
from cktile_common.kernels.operands import new_output, require_ratio, scale_log2e
from cktile_common.launch import Backend
from cktile_common.targets import Target

_KERNEL = shipped_kernel(kernel.naive_attention, kernel.BLOCK_SIZE)


class _NaiveAttention:
    """CK's reference attention, softmax(scale * q k^T) v, as a new array. It has no mask.

    Layouts are "bshd", "bhsd" and "bs3hd", and for a paged k and v "phsd", "phdsx" and "phds",
    which need `page_table` and `context_len`. An int8 or fp8 cache takes `quant`, "per_token" or
    "per_head", with `k_scale` and `v_scale`. The output has q's type and layout by default.
    """

    def __call__(
        self,
        q: Any,
        k: Any,
        v: Any,
        *,
        scale: float | None = None,
        q_layout: str = "bshd",
        k_layout: str = "bshd",
        v_layout: str = "bshd",
        o_layout: str | None = None,
        page_table: Any = None,
        context_len: Any = None,
        quant: str | None = None,
        k_scale: Any = None,
        v_scale: Any = None,
        k_scale_layout: str = "scale_hs",
        v_scale_layout: str = "scale_hs",
        acc_dtype: Any = None,
        out_dtype: Any = None,
        on: Backend | str | None = None,
    ) -> NDArray[Any]:
        backend = as_backend(on)
        call, o = _prepare(
            *((q, q_layout), (k, k_layout), (v, v_layout), o_layout, scale),
            *(page_table, context_len, quant, (k_scale, k_scale_layout), (v_scale, v_scale_layout)),
            *(acc_dtype, out_dtype, backend.target),
        )
        call.run(backend)
        return o

    def bind(
        self,
        q: Any,
        k: Any,
        v: Any,
        *,
        scale: float | None = None,
        q_layout: str = "bshd",
        k_layout: str = "bshd",
        v_layout: str = "bshd",
        o_layout: str | None = None,
        page_table: Any = None,
        context_len: Any = None,
        quant: str | None = None,
        k_scale: Any = None,
        v_scale: Any = None,
        k_scale_layout: str = "scale_hs",
        v_scale_layout: str = "scale_hs",
        acc_dtype: Any = None,
        out_dtype: Any = None,
    ) -> Call:
        """The call, not yet run. Its result is `run.outputs["o"]`."""
        return _prepare(
            *((q, q_layout), (k, k_layout), (v, v_layout), o_layout, scale),
            *(page_table, context_len, quant, (k_scale, k_scale_layout), (v_scale, v_scale_layout)),
            *(acc_dtype, out_dtype, None),
        )[0]

    get_grid_size = staticmethod(kernel.get_grid_size)
    scale_max = staticmethod(kernel.scale_max)

    @staticmethod
    def get_block_size() -> int:
        return kernel.BLOCK_SIZE

    def __repr__(self) -> str:
        return "<ck.ops.naive_attention>"


LaidOut = tuple[Any, str]


def _prepare(
    given_q: LaidOut,
    given_k: LaidOut,
    given_v: LaidOut,
    o_layout: str | None,
    scale: Any,
    page_table: Any,
    context_len: Any,
    quant: Any,
    k_scale: LaidOut,
    v_scale: LaidOut,
    acc_dtype: Any,
    out_dtype: Any,
    target: Target | None,
) -> tuple[Call, NDArray[Any]]:
    q = host.read_operand(given_q[0], "q", given_q[1], DENSE_LAYOUTS)
    k = host.read_operand(given_k[0], "k", given_k[1], DENSE_LAYOUTS + PAGED_LAYOUTS)
    v = host.read_operand(given_v[0], "v", given_v[1], DENSE_LAYOUTS + PAGED_LAYOUTS)
    host.check_agreement(q, k, v)
    quant = host.check_types(q, k, v, quant)
    batch_kv = q.entries if k.is_paged else k.entries
    require_ratio(q.entries, batch_kv, "batch entries")
    require_ratio(q.heads, k.heads, "heads")
    page_table, context_len = host.read_contexts(page_table, context_len, q.entries, k)
    longest = int(context_len.max(initial=0))
    scales = (
        host.read_scales(k_scale[0], "k_scale", k_scale[1], quant, k, longest),
        host.read_scales(v_scale[0], "v_scale", v_scale[1], quant, v, longest),
    )

    o_layout = host.one_of(q.layout if o_layout is None else o_layout, DENSE_LAYOUTS, "o_layout")
    o_layout = o_layout.replace("3", "")
    lengths = dict(b=q.entries, s=q.tokens, h=q.heads, d=v.hdim)
    out_dtype = as_dtype(q.dtype if out_dtype is None else out_dtype, target)
    o = new_output([lengths[letter] for letter in o_layout], out_dtype)

    plan = kernel.NaivePlan(
        *(q.layout, k.layout, v.layout, o_layout, k.x, v.x, quant),
        acc_dtype=host.choose_accumulator(acc_dtype, k.dtype),
        q_passes=-(-q.hdim // kernel.BLOCK_SIZE) if quant else 0,
    )
    call = _KERNEL.bind(
        *(q.array, k.array, v.array, o, page_table, context_len, *scales),
        *(scale_log2e(scale, q.hdim), q.entries // max(batch_kv, 1), q.heads // max(k.heads, 1)),
        grid=kernel.get_grid_size(q.entries, q.heads, q.tokens, v.hdim),
        plan=plan,
    )
    return call, o


naive_attention = _NaiveAttention()
