"""A grid of coloured, labelled cells: what every picture is made of."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cktile_common.base.errors import InputError
from cktile_common.display.pictures.colors import BLANK, MAX_SHADES, palette

MAX_CELLS = 1 << 20
LINE_LENGTH = 64
"""A one-dimensional tile is wrapped after this many elements."""

Legend = tuple[tuple[str, str], ...]
"""(colour, meaning) pairs."""


class Patch(NamedTuple):
    """A rectangle of cells that look alike."""

    top: int
    left: int
    height: int
    width: int


@dataclass(frozen=True, eq=False)
class Grid:
    """`shades` index `colors`, and `labels` are numbers. Negative means none."""

    title: str
    shades: NDArray[np.int64]
    colors: Sequence[str]
    labels: NDArray[np.int64] | None = None
    describe: Callable[[Patch], str] | None = None
    """The text that pointing at a patch shows."""
    marks: Sequence[str] = ()
    """What stands for each colour in plain text."""
    steps: tuple[int, int] = (1, 1)
    """How far the axes advance with each row and column."""
    separate: bool = False
    """Whether neighbours that look alike are still drawn one by one."""

    def color_at(self, row: int, column: int) -> str:
        shade = self.shades[row, column]
        return self.colors[shade] if shade >= 0 else BLANK

    def label_at(self, row: int, column: int) -> str:
        label = -1 if self.labels is None else self.labels[row, column]
        return str(label) if label >= 0 else ""

    def looks(self) -> NDArray[np.int64]:
        """One number per cell, equal where cells look alike."""
        if self.separate:
            return np.arange(self.shades.size).reshape(self.shades.shape)
        if self.labels is None:
            return self.shades
        return self.labels * (len(self.colors) + 1) + self.shades

    def cut(self, rows: slice, columns: slice) -> Grid:
        """Its top left corner, or every n-th row and column."""
        labels = None if self.labels is None else self.labels[rows, columns]
        steps = self.steps[0] * (rows.step or 1), self.steps[1] * (columns.step or 1)
        return replace(self, shades=self.shades[rows, columns], labels=labels, steps=steps)

    def patches(self) -> Iterator[Patch]:
        """Covers the grid: runs along each row, joined with equal runs below."""
        growing: dict[tuple[int, int, int], int] = {}
        looks = self.looks()
        for row in range(len(looks) + 1):
            runs = {}
            if row < len(looks) and looks.size:
                ends = [*(np.flatnonzero(np.diff(looks[row])) + 1).tolist(), looks.shape[1]]
                starts = [0, *ends[:-1]]
                for run in zip(starts, ends, looks[row, starts].tolist(), strict=True):
                    runs[run] = growing.pop(run, row)
            for (start, end, _), top in growing.items():
                yield Patch(top, start, row - top, end - start)
            growing = runs


def check_size(lengths: Sequence[int], what: str) -> None:
    if math.prod(lengths) > MAX_CELLS:
        shape = " x ".join(map(str, lengths))
        raise InputError(f"{what} is {shape}; a picture has at most {MAX_CELLS:,} cells")


def check_choice(name: str, value: Any, choices: Sequence[Any]) -> None:
    if value not in choices:
        if isinstance(choices, range):
            raise InputError(f"{name} must be from 0 to {len(choices) - 1}, not {value!r}")
        raise InputError(f"{name} must be one of {', '.join(map(str, choices))}, not {value!r}")


def as_rows(values: NDArray[Any]) -> NDArray[Any]:
    """Two-dimensional: leading dimensions are stacked, and a long line is wrapped."""
    if values.ndim >= 2:
        return values.reshape(math.prod(values.shape[:-1]), values.shape[-1])
    wraps = values.size > LINE_LENGTH and values.size % LINE_LENGTH == 0
    return values.reshape(-1, LINE_LENGTH) if wraps else values.reshape(1, values.size)


def tile_steps(lengths: tuple[int, ...], shape: tuple[int, ...]) -> tuple[int, int]:
    """The rows of a wrapped line are numbered by their first element."""
    return (shape[1] if len(lengths) == 1 else 1), 1


def shade(
    values: NDArray[np.int64], count: int, noun: str
) -> tuple[NDArray[np.int64], tuple[str, ...], Legend]:
    """Shades, colours and a legend for values in range(count). Negative values are blank."""
    colors = palette(min(count, MAX_SHADES))
    shades = np.where(values >= 0, values * len(colors) // max(count, 1), -1)
    shown = np.unique(np.linspace(0, count - 1, min(count, 8)).round().astype(int))
    return shades, colors, tuple((colors[n * len(colors) // count], f"{noun} {n}") for n in shown)


def spell_numbers(noun: str, numbers: Any) -> str:
    """`lane 3`, `lanes 0-7` or `lanes 3, 35`."""
    found = np.unique(numbers).tolist()
    if len(found) == 1:
        return f"{noun} {found[0]}"
    if found[-1] - found[0] == len(found) - 1:
        return f"{noun}s {found[0]}-{found[-1]}"
    shown = found if len(found) <= 4 else [*found[:2], "...", found[-1]]
    return f"{noun}s {', '.join(map(str, shown))}"
