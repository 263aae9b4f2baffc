"""Who holds each element of a tile."""

from __future__ import annotations

import math
import string
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cktile_common.display.pictures.grid import (
    Grid,
    Legend,
    Patch,
    as_rows,
    check_choice,
    check_size,
    shade,
    spell_numbers,
    tile_steps,
)
from cktile_common.display.pictures.picture import Picture
from cktile_common.layout.diff import as_distribution, element_numbers
from cktile_common.layout.distribution import Owner, TileDistribution

ROLES = Owner._fields


def draw(
    subject: Any,
    *,
    color: str | None = None,
    label: str | None = None,
    warp: int | None = None,
    lane: int | None = None,
) -> Picture:
    """`color` and `label` are "warp", "lane" or "register". `warp` and `lane` pick threads."""
    distribution = as_distribution(subject)
    if color is None:
        color = "warp" if distribution.num_warps > 1 and warp is None else "lane"
    if label is None:
        label = "register" if color == "register" or lane is not None else "lane"
    grid, legend = owner_grid(distribution, "", color, label, warp, lane)
    picked = [f"{role} {n}" for role, n in (("warp", warp), ("lane", lane)) if n is not None]
    notes = [
        *factor_notes(distribution),
        f"Colour: {color}. Number: {label}." + (f" Only {', '.join(picked)}." if picked else ""),
    ]
    return Picture(summary(distribution), (grid,), legend, tuple(notes))


def summary(distribution: TileDistribution) -> str:
    shape = " x ".join(map(str, distribution.get_lengths())) or "scalar"
    counts = zip(_counts(distribution), ROLES, strict=True)
    return f"{shape} tile: " + " x ".join(
        f"{n} {role}{('s' if n != 1 else '')}" for n, role in counts
    )


def factor_notes(distribution: TileDistribution) -> list[str]:
    """How the dimensions split, who owns each factor, and how the grid is to be read."""
    encoding = distribution.encoding
    rank = len(encoding.hs_lengthss)
    axes = ("copies", *(("rows", "columns") if rank == 2 else (f"x{x}" for x in range(rank))))
    notes = []
    for major, axis in enumerate(axes):
        terms = [
            f"{encoding.name_of(f)}={encoding.length_of(f)} ({encoding.owner_of(f)})"
            for f in encoding.factors
            if f.major == major and encoding.length_of(f) > 1
        ]
        if terms:
            notes.append(f"{axis}: {' x '.join(terms)}")
    if (copies := math.prod(encoding.rs_lengths)) > 1:
        notes.append(f"Each element is held by {copies} threads; the first is shown.")
    if rank > 2:
        notes.append(f"Rows run over x0 to x{rank - 2}, and columns over x{rank - 1}.")
    return notes


def _counts(distribution: TileDistribution) -> tuple[int, int, int]:
    return distribution.num_warps, distribution.num_lanes, distribution.thread_buffer_size


def first_owners(
    distribution: TileDistribution, warp: int | None = None, lane: int | None = None
) -> dict[str, NDArray[np.int64]]:
    """The warp, lane and register of each cell's first copy in the picked threads, or -1."""
    check_size(distribution.get_lengths(), "this tile")
    numbers = element_numbers(distribution)
    is_picked = np.ones(numbers.shape, bool)
    for axis, choice in enumerate((warp, lane)):
        if choice is not None:
            check_choice(ROLES[axis], choice, range(numbers.shape[axis]))
            is_picked &= np.indices(numbers.shape, sparse=True)[axis] == choice
    elements, first = np.unique(numbers[is_picked], return_index=True)
    owners = {}
    for role, places in zip(ROLES, np.nonzero(is_picked), strict=True):
        table = np.full(math.prod(distribution.get_lengths()), -1)
        table[elements] = places[first]
        owners[role] = as_rows(table.reshape(distribution.get_lengths()))
    return owners


def owner_grid(
    distribution: TileDistribution,
    title: str,
    color: str,
    label: str,
    warp: int | None = None,
    lane: int | None = None,
) -> tuple[Grid, Legend]:
    check_choice("color", color, ROLES)
    check_choice("label", label, ROLES)
    owners = first_owners(distribution, warp, lane)
    lengths = distribution.get_lengths()
    shades, colors, legend = shade(owners[color], _counts(distribution)[ROLES.index(color)], color)
    is_replicated = math.prod(distribution.encoding.rs_lengths) > 1

    def describe(patch: Patch) -> str:
        top, left, height, width = patch
        cells = np.s_[top : top + height, left : left + width]
        ends = ((top, left), (top + height - 1, left + width - 1))
        corners = [np.unravel_index(r * shades.shape[1] + c, lengths) for r, c in ends]
        place = ", ".join(
            f"{a}" if a == b else f"{a}:{b + 1}" for a, b in zip(*corners, strict=True)
        )
        if owners["lane"][top, left] < 0:
            return f"[{place}]: other threads"
        held = {role: owners[role][cells] for role in ROLES}
        if is_replicated:
            copies = np.array(distribution.owners(corners[0]))
            held |= {
                role: np.add.outer(held[role] - held[role][0, 0], copies[:, i])
                for i, role in enumerate(ROLES[:2])
            }
        return f"[{place}]: " + ", ".join(spell_numbers(role, held[role]) for role in ROLES)

    needs_marks = color != label and len(colors) <= len(string.ascii_lowercase)
    marks = tuple(string.ascii_lowercase[: len(colors)]) if needs_marks else ()
    steps = tile_steps(lengths, shades.shape)
    return Grid(title, shades, colors, owners[label], describe, marks, steps), legend
