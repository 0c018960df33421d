"""Rows of cells as aligned text."""

from collections.abc import Sequence
from unicodedata import combining, east_asian_width

from gputree.explain.words import printable


def aligned(rows: Sequence[Sequence[object]], left: Sequence[int] = (0,)) -> str:
    """The columns in `left` are flush left, and the others flush right."""
    cells = [list(map(printable, row)) for row in rows]
    widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]

    def padded(place: int, cell: str) -> str:
        gap = " " * (widths[place] - _width(cell))
        return cell + gap if place in left else gap + cell

    return "\n".join("  ".join(map(padded, range(len(row)), row)).rstrip() for row in cells)


def _width(text: str) -> int:
    """In a terminal's cells."""
    return sum(0 if combining(c) else 1 + (east_asian_width(c) in "WF") for c in text)
