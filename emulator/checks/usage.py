"""Totals per site: bank conflicts and cache lines, from the addresses that are executed."""

from __future__ import annotations

from cktile_common.results import CACHE_LINE_BYTES
from cktile_common.targets import WAVE_SIZE
from emulator.checks.lds_patterns import Pattern
from emulator.machine.handlers import service
from emulator.machine.lanes import ballot, first_lane, lane_of
from emulator.machine.state import REGISTER, Usage, Wave, WorstAccess
from emulator.native import Local, Vec, if_, if_else, load, loop, stack, store, u32, u64


def count_lds(wave: Wave, pattern: Pattern, lanes: Vec, size: Vec, action: Vec) -> None:
    worker = wave.worker
    usage = Usage.at(worker.usage, wave.site)
    usage.instructions += 1
    usage.lds_bytes += lanes.apply("ctpop") * size
    usage.lds_cycles += pattern.cycles.to(u64)
    usage.lds_ideal_cycles += pattern.ideal_cycles.to(u64)
    with if_(pattern.worst.to(u64) > usage.worst_conflict, likely=False):
        usage.worst_conflict = pattern.worst.to(u64)
        worst = WorstAccess.at(worker.worst_accesses, wave.site)
        worst.block, worst.lanes = worker.block.to(u64), lanes
        worst.size, worst.action = size, action
        store(worst.addresses, load(REGISTER, worker.lds_addresses))


@service
def count_global(wave: Wave, lanes: Vec, size: Vec) -> None:
    """A lane counts toward the line of its first byte."""
    worker, lines, count = wave.worker, stack(REGISTER.size), Local(u64(0))
    numbers = (load(u64[WAVE_SIZE], worker.addresses) // CACHE_LINE_BYTES).to(u32)
    store(lines, numbers)
    previous = numbers.shuffle([0, *range(WAVE_SIZE - 1)])
    is_rising = (lanes & lanes + 1 == 0) & (ballot(numbers < previous) & lanes == 0)
    with if_else(is_rising) as (rising, scattered):
        with rising:
            count.set((ballot(numbers != previous) & lanes).apply("ctpop") + 1)
        with scattered:
            left = Local(lanes)
            with loop() as this:
                line = lane_of(u32, lines, first_lane(left.get()))
                left.set(left.get() & ballot(numbers != line))
                count.set(count.get() + 1)
                this.break_if(left.get() == 0)
    usage = Usage.at(worker.usage, wave.site)
    usage.instructions += 1
    usage.global_bytes += lanes.apply("ctpop") * size
    usage.cache_lines += count.get()
