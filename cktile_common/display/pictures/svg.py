"""Draws a picture as SVG, on its own white ground so that it reads in dark themes too."""

from __future__ import annotations

import html
import math
import textwrap
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from cktile_common.display.pictures.colors import INK, PAPER, ink_on
from cktile_common.display.pictures.grid import Grid
from cktile_common.display.pictures.terminal import printable

if TYPE_CHECKING:
    from cktile_common.display.pictures.picture import Picture

WIDTH = 1000
MARGIN = 12
AXIS = 36
LINE = 18
CHARACTER = 7.3
"""The width of one character of the 12-pixel monospace font."""

DETAIL = (64, 64)
"""A grid with more rows or columns is drawn whole without labels, and then its corner closely."""
OVERVIEW_PIXELS = 512


def render(picture: Picture) -> str:
    parts: list[str] = []
    y = MARGIN
    right = 420.0

    def write(paragraph: str, attributes: str = "") -> None:
        nonlocal y, right
        for line in textwrap.wrap(printable(paragraph), int((WIDTH - 2 * MARGIN) / CHARACTER)):
            parts.append(_text(MARGIN, y + 12, line, attributes))
            right = max(right, MARGIN + len(line) * CHARACTER)
            y += LINE

    write(picture.title, ' font-weight="bold"')
    for note in picture.notes:
        write(note)
    x = float(MARGIN)
    for color, meaning in picture.legend:
        width = 30 + len(meaning) * CHARACTER
        if x + width > WIDTH:
            x, y = MARGIN, y + LINE
        parts.append(f'<rect x="{x:g}" y="{y + 4}" width="12" height="12" fill="{color}"/>')
        parts.append(_text(x + 16, y + 14, meaning))
        x += width
        right = max(right, x)
    y += LINE + 8 if picture.legend else 8

    x, row_height = 0.0, 0
    for grid, cell in (panel for whole in picture.grids for panel in _panels(whole)):
        rows, columns = grid.shades.shape
        width = max(AXIS + columns * cell[0], len(grid.title) * CHARACTER) + MARGIN
        if x and x + width > WIDTH:
            x, y, row_height = 0, y + row_height, 0
        top = LINE * (2 if grid.title else 1)
        if grid.title:
            parts.append(_text(x + MARGIN, y + 12, grid.title))
        parts.append(f'<g transform="translate({x + MARGIN + AXIS:g} {y + top})">')
        parts += [*_cells(grid, *cell), *_axes(grid, *cell), "</g>"]
        x += width
        right = max(right, x)
        row_height = max(row_height, top + math.ceil(rows * cell[1]) + MARGIN)
    width, height = math.ceil(right) + MARGIN, y + row_height
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
            f'viewBox="0 0 {width} {height}" role="img" font-family="monospace" font-size="12" '
            f'fill="{INK}" aria-label="{_escape(picture.title)}">',
            f'<rect width="{width}" height="{height}" fill="{PAPER}"/>',
            *parts,
            "</svg>",
        ]
    )


def _escape(text: str) -> str:
    return html.escape(printable(text))


def _text(x: float, y: float, text: str, attributes: str = "") -> str:
    return f'<text x="{x:g}" y="{y:g}"{attributes}>{_escape(text)}</text>'


def _panels(grid: Grid) -> Iterator[tuple[Grid, tuple[float, float]]]:
    """What to draw, each with its cells' width and height."""
    rows, columns = grid.shades.shape
    digits = 1 if grid.labels is None else len(str(grid.labels.max(initial=0)))
    width = 14 if digits <= 2 else 6 * digits + 2
    most_columns = min(DETAIL[1], (WIDTH - AXIS - MARGIN) // width)
    if rows <= DETAIL[0] and columns <= most_columns:
        roomy = 20 if max(rows, columns) <= 16 else 14
        yield grid, (max(width, roomy), roomy)
        return
    strides = [slice(None, None, math.ceil(n / OVERVIEW_PIXELS)) for n in (rows, columns)]
    overview = replace(grid, labels=None, describe=None, separate=False).cut(*strides)
    size = min(8, OVERVIEW_PIXELS // max(overview.shades.shape))
    yield overview, (size, max(size, 16 // rows))
    if grid.labels is not None:
        corner = grid.cut(slice(DETAIL[0] // 2), slice(most_columns))
        yield replace(corner, title=f"{grid.title or 'The'} top left corner"), (width, 14)


def _cells(grid: Grid, width: float, height: float) -> Iterator[str]:
    if grid.labels is None and not grid.separate:
        outlines = defaultdict(list)
        for top, left, rows, columns in grid.patches():
            outlines[grid.color_at(top, left)].append(f"M{left} {top}h{columns}v{rows}h-{columns}z")
        yield f'<g transform="scale({width} {height})" shape-rendering="crispEdges">'
        for color, outline in outlines.items():
            yield f'<path fill="{color}" d="{"".join(outline)}"/>'
        yield "</g>"
        return
    labels = []
    yield f'<g stroke="{PAPER}">'
    for patch in grid.patches():
        x, y = patch.left * width, patch.top * height
        w, h = patch.width * width, patch.height * height
        color = grid.color_at(patch.top, patch.left)
        hint = f"<title>{_escape(grid.describe(patch))}</title>" if grid.describe else ""
        yield f'<rect x="{x}" y="{y}" width="{w}" height="{h}" fill="{color}">{hint}</rect>'
        if label := grid.label_at(patch.top, patch.left):
            ink = "" if ink_on(color) == INK else f' fill="{PAPER}"'
            labels.append(_text(x + w / 2, y + h / 2 + 3.5, label, ink))
    yield '</g><g font-size="9" text-anchor="middle" pointer-events="none">'
    yield from labels
    yield "</g>"


def _axes(grid: Grid, width: float, height: float) -> Iterator[str]:
    def every(pixels: float, gap: int) -> int:
        return 1 << max(0, math.ceil(math.log2(gap / pixels)))

    rows, columns = grid.shades.shape
    yield '<g font-size="10" fill="#59636e">'
    for row in range(0, rows, every(height, 20)):
        yield _text(-4, row * height + 10, str(row * grid.steps[0]), ' text-anchor="end"')
    for column in range(0, columns, every(width, 40)):
        yield _text(column * width + 1, -4, str(column * grid.steps[1]))
    yield "</g>"
