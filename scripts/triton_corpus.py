"""Runs a seeded sample of anybody's pytest tests of Triton kernels on the emulator.

Findings are collected, not raised, so each test says both whether its values are right and what
the checks said. Results are appended to a file, and a later run goes on where this one stopped.
"""

import functools
import hashlib
import json
import math
import signal
import time
from collections import Counter, defaultdict
from pathlib import Path

import click
import pytest

import cktile as ck

VERDICTS = ("clean", "warning", "error", "failed", "no launch", "skipped", "too slow", "crashed")


class TooSlow(BaseException):
    """A test's own `except Exception` must not catch it."""


def size_of(value):
    """The product of the integers among a case's parameters, as a rough measure of its work."""
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, tuple | list):
        return math.prod(map(size_of, value))
    return max(value, 1) if type(value) is int else 1


def sample(cases, count, seed, largest):
    """`count` cases of one test function, drawn from the smaller half up to a size."""

    def size(case):
        return size_of(case.callspec.params) if hasattr(case, "callspec") else 1

    def draw(case):
        return hashlib.sha256(f"{seed}:{case.name}".encode()).digest()

    median = sorted(map(size, cases))[(len(cases) - 1) // 2]
    return sorted((case for case in cases if size(case) <= min(median, largest)), key=draw)[:count]


def read_results(path):
    """The last record of each test."""
    lines = path.read_text().splitlines() if path.exists() else []
    return {record["test"]: record for record in map(json.loads, lines)}


def verdict_of(reports, launches, findings):
    if any(report.failed for report in reports):
        return "failed"
    if any(report.skipped for report in reports):
        return "skipped"
    if findings:
        return min(finding.severity for finding in findings)
    return "clean" if launches else "no launch"


class Sweep:
    """A pytest plugin."""

    def __init__(self, installation, results, choose, seconds, again):
        self.installation, self.results, self.again = installation, results, again
        self.choose, self.seconds = choose, seconds
        self.reports, self.is_late = [], False

    def record(self, item, verdict, **more):
        with self.results.open("a") as file:
            print(json.dumps({"test": item.nodeid, "verdict": verdict, **more}), file=file)

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items):
        functions, known = defaultdict(list), read_results(self.results)
        for item in items:
            functions[item.nodeid.partition("[")[0]].append(item)
        drawn = {item for cases in functions.values() for item in self.choose(cases)}
        items[:] = [
            item
            for item in items
            if item in drawn
            and (item.nodeid not in known or known[item.nodeid]["verdict"] in self.again)
        ]

    def interrupt(self, *_):
        self.is_late = True
        raise TooSlow

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self):
        signal.signal(signal.SIGPROF, self.interrupt)
        signal.setitimer(signal.ITIMER_PROF, self.seconds)
        try:
            return (yield)
        finally:
            signal.setitimer(signal.ITIMER_PROF, 0)

    def pytest_runtest_logreport(self, report):
        self.reports.append(report)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item):
        self.record(item, "crashed")  # It stands if the process dies.
        self.reports, self.is_late = [], False
        self.installation.clear()
        start = time.process_time()
        result = yield
        launches, findings = self.installation.launches, self.installation.findings
        self.record(
            item,
            "too slow" if self.is_late else verdict_of(self.reports, launches, findings),
            seconds=round(time.process_time() - start, 2),
            launches=launches,
            findings=[f"{finding.severity}: {finding}" for finding in findings],
            reason="".join(report.longreprtext for report in self.reports)[-2000:],
        )
        return result


@click.command(context_settings={"ignore_unknown_options": True}, help=__doc__)
@click.argument("pytest_arguments", nargs=-1, required=True, type=click.UNPROCESSED)
@click.option("--results", type=Path, required=True, help="A file of JSON lines, one for a test.")
@click.option("--target", default="gfx942", show_default=True)
@click.option("--per-test", default=8, show_default=True, help="Cases of each test function.")
@click.option("--largest", default=math.inf, help="Leave out cases whose sizes multiply to more.")
@click.option("--seed", default=0, show_default=True)
@click.option("--seconds", default=20.0, show_default=True, help="Of CPU time, for each case.")
@click.option("--again", multiple=True, type=click.Choice(VERDICTS), help="Run these again.")
def main(pytest_arguments, results, target, per_test, largest, seed, seconds, again):
    results = results.resolve()
    results.parent.mkdir(parents=True, exist_ok=True)
    # Python handles the timer's signal only when it runs, as it does to report progress.
    options = {"on_error": "collect", "threads": 1, "progress": lambda done, total: None}
    with ck.triton.install(target, **options) as installation:
        choose = functools.partial(sample, count=per_test, seed=seed, largest=largest)
        sweep = Sweep(installation, results, choose, seconds, again)
        flags = ["-q", "--tb=short", "-p", "no:cacheprovider", "--continue-on-collection-errors"]
        pytest.main([*flags, *pytest_arguments], plugins=[sweep])
    counts = Counter(record["verdict"] for record in read_results(results).values())
    click.echo(", ".join(f"{counts[verdict]} {verdict}" for verdict in VERDICTS))
    raise SystemExit(not counts or any(counts[name] for name in ("error", "failed", "crashed")))


if __name__ == "__main__":
    main()
