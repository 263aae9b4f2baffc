"""When an access to LDS or to global memory completes."""

from __future__ import annotations

from cktile_emulator.machine.schedule import mix
from cktile_emulator.native import u64
from cktile_emulator.native.logic import items
from cktile_emulator.profile.costs import Cost
from cktile_emulator.profile.state import FINE, LEVEL_SHIFT, WAYS, CacheLine, ComputeUnit, Level
from cktile_emulator.profile.tapes import Step

_LEAST_LDS_CYCLES = 2
"""For an instruction that uses no bank, such as a permute."""


def access_lds(cu: ComputeUnit, cost: Cost, step: Step) -> int:
    start, cycles = max(cu.now, cu.lds_free), max(step.cycles, _LEAST_LDS_CYCLES)
    cu.lds_free = start + cycles
    cu.lds_busy += cycles
    return start + cu.rates.lds_latency + max(cycles, cost.cycles)


def _carry(level: Level, time: int) -> int:
    """Queue one line. Gives when its turn comes."""
    start = max(time * FINE, level.free)
    level.free = start + level.per_line
    level.busy += level.per_line
    return start // FINE


def _fetch(cu: ComputeUnit, depth: int, time: int) -> int:
    """Whatever comes from further away passes through L2."""
    level, start = Level.at(cu.levels, depth), _carry(Level(cu.levels), time)
    if depth:
        start = max(start, _carry(level, time))
    return start + level.latency


def _way_for(cu: ComputeUnit, tag: int) -> CacheLine:
    """The line with this tag, or else the one to replace."""
    first = ((tag >> 8) & (cu.cache_sets - 1)) * WAYS
    oldest = CacheLine.at(cu.cache, first)
    for way in range(WAYS):
        entry = CacheLine.at(cu.cache, first + way)
        if entry.tag == tag:
            return entry
        if entry.used < oldest.used:
            oldest = entry
    return oldest


def access_memory(cu: ComputeUnit, cost: Cost, step: Step, lines: int, block: int) -> int:
    """`lines` is the address of the step's. Blocks share nothing in L1, as neighbours in the grid
    go to other compute units.
    """
    start = max(cu.now, cu.l1_free)
    cycles = max(step.cycles, cost.scratch_lines, cu.rates.issue_cycles)
    cu.l1_free = start + cycles
    cu.l1_busy += cycles
    done = cu.l1_free + cu.rates.l1_latency - cu.rates.issue_cycles
    for _ in range(cost.scratch_lines):
        done = max(done, _fetch(cu, 0, start))
    for index in range(step.lines):
        line = items(u64, lines)[index]
        tag = mix(mix(1, block), line)
        entry = _way_for(cu, tag)
        if entry.tag != tag:
            entry.tag, entry.arrives = tag, _fetch(cu, line >> LEVEL_SHIFT, start)
        elif cost.writes:
            done = max(done, _fetch(cu, 0, start))
        cu.lookups += 1
        entry.used = cu.lookups
        done = max(done, entry.arrives)
    return done
