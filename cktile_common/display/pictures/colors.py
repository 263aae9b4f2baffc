"""Palettes that colour-blind readers can tell apart. Labels repeat what a colour says."""

from __future__ import annotations

import numpy as np

CATEGORIES = (
    "#77aadd",
    "#ee8866",
    "#eedd88",
    "#44bb99",
    "#ffaabb",
    "#99ddff",
    "#bbcc33",
    "#aaaa00",
)
"""From Paul Tol's "light" scheme, which is made for black labels."""

RAMP_STOPS = ("#440154", "#3b528b", "#21918c", "#5ec962", "#fde725")
"""Five samples of viridis: lightness rises steadily, so order survives in grey."""

BLUE, ORANGE, YELLOW, MINT = CATEGORIES[:4]
BLANK = "#ececec"
INK = "#1b1f24"
PAPER = "#ffffff"
MAX_SHADES = 64


def _channels(color: str) -> list[int]:
    return list(bytes.fromhex(color[1:]))


def palette(count: int) -> tuple[str, ...]:
    """Distinct hues for a few values, and an ordered ramp for many."""
    if count <= len(CATEGORIES):
        return CATEGORIES[:count]
    stops = np.array([_channels(stop) for stop in RAMP_STOPS])
    places = np.linspace(0, len(stops) - 1, count)
    channels = [np.interp(places, range(len(stops)), channel) for channel in stops.T]
    return tuple("#" + bytes(rgb).hex() for rgb in np.rint(channels).astype(int).T.tolist())


def ink_on(color: str) -> str:
    """Dark or white, whichever reads better on `color`."""
    red, green, blue = _channels(color)
    return INK if 0.299 * red + 0.587 * green + 0.114 * blue > 125 else PAPER
