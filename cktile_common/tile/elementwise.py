"""Functions applied to every element of a tile, and casts."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

from cktile_common import lang
from cktile_common.base.errors import KernelError
from cktile_common.base.packages import is_library_module
from cktile_common.hardware.dtypes import DTypeLike, as_dtype, fp16, fp32
from cktile_common.lang.elementwise import Operand
from cktile_common.lang.trace import current_trace
from cktile_common.tile.tile import Tile, as_tile, full


def apply_per_element(f: Callable[..., Any], *vectors: lang.Value) -> Any:
    """`f` at each position. Ours take whole vectors; a user's may branch, so it gets scalars."""
    if not callable(f):
        raise KernelError(f"expected a function, such as ck.add or a lambda, not {f!r}")
    if _is_ours(f):
        return f(*vectors)
    results = [f(*elements) for elements in zip(*vectors, strict=True)]
    if any(result is None for result in results):
        raise KernelError("the function must return the new element: Python has no references")
    if isinstance(results[0], tuple):
        return tuple(map(lang.concat, zip(*results, strict=True)))
    return lang.concat(results)


def _is_ours(f: Callable[..., Any]) -> bool:
    module = getattr(f, "__module__", None) or ""
    return module == "_operator" or is_library_module(module)


def _buffers(tiles: tuple[Tile, ...]) -> list[lang.Value]:
    buffers = [as_tile(tile).value for tile in tiles]
    if len(set(map(len, buffers))) != 1:
        raise KernelError(
            "an elementwise function pairs registers, so it needs tiles whose thread buffers are "
            f"equally long, not {[len(buffer) for buffer in buffers]}"
        )
    return buffers


def tile_elementwise_in(f: Callable[..., Any], *tiles: Tile) -> Tile:
    """A new tile of `f(a, b, ...)`. As in CK it pairs slots, and takes the first distribution."""
    buffers = _buffers(tiles)
    return Tile(tiles[0].distribution, apply_per_element(f, *buffers))


def tile_elementwise_inout(f: Callable[..., Any], *tiles: Tile) -> None:
    """In place. `f` returns the first tile's new element, or a tuple for the first few tiles."""
    results = apply_per_element(f, *_buffers(tiles))
    results = results if isinstance(results, tuple) else (results,)
    if len(results) > len(tiles):
        raise KernelError(f"the function returns {len(results)} elements for {len(tiles)} tiles")
    for tile, result in zip(tiles, results, strict=False):
        tile.value = result


def set_tile_if(tile: Tile, value: Operand, predicate: Callable[..., Any]) -> None:
    """Set the elements where `predicate(row, col)` holds. One parameter gets them as a tuple."""
    distribution = as_tile(tile).distribution
    if not callable(predicate):
        raise KernelError(
            "set_tile_if takes a function of the coordinates, such as mask.is_out_of_bound, not "
            f"a {type(predicate).__name__}. To choose by a tile of bools, use ck.where"
        )
    steps = distribution.slot_offsets.T
    index = [
        lang.splat(x + lang.as_value(step), len(tile.variable))
        for x, step in zip(distribution.calculate_index(), steps, strict=True)
    ]
    packed = len(index) > 1 and not _takes(predicate, len(index))

    def holds(*coordinate: Any) -> Any:
        return predicate(coordinate) if packed else predicate(*coordinate)

    chosen = None
    with current_trace().attempt():
        chosen = holds(*index)
    if chosen is None:  # It branches or reads memory, which takes one element at a time.
        chosen = lang.concat([holds(*coordinate) for coordinate in zip(*index, strict=True)])
    tile.value = lang.where(chosen, full(distribution, value, tile.dtype).value, tile.value)


def _takes(f: Callable[..., Any], count: int) -> bool:
    try:
        inspect.signature(f).bind(*range(count))
    except TypeError:
        return False
    return True


def cast_tile(dtype: DTypeLike, tile: Tile, **options: Any) -> Tile:
    """A new tile of another type. The options are those of `ck.cast`, such as `rounding=`."""
    converted: Tile = lang.cast(dtype, as_tile(tile), **options)
    return converted


def cast_tile_pk_fp16_fp32(dtype: DTypeLike, tile: Tile) -> Tile:
    """fp32 to fp16 by the packing instruction, which rounds toward zero."""
    if as_dtype(dtype) is not fp16 or as_tile(tile).dtype is not fp32:
        raise KernelError("cast_tile_pk_fp16_fp32 casts an fp32 tile to fp16; see ck.cast_tile")
    return cast_tile(dtype, tile, rounding="toward_zero")


def cast_tile_pk_fp8_fp32(dtype: DTypeLike, tile: Tile) -> Tile:
    """fp32 to fp8 or bf8 by the bare packing instruction, which does not saturate."""
    if not as_dtype(dtype).is_float8 or as_tile(tile).dtype is not fp32:
        raise KernelError(
            "cast_tile_pk_fp8_fp32 casts an fp32 tile to fp8 or bf8; see ck.cast_tile"
        )
    return cast_tile(dtype, tile, saturate=False)
