"""A code object that has been loaded. Its variables last as long as it does."""

from __future__ import annotations

import numpy as np

from cktile_common.code_object import CodeObject
from cktile_common.code_object.bundles import MAX_OBJECT_BYTES
from cktile_emulator.device.allocations import MemoryKind
from cktile_emulator.device.memory import Memory


class Module:
    def __init__(self, code: CodeObject, memory: Memory) -> None:
        self.code = code
        size = max((segment.address + segment.size for segment in code.segments), default=0)
        # An indirect jump finds its offset in the image by masking off the image's address.
        self.image = image = memory.allocate(
            size, MemoryKind.MODULE, "the code object", alignment=MAX_OBJECT_BYTES
        )
        image.variables = code.variables
        for segment in code.segments:
            data = np.frombuffer(segment.data, np.uint8)
            image.bytes[segment.address :][: data.size] = data
        for place, value in code.pointers:
            image.bytes[place : place + 8].view("<u8")[0] = (image.address + value) % (1 << 64)

    @property
    def has_state(self) -> bool:
        """Whether it has a variable that a kernel could change."""
        return any(
            segment.writable and 0 <= symbol.address - segment.address < segment.size
            for symbol in self.code.variables
            for segment in self.code.segments
            if not symbol.name.startswith("__hip_cuid_")  # clang's mark of a translation unit.
        )

    def variable(self, name: str) -> tuple[int, int] | None:
        """The address and size of a `__device__` or `__constant__` variable, by its symbol."""
        for symbol in self.code.variables:
            if symbol.name == name:
                return self.image.address + symbol.address, symbol.size
        return None
