"""Delete each barrier and loosen each wait, one at a time: the checks must notice."""

import functools
import importlib
import itertools
import re
from collections import Counter

import pytest

from cktile_common.ir.nodes import walk
from tests.cktile_emulator.checks.mutation import errors, mutants, unchecked_bits
from tests.support.paths import ROOT
from tests.support.shipped import SHIPPED

_NO_LGKM_WRITE = ("lds_load", "buffer_load_lds")


def example(name):
    return next(importlib.import_module(f"examples.{name}").calls())


CALLS = SHIPPED | {
    f"examples/{name}.py": functools.partial(example, name) for name in ("gemm", "async_gemm")
}


@functools.cache
def outcome(name):
    """The launch, its mutants, and those that no check flags."""
    launch = CALLS[name]().launch_for("gfx942")
    assert not errors(launch)
    every, survivors = list(mutants(launch)), []
    for mutant in every:
        kinds = errors(mutant.applied_to(launch))
        assert kinds <= {"lds-race", "missing-wait", "global-race"}, mutant
        survivors += [] if kinds else [mutant]
    return launch, every, survivors


def lds_ops(ops):
    return [op for op in ops if "buffers" in op.attrs]


def until_a_barrier(ops):
    return lds_ops(itertools.takewhile(lambda op: op.name != "barrier", ops))


def are_apart(earlier, later):
    """Whether these LDS ops share no allocation that one of them writes."""
    return all(
        one.name == other.name == "lds_load"
        or {*one.attrs["buffers"]}.isdisjoint(other.attrs["buffers"])
        for one, other in itertools.product(earlier, later)
    )


def why_it_survives(mutant, launch):
    """A reason read from the IR, not from the checks. docs/debugging.md spells them out."""
    ops = list(walk(launch.kernel.body))
    place = ops.index(mutant.op)
    before, after = ops[:place], ops[place + 1 :]
    latest_first = until_a_barrier(reversed(before))
    if mutant.change == "lgkmcnt" and all(op.name in _NO_LGKM_WRITE for op in latest_first):
        return "No LDS write to wait for"
    if not any(mutant.op in walk([op]) for op in ops if op.name == "loop"):
        if not lds_ops(before):
            return "Before the first use of LDS"
        if not lds_ops(after):
            return "After the last use of LDS"
    if mutant.change == "lgkmcnt":  # It lets one op through the barrier that follows it.
        latest_first, after = latest_first[:1], after[1:]
    following = until_a_barrier(after)
    is_repeated = mutant.change == "barrier" and any(op.name == "barrier" for op in after)
    if (
        mutant.change != "vmcnt"
        and (following or is_repeated)
        and are_apart(latest_first, following)
    ):
        return "The next barrier comes in time"
    return None


@pytest.mark.parametrize("name", CALLS)
def test_a_mutant_is_flagged_or_is_harmless_for_a_known_reason(name):
    launch, every, survivors = outcome(name)
    assert len(survivors) < len(every)
    assert [str(each) for each in survivors if not why_it_survives(each, launch)] == []
    right = unchecked_bits(launch)
    assert len(right) == 1
    for mutant in survivors:
        assert unchecked_bits(mutant.applied_to(launch)) == right, mutant


def test_running_in_both_orders_does_expose_a_missing_barrier():
    launch, every, _ = outcome("gemm")
    barriers = [mutant for mutant in every if mutant.change == "barrier"]
    assert [len(unchecked_bits(mutant.applied_to(launch))) for mutant in barriers[:4]] == [2] * 4


def test_every_barrier_and_wait_in_the_ready_kernels_is_mutated():
    sync = re.compile(r"^\s*(ck\.)?(block_sync_lds\w*|s_barrier|s_waitcnt|\w+_fence)\(")
    written = {
        (str(path), number)
        for path in (ROOT / "cktile/_kernels").glob("*/*.py")
        for number, line in enumerate(path.read_text(encoding="utf-8").splitlines(), 1)
        if sync.match(line)
    }
    sources = (each.op.source[0] for name in SHIPPED for each in outcome(name)[1])
    assert written and written - {(at.file, at.line) for at in sources} == set()


def test_the_guide_gives_the_counts():
    guide = (ROOT / "docs/debugging.md").read_text(encoding="utf-8")
    results = [outcome(name) for name in CALLS]
    reasons = Counter(why_it_survives(m, launch) for launch, _, left in results for m in left)
    total = sum(len(every) for _, every, _ in results)
    expected = [f"| {reason} | {count} |" for reason, count in reasons.items()]
    expected.append(f"Of {total} mutants, {total - reasons.total()} are flagged")
    assert [text for text in expected if text not in guide] == [], expected
