"""Where each element of a descriptor lies in memory."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from cktile_common.base.errors import InputError
from cktile_common.display.pictures.colors import BLANK
from cktile_common.display.pictures.grid import (
    Grid,
    Patch,
    as_rows,
    check_choice,
    check_size,
    shade,
    tile_steps,
)
from cktile_common.display.pictures.picture import Picture
from cktile_common.hardware.dtypes import as_dtype, fp16
from cktile_common.hardware.lds_banks import BANK_BYTES
from cktile_common.hardware.targets import as_target
from cktile_common.layout.descriptor import TensorDescriptor


def draw(
    desc: TensorDescriptor,
    *,
    color: str = "offset",
    dtype: Any = fp16,
    target: Any = None,
    distribution: Any = None,
    **window_options: Any,
) -> Picture:
    """Offsets, or with `color="bank"` LDS banks. With a `distribution`, a window's accesses."""
    if distribution is not None:
        from cktile_common.display.pictures.window import draw_accesses  # It draws descriptors too.

        return draw_accesses(desc, distribution, dtype, target=target, **window_options)
    if window_options:
        raise InputError(f"{', '.join(window_options)} makes sense only with distribution=")
    check_choice("color", color, ("offset", "bank"))
    if not desc.is_static():
        raise InputError("this descriptor is known only at run time; build one from ints to draw")
    return draw_offsets(desc, desc.get_lengths(), color, dtype, target)


def locate(desc: TensorDescriptor, index: Any) -> tuple[NDArray[np.int64], NDArray[np.bool_]]:
    """The offsets and validity of an array [x, ...] of indices."""
    (offsets,), valid = desc.evaluate(tuple(index))
    return np.broadcast_to(offsets, index.shape[1:]), np.broadcast_to(valid, index.shape[1:])


def draw_offsets(
    desc: TensorDescriptor, lengths: tuple[int, ...], color: str, dtype: Any, target: Any
) -> Picture:
    check_size(lengths, "this descriptor")
    offsets, valid = map(as_rows, locate(desc, np.indices(lengths)))
    dtype, target = as_dtype(dtype, target), as_target(target)
    if color == "bank":
        values, count = (
            dtype.packed_bytes(offsets) // BANK_BYTES % target.lds_banks,
            target.lds_banks,
        )
        note = f"Each element's LDS bank, for {dtype} on {target}."
    else:
        values, count = offsets, int(offsets.max(initial=0, where=valid)) + 1
        note = "Each element's offset. Neighbours in memory have like colours."
    values = np.where(valid, values, -1)
    shades, colors, legend = shade(values, count, color)
    if (values < 0).any():
        legend += ((BLANK, "padding, or before the start"),)

    def describe(patch: Patch) -> str:
        cell = patch.top, patch.left
        index = np.unravel_index(np.ravel_multi_index(cell, offsets.shape), lengths)
        return f"{list(map(int, index))}: " + (
            f"offset {offsets[cell]}" if valid[cell] else "padding"
        )

    grid = Grid("", shades, colors, values, describe, steps=tile_steps(lengths, offsets.shape))
    title = (
        f"{' x '.join(map(str, lengths))} over {desc.get_element_space_size()} elements of memory"
    )
    return Picture(title, (grid,), legend, (note,))
