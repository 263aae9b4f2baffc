"""Which function draws which class."""

from __future__ import annotations

import functools
from typing import Any

from cktile_common.display.pictures import (
    bank_conflicts,
    descriptor,
    difference,
    distribution,
    mask,
    warp_gemm,
    window,
)
from cktile_common.display.pictures.picture import Picture
from cktile_common.layout.descriptor import TensorDescriptor
from cktile_common.layout.diff import Difference
from cktile_common.layout.distribution import TileDistribution
from cktile_common.layout.encoding import TileDistributionEncoding
from cktile_common.runtime.results import BankConflicts, LineCounters
from cktile_common.tile.masks import GenericAttentionMask, SimplifiedGenericAttentionMask
from cktile_common.tile.warp_gemm import WarpGemm
from cktile_common.tile.window import TileWindow


@functools.singledispatch
def draw(subject: object, **options: Any) -> Picture:
    raise TypeError(f"no function is registered to draw a {type(subject).__name__}")


draw.register(GenericAttentionMask, mask.draw)
draw.register(SimplifiedGenericAttentionMask, mask.draw)
draw.register(BankConflicts, bank_conflicts.draw)
draw.register(Difference, difference.draw)
draw.register(LineCounters, bank_conflicts.draw)
draw.register(TensorDescriptor, descriptor.draw)
draw.register(TileDistribution, distribution.draw)
draw.register(TileDistributionEncoding, distribution.draw)
draw.register(TileWindow, window.draw)
draw.register(WarpGemm, warp_gemm.draw)
