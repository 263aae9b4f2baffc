"""Which elements must move between two distributions, and how far."""

from __future__ import annotations

import math

import numpy as np

from cktile_common.display.pictures.colors import BLUE, MINT, ORANGE, YELLOW
from cktile_common.display.pictures.distribution import first_owners, summary
from cktile_common.display.pictures.grid import Grid, as_rows, tile_steps
from cktile_common.display.pictures.picture import Picture
from cktile_common.layout.diff import Difference, element_numbers, move_table

_MOVES = (
    (MINT, "stays", "="),
    (BLUE, "changes register", "r"),
    (YELLOW, "changes lane", "l"),
    (ORANGE, "changes warp", "w"),
)


def draw(difference: Difference) -> Picture:
    source, destination = difference.source, difference.destination
    if difference.cost == "shape":
        return Picture(str(difference), (), (), (summary(source), summary(destination)))
    lengths = source.get_lengths()
    colors, meanings, marks = zip(*_MOVES, strict=True)
    label = {"registers": "register", "lds": "warp"}.get(difference.cost, "lane")
    labels = [first_owners(side)[label] for side in (source, destination)]
    moves = move_table(source, destination)
    worst = np.zeros(math.prod(lengths), np.int64)
    np.maximum.at(worst, np.broadcast_to(element_numbers(destination), moves.shape), moves)
    shades = as_rows(worst.reshape(lengths))
    steps = tile_steps(lengths, shades.shape)
    grids = tuple(
        Grid(f"{side}: the {label} of each element", shades, colors, numbers, None, marks, steps)
        for side, numbers in zip(("From", "To"), labels, strict=True)
    )
    return Picture(str(difference), grids, tuple(zip(colors, meanings, strict=True)))
