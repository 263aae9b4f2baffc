"""How long things take on one compute unit, in its cycles. docs/profiling.md has the sources."""

from __future__ import annotations

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class MemoryLevel:
    """What lies behind a compute unit's own cache."""

    name: str
    latency: int
    bytes_per_cycle: float
    """One compute unit's share, while all of them read."""


@dataclass(frozen=True)
class Timing:
    """The defaults are from published measurements of MI300X and MI308X, unless marked a guess."""

    source: str = "published measurements of MI300X and MI308X"
    issue_cycles: int = 4
    """A wave issues one instruction in so many cycles. It is also the length of an MFMA's pass."""
    transcendental_cycles: int = 16
    packed_after_matrix: int = 8
    """Packed f32 arithmetic cannot run beside an MFMA, and starts so long after one has ended."""
    taken_branch_cycles: int = 16
    wave_launch_cycles: int = 16
    queue_cycles: int = 64
    """How far LDS or L1 may fall behind before a wave cannot issue to it. These three: guesses."""
    scalar_latency: int = 48
    lds_latency: int = 48
    """Before the data starts to arrive."""
    lds_port_bytes: int = 64
    """What passes between LDS and one SIMD in a cycle."""
    l1_latency: int = 120
    l1_bytes: int = 32 * 1024
    line_bytes: int = 128
    l2_caches: int = 8
    """Blocks are dealt out over the dies, and each die fetches what they share for itself."""
    levels: tuple[MemoryLevel, ...] = (
        MemoryLevel("L2", 213, 42),
        MemoryLevel("Infinity Cache", 455, 9.7),
        MemoryLevel("HBM", 880, 6.4),
    )


CDNA3_TIMING = Timing()
CDNA2_TIMING = Timing(
    source="MI300X's measurements, with MI250X's cache sizes and guesses at its memory",
    l1_bytes=16 * 1024,
    line_bytes=64,
    l2_caches=1,
    levels=(MemoryLevel("L2", 213, 32), MemoryLevel("HBM", 700, 7)),
)
CDNA4_TIMING = replace(
    CDNA3_TIMING, source="MI300X's measurements, with twice the LDS rate", lds_port_bytes=128
)
