"""Launches and copies that no stream or event orders."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st

from tests.cktile_emulator.launch.whole_device import Program, kinds, line


@pytest.fixture
def program():
    return Program()


def test_two_streams_race_until_an_event_orders_them(program):
    streams = program.device.streams
    one, other = streams.create(), streams.create(label="consumer")
    data, out = program.ints([0] * 64, label="data"), program.ints(64)
    assert not program.launch("set", data, 1, stream=one, at=line(7))
    mark = streams.record(one)
    (finding,) = program.launch("copy", out, data, stream=other, at=line(8))
    assert finding.message == (
        "read by copy in consumer races with write by set in stream 1: both touch byte 0 of data, "
        "and neither waits"
    )
    reader, writer = finding.accesses
    assert "// load" in reader.locations[0].text and str(writer.locations[-1]) == "main.hip:7"
    streams.wait(other, mark)
    assert not program.launch("copy", out, data, stream=other)


def test_streams_may_share_an_allocation_if_they_share_no_byte(program):
    data, streams = program.ints(128), [program.device.streams.create() for _ in range(3)]
    assert not program.launch("set_every", data, 2, stream=streams[0])
    assert not program.launch("set_every", data.address + 4, 2, stream=streams[1])
    (finding,) = program.device.fill(data.address + 21, b"\0", 1, stream=streams[2])
    assert finding.details["byte"] == 21 and "stream 2" in finding.message


def test_reads_and_atomics_do_not_race_among_themselves(program):
    data, streams = program.ints([0] * 64), [program.device.streams.create() for _ in range(3)]
    for stream in streams[:2]:
        assert not program.launch("add_one", data, stream=stream)
    assert kinds(program.launch("copy", program.ints(64), data, stream=streams[2])) == [
        "stream-race"
    ]
    program.device.streams.synchronize()
    for stream in streams:
        assert not program.launch("copy", program.ints(64), data, stream=stream)


@pytest.mark.parametrize("blocking", [True, False])
def test_the_null_stream_waits_only_for_blocking_streams(program, blocking):
    data = program.ints(64)
    program.launch("set", data, 1, stream=program.device.streams.create(blocking))
    found = program.device.copy(np.zeros(64, np.int32), data.address, 256)
    assert kinds(found) == ([] if blocking else ["stream-race"])


CALLS = st.tuples(
    st.sampled_from(["write", "write", "record", "wait", "sync stream", "sync event", "sync all"]),
    st.integers(0, 3),
    st.integers(0, 1),
)


@given(st.lists(CALLS, max_size=14))
@settings(max_examples=300)
def test_clocks_agree_with_reachability_in_a_graph(calls):
    """Stream 0 is the null stream, 1 and 2 are blocking, and 3 is not. A node is its ancestors."""
    program = Program()
    device, data, names = program.device, program.ints(2), itertools.count()
    streams = [device.streams.null, *map(device.streams.create, (True, True, False))]
    tails, host, events, writes = [set() for _ in streams], set(), {}, [set(), set()]

    def append(stream):
        implicit = {0: (1, 2), 1: (0,), 2: (0,), 3: ()}[stream]
        tails[stream] = tails[stream].union(host, *(tails[other] for other in implicit))
        return tails[stream]

    for verb, stream, slot in calls:
        if verb == "write":
            found = device.fill(data.address + 4 * slot, b"\1", 4, stream=streams[stream])
            assert bool(found) == (not writes[slot] <= append(stream))
            writes[slot].add(name := next(names))
            tails[stream].add(name)
        elif verb == "record":
            events[slot] = device.streams.record(streams[stream]), set(append(stream))
        elif verb == "wait" and slot in events:
            device.streams.wait(streams[stream], events[slot][0])
            tails[stream] |= events[slot][1]
        elif verb == "sync event" and slot in events:
            device.streams.synchronize(events[slot][0])
            host |= events[slot][1]
        elif verb == "sync stream":
            device.streams.synchronize(streams[stream])
            host |= append(stream)
        elif verb == "sync all":
            device.streams.synchronize()
            host = host.union(*tails)
