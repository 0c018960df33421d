"""What the grower asks of a backend.

Nodes travel as host arrays of `layout.NODE`. Each call takes a whole frontier, whose nodes may
differ in depth and in tree. Rows, bins and histograms never leave the backend.
"""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from gputree.kernels.layout import Bags, Rule
from gputree.model.tree import Tree

Records = NDArray[Any]
Advance = Callable[[Records], None]  # told of nodes as their subtrees are finished


class Unusable(RuntimeError):
    """This backend cannot run here. The message gives the cause and the cure."""


class Edges(NamedTuple):
    """Every column's bins, as the fields of `layout.Bins` that the host makes."""

    binnings: Records
    edges: NDArray[np.float64]
    is_range: NDArray[np.uint8]
    table: NDArray[np.int32]
    code_size: int


class Findings(NamedTuple):
    """The outputs of `layout.Survey`. An empty slot holds NaN."""

    has_missing: NDArray[np.uint8]
    strays: NDArray[np.float64]

    @classmethod
    def blank(cls, edges: Edges) -> "Findings":
        """Room for a pass of binning to write in."""
        binnings = edges.binnings
        return cls(np.zeros(len(binnings), np.uint8), np.full(binnings["n_strays"].sum(), np.nan))


class Grown(NamedTuple):
    """Searched nodes: those of the frontier at `places`, then any descendants of theirs."""

    places: NDArray[np.intp]
    nodes: Records  # where there are descendants, `first_child` counts within this array
    level_starts: NDArray[np.int64]
    levels: NDArray[np.float64]


class Stand(Protocol):
    """Trees that grow together. Their roots' segments lie end to end."""

    roots: Records  # of `layout.ROOT`

    def search(self, nodes: Records) -> Iterable[Grown]:
        """Give each node its best split, or make it a leaf."""

    def partition(self, parents: Records, children: Records) -> None:
        """Move the entries of searched nodes to their children, two for each."""

    def is_small(self, nodes: Records) -> NDArray[np.bool_]:
        """Which nodes are better left to `finish`."""

    def finish(self, nodes: Records, advance: Advance) -> Iterable[Grown]:
        """Grow small nodes' subtrees. Any node left `UNSEARCHED` returns to the frontier."""

    def tally(self, leaves: Records, starts: NDArray[np.int64]) -> Records:
        """`starts[-1]` records of `layout.TALLY`: each leaf's classes, then zeros."""

    def close(self) -> None:
        """Give the memory back. A second call does nothing."""


Grow = Callable[[Stand], list[Tree]]


class Backend(Protocol):
    """Holds one fit's bins."""

    name: str

    def read(self, columns: NDArray[np.intp], rows: NDArray[np.int32]) -> NDArray[np.float64]:
        """Raw values, one row for each of `columns`. Threads may call this together."""

    def bin(self, edges: Edges, columns: NDArray[np.int32]) -> Findings:
        """Bin these columns and keep the others' codes. A new `code_size` lists them all."""

    def plant(self, rule: Rule, bags: Bags, most_together: int, grow: Grow) -> list[Tree]:
        """A tree for each bag, in order. `grow` is called on stands, perhaps in several threads."""

    def close(self) -> None:
        """Give the memory back."""
