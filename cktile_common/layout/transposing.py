"""The distributions before and after gfx950's transposing LDS read.

A lane reads 8 bytes of one row and receives 8 bytes of one column, from within its 16 lanes.
"""

from __future__ import annotations

from typing import Any

from cktile_common.base.errors import KernelError
from cktile_common.hardware.dtypes import DTypeLike, as_dtype
from cktile_common.layout.encoding import Factor, TileDistributionEncoding

TRANSPOSED_BYTES = 8
TRANSPOSED_LANES = 16


def _patterns(lanes: int, width: int) -> tuple[TileDistributionEncoding, TileDistributionEncoding]:
    """The innermost factors that `lanes` lanes read by, and those that they end up with."""
    columns = {"G": lanes // TRANSPOSED_LANES, "C": TRANSPOSED_LANES // width, "V": width}
    read = TileDistributionEncoding.from_names(x=[{"R": width}, columns], p=["G R C"], y="V")
    held = TileDistributionEncoding.from_names(x=[{"L": lanes}, {"V": width}], p=["L"], y="V")
    return read, held


def _exchanged(
    encoding: TileDistributionEncoding, old: TileDistributionEncoding, new: TileDistributionEncoding
) -> TileDistributionEncoding | None:
    """`encoding` with its dimensions swapped and `new` for `old`; None unless it ends in `old`."""
    outer = [encoding.rs_lengths]
    for hs, tail in zip(encoding.hs_lengthss, old.hs_lengthss, strict=True):
        if hs[-len(tail) :] != tail:
            return None
        outer.append(hs[: -len(tail)])
    turned = [outer[0], outer[2], outer[1]]

    def inside(factors: tuple[Factor, ...], around: list[tuple[int, ...]]) -> tuple[Factor, ...]:
        return tuple(Factor(f.major, f.minor + len(around[f.major])) for f in factors)

    def swapped(factors: tuple[Factor, ...]) -> tuple[Factor, ...]:
        return tuple(Factor((0, 2, 1)[f.major], f.minor) for f in factors)

    *warp, lane = encoding.ps
    count = len(old.ps[0])
    if lane[-count:] != inside(old.ps[0], outer) or encoding.ys[-1:] != inside(old.ys, outer):
        return None
    return TileDistributionEncoding.from_factors(
        [around + inner for around, inner in zip(turned, new.lengths, strict=True)],
        [*map(swapped, warp), swapped(lane[:-count]) + inside(new.ps[0], turned)],
        swapped(encoding.ys[:-1]) + inside(new.ys, turned),
    )


def _in_runs(encoding: TileDistributionEncoding, width: int) -> TileDistributionEncoding:
    """The same layout, with a lane's longer run along the columns split into reads of `width`."""
    *others, columns = encoding.lengths
    last = Factor(len(others), len(columns) - 1)
    if encoding.ys[-1:] != (last,) or columns[-1] == width or columns[-1] % width:
        return encoding
    return TileDistributionEncoding.from_factors(
        [*others, (*columns[:-1], columns[-1] // width, width)],
        encoding.ps,
        (*encoding.ys, Factor(last.major, last.minor + 1)),
    )


def _convert(
    encoding: TileDistributionEncoding, dtype: Any, *, from_read: bool
) -> TileDistributionEncoding:
    dtype = as_dtype(dtype)
    if dtype.itemsize > 2 or dtype.is_sub_byte or len(encoding.hs_lengthss) != 2:
        raise KernelError(
            "a transposing load needs a 2D tile of 8- or 16-bit elements, not "
            f"{encoding.x_lengths} of {dtype}"
        )
    width = TRANSPOSED_BYTES // dtype.itemsize
    given = encoding if from_read else _in_runs(encoding, width)
    for lanes in (64, 32, 16):
        read, held = _patterns(lanes, width)
        found = _exchanged(given, *((read, held) if from_read else (held, read)))
        if found is not None:
            return found
    if from_read:
        raise KernelError(
            f"a transposing load of {dtype} cannot read by {encoding}. The rows must end in a "
            f"factor R={width}, the columns in G=1, 2 or 4, C={TRANSPOSED_LANES // width} and "
            f"V={width}, the lane in G R C and the registers in V. Get such an encoding from "
            "ck.make_transposed_load_input_encoding(the encoding that you want, dtype)"
        )
    raise KernelError(
        f"no transposing load of {dtype} gives {encoding}. The rows must end in a factor of 16, 32 "
        f"or 64 that the lane ends in, and the columns in a multiple of {width} that the "
        "registers end in"
    )


def make_transposed_load_output_encoding(
    encoding: TileDistributionEncoding, dtype: DTypeLike
) -> TileDistributionEncoding:
    """The encoding of `load_tile_transpose(window)` for a window that has `encoding`."""
    return _convert(encoding, dtype, from_read=True)


def make_transposed_load_input_encoding(
    encoding: TileDistributionEncoding, dtype: DTypeLike
) -> TileDistributionEncoding:
    """The encoding that a window needs for `load_tile_transpose(window)` to have `encoding`.

    A lane's run of more than 8 bytes takes several reads. The tile then has one factor more, and
    holds each element in the same register.
    """
    return _convert(encoding, dtype, from_read=False)
