"""Holding views and descriptors to their vector promises."""

from __future__ import annotations

import functools
import math
import warnings
from typing import Any

from cktile_common import lang
from cktile_common.base.errors import KernelError
from cktile_common.base.source import current_call_chain
from cktile_common.ir.ops import TERMINATORS
from cktile_common.lang.trace import Promise, current_trace
from cktile_common.layout.access import WindowTraits
from cktile_common.layout.descriptor import TensorDescriptor
from cktile_common.layout.index import Index
from cktile_common.layout.transforms import Indices

_shown: dict[Any, Any] = {}
"""Lets Python show a warning once per line, though a line may make many windows."""


class VectorPromiseWarning(UserWarning):
    """A window moves vectors that its descriptor promises but does not really hold."""


def require_vectors(lengths: Indices, stride: Index, width: int) -> None:
    """Refuse a launch that breaks the promise. Where that cannot be known, the kernel checks."""
    promise = (
        f"vector_length={width} promises that dimension {len(lengths) - 1} is contiguous and its "
        f"length a multiple of {width}"
    )
    fault = _checked(functools.partial(_naive_fault, lengths, stride, width))
    if fault and not _launch_skips_this():
        raise KernelError(f"{promise}, but {fault}")
    if None in map(lang.launch_value, (lengths[-1], stride)):
        kept = (lengths[-1] % width == 0) & (stride == 1)
        for length in lengths:
            kept = kept | (length == 0)
        lang.device_assert(kept, f"{promise}, but it is not. Use vector_length=1")


def _checked(promise: Promise) -> str | None:
    """Checks it now, and has `call.rebind` check it again."""
    current_trace().promises.append(promise)
    return promise()


def _naive_fault(lengths: Indices, stride: Index, width: int) -> str | None:
    if 0 in map(lang.launch_value, lengths):
        return None
    length, step = lang.launch_value(lengths[-1]), lang.launch_value(stride)
    if step not in (None, 1) and length != 1:
        return f"its stride is {step}. Use vector_length=1, or a contiguous copy"
    if length is None or length % width == 0:
        return None
    fits = math.gcd(length, width)
    wider = f" or vector_length={fits}" if fits > 1 else ""
    return (
        f"its length is {length}, so a vector would run into the next row. "
        f"Use vector_length=1{wider}"
    )


def warn_of_false_promise(desc: TensorDescriptor, traits: WindowTraits, origin: Indices) -> None:
    width = traits.scalar_per_vector
    if width == 1:
        return
    dim = traits.distribution.encoding.ys[traits.vector_dim_y].major - 1
    fault = _checked(functools.partial(desc.vector_fault, width, origin[dim]))
    if fault is None or _launch_skips_this():
        return
    message = (
        f"this window moves vectors of {width} along dimension {dim}, as its descriptor promises, "
        f"but {fault}. As in CK, whole vectors are moved all the same; promise a vector_length "
        "that holds, such as 1"
    )
    for place in current_call_chain()[:1]:
        warnings.warn_explicit(
            message, VectorPromiseWarning, place.file, place.line, registry=_shown
        )


def _launch_skips_this() -> bool:
    """Whether a branch on the arguments, such as `if n % 8 == 0`, leads away from this code."""
    regions = current_trace().builder.open_regions
    for op in (op for region in regions for op in region if op.name == "if"):
        condition = lang.launch_value(lang.Value(op.operands[0]))
        if condition is None:
            continue
        taken, skipped = op.regions if condition else op.regions[::-1]
        if any(skipped is region for region in regions):
            return True
        if taken and taken[-1].name in TERMINATORS:
            return True
    return False
