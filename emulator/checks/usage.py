"""Counts of bank conflicts and cache lines, from the addresses that are executed."""

from __future__ import annotations

import functools

import numpy as np
from numpy.typing import NDArray

from cktile_common.lds_banks import BANK_BYTES, bank_rule
from cktile_common.results import CACHE_LINE_BYTES
from cktile_common.targets import WAVE_SIZE, Target
from emulator.machine.handlers import service
from emulator.machine.lanes import ballot, each_lane, fill, first_lane, lane_of, spread
from emulator.machine.records import Area, Field, Record
from emulator.machine.state import ALL_LANES, REGISTER, Action, Usage, Wave, WorstAccess
from emulator.native import (
    Local,
    Vec,
    for_range,
    if_,
    if_else,
    load,
    loop,
    maximum,
    select,
    stack,
    store,
    u8,
    u16,
    u32,
    u64,
)

MEMO_BITS = 10
_MOST_DWORDS = 4
_MOST_PHASES = 8
_MOST_BANKS = 64
_RULE_WORDS = 1 + _MOST_PHASES
_PATTERN = u16[WAVE_SIZE]
_INACTIVE = 0xFFFF
_HASH_FACTORS = [(lane * 2 + 1) ** 5 * 0x9E3779B1 for lane in range(WAVE_SIZE)]


class BankMemo(Record):
    """The cost of one pattern of addresses. A loop repeats a few, shifted by whole dwords."""

    rule = Field(u32)
    cycles = Field(u32)
    ideal_cycles = Field(u32)
    worst = Field(u32)
    pattern = Area(u16, WAVE_SIZE)


@functools.cache
def bank_rule_table(target: Target) -> NDArray[np.uint64]:
    """For each (dwords, is a write): the number of banks, then the lanes of each phase."""
    table = np.zeros((_MOST_DWORDS + 1, 2, _RULE_WORDS), np.uint64)
    for dwords in range(1, _MOST_DWORDS + 1):
        for write in range(2):
            rule = bank_rule(target, dwords * BANK_BYTES, bool(write))
            row = [rule.banks, *(sum(1 << lane for lane in phase) for phase in rule.phases)]
            table[dwords, write, : len(row)] = row
    return table


def _measure(memo: BankMemo, rule: Vec, lanes: Vec, dwords: Vec) -> None:
    banks, counts = load(u64, rule), stack(_MOST_BANKS)
    served = stack(_MOST_BANKS * WAVE_SIZE * u16.size)
    memo.cycles = memo.ideal_cycles = memo.worst = 0
    with for_range(1, _RULE_WORDS) as phase:
        fill(counts, _MOST_BANKS)
        with each_lane(lanes & lane_of(u64, rule, phase)) as lane, for_range(dwords) as step:
            dword = lane_of(u16, memo.pattern, lane) + step.to(u16)
            bank = dword.to(u64) & banks - 1
            count, known = load(u8, counts + bank), served + bank * WAVE_SIZE * u16.size
            is_new = Local(u8(1))
            with for_range(count) as earlier:
                is_new.set(is_new.get() & (lane_of(u16, known, earlier) != dword).to(u8))
            store(known + count.to(u64) * u16.size, dword)
            store(counts + bank, count + is_new.get())
        degree = load(u8[_MOST_BANKS], counts).reduce("max").to(u32)
        memo.cycles += degree
        memo.ideal_cycles += (degree != 0).to(u32)
        memo.worst = maximum(memo.worst, degree)


@service
def count_lds(wave: Wave, lanes: Vec, size: Vec, action: Vec) -> None:
    worker, dwords = wave.worker, (size + BANK_BYTES - 1) // BANK_BYTES
    starts = Local(load(REGISTER, worker.lds_addresses) // BANK_BYTES)
    with if_else(lanes == ALL_LANES, likely=True) as (whole, part):
        with whole:
            starts.set(starts.get() - starts.get().reduce("min"))
        with part:
            lowest = select(spread(lanes), starts.get(), _INACTIVE).reduce("min")
            starts.set(select(spread(lanes), starts.get() - lowest, _INACTIVE))
    rule = dwords * 2 + (action != Action.READ).to(u64)
    mixed = (starts.get() * REGISTER(_HASH_FACTORS)).reduce("add") + rule.to(u32) * 0x85EBCA6B
    memo = BankMemo.at(worker.bank_memo, mixed * 0x9E3779B1 >> 32 - MEMO_BITS)
    pattern = starts.get().to(u16)
    with if_((memo.rule != rule.to(u32)) | (load(_PATTERN, memo.pattern) ^ pattern).any()):
        memo.rule = rule.to(u32)
        store(memo.pattern, pattern)
        _measure(memo, worker.bank_rules + rule * _RULE_WORDS * u64.size, lanes, dwords)
    usage = Usage.at(worker.usage, wave.site)
    usage.instructions += 1
    usage.lds_bytes += lanes.apply("ctpop") * size
    usage.lds_cycles += memo.cycles.to(u64)
    usage.lds_ideal_cycles += memo.ideal_cycles.to(u64)
    with if_(memo.worst.to(u64) > usage.worst_conflict, likely=False):
        usage.worst_conflict = memo.worst.to(u64)
        worst = WorstAccess.at(worker.worst_accesses, wave.site)
        worst.block, worst.lanes, worst.size, worst.action = (
            worker.block.to(u64),
            lanes,
            size,
            action,
        )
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
