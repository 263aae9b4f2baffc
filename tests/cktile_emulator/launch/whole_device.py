"""Drives a `Device` as a HIP runtime would, with the kernels of `whole_device.hip`."""

import functools
import struct

import numpy as np

from cktile_common.base.source import Location
from cktile_common.code_object import read_code_object
from cktile_emulator.launch.device import Device
from cktile_emulator.launch.options import Options
from tests.cktile_emulator.isa.building import build


@functools.cache
def code_object():
    return read_code_object(build("whole_device"))


class Program:
    def __init__(self, shared=False, **options):
        self.device = Device("gfx942", Options(on_error="collect", **options), shared)
        self.module = self.device.load(code_object())

    def ints(self, values, **options):
        """A count gives an allocation that nothing has written."""
        count = values if isinstance(values, int) else len(values)
        allocation = self.device.allocate(4 * count, **options)
        if not isinstance(values, int):
            assert not self.device.copy(allocation.address, np.int32(values), allocation.size)
        return allocation

    def read(self, allocation):
        out = np.empty(allocation.size // 4, np.int32)
        assert not self.device.copy(out, allocation.address, allocation.size)
        return out.tolist()

    def launch(self, name, *arguments, grid=1, block=64, **options):
        """Every parameter has 8 bytes."""
        words = [getattr(argument, "address", argument) for argument in arguments]
        packed = struct.pack(f"<{len(words)}q", *words)
        shape = (grid, 1, 1), (block, 1, 1)
        return self.device.launch(self.module, name, *shape, packed, **options).findings


def kinds(findings):
    return [finding.kind for finding in findings]


def line(number):
    return lambda: (Location("main.hip", number),)
