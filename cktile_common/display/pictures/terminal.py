"""Draws a picture as a grid of text."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

import numpy as np

from cktile_common.display.pictures.colors import ink_on
from cktile_common.display.pictures.grid import Grid

if TYPE_CHECKING:
    from cktile_common.display.pictures.picture import Picture

DEFAULT_WIDTH = 140
MAX_ROWS = 64

Paint = Callable[[str, str], str]


def printable(text: str) -> str:
    """`text` without the control characters that would steer a terminal or break XML."""
    return "".join(c if c.isprintable() else "?" for c in text)


def render(picture: Picture, color: bool, width: int | None) -> str:
    paint = _painter() if color else None
    lines = [printable(line) for line in (picture.title, *picture.notes)]
    if paint and picture.legend:
        lines.append("  ".join(f"{paint('  ', c)} {printable(text)}" for c, text in picture.legend))
    elif picture.grids and (last := picture.grids[-1]).marks:
        marks = dict(zip(last.colors, last.marks, strict=True))
        keys = [f"{marks[c]} {printable(text)}" for c, text in picture.legend if c in marks]
        lines.append("   ".join(keys))
    for grid in picture.grids:
        lines += ["", *_rows(grid, paint, width)]
    return "\n".join(line.rstrip() for line in lines)


def _painter() -> Paint | None:
    """Colours text as well as this terminal can; None if the user has asked for no colour."""
    from rich.console import COLOR_SYSTEMS, Console
    from rich.style import Style

    console = Console(force_terminal=True)
    if console.no_color or console.color_system is None:
        return None
    system = COLOR_SYSTEMS[console.color_system]
    return lambda text, c: Style.parse(f"{ink_on(c)} on {c}").render(text, color_system=system)


def _run_length(grid: Grid, axis: int) -> int:
    """How many neighbours along `axis` always look alike, and so can share one cell of text."""
    changes = np.flatnonzero(np.diff(grid.looks(), axis=axis).any(axis=1 - axis)) + 1
    return math.gcd(grid.shades.shape[axis], *changes.tolist()) or 1


def _rows(grid: Grid, paint: Paint | None, width: int | None) -> Iterator[str]:
    if grid.title:
        yield printable(grid.title)
    if not grid.shades.size:
        return
    shape = grid.shades.shape
    runs = [_run_length(grid, axis) if grid.labels is not None else 1 for axis in (0, 1)]
    if runs != [1, 1]:
        grid = grid.cut(slice(None, None, runs[0]), slice(None, None, runs[1]))
        yield f"(each entry is {runs[0]} x {runs[1]} elements)"

    def text_at(row: int, column: int) -> str:
        shade, label = grid.shades[row, column], grid.label_at(row, column)
        if shade < 0:
            return label or "."
        show_mark = grid.marks and not (paint and label)
        return (grid.marks[shade] if show_mark else "") + label

    rows, columns = grid.shades.shape
    if width is not None:
        rows, columns = min(rows, MAX_ROWS), min(columns, width // 2)
    cells = [[text_at(row, column) for column in range(columns)] for row in range(rows)]
    size = 1 + max(len(text) for line in cells for text in line)
    gutter = len(str((rows - 1) * grid.steps[0]))
    if width is not None:
        columns = max(1, min(columns, (width - gutter - 2) // size))
    needed = len(str((columns - 1) * grid.steps[1])) + 1
    every = 1 << max(0, math.ceil(math.log2(needed / size)))
    ticks = (
        str(c * grid.steps[1]).rjust(size).ljust(size * every) for c in range(0, columns, every)
    )
    yield " " * (gutter + 2) + "".join(ticks)
    for row, line in enumerate(cells):
        texts = [text.rjust(size) for text in line[:columns]]
        if paint:
            texts = [paint(text, grid.color_at(row, c)) for c, text in enumerate(texts)]
        yield f"{row * grid.steps[0]:>{gutter}} |{''.join(texts)}"
    if (rows, columns) != grid.shades.shape:
        yield (
            f"(the first {rows * runs[0]} x {columns * runs[1]} of {shape[0]} x {shape[1]}; "
            ".save() writes it all)"
        )
