"""What Triton and torch are told of the GPU."""

from __future__ import annotations

import re
import types
from typing import Any

from cktile_common.hardware.targets import WAVE_SIZE, Target

# Only benchmarks ask for these. They are an MI300X's.
_L2_BYTES = 4 << 20
_CLOCK_KHZ, _MEMORY_CLOCK_KHZ, _MEMORY_BUS_BITS = 2_100_000, 1_300_000, 8192


def _registers_per_unit(target: Target) -> int:
    return target.simds_per_cu * target.vgprs_per_simd * WAVE_SIZE


def _threads_per_unit(target: Target) -> int:
    return target.simds_per_cu * target.waves_per_simd * WAVE_SIZE


def triton_properties(target: Target) -> dict[str, Any]:
    return {
        "arch": target.name,
        "warpSize": WAVE_SIZE,
        "max_shared_mem": target.lds_bytes,
        "max_num_regs": _registers_per_unit(target),
        "multiprocessor_count": target.compute_units,
        "max_threads_per_sm": _threads_per_unit(target),
        "sm_clock_rate": _CLOCK_KHZ,
        "mem_clock_rate": _MEMORY_CLOCK_KHZ,
        "mem_bus_width": _MEMORY_BUS_BITS,
        "cooperativeLaunch": 1,
    }


def torch_properties(target: Target) -> types.SimpleNamespace:
    # ROCm's "compute capability" is the target's name without its last digit.
    major, minor = re.findall(r"gfx(\d+)(\d)\w$", target.name)[0]
    return types.SimpleNamespace(
        name=f"AMD {target.product} (cktile)",
        gcnArchName=target.name,
        major=int(major),
        minor=int(minor),
        warp_size=WAVE_SIZE,
        total_memory=target.memory_bytes,
        multi_processor_count=target.compute_units,
        regs_per_multiprocessor=_registers_per_unit(target),
        max_threads_per_multi_processor=_threads_per_unit(target),
        shared_memory_per_block=target.lds_bytes,
        shared_memory_per_block_optin=target.lds_bytes,
        shared_memory_per_multiprocessor=target.lds_bytes,
        L2_cache_size=_L2_BYTES,
        is_integrated=0,
    )
