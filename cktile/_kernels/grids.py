"""Grids that are longer along y or z than a GPU allows, folded into ones that are not."""

import math
from typing import Any

import cktile as ck

Grid = tuple[int, int, int]
_LONGEST_AXIS = 65535
"""HIP launches one more than this along y and z, and CUDA this many."""
_ROW = 1 << 20


def too_long(grid: Grid) -> Grid | None:
    """The grid, if it must be folded."""
    return grid if max(grid[1:]) > _LONGEST_AXIS and min(grid) > 0 else None


def launched(grid: Grid) -> Grid:
    """The grid to launch for `grid`. Blocks keep their order, and a few may be added at the end."""
    if not too_long(grid):
        return grid
    rows = -(-math.prod(grid) // _ROW)
    return -(-math.prod(grid) // rows), rows, 1


class Position:
    """A block's indices in the grid that its kernel was written for, which is `folded` if given."""

    def __init__(self, folded: Grid | None) -> None:
        self._folded = folded

    def along(self, axis: int) -> Any:
        if self._folded is None:
            return getattr(ck.block_idx, "xyz"[axis])
        linear = ck.uint32(ck.block_idx.y) * ck.uint32(ck.grid_dim.x) + ck.uint32(ck.block_idx.x)
        index = linear // math.prod(self._folded[:axis])
        return ck.int32(index if axis == 2 else index % self._folded[axis])

    @property
    def depth(self) -> Any:
        """The number of blocks along z."""
        return ck.grid_dim.z if self._folded is None else self._folded[2]

    @property
    def is_surplus(self) -> Any:
        """Whether folding added this block, which then has nothing to do."""
        return self._folded is not None and self.along(2) >= self.depth
