"""Slices, shuffles and transposes. None of them moves an element to another thread."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, overload

from cktile_common.base.errors import KernelError
from cktile_common.layout.distribution import TileDistribution
from cktile_common.layout.encoding_algebra import slice_distribution_from_x, transpose_encoding
from cktile_common.layout.sweeps import distribution_of
from cktile_common.tile.alignment import aligned_slots
from cktile_common.tile.tile import Tile, as_tile, operand_value
from cktile_common.tile.window import TileWindow


@overload
def get_slice_tile(tile: Tile, begins: Sequence[int], ends: Sequence[int]) -> Tile: ...
@overload
def get_slice_tile(tile: TileWindow, begins: Sequence[int], ends: Sequence[int]) -> TileWindow: ...
def get_slice_tile(tile: Any, begins: Sequence[int], ends: Sequence[int]) -> Any:
    """A copy of `begins` to `ends` (-1 for the end), of which every thread must hold a share.

    Of a window, it gives a window on that part of the view.
    """
    if hasattr(tile, "get_slice_tile"):
        return tile.get_slice_tile(begins, ends)
    part = slice_distribution_from_x(as_tile(tile).distribution.encoding, begins, ends)
    value = tile.get_y_sliced_thread_data(part.y_origins, part.y_lengths)
    return Tile(TileDistribution(part.encoding), value)


def set_slice_tile(dst: Tile, src: Tile, begins: Sequence[int], ends: Sequence[int]) -> None:
    """Write `src` over `begins` to `ends` of `dst`."""
    part = slice_distribution_from_x(as_tile(dst).distribution.encoding, begins, ends)
    value = operand_value(src, TileDistribution(part.encoding), dst.dtype, "the slice")
    dst.set_y_sliced_thread_data(part.y_origins, part.y_lengths, value)


def shuffle_tile(out: Tile | TileDistribution, tile: Tile) -> Tile:
    """Put `tile` in the register order of `out`: a tile to fill, or a new tile's distribution."""
    return _rearrange(out, as_tile(tile), tile.distribution, "the input of shuffle_tile")


def transpose_tile2d(out: Tile | TileDistribution, tile: Tile) -> Tile:
    """out[j, i] = tile[i, j]. `out` is a tile to fill, or a new tile's distribution."""
    if as_tile(tile).distribution.get_num_of_dimension_x() != 2:
        raise KernelError(f"transpose_tile2d needs two dimensions, not {tile.get_lengths()}")
    transposed = TileDistribution(transpose_encoding(tile.distribution.encoding))
    return _rearrange(out, tile, transposed, "the transposed input of transpose_tile2d")


def _rearrange(
    out: Tile | TileDistribution, tile: Tile, seen_as: TileDistribution, role: str
) -> Tile:
    target = distribution_of(out)
    value = tile.value[list(aligned_slots(seen_as, target, role))]
    if not isinstance(out, Tile):
        return Tile(target, value)
    out.value = value
    return out
