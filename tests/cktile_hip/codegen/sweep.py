"""Looks for miscompiles: compiled idiomatic programs against the reference evaluator.

    python -m tests.cktile_hip.codegen.sweep [FIRST [STOP [TARGET ...]]]

runs the programs of those seeds, by default 0 to 21,000, with the compiler that
CKTILE_HIP_COMPILER names. Kernels go to the targets in turn.
"""

import itertools
import sys

import numpy as np

import cktile as ck
from cktile_common.oracle.random_programs import fresh_copy, idiom_programs
from cktile_common.oracle.reference import Reference
from tests.support.agreement import same_bits

PROGRAMS_PER_KERNEL = 100


def wrong_seeds(seeds, target):
    """For each program that the compiled code gets wrong, the first difference."""
    expected = idiom_programs(seeds, target)
    found = fresh_copy(expected)
    Reference(target).execute(expected)
    ck.CompiledEmulator(target, checks=False).execute(found)
    wrong = {}
    for name, right in expected.tensors.items():
        for row, *thread in np.argwhere(~same_bits(found.tensors[name], right)):
            values = found.tensors[name][row, *thread], right[row, *thread]
            wrong.setdefault(seeds[row], "thread {} gives {}, not {}".format(*thread, *values))
    return wrong


def main(first=0, stop=21_000, *targets):
    every, failures = range(int(first), int(stop)), 0
    turns = itertools.cycle(targets or ("gfx90a", "gfx942", "gfx950"))
    for start, target in zip(range(0, len(every), PROGRAMS_PER_KERNEL), turns, strict=False):
        seeds = every[start : start + PROGRAMS_PER_KERNEL]
        try:
            wrong = wrong_seeds(seeds, target)
        except ck.Error as error:
            wrong = dict.fromkeys(seeds[:1], f"its kernel failed: {error}")
        for seed, difference in sorted(wrong.items()):
            print(f"seed {seed} on {target}: {difference}")
        failures += len(wrong)
        print(f"up to seed {seeds[-1]}: {failures} disagree", flush=True)
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
