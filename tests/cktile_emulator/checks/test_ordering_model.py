"""Random scripts of LDS accesses, waits and barriers, against a plain model of the rules."""

import itertools
import os
import random
from collections import Counter

from hypothesis import given, settings, strategies as st

import cktile as ck
from tests.support.findings import scripted_launcher

WAVES, LDS_BYTES, WIDTHS = 3, 2048, (1, 4, 16)
READ, WRITE, WAIT, BARRIER, ATOMIC = range(5)


@ck.kernel(block_size=64 * WAVES)
def interpret(script: ck.Tensor):
    lds, lane = ck.shared(ck.uint8, LDS_BYTES), ck.get_lane_id()
    for step in range(script.lengths[0]):
        action, wave, start, stride, lanes, size = (
            script[step, column] for column in ck.static_range(6)
        )
        if action == BARRIER:
            ck.s_barrier()
        elif wave == ck.get_warp_id():
            for count in (0, 1):
                if action == WAIT and start % 2 == count:
                    ck.s_waitcnt(lgkmcnt=count)
            if action == ATOMIC and lane < lanes:
                lds.view(ck.int32).atomic("exchange", (start + lane * stride) // 4, 1)
            for width in WIDTHS:
                if lane < lanes and size == width:
                    if action == WRITE:
                        lds.store(start + lane * stride, ck.ext_vector(ck.uint8, width)(1))
                    elif action == READ:
                        lds.load(start + lane * stride, width)


launch = scripted_launcher(interpret, rows=10, columns=6)


def has_race(script):
    """An access lasts from its issue to the first barrier after a wait that covers it."""
    accesses, epoch = [], 0
    for action, wave, start, stride, lanes, size in script:
        if action == BARRIER:
            epoch += 1
        elif action == WAIT:
            own = [access for access in accesses if access["wave"] == wave]
            for access in own[: len(own) - start % 2]:
                access["end"] = min(access["end"], epoch)
        else:
            firsts = [start + lane * stride for lane in range(lanes)]
            if action == ATOMIC:
                firsts, size = [first - first % 4 for first in firsts], 4
            touched = {first + byte for first in firsts for byte in range(size)}
            accesses.append(
                dict(wave=wave, action=action, bytes=touched, start=epoch, end=len(script))
            )
    return any(
        a["wave"] != b["wave"]
        and (a["action"] != b["action"] or a["action"] == WRITE)
        and b["start"] <= a["end"]
        and a["bytes"] & b["bytes"]
        for a, b in itertools.combinations(accesses, 2)
    )


STEPS = st.tuples(
    st.sampled_from([READ, WRITE, WRITE, ATOMIC, ATOMIC, WAIT, WAIT, BARRIER]),
    st.integers(0, WAVES - 1),
    st.integers(0, 300),
    st.sampled_from([0, 1, 4, 16, 27]),
    st.sampled_from([1, 5, 64]),
    st.sampled_from(WIDTHS),
)


@given(st.lists(STEPS, min_size=2, max_size=10))
@settings(max_examples=300)
def test_a_race_is_reported_exactly_when_the_rules_give_one(script):
    kinds = launch(script).keys()
    assert kinds - {"misaligned"} == ({"lds-race"} if has_race(script) else set())


def test_atomics_on_one_counter_hide_no_plain_access():
    """Few bytes and many atomics, so that a wave's plain access is often among its own atomics."""
    chance, verdicts = random.Random(0), Counter()
    for _ in range(int(os.environ.get("CKTILE_LDS_SCRIPTS", 1500))):
        script = []
        for _ in range(chance.randint(2, 8)):
            action = chance.choice([READ, WRITE, ATOMIC, ATOMIC, ATOMIC, ATOMIC, WAIT, BARRIER])
            script.append((action, chance.randrange(WAVES), chance.choice([0, 4]), 0, 1, 4))
        assert ("lds-race" in launch(script)) == has_race(script), script
        verdicts[has_race(script)] += 1
    assert min(verdicts.values()) > verdicts.total() // 4
