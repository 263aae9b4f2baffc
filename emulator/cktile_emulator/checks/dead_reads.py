"""Whether the value of a racy read is ever used.

A first pass notes the writes that reads have raced with: their rivals. The launch is undone and run
again, and every read that a rival is not ordered with marks the lanes that it fills. Marks follow
values through registers, by the steps of `flows.py`. One that reaches memory, an address or a
branch makes its read live. So does one whose trail cannot be followed.
"""

from __future__ import annotations

from enum import IntEnum

from cktile_common.hardware.targets import ALL_LANES, WAVE_SIZE
from cktile_emulator.checks.histories import number_of
from cktile_emulator.checks.ordering import happens_before
from cktile_emulator.checks.shadows import (
    PAGE_BITS,
    Page,
    RaceCheck,
    Shadow,
    fit,
    page_at,
    reshape,
)
from cktile_emulator.device.regions import Extent, Region
from cktile_emulator.machine.handlers import WORD_BYTES
from cktile_emulator.machine.state import Accessor, Clocks, Dispatch, Header, Wave, Worker
from cktile_emulator.native import u32, u64
from cktile_emulator.native.logic import (
    allocate,
    call,
    compare_exchange,
    fill_bytes,
    items,
    load_shared,
    logic,
    lowest_bit,
    set_bits,
)
from cktile_emulator.native.records import Field, Record

_MOST_RIVALS = 64
"""Of one cell. A read that races with a further one is not excused."""
_SITE_BITS = 63
EVERY_SITE = (1 << _SITE_BITS) - 1
FIRST_REGISTER_SLOT = Wave.SIZE // u32.size
"""Marks have a slot for each dword of a wave's record, and then one for each vector register."""


class Mark(Record):
    lanes = Field()
    """For a scalar, all or none; for either half of a lane mask, the bits of the whole."""
    sites = Field()
    """The `site_bit`s of the reads."""


class Step(IntEnum):
    """Marks are taken from slots into a hand, and put from there. Each step names one slot."""

    END = 0
    DROP = 1
    """Empty the hand."""
    TAKE = 2
    TAKE_IF = 3
    TAKE_UNLESS = 4
    """These two only in the lanes where the condition holds, or does not."""
    TAKE_SCALAR = 5
    """In all lanes, if it has any."""
    KEEP_ACTIVE = 6
    SPREAD = 7
    """From any lane of the hand to all."""
    CONDITION = 8
    """Where the slot, a vector register or the first of two scalars, is not zero or is marked."""
    CONDITION_IN_BUFFER = 9
    """Narrow it to the lanes whose offset, in this register, is below the buffer's size."""
    PUT = 10
    PUT_ACTIVE = 11
    ADD = 12
    """Without clearing what the slot has."""
    USE = 13
    USE_EVERYTHING = 14
    FILL = 15
    FILL_SCALAR = 16
    """These two come last, one for each dword that a load fills."""


def mark_bytes(registers: int) -> int:
    """For one wave."""
    return (FIRST_REGISTER_SLOT + registers) * Mark.SIZE


def site_bit(site: int) -> int:
    """Sites that share a bit share a verdict, which can only err toward an error."""
    return 1 << (site % _SITE_BITS)


def note_rival(page: Page, offset: int, stamp: int) -> None:
    """The write with this stamp races with some read of the cell."""
    page.rivals = page.rivals if page.rivals != 0 else allocate(Page.SIZE)
    rivals, index = Page(page.rivals), 0
    if rivals.address == 0 or not fit(rivals, page.shift):
        return
    while index < rivals.depth or (
        index < _MOST_RIVALS and reshape(rivals, rivals.shift, 2 * rivals.depth)
    ):
        stamps = items(u32, rivals.history(offset))
        if stamps[index] == 0 or number_of(stamps[index]) == number_of(stamp):
            stamps[index] = stamp
            return
        index += 1


def _has_rival(worker: Worker, check: RaceCheck, rivals: Page, offset: int, me: Accessor) -> bool:
    clocks = Clocks(worker.clocks)
    for index in range(rivals.depth):
        stamp = items(u32, rivals.history(offset))[index]
        if stamp == 0:
            break
        write = Accessor.at(check.rival_accessors, number_of(stamp))
        if happens_before(clocks, write, me):
            continue
        # The clocks of a single block are not kept from one pass to the next.
        if write.after != 0 and clocks.waves_per_block == 0:
            is_later = write.origin.block == me.origin.block and me.epoch < write.epoch
        else:
            is_later = happens_before(clocks, me, write)
        if not is_later:
            return True
    return False


def excuse_lanes(
    wave: Wave, check: RaceCheck, region: Region, me: Accessor, lanes: int, size: int
) -> int:
    """The lanes of a read that race, and are to be left out of the check. Sets `worker.doubted`."""
    worker, shadow, found = wave.worker, Shadow(Extent(region.extent).shadow), 0
    for lane in set_bits(lanes if check.excused & site_bit(wave.site) else 0):
        start = offset = items(u64, worker.offsets)[lane] + region.extent_offset
        while offset < start + size:
            page = page_at(shadow, offset >> PAGE_BITS)
            rivals, step = Page(page.rivals if page.address != 0 else 0), u32.size - (offset & 3)
            if rivals.address != 0 and rivals.stamps != 0:
                step = min(step, 1 << rivals.shift)
                if _has_rival(worker, check, rivals, offset, me):
                    last = min(offset + step, start + size) - 1
                    worker.doubted[(offset - start) >> 2] |= 1 << lane
                    worker.doubted[(last - start) >> 2] |= 1 << lane
                    found |= 1 << lane
            offset += step
    return found


def _make_live(check: RaceCheck, sites: int) -> None:
    known = load_shared(check.address_of("live"))
    while sites & ~known:
        compare_exchange(check.address_of("live"), known, known | sites)
        known = load_shared(check.address_of("live"))


def _lanes_that_hold(wave: Wave, slot: int) -> int:
    if slot < FIRST_REGISTER_SLOT:
        return items(u64, wave.address + slot * u32.size)[0]
    values, lanes = items(u32, wave.register(slot - FIRST_REGISTER_SLOT)), 0
    for lane in range(WAVE_SIZE):
        lanes |= int(values[lane] != 0) << lane
    return lanes


def _lanes_in_buffer(wave: Wave, row: int, slot: int) -> int:
    """The register with the size is the operand before that of the offsets."""
    sizes = items(u32, wave.register(items(u32, row + Header.SIZE)[3]))
    offsets, lanes = items(u32, wave.register(slot - FIRST_REGISTER_SLOT)), 0
    size = sizes[lowest_bit(wave.exec) & (WAVE_SIZE - 1)]
    for lane in range(WAVE_SIZE):
        lanes |= int(offsets[lane] < size) << lane
    return lanes


def _all_sites(wave: Wave) -> int:
    sites = 0
    for slot in range(FIRST_REGISTER_SLOT + wave.worker.register_count):
        sites |= Mark.at(wave.marks, slot).sites
    return sites


def _put(mark: Mark, kept: int, lanes: int, sites: int) -> None:
    """`kept` are the lanes in which it stays as it is."""
    mark.sites = (mark.sites if mark.lanes & kept else 0) | (sites if lanes else 0)
    mark.lanes = (mark.lanes & kept) | lanes


def _take_steps(wave: Wave, check: RaceCheck, row: int, steps: int) -> None:
    words, at, lanes, sites, condition = items(u32, steps), 0, 0, 0, 0
    while Step.END < words[at] < Step.FILL:
        step, slot, taken = words[at], words[at + 1], 0
        mark = Mark.at(wave.marks, slot)
        at += 2
        if step == Step.DROP:
            lanes = sites = 0
        elif step == Step.TAKE:
            taken = mark.lanes
        elif step == Step.TAKE_IF or step == Step.TAKE_UNLESS:
            taken = mark.lanes & (condition if step == Step.TAKE_IF else ~condition)
        elif step == Step.TAKE_SCALAR:
            taken = ALL_LANES if mark.lanes else 0
        elif step == Step.KEEP_ACTIVE:
            lanes &= wave.exec
        elif step == Step.SPREAD:
            lanes = ALL_LANES if lanes else 0
        elif step == Step.CONDITION:
            condition = _lanes_that_hold(wave, slot) | mark.lanes
        elif step == Step.CONDITION_IN_BUFFER:
            condition &= _lanes_in_buffer(wave, row, slot)
        elif step == Step.PUT or step == Step.ADD:
            _put(mark, ALL_LANES if step == Step.ADD else 0, lanes, sites)
        elif step == Step.PUT_ACTIVE:
            _put(mark, ~wave.exec, lanes & wave.exec, sites)
        elif step == Step.USE_EVERYTHING:
            _make_live(check, _all_sites(wave))
        elif lanes:
            _make_live(check, sites)
        if taken:
            lanes, sites = lanes | taken, sites | mark.sites


def _mark_loaded(wave: Wave, check: RaceCheck, site: int, steps: int) -> None:
    words, doubted, count = items(u32, steps), wave.worker.doubted, 0
    while words[0] != Step.END:
        if words[0] >= Step.FILL:
            lanes = doubted[count] if words[0] == Step.FILL else ALL_LANES
            _put(Mark.at(wave.marks, words[1]), ALL_LANES, lanes, site_bit(site))
            wave.has_marks, count = True, count + 1
        steps += 2 * WORD_BYTES
        words = items(u32, steps)
    if count == 0:  # It went straight to LDS.
        _make_live(check, site_bit(site))
    doubted[0] = doubted[1] = doubted[2] = doubted[3] = 0


@logic
def follow_row(wave: Wave, row: int) -> int:
    """Stands in for every handler. The program's own rows are at `check.rows`."""
    worker, check = wave.worker, RaceCheck(Dispatch(wave.worker.dispatch).race_check)
    position = row - worker.code
    steps = check.flows + items(u32, check.flow_starts + position)[0] * WORD_BYTES
    if wave.has_marks and position == 0:
        fill_bytes(wave.marks, 0, mark_bytes(worker.register_count))
        wave.has_marks = False
    if wave.has_marks:
        _take_steps(wave, check, row, steps)
    original = Header(check.rows + position)
    following = call(items(u64, worker.handlers)[original.handler], wave.address, row)
    if worker.doubted[0] | worker.doubted[1] | worker.doubted[2] | worker.doubted[3]:
        _mark_loaded(wave, check, original.site, steps)
    return following
