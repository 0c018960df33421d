"""What growth asks of a backend."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from gputree.backends.threads import Threads
from gputree.data.columns import Block
from gputree.data.problem import Problem
from gputree.kernels.cpu.bags import Rooting, lay_roots
from gputree.kernels.cpu.method import Desk
from gputree.kernels.cpu.sums import Summing
from gputree.kernels.layout import (
    NODE,
    Bags,
    Ballots,
    Bins,
    Fit,
    Router,
    Rule,
    Table,
)
from gputree.model.tree import Tree

type Records = NDArray[Any]
type Allocate = Callable[..., NDArray[Any]]  # as `np.empty`
type Advance = Callable[[int], None]  # told how many more rows have been in searched nodes


class Unusable(RuntimeError):
    """This backend cannot run here. The message gives the cause and the cure."""


class Edges(NamedTuple):
    """Every column's bins, as the fields of `layout.Bins` that the host makes."""

    binnings: Records
    edges: NDArray[np.float64]
    is_range: NDArray[np.uint8]
    table: NDArray[np.int32]
    code_size: int
    column_size: int  # 0 unless the codes are also to be kept by column


class Findings(NamedTuple):
    """The outputs of `layout.Survey`. An empty slot holds NaN."""

    has_missing: NDArray[np.uint8]
    strays: NDArray[np.float64]

    @classmethod
    def blank(cls, edges: Edges) -> "Findings":
        """Room for a pass of binning to write in."""
        binnings = edges.binnings
        return cls(np.zeros(len(binnings), np.uint8), np.full(binnings["n_strays"].sum(), np.nan))


class Planting(NamedTuple):
    """Trees to grow: one for each bag. In boosting, each serves the output of its number."""

    rule: Rule
    signs: NDArray[np.int32]  # as in `layout.Fit`
    bags: Bags
    # In boosting: the scales of the slopes, and the longest step.
    target_exponent: int = 0
    weight_exponent: int = 0
    bound: float = np.inf

    def root_nodes(self, roots: Records) -> Records:
        """A node for each `layout.ROOT`, with their segments end to end."""
        nodes = np.zeros(len(roots), NODE)
        self.lay_roots(Rooting(roots, nodes), len(roots))
        return nodes

    def lay_roots(self, rooting: Rooting, count: int) -> None:
        """The same for so many, in place."""
        lay_roots(rooting, count, self.target_exponent, self.weight_exponent, self.bound)


class CardReport(NamedTuple):
    """What was found of a GPU."""

    backend: str
    is_usable: bool
    reason: str


class Grove(NamedTuple):
    """Trees that have been read off, on the host."""

    fields: dict[str, NDArray[Any]]  # the arrays of `Tree`, end to end
    n_splits: NDArray[Any]  # these two are by tree
    n_tallies: NDArray[Any]


class Marking(NamedTuple):
    """The targets of some rows and the loss that is to fall, as the fields of `layout.Scores`."""

    targets: Any
    labels: Any
    weights: Any
    has_fractions: bool
    loss: int
    quantile: float
    per_unit: float


class Scorer(Protocol):
    """The sums of boosted trees on some rows."""

    def grade(self, loss_scale: float, *slope_scales: float) -> NDArray[np.int64]:
        """The sum of the losses, then the bits of the largest loss, gradient and hessian.

        Given scales for those two, it also makes the slopes that the next trees are grown on.
        """

    def add_trees(self, router: Router, ballots: Ballots) -> None:
        """Route every row by its raw values, and add what its leaves hold."""


class Stand(Protocol):
    """Trees that grow together."""

    trees: range  # their numbers in the planting

    def grow(self, advance: Advance) -> None:
        """Split every node that the rule allows."""

    def read(self) -> Grove:
        """The grown trees, with their leaves tallied."""

    def table(self) -> Table:
        """The grown nodes, on the host."""

    def find_quantiles(self, leaves: Records) -> None:
        """In boosting, set each leaf's `centre` to the quantile of its rows' residuals."""

    def add_steps(self, leaves: Records) -> None:
        """In boosting, add each leaf's `centre` to the scores of its rows."""


type Grow = Callable[[Stand], list[Tree]]


class Backend(Protocol):
    """Holds one fit's bins."""

    name: str

    def read_sorted(self, columns: NDArray[np.intp], rows: NDArray[np.int32]) -> NDArray[Any]:
        """Raw values, one sorted row for each of `columns`. Threads may call this together."""

    def bin(self, edges: Edges, columns: NDArray[np.int32]) -> Findings:
        """Bin these columns and keep the others' codes. A new `code_size` lists them all."""

    def score(self, marking: Marking, baseline: NDArray[np.float64], rule: Rule) -> Scorer:
        """Start to boost the training rows, from a sum for each output."""

    def reweigh(self, problem: Problem) -> None:
        """Start afresh on the same bins, with other weights. No row that had none may gain any."""

    def plant(self, planting: Planting, grow: Grow) -> list[Tree]:
        """The trees, in order. `grow` is called on stands, perhaps in several threads.

        Until `reweigh`, every call has the same rule and signs, and bags of the same odds.
        """

    def on_host(self) -> tuple[Bins, Sequence[Block]]:
        """For growth that the host leads: the bins, and the raw columns that they point to."""

    def sum_nodes(self, fit: Fit, summing: Summing, desks: Sequence[Desk]) -> None:
        """Build histograms for that growth. All the arguments are on the host."""

    def close(self) -> None:
        """Give the memory back."""


class Site(NamedTuple):
    """A backend that has binned its columns, with what else a fit has at hand."""

    backend: Backend
    threads: Threads
    advance: Advance
    has_missing: bool
