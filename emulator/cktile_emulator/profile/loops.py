"""Finds the loops in the control flow that the sampled waves took."""

from __future__ import annotations

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

_SITE_BITS = 32


@dataclass(frozen=True)
class Cycle:
    header: int
    """The site at which each pass begins."""
    latch: int
    """The last site that leads back there."""
    sites: NDArray[np.intp]
    own_sites: NDArray[np.intp]
    """Those that are in no inner loop."""


def _jumps(paths: Iterable[NDArray[np.uint32]]) -> dict[tuple[int, int], int]:
    """How often a wave went from one site to another that is not the next."""
    taken = []
    for path in paths:
        at = np.flatnonzero(path[1:] != path[:-1] + 1)
        taken.append((path[at].astype(np.int64) << _SITE_BITS) | path[at + 1])
    pairs, times = np.unique(np.concatenate(taken), return_counts=True)
    return {
        divmod(int(pair), 1 << _SITE_BITS): int(n) for pair, n in zip(pairs, times, strict=True)
    }


def _back_edges(
    entry: int, following: dict[int, list[int]]
) -> dict[int, tuple[set[int], set[int]]]:
    """By a depth-first search: each header's latches, and the runs that were reached through it."""
    order, path = {entry: 0}, {entry: iter(following[entry])}
    latches: dict[int, set[int]] = defaultdict(set)
    found = {}
    while path:
        run = next(reversed(path))
        successor = next(path[run], None)
        if successor is None:
            del path[run]
            if run in latches:
                found[run] = latches[run], set(list(order)[order[run] :])
        elif successor in path:
            latches[successor].add(run)
        elif successor not in order:
            order[successor], path[successor] = len(order), iter(following[successor])
    return found


def find_loops(paths: list[NDArray[np.uint32]], counts: NDArray[np.int64]) -> list[Cycle]:
    """`paths` has each wave's sites in turn, and `counts` says how often each site ran."""
    jumps, entry = _jumps(paths), int(paths[0][0])
    # A run is a straight stretch of sites, which is named by its first.
    left = Counter(int(path[-1]) for path in paths)
    for (source, _), times in jumps.items():
        left[source] += times
    firsts = sorted({entry, *(target for _, target in jumps), *(last + 1 for last in left)})
    ends = dict(itertools.pairwise(firsts))
    run_ending_at = {end - 1: first for first, end in ends.items()}
    following: dict[int, list[int]] = defaultdict(list)
    for first, end in ends.items():
        if counts[end - 1] > left[end - 1]:
            following[first].append(end)
    for source, target in sorted(jumps):
        following[run_ending_at[source]].append(target)
    preceding = defaultdict(list)
    for run, successors in following.items():
        for successor in successors:
            preceding[successor].append(run)

    bodies, last_latches = {}, {}
    for header, (latches, below) in _back_edges(entry, following).items():
        body, pending = {header}, list(latches)
        while pending:
            if (run := pending.pop()) not in body and run in below:
                body.add(run)
                pending += preceding[run]
        bodies[header], last_latches[header] = body, ends[max(latches)] - 1

    def sites_of(runs: set[int]) -> NDArray[np.intp]:
        return np.concatenate([np.arange(run, ends[run]) for run in sorted(runs)])

    cycles = []
    for header, body in bodies.items():
        inner = (other for other in bodies.values() if other < body and header not in other)
        own = body.difference(*inner)
        cycles.append(Cycle(header, last_latches[header], sites_of(body), sites_of(own)))
    return cycles
