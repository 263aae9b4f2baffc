"""How many blocks a GPU holds at once."""

from __future__ import annotations

from cktile_common.hardware.targets import Target


def _granules(amount: int, granule: int) -> int:
    return -(-amount // granule) * granule


def blocks_per_cu(target: Target, waves: int, lds_bytes: int, vgprs: int = 0) -> int:
    """For blocks of so many waves. `vgprs` is 0 before a compiler has allotted them."""
    per_simd = target.waves_per_simd
    if vgprs:
        per_simd = min(per_simd, target.vgprs_per_simd // _granules(vgprs, target.vgpr_granule))
    blocks = per_simd * target.simds_per_cu // waves
    if lds_bytes:
        blocks = min(blocks, target.lds_bytes // _granules(lds_bytes, target.lds_granule))
    return max(blocks, 1)


def waves_per_simd(target: Target, waves: int, blocks: int) -> int:
    """What the fullest SIMD holds when its CU has so many blocks."""
    return -(-waves * blocks // target.simds_per_cu)


def resident_blocks(target: Target, waves: int, lds_bytes: int, vgprs: int = 0) -> int:
    """On the whole GPU."""
    return target.compute_units * blocks_per_cu(target, waves, lds_bytes, vgprs)
