"""Which of a device's launches and copies are ordered, by vector clocks.

All work is done at once, when it is asked for. Streams only say which of it a GPU could overlap.
"""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from dataclasses import dataclass, field

from cktile_emulator.device.allocations import HostSite

Clock = Mapping[int, int]
"""For each stream's number, how many of its operations are known to be complete."""


def _joined(one: Clock, other: Clock) -> Clock:
    return {**one, **{key: count for key, count in other.items() if count > one.get(key, 0)}}


@dataclass(eq=False)
class Stream:
    number: int
    blocking: bool
    """Whether it waits for the null stream, and the null stream for it."""
    label: object = ""
    clock: Clock = field(default_factory=dict)

    @property
    def name(self) -> str:
        return str(self.label) or (f"stream {self.number}" if self.number else "the null stream")


@dataclass(frozen=True)
class Mark:
    """What an event holds: all that was in a stream when it was recorded."""

    clock: Clock


@dataclass(frozen=True, eq=False)
class Operation:
    """A launch, copy or fill."""

    name: str
    stream: Stream
    clock: Clock
    at: HostSite | None

    def is_covered_by(self, clock: Clock) -> bool:
        number = self.stream.number
        return self.clock[number] <= clock.get(number, 0)

    def happens_before(self, other: Operation) -> bool:
        return self.is_covered_by(other.clock)


class Streams:
    def __init__(self) -> None:
        self._numbers = itertools.count()
        self.null = Stream(next(self._numbers), blocking=True)
        self.host: Clock = {}
        """What the host has waited for. All that it asks for later comes after that."""
        self.can_overlap = False
        """Whether there has ever been a second stream."""
        self._blocking: Clock = {}
        self._everything: Clock = {}

    def create(self, blocking: bool = True, label: object = "") -> Stream:
        self.can_overlap = True
        return Stream(next(self._numbers), blocking, label)

    def destroy(self, stream: Stream) -> None:
        """Its work is taken to be finished, which errs towards silence."""
        self.synchronize(stream)

    def _catch_up(self, stream: Stream) -> Clock:
        """All that the stream's next operation comes after."""
        clock = _joined(stream.clock, self.host)
        if stream is self.null:
            return _joined(clock, self._blocking)
        return _joined(clock, self.null.clock) if stream.blocking else clock

    def _advance(self, stream: Stream, clock: Clock) -> None:
        stream.clock = clock
        self._everything = _joined(self._everything, clock)
        if stream.blocking:
            self._blocking = _joined(self._blocking, clock)

    def enqueue(self, name: str, stream: Stream | None, at: HostSite | None) -> Operation:
        stream = stream or self.null
        clock = self._catch_up(stream)
        self._advance(stream, {**clock, stream.number: clock.get(stream.number, 0) + 1})
        return Operation(name, stream, stream.clock, at)

    def record(self, stream: Stream | None = None) -> Mark:
        stream = stream or self.null
        self._advance(stream, self._catch_up(stream))
        return Mark(stream.clock)

    def wait(self, stream: Stream | None, mark: Mark) -> None:
        stream = stream or self.null
        self._advance(stream, _joined(stream.clock, mark.clock))

    def synchronize(self, what: Stream | Mark | None = None) -> None:
        """The host waits for a stream, for an event or, with None, for the whole device."""
        if isinstance(what, Stream):
            what = self.record(what)
        self.host = _joined(self.host, what.clock if what else self._everything)
