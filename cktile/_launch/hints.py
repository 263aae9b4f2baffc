"""What to write in place of a habit from Triton, numpy or CUDA. docs/from-triton.md has more."""

from __future__ import annotations

import linecache
import re
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

from cktile_common.lang import Elementwise, Tensor
from cktile_common.tile.tile import Tile


def _by_name(hints: dict[str, str]) -> dict[str, str]:
    return {name: hint for names, hint in hints.items() for name in names.split()}


_REDUCE = (
    "To reduce a tile, call ck.block_tile_reduce(tile, (1,), ck.add, 0.0), and on its result "
    "ck.block_tile_reduce_sync and ck.block_tile_reduce_cross_warp_sync"
)
_MULTIPLY = "To multiply tiles, make and call a block GEMM, such as ck.BlockGemmARegBRegCRegV1"
_TRANSPOSE = "Use ck.transpose_tile2d, or load the tile through a window on tensor.T"
_BLOCK = "The block's index is ck.block_idx.x, .y and .z, and the grid's size is ck.grid_dim"
_CAST = "A type is a cast: ck.fp32(x)"

_MODULE = _by_name(
    {
        "jit": "Use @ck.kernel, or @ck.device for a helper",
        "constexpr": "A keyword-only parameter is compile-time: def f(x: ck.Tensor, *, BLOCK=64)",
        "program_id num_programs blockIdx gridDim": _BLOCK,
        "threadIdx thread_idx": "Use ck.get_thread_id()",
        "blockDim block_dim": "Use ck.get_block_size()",
        "barrier debug_barrier syncthreads": "Use ck.block_sync_lds()",
        "zeros ones zeros_like": "Use ck.full(distribution, 0.0, ck.fp32)",
        "arange": "ck.set_tile_if masks by coordinates, and in a ck.sweep_tile they come from "
        "ck.get_x_indices_from_distributed_indices",
        "load store make_block_ptr": "Index a tensor for one element. For a tile, use "
        "ck.load_tile and ck.store_tile on a ck.make_tile_window",
        "advance": "Use ck.move_tile_window",
        "sum mean reduce": _REDUCE,
        "dot matmul": _MULTIPLY,
        "trans transpose": _TRANSPOSE,
        "maximum": "ck.max is elementwise",
        "minimum": "ck.min is elementwise",
        "cdiv": "Use ck.integer_divide_ceil",
        "device_print": "Use print",
        "device_assert": "Use assert",
        "float16 half": "Use ck.fp16",
        "bfloat16": "Use ck.bf16",
        "float32": "Use ck.fp32",
        "float64": "Use ck.fp64",
    }
)
_NUMBER = _by_name({"to astype float half": _CAST})
_TILE = _NUMBER | _by_name(
    {
        "sum mean max min var": _REDUCE,
        "T trans transpose": _TRANSPOSE,
        "shape lengths": "Use tile.get_lengths()",
        "numpy": "Use print(tile) or ck.probe. Tiles have .numpy() only at a breakpoint()",
    }
)
_TENSOR = _by_name({"stride": "Use t.strides[i]", "size numel": "Use t.lengths"})

_TYPE_ERRORS = {
    r"for @=?: .*'Tile'": _MULTIPLY,
    r"^m(ax|in)\(\) (got an unexpected keyword argument 'axis'|missing 1 required)": (
        f"ck.max and ck.min are elementwise. {_REDUCE}"
    ),
    r"'(Tile|Value|Variable)' does not support ufuncs": (
        f"numpy cannot take run-time values: use ck.sqrt, ck.exp and their like. {_REDUCE}"
    ),
    r"^get_(block_id|grid_size)\(\) ": _BLOCK,
}


def missing_name(name: str) -> NoReturn:
    """The package's `__getattr__`."""
    hint = f". {_MODULE[name]}" if name in _MODULE else ""
    raise AttributeError(f"module 'cktile' has no attribute {name!r}{hint}")


def _dimensions_at(error: IndexError) -> str | None:
    """How many dimensions the tensors have whose lengths or strides the failing line indexes."""
    *_, (frame, line) = traceback.walk_tb(error.__traceback__)
    text = linecache.getline(frame.f_code.co_filename, line)
    names = dict.fromkeys(re.findall(r"(?<![.\w])(\w+)\.(?:lengths|shape|strides)\[", text))
    tensors = {name: t for name in names if isinstance(t := frame.f_locals.get(name), Tensor)}
    facts = ", ".join(f"{name} is {t.ndim}-dimensional" for name, t in tensors.items())
    return f"In this launch, {facts}. Check the arrays that were passed" if facts else None


def _hint_for(error: AttributeError | IndexError | TypeError) -> str | None:
    if isinstance(error, IndexError):
        return _dimensions_at(error)
    if isinstance(error, TypeError):
        return next((h for text, h in _TYPE_ERRORS.items() if re.search(text, str(error))), None)
    for kind, hints in (Tile, _TILE), (Elementwise, _NUMBER), (Tensor, _TENSOR):
        if isinstance(error.obj, kind):
            return hints.get(error.name or "")
    return None


@contextmanager
def hinting() -> Iterator[None]:
    """Add the cure to Python's own exceptions, which keep their type and their traceback."""
    try:
        yield
    except (AttributeError, IndexError, TypeError) as error:
        if hint := _hint_for(error):
            error.add_note(hint)
        raise
