"""CK's three addressers: where a head's tokens lie, in dense tensors, in pages, and in scales.

All offsets are int64, so a cache may be of any size.
"""

from dataclasses import dataclass
from typing import Any

import cktile as ck

DENSE_LAYOUTS = ("bshd", "bhsd", "bs3hd")
PAGED_LAYOUTS = ("phsd", "phdsx", "phds")


def by_letter(layout: str, values: Any) -> dict[str, Any]:
    """A tensor's lengths or strides under the letters of its layout, such as "bshd"."""
    return dict(zip(layout, values, strict=True))


class Addresser:
    """One head of one batch entry of a dense tensor. `part` picks Q, K or V out of BS3HD."""

    def __init__(self, t: ck.Tensor, layout: str, batch: Any, head: Any, part: int = 0) -> None:
        at = {"b": batch, "h": head, "3": part}
        self.matrix = t[tuple(at.get(letter, slice(None)) for letter in layout)]

    def row(self, token: Any) -> Any:
        """The token's vector, to be indexed by dim."""
        return self.matrix[token]


class PageAddresser:
    """One head of a paged cache. `pages` is the sequence's row of the page table."""

    def __init__(
        self, t: ck.Tensor, layout: str, pages: ck.Tensor, head: Any, x: int | None
    ) -> None:
        self.t, self.layout, self.pages, self.head, self.x = t, layout, pages, head, x
        self.page_size = by_letter(layout, t.lengths)["s"]

    def row(self, token: Any) -> Any:
        """The token's vector, to be indexed by dim."""
        at = {"p": self.pages[token // self.page_size], "h": self.head, "s": token % self.page_size}
        row = self.t[tuple(at.get(letter, slice(None)) for letter in self.layout)]
        return SplitRow(row, self.x) if self.x else row


@dataclass(frozen=True)
class SplitRow:
    """A vector of PHDSX, which lies in pieces of x elements."""

    pieces: ck.Tensor
    x: int

    def __getitem__(self, dim: Any) -> Any:
        return self.pieces[dim // self.x, dim % self.x]


class KvScaleAddresser:
    """One head's scales: [head, token] or [head, dim], or [page or batch, head, slot]."""

    def __init__(self, t: ck.Tensor, head: Any, batch: Any, pages: ck.Tensor | None) -> None:
        self.t, self.head, self.batch, self.pages = t, head, batch, pages

    def load(self, index: Any) -> Any:
        """The scale of a token, or per head that of a dim."""
        if self.t.ndim == 2:
            return ck.fp32(self.t[self.head, index])
        if self.pages is None:
            return ck.fp32(self.t[self.batch, self.head, index])
        page_size = self.t.lengths[2]
        return ck.fp32(self.t[self.pages[index // page_size], self.head, index % page_size])
