"""Backends that compute something slightly wrong."""

import dataclasses
from dataclasses import dataclass

import cktile as ck
from cktile._verify.crosscheck.editing import Editor
from cktile_common.hardware import dtypes as dt
from cktile_common.ir.nodes import Type

_DEBUGGING = ("assert", "probe", "print")


@dataclass(frozen=True, repr=False)
class Faulty(ck.Emulator):
    """Adds `step` to the bits of one element of an op's 32-bit result, in one thread or in all."""

    op: str = ""
    text: str = ""
    """Part of the op's source line."""
    thread: int | None = None
    block: int | None = None
    element: int = 0
    step: int = 1
    visit: int | None = None
    hides_from_probes: bool = False

    @property
    def name(self):
        return "faulty"

    def _is_target(self, op):
        if op.name != self.op or op.result.nbytes % 4 or op.result.dtype.itemsize > 4:
            return False
        is_instrument = op.result.dtype is dt.int32 and self.text.startswith("float:")
        text = self.text.removeprefix("float:")
        return not is_instrument and bool(op.source) and text in op.source[0].text

    def execute(self, launch):
        if self.hides_from_probes and launch.kernel.parameters[-1].name.startswith("<"):
            return super().execute(launch)
        e = Editor(launch)
        hit, visits = e.constant(True, dt.bool_), e.counter()
        if self.thread is not None:
            hit = e.apply("eq", e.emit("thread_id", (), Type(dt.int32)), self.thread)
        if self.block is not None:
            hit = e.apply("and", hit, e.apply("eq", e.linear_block(), self.block))

        def after(op):
            if not self._is_target(op):
                return None
            bits, now = e.bitcast(e.new[op], dt.int32), hit
            if self.visit is not None:
                now = e.apply("and", hit, e.apply("eq", e.advance(visits, 1), self.visit))
            steps = e.constant([self.step * (i == self.element) for i in range(bits.result.length)])
            changed = e.apply("select", now, e.apply("add", bits, steps), bits)
            return e.bitcast(changed, op.result.dtype)

        return super().execute(e.finish(after, keep=_DEBUGGING))


class Backwards(ck.Emulator):
    """Runs the blocks from the last to the first."""

    @property
    def name(self):
        return "backwards"

    def execute(self, launch):
        for block in reversed(range(launch.grid[0])):
            run = ck.Emulator.execute(dataclasses.replace(self, blocks=[block]), launch)
        return run


class Idle(ck.Emulator):
    """Reports success and runs nothing."""

    def execute(self, launch):
        return super().execute(dataclasses.replace(launch, grid=(0, 1, 1)))
