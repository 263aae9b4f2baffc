"""Seeded programs for comparing backends.

Each ends, has no race and no finding, and leaves the same bits in its tensors on every correct
backend, with two allowances: one NaN stands for another, and the tensor `APPROXIMATE_OUTPUT`
holds the results of approximate ops.
"""

from __future__ import annotations

import random
from typing import Any

from cktile_common.hardware.dtypes import fp32, int32
from cktile_common.hardware.targets import as_target
from cktile_common.oracle.random_programs.batches import idiom_programs
from cktile_common.oracle.random_programs.control import PLAIN_STATEMENTS, add_statements
from cktile_common.oracle.random_programs.edges import edge_cases, edge_program, edge_programs
from cktile_common.oracle.random_programs.program import APPROXIMATE_OUTPUT, Options, Program
from cktile_common.oracle.random_programs.shrinking import fresh_copy, shrink
from cktile_common.runtime.launch import Launch

__all__ = [
    "APPROXIMATE_OUTPUT",
    "edge_cases",
    "edge_program",
    "edge_programs",
    "fresh_copy",
    "idiom_programs",
    "random_program",
    "shrink",
]

_BLOCK_SIZES = (64, 64, 64, 128, 128, 128, 192, 256, 1, 37, 100, 130)
_GRIDS = ((1, 1, 1), (1, 1, 1), (2, 1, 1), (3, 1, 1), (1, 2, 1), (1, 1, 2))


def random_program(
    seed: int,
    target: Any = None,
    *,
    statements: int = 30,
    approximate: bool = True,
    debugging: bool = True,
    divergent_wave_ops: bool = True,
) -> Launch:
    """A verified program that no pass has touched, with fresh arrays.

    The flags allow ops whose evidence is `approximate`; assert, print, probe and breakpoint; and
    shuffles, ballots and barriers that only some lanes of a wave reach.
    """
    shape = random.Random(f"shape {seed}")
    options = Options(approximate, debugging, divergent_wave_ops)
    block_size, grid = shape.choice(_BLOCK_SIZES), shape.choice(_GRIDS)
    p = Program(f"random_{seed}", seed, as_target(target), block_size, grid, options)
    for dtype in (int32, fp32):
        with p.statement():
            PLAIN_STATEMENTS["declare"](p, dtype)
    add_statements(p, statements)
    p.observe_the_rest()
    return p.finish()
