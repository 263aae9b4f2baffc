"""Checking naive attention's layouts, pages and scales, on the host."""

from __future__ import annotations

import numbers
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray

from cktile._kernels.naive_attention import kernel
from cktile._kernels.naive_attention.addressers import PAGED_LAYOUTS, by_letter
from cktile._kernels.naive_attention.kernel import Quantisation
from cktile._ops.operands import MAX_TOKENS, broadcast, host_integers, permuted
from cktile_common.base.errors import InputError
from cktile_common.hardware.dtypes import (
    DType,
    DTypeLike,
    as_dtype,
    fp32 as default_accumulator,
    int8,
    int32,
)
from cktile_common.runtime.arguments import Array, as_array

SCALE_LAYOUTS = ("scale_hs", "scale_sh")
MAX_QUANTISED_HDIM = 4096


@dataclass(frozen=True)
class Operand:
    """Q, K or V, with its lengths by meaning."""

    array: Array
    layout: str
    entries: int
    """Batch entries, or pages."""
    heads: int
    tokens: int
    """In an entry."""
    hdim: int
    x: int | None

    @property
    def dtype(self) -> DType:
        return as_dtype(self.array.dtype)

    @property
    def is_paged(self) -> bool:
        return self.layout in PAGED_LAYOUTS

    def __str__(self) -> str:
        return f"{self.array.shape} as {self.layout.upper()}"


def one_of(given: Any, names: Sequence[str], what: str) -> str:
    if not isinstance(given, str) or given.lower() not in names:
        raise InputError(f"{what} is one of {', '.join(names)}, not {given!r}")
    return given.lower()


def read_operand(given: Any, name: str, layout: Any, layouts: Sequence[str]) -> Operand:
    array, layout = as_array(given, name), one_of(layout, layouts, f"{name}_layout")
    if layout == "bs3hd" and array.ndim == 4:  # Its third of the whole, already cut out.
        layout = "bshd"
    if array.ndim != len(layout) or by_letter(layout, array.shape).get("3", 3) != 3:
        raise InputError(f"{name} has the shape {array.shape}, which is not {layout.upper()}")
    n = by_letter(layout, array.shape)
    hdim = n["d"] * n.get("x", 1)
    if not 1 <= hdim <= MAX_TOKENS or n["s"] > MAX_TOKENS:
        raise InputError(
            f"{name} is {array.shape} as {layout.upper()}; its head dim must be at least 1, and "
            f"neither that nor its tokens may pass {MAX_TOKENS}"
        )
    return Operand(array, layout, array.shape[0], n["h"], n["s"], hdim, n.get("x"))


def check_agreement(q: Operand, k: Operand, v: Operand) -> None:
    if k.is_paged != v.is_paged:
        raise InputError(f"k and v are both paged or both dense, not {k.layout} and {v.layout}")
    if q.hdim != k.hdim:
        raise InputError(f"q {q} and k {k} must have one head dim, not {q.hdim} and {k.hdim}")
    if (k.entries, k.heads, k.tokens) != (v.entries, v.heads, v.tokens):
        raise InputError(f"k {k} and v {v} must agree in all but their head dim")


def check_types(q: Operand, k: Operand, v: Operand, quant: Any) -> Quantisation | None:
    if not q.dtype.is_float:
        raise InputError(f"q must hold floats, not {q.dtype}")
    if k.dtype is not v.dtype:
        raise InputError(f"k and v must have one type, not {k.dtype} and {v.dtype}")
    if quant is None:
        if not k.dtype.is_float:
            raise InputError(
                f"k and v hold {k.dtype}. Pass floats, or int8 with quant, k_scale and v_scale"
            )
        return None
    scale_max(k.dtype)  # It refuses the types that a cache cannot have.
    if q.hdim > MAX_QUANTISED_HDIM:
        raise InputError(f"a quantised head dim is at most {MAX_QUANTISED_HDIM}, not {q.hdim}")
    return one_of(quant, get_args(Quantisation), "quant")  # type: ignore[return-value]


def choose_accumulator(given: Any, cache: DType) -> DType:
    if given is None:
        return int32 if cache is int8 else default_accumulator
    dtype = as_dtype(given)
    if not ((dtype.is_float and dtype.bits >= 16) or (dtype is int32 and cache is int8)):
        raise InputError(
            f"products of {cache} cannot be summed in {dtype}. acc_dtype is a float of 16 bits or "
            "more, or int32 for an int8 cache"
        )
    return dtype


def read_contexts(
    page_table: Any, context_len: Any, batch: int, k: Operand
) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    """Private copies of the page table and the lengths, with every page in use checked."""
    if k.is_paged and (page_table is None or context_len is None):
        raise InputError(f"the paged layout {k.layout} needs both page_table and context_len")
    if page_table is not None and not k.is_paged:
        raise InputError(
            f"page_table goes with the layouts {', '.join(PAGED_LAYOUTS)}, not k_layout={k.layout}"
        )
    table = np.zeros((batch, 1), np.int64)
    if k.is_paged:
        table = host_integers(page_table, "page_table", 2)
    lengths = np.full(batch, k.tokens)
    if context_len is not None:
        lengths = host_integers(context_len, "context_len", 1)
    for name, array in (("page_table", table), ("context_len", lengths)):
        if len(array) != batch:
            raise InputError(f"{name} has the shape {array.shape}, but q has a batch of {batch}")

    most = min(table.shape[1] * k.tokens, MAX_TOKENS)
    for entry in np.flatnonzero((lengths < 0) | (lengths > most))[:1]:
        room = f"{table.shape[1]} pages of {k.tokens} tokens" if k.is_paged else f"k {k}"
        raise InputError(
            f"context_len[{entry}] is {lengths[entry]}, but must be from 0 to {most}, for {room}"
        )
    if k.is_paged:
        in_use = np.arange(table.shape[1]) * k.tokens < lengths[:, None]
        pages = min(k.entries, 2**31)
        for entry, page in np.argwhere(in_use & ((table < 0) | (table >= pages)))[:1]:
            raise InputError(
                f"page_table[{entry}, {page}] is {table[entry, page]}, but the cache has the pages "
                f"0 to {pages - 1}, and context_len[{entry}] = {lengths[entry]} reaches that page"
            )
    return table.astype(np.int32), lengths.astype(np.int32)


def read_scales(
    given: Any, name: str, layout: Any, quant: Quantisation | None, cache: Operand, longest: int
) -> Array:
    """A view of the scales as [head, token or dim], or as [page or batch, head, slot]."""
    head_first = one_of(layout, SCALE_LAYOUTS, f"{name}_layout") == "scale_hs"
    if (quant is None) != (given is None):
        raise InputError(f'{name} and quant="per_token" or "per_head" go together; give both')
    if quant is None:
        return np.empty((0, 0), np.float32)
    if isinstance(given, numbers.Real | list | tuple):
        given = np.asarray(given, np.float32)
    scales = as_array(given, name)
    if not as_dtype(scales.dtype).is_float:
        raise InputError(f"{name} must hold floats, not {scales.dtype}")

    if quant == "per_head":
        wanted = cache.heads, cache.hdim
        forms: dict[int, Any] = {0: (None, None), 1: (0, None), 2: (0, 1) if head_first else (1, 0)}
        if scales.ndim in forms:
            view = broadcast(permuted(scales, forms[scales.ndim]), wanted)
            if view.shape == wanted:
                return view
        raise InputError(
            f"per head, {name} is {wanted} as scale_hs, its transpose as scale_sh, or one number "
            f"for each head; it cannot be {scales.shape} as {layout}"
        )

    slots = cache.entries, cache.heads, cache.tokens
    if scales.ndim == 2:
        view = permuted(scales, (0, 1) if head_first else (1, 0))
        if view.shape[0] == cache.heads and view.shape[1] >= longest:
            return view
    elif scales.ndim == 3 or scales.shape[3:] == (1,):
        # The shape tells heads from slots, unless there are as many of each.
        for axes in ((0, 1, 2), (0, 2, 1))[:: 1 if head_first else -1]:
            if (view := permuted(scales, axes)).shape == slots:
                return view
    raise InputError(
        f"per token, {name} is ({cache.heads}, at least {longest}) as scale_hs, its transpose as "
        f"scale_sh, or {slots} with a scale for each slot; it cannot be {scales.shape} as {layout}"
    )


def scale_max(dtype: DTypeLike) -> float:
    """The kernel's `scale_max`, for a type as a user may spell it."""
    element = as_dtype(dtype)
    if not (element is int8 or element.is_float8):
        raise InputError(f"a quantised cache holds int8 or fp8, not {element}")
    return kernel.scale_max(element)
