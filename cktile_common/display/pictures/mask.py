"""Which keys each query sees, and which tiles a kernel visits."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray

from cktile_common.base.errors import InputError
from cktile_common.display.pictures.colors import BLANK, BLUE, ORANGE
from cktile_common.display.pictures.grid import Grid, check_size
from cktile_common.display.pictures.picture import Picture
from cktile_common.layout.encoding import static_ints
from cktile_common.tile.masks import AttentionMask

TILE_KINDS = ("skipped", "edge", "full")
_MOST_SAMPLES = 64


def tile_kinds(mask: AttentionMask, height: int, width: int) -> NDArray[np.int64]:
    """For each tile, its index in `TILE_KINDS`, as a forward kernel would treat it."""
    rows, columns = mask.get_lengths()
    check_size((-(-rows // height), -(-columns // width)), "this mask's grid of tiles")
    top, left = np.ogrid[0:rows:height, 0:columns:width]
    start, end = mask.get_tile_range_along_x(top, height, width)
    visited = np.where(mask.is_edge_tile(top, left, height, width), 1, 2)
    return np.where((start <= left) & (left < end), visited, 0)


def draw(mask: AttentionMask, *, tile: tuple[int, int] | None = None) -> Picture:
    """With `tile=(height, width)`, shows skipped, edge and full tiles instead of elements."""
    rows, columns = mask.get_lengths()
    title = f"Mask {mask.name}, y={mask.y}, x={mask.x}: {rows} queries down, {columns} keys across"
    if tile is not None:
        return _draw_tiles(mask, title, static_ints(tile, "tile"))
    step = max(1, math.ceil(max(rows, columns) / _MOST_SAMPLES))
    is_hidden = mask.is_out_of_bound(*np.ogrid[0:rows:step, 0:columns:step])
    grid = Grid("", 1 - is_hidden, (BLANK, BLUE), marks=".#", steps=(step, step))
    notes = (f"One query and key in every {step} is shown.",) if step > 1 else ()
    return Picture(title, (grid,), ((BLUE, "visible"), (BLANK, "hidden")), notes)


def _draw_tiles(mask: AttentionMask, title: str, tile: tuple[int, ...]) -> Picture:
    if len(tile) != 2 or min(tile) < 1:
        raise InputError(f"tile must be a positive (height, width), not {tile}")
    kinds = tile_kinds(mask, *tile)
    colors = (BLANK, ORANGE, BLUE)
    legend = tuple(
        (colors[kind], f"{name} ({np.count_nonzero(kinds == kind)})")
        for kind, name in enumerate(TILE_KINDS)
    )
    note = f"Each cell is a {tile[0]} x {tile[1]} tile. Only edge tiles test each element."
    return Picture(
        title,
        (Grid("", kinds, colors, marks=".e#", steps=(tile[0], tile[1]), separate=True),),
        legend,
        (note,),
    )
