"""Reaching a matrix of any lengths and strides: through a window where that can be done."""

from dataclasses import dataclass
from typing import Any

import cktile as ck
from cktile._kernels.gemm.layouts import Pair


@dataclass(frozen=True)
class Access:
    """How a matrix may be read or written."""

    windowed: bool
    """Whether buffer instructions reach all of it: no negative stride, and under 2 GiB."""
    vector: int = 1
    """How many elements one access may move along `dim`."""
    dim: int = 1
    is_ragged: bool = True
    """Whether a tile can reach past its edge."""


def window_on(t: ck.Tensor, access: Access, tile: Pair, origin: Any) -> ck.TileWindow:
    """A window on a matrix, with the dimension of its vectors last."""
    order = 1 if access.dim else -1
    lengths, strides = ([ck.int32(n) for n in ns[::order]] for ns in (t.lengths, t.strides))
    # The plan has checked the vector promise, so the kernel need not assert it.
    if access.vector > 1:
        desc = ck.make_naive_tensor_descriptor(lengths, (strides[0], 1), access.vector, 1)
    else:
        desc = ck.make_naive_tensor_descriptor(lengths, strides)
    view = ck.make_tensor_view(t.data, desc)
    view = ck.pad_tensor_view(view, tile[::order], (access.is_ragged,) * 2)
    return ck.make_tile_window(view, tile[::order], origin[::order])


def matrix_of(t: ck.Tensor, batch: list[Any]) -> ck.Tensor:
    """One matrix of a batch. As in numpy, missing dimensions and those of length 1 are repeated."""
    for index in batch[len(batch) - (t.ndim - 2) :]:
        t = t[ck.where(t.lengths[0] == 1, 0, index)]
    return t


def load_by_pointer(
    t: ck.Tensor, k_dim: int, origin: Any, distribution: ck.TileDistribution
) -> ck.Tile:
    """Element by element, with 64-bit addresses. Indices are clamped, so that no lane branches."""
    rows, ks = t.lengths[1 - k_dim], t.lengths[k_dim]
    tile = ck.make_static_distributed_tensor(t.dtype, distribution)
    for index in ck.sweep_tile(tile):
        row, k = ck.get_x_indices_from_distributed_indices(distribution, index)
        row, k = origin[0] + row, origin[1] + k
        clamped = (ck.min(row, rows - 1), ck.min(k, ks - 1))
        tile[index] = ck.where(k < ks, t[clamped if k_dim else clamped[::-1]], 0)
    return tile


@ck.device
def store_by_pointer(t: ck.Tensor, origin: Any, tile: ck.Tile) -> None:
    """Element by element, with 64-bit addresses."""
    for index in ck.sweep_tile(tile):
        row, column = ck.get_x_indices_from_distributed_indices(tile, index)
        row, column = origin[0] + row, origin[1] + column
        if (row < t.lengths[0]) & (column < t.lengths[1]):
            t[row, column] = tile[index]
