"""Arrays as heat maps: small PNG images that a page carries inside itself."""

from __future__ import annotations

import base64
import struct
import zlib
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cktile_common.display.pictures.colors import BLANK, MAX_SHADES, palette
from cktile_common.display.pictures.grid import as_rows

MOST_ROWS = MOST_COLUMNS = 256
NO_VALUE, EQUAL = "no value", "equal"
SPECIAL_COLORS = ("#e4002b", "#ffb3de", "#000000", BLANK)
"""Of NaN, both infinities, and masked elements."""


@dataclass(frozen=True, eq=False)
class HeatMap:
    title: str
    values: np.ma.MaskedArray[Any, Any]
    """A matrix of float64, masked where there is no value."""
    origin: tuple[int, int] = (0, 0)
    """The row and column of `values[0, 0]`, where it is a part of something larger."""
    blank: str = NO_VALUE
    """What a masked element means."""

    @classmethod
    def of(cls, title: str, array: NDArray[Any]) -> HeatMap:
        """Leading dimensions are stacked. Of a large array, the first corner is kept."""
        rows = as_rows(np.asanyarray(array))
        part = rows[:MOST_ROWS, :MOST_COLUMNS]
        if part.shape != array.shape:
            title += f": {array.shape} as {len(rows)} rows" + (
                ", in part" if part.size < rows.size else ""
            )
        with np.errstate(invalid="ignore"):
            values = np.ma.getdata(part).astype(np.float64)
        return cls(title, np.ma.MaskedArray(values, np.ma.getmaskarray(part)))

    @property
    def limits(self) -> tuple[float, float]:
        """Of the finite values."""
        finite = np.ma.masked_invalid(self.values).compressed()
        return (float(finite.min()), float(finite.max())) if finite.size else (0.0, 0.0)

    def specials(self) -> dict[str, NDArray[np.bool_]]:
        """Where each of `SPECIAL_COLORS` applies, by what it means."""
        data = self.values.filled(0)
        places = np.isnan(data), data == np.inf, data == -np.inf, np.ma.getmaskarray(self.values)
        return dict(zip(("NaN", "+inf", "-inf", self.blank), places, strict=True))

    def to_data_url(self) -> str:
        # Halves, so that the span of two huge values is finite.
        low, high = (limit / 2 for limit in self.limits)
        data = np.nan_to_num(self.values.filled(0) / 2).clip(low, high)
        shades = np.rint((data - low) / (high - low or 1) * (MAX_SHADES - 1)).astype(np.uint8)
        for number, places in enumerate(self.specials().values()):
            shades[places] = MAX_SHADES + number
        image = _png(shades, (*palette(MAX_SHADES), *SPECIAL_COLORS))
        return "data:image/png;base64," + base64.b64encode(image).decode()


def _png(shades: NDArray[np.uint8], colors: tuple[str, ...]) -> bytes:
    height, width = shades.shape
    chunks = (
        b"IHDR" + struct.pack(">2I5B", width, height, 8, 3, 0, 0, 0),  # 8-bit palette indices
        b"PLTE" + bytes.fromhex("".join(colors).replace("#", "")),
        b"IDAT" + zlib.compress(np.pad(shades, ((0, 0), (1, 0))).tobytes()),  # Filter 0 per row.
        b"IEND",
    )
    framed = (struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)
