"""The `Device`, through the calls that a HIP runtime makes of it."""

import os
import struct

import numpy as np
import pytest

from cktile_common.base.errors import InputError
from cktile_emulator.device import memory
from cktile_emulator.device.allocations import MemoryKind
from cktile_emulator.device.bindings import Binding
from cktile_emulator.launch.device import Device
from tests.cktile_emulator.launch.whole_device import Program, code_object, kinds, line


@pytest.fixture
def program():
    return Program()


def test_a_pointer_kept_in_memory_still_points_there_in_a_later_launch(program):
    first, table = program.ints([0] * 64), program.ints(2)
    assert not program.launch("remember", table, first, block=1)
    others = [program.ints([0] * 64) for _ in range(300)]
    assert not program.launch("set_remembered", table, 7)
    assert program.read(first) == [7] * 64
    assert not any(other.bytes.any() for other in others)


def test_variables_last_as_long_as_their_module(program):
    out = program.ints(1)
    for _ in range(3):
        assert not program.launch("count", out, block=1)
    address, size = program.module.variable("calls")
    assert not program.device.copy(seen := np.zeros(1, np.int32), address, size)
    assert (program.read(out), seen[0], program.module.variable("nothing")) == ([3], 3, None)
    program.module = program.device.load(code_object())
    program.launch("count", out, block=1)
    assert program.read(out) == [1]


def test_a_race_on_a_variable_names_it(program):
    findings = program.launch("count", program.ints(1), grid=2, block=1)
    assert ("global-race", "calls") in {(finding.kind, finding.buffer) for finding in findings}


@pytest.mark.parametrize("checks", [True, False])
def test_an_overrun_is_told_as_its_allocations_and_touches_nothing(checks):
    program = Program(checks=checks)
    short, after = program.ints([0] * 63, at=line(5)), program.ints([0] * 64)
    (finding,) = program.launch("set", short, 1)
    assert finding.kind == "out-of-bounds"
    assert "byte 252 of the allocation from main.hip:5 is outside it" in finding.message
    assert program.read(short) == [1] * 63 and not after.bytes.any()
    assert "which is in no allocation" in program.launch("set", 0, 1)[0].message


def test_a_use_after_free_names_the_free(program):
    gone = program.ints(64, label="weights", at=line(5))
    assert not program.device.free(gone.address, at=line(9))
    successor = program.ints([0] * 64)
    for (finding,) in (
        program.launch("set", gone, 1),
        program.device.fill(gone.address, b"\1", 4),
        program.device.free(gone.address),
    ):
        assert (finding.kind, finding.buffer) == ("use-after-free", "weights")
        assert "at main.hip:9" in finding.message and "main.hip:5" in str(finding)
    assert not successor.bytes.any()


def test_only_the_start_of_an_allocation_can_be_freed(program):
    kept = program.ints([3] * 4)
    for address in (kept.address + 4, 64, -1, program.module.image.address):
        assert kinds(program.device.free(address)) == ["out-of-bounds"]
    assert program.read(kept) == [3] * 4


def test_a_copy_that_is_out_of_range_moves_nothing(program):
    small, data = program.ints([1, 2]), np.int32([7, 8, 9])
    assert kinds(program.device.copy(small.address, data, 12)) == ["out-of-bounds"]
    assert kinds(program.device.copy(data, small.address - 4, 8)) == ["out-of-bounds"]
    with pytest.raises(InputError, match="buffer has 4 bytes"):
        program.device.copy(small.address, data[:1], 8)
    assert (program.read(small), data.tolist()) == ([1, 2], [7, 8, 9])


def test_rows_are_copied_and_filled_by_their_pitch(program):
    grid, data = program.ints([0] * 12), np.arange(1, 7, dtype=np.int32)
    assert not program.device.copy(grid.address + 4, data, 8, rows=3, to_pitch=16, source_pitch=8)
    assert not program.device.fill(grid.address, struct.pack("<i", -9), 4, rows=2, pitch=32)
    assert program.read(grid) == [-9, 1, 2, 0, 0, 3, 4, 0, -9, 5, 6, 0]


def test_shared_memory_is_in_the_file():
    program = Program(shared=True)
    file, pinned = program.device.memory.file, program.ints(64, kind=MemoryKind.PINNED)
    large = program.ints(1 << 24)
    os.pwrite(file, np.arange(64, dtype=np.int32), pinned.file_offset)
    assert not program.launch("copy", large, pinned)
    assert np.frombuffer(os.pread(file, 256, large.file_offset), np.int32).tolist() == [*range(64)]
    assert pinned.address % 4096 == pinned.file_offset % 4096 == 0
    program.device.close()
    with pytest.raises(OSError, match="Bad file"):
        os.fstat(file)


def test_more_than_the_device_holds_is_refused_until_some_is_freed(program):
    program.device.memory.capacity = 1 << 20
    first = program.device.allocate(600_000)
    with pytest.raises(memory.OutOfMemoryError):
        program.device.allocate(600_000)
    program.device.free(first.address)
    assert program.device.allocate(600_000).address != first.address


def test_addresses_are_reused_only_when_they_run_out_and_never_those_in_use(monkeypatch):
    start = memory.ALLOCATIONS.start
    monkeypatch.setattr(memory, "ALLOCATIONS", range(start, start + (1 << 37)))
    device, seen = Device(), []
    kept = device.allocate(256)
    for _ in range(40):
        seen.append(device.allocate(256).address)
        assert device.memory.find(kept.address) is kept and not device.free(seen[-1])
    assert seen[:8] == sorted(set(seen[:8])) and seen != sorted(seen)


def test_a_registered_array_is_reached_by_its_host_address(program):
    target = np.zeros(64, np.int32)
    table = program.ints(np.int64([target.ctypes.data]).view(np.int32))
    registered = program.device.register(target, "target")
    assert not program.launch("set_remembered", table, 5)
    program.device.free(registered.address)
    assert kinds(program.launch("set_remembered", table, 6)) == ["out-of-bounds"]
    assert (target == 5).all()


def test_an_argument_and_its_registered_allocation_are_one_memory(program):
    whole = np.zeros(128, np.int32)
    program.device.register(whole)

    def pack(address):
        return struct.pack("<2q", address(0), whole[64:].ctypes.data)

    shape, view = ((1, 1, 1), (128, 1, 1)), Binding("x", whole[64:], within=whole)
    result = program.device.launch(program.module, "set_both", *shape, pack, arrays=[view])
    assert kinds(result.findings) == ["global-race"]


@pytest.mark.parametrize("count", [8, 64, 100_000])
def test_straddling_allocations_cross_a_line(count):
    allocation = Program(placement="straddle").ints(count)
    assert allocation.address >> 32 != (allocation.address + allocation.size - 1) >> 32
    assert allocation.address % 16 == 0
