"""The running thread's place in a distribution."""

from __future__ import annotations

from typing import Any

from cktile_common import lang
from cktile_common.base.errors import KernelError
from cktile_common.hardware.targets import WAVE_SIZE
from cktile_common.ir.builder import check_vector_length
from cktile_common.layout.distribution import TileDistribution


def check_fits_block(distribution: TileDistribution) -> None:
    check_vector_length(distribution.thread_buffer_size)
    threads = lang.get_block_size()
    warps, lanes = distribution.num_warps, distribution.num_lanes
    if lanes != min(threads, WAVE_SIZE) and lanes != WAVE_SIZE:
        encoding = distribution.encoding
        factors = " * ".join(
            f"{encoding.name_of(f)}={encoding.length_of(f)}" for f in encoding.ps[-1]
        )
        raise KernelError(
            f"a wave has {WAVE_SIZE} lanes, but this distribution's lane factors make {lanes}: "
            f"{factors or 'there are none'}"
        )
    if warps * lanes > threads:
        raise KernelError(
            f"this distribution spreads its tile over {warps * lanes} threads, but the block has "
            f"{threads}, so part of the tile would be lost. Use block_size={warps * lanes}"
        )


def get_partition_index(distribution: TileDistribution) -> tuple[Any, ...]:
    """The running thread's P index: (lane,) or (warp, lane)."""
    check_fits_block(distribution)
    lane = lang.get_lane_id()
    return (lane,) if distribution.get_num_of_dimension_p() == 1 else (lang.get_warp_id(), lane)
