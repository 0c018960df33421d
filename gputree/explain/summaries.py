"""What each node of a tree predicts, and from how many rows."""

import math
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from gputree.explain.words import amount_words, counted, digits_for, printable, rounded_words
from gputree.model.lists import Ints, owners_of, starts_of
from gputree.model.nodes import Nodes
from gputree.model.tree import cheapest_classes

_GAP_STEPS = 100  # so that a gap shows in two digits
_ROUNDING = 1e-9  # of its children's means: all that is left of a mean where they cancel


class Summary(NamedTuple):
    """One node."""

    outcome: Any  # the place of its class, or its mean
    shares: dict[int, float]  # by the place of each class that it has
    verdict: str
    evidence: str

    def __str__(self) -> str:
        return f"{self.verdict} ({self.evidence})"


class Summaries:
    """For the nodes that are `opened`, and the `ends` just below them, which cover all the leaves.

    A node lists only its own classes, and is summed from its children when first asked for.
    """

    def __init__(
        self, nodes: Nodes, classes: NDArray[Any] | None, opened: Ints, ends: Ints
    ) -> None:
        self._nodes, self._classes, tree = nodes, classes, nodes.tree
        self._opened, self._ends = opened, ends
        self._merged: dict[int, tuple[dict[int, float], float, int]] = {}
        self._masses: NDArray[Any]
        if tree.census:
            self._masses, self._rows = tree.node_masses(), tree.census.rows
            self._shares = tree.node_shares
            return
        under: Ints = ends.searchsorted(tree.leaves, "right") - 1  # pre-order keeps them together
        self._rows = np.bincount(under, tree.leaf_rows).astype(np.int64)
        owners, masses = under.repeat(tree.tally_counts), tree.tally_masses()
        self._masses = np.bincount(owners, masses)
        amounts = masses / self._masses[owners]
        if not tree.n_labels:  # in halves, so that no sum overflows
            means = np.bincount(owners, amounts * tree.tally_means / 2)
            firsts = starts_of(np.bincount(owners))[:-1]
            bounds = (f.reduceat(tree.tally_means / 2, firsts) for f in (np.minimum, np.maximum))
            amounts, owners = 2.0 * means.clip(*bounds), owners[firsts]
        labels = tree.tally_labels[: len(owners)]
        self._shares = sparse.csr_array(
            (amounts, (owners, labels)), (len(ends), max(tree.n_labels, 1))
        )

    def __getitem__(self, node: int) -> Summary:
        tree, (shares, mass, n_rows) = self._nodes.tree, self._tally(node)
        size = counted(n_rows, "row", "rows")
        if self._classes is None or not tree.n_labels:
            digits = digits_for(shares[0], self._step(node, mass))
            return Summary(shares[0], {}, rounded_words(shares[0], digits), size)
        if tree.divides_rows:
            count = amount_words(mass * tree.weight_unit)
            size = f"{count} {'case' if count == '1' else 'cases'}"
        chosen = self._chosen(node, shares)
        evidence = (
            f"{shares.get(chosen, 0):.1%} {'by weight,' if self._is_weighted else 'of'} {size}"
        )
        return Summary(chosen, shares, printable(self._classes[chosen]), evidence)

    @cached_property
    def _is_weighted(self) -> bool:
        """Whether its shares are not those of its rows."""
        tree, masses = self._nodes.tree, self._nodes.tree.tally_masses()
        counts = masses * (tree.leaf_rows.sum() / masses.sum())
        sizes = np.bincount(owners_of(tree.tally_counts), counts)
        are_rows = np.allclose(sizes, tree.leaf_rows) and np.allclose(counts, counts.round())
        return not (are_rows or tree.divides_rows)

    @cached_property
    def _gains(self) -> NDArray[Any]:
        """By node: that of its parent's split, times all the weight."""
        tree = self._nodes.tree
        return tree.by_node(tree.split_gains, 0.0)[tree.parents] * self._masses.sum()

    def _step(self, node: int, mass: float) -> float:
        """The size of what matters in a mean: the targets' spread, or the gap to its sibling's."""
        gap = math.sqrt(max(self._gains.item(node), 0) / mass) if mass else 0
        return self._nodes.tree.target_unit * (min(_GAP_STEPS * gap, 1) or 1)

    def _chosen(self, node: int, shares: dict[int, float]) -> int:
        tree = self._nodes.tree
        if tree.census or not tree.n_children.item(node):
            return tree.node_outcomes.item(node)
        if not len(tree.costs):
            return min(shares, key=lambda label: (-round(shares[label], 14), label))
        dense = np.bincount(list(shares), list(shares.values()), tree.n_labels)
        return int(cheapest_classes(dense[None], tree.costs)[0])

    def _tally(self, node: int) -> tuple[dict[int, float], float, int]:
        """Its classes' shares or its mean, its weight, and its rows."""
        if node in self._merged:
            return self._merged[node]
        place = node if self._nodes.tree.census else int(self._ends.searchsorted(node))
        if not self._nodes.tree.census and self._ends.item(place) != node:
            self._merge_all()
            return self._merged[node]
        own = slice(self._shares.indptr.item(place), self._shares.indptr.item(place + 1))
        shares = zip(
            self._shares.indices[own].tolist(), self._shares.data[own].tolist(), strict=True
        )
        return dict(shares), self._masses.item(place), self._rows.item(place)

    def _merge_all(self) -> None:
        for node in reversed(self._opened.tolist()):
            parts = [self._tally(child) for child in self._nodes.children(node)]
            total, merged = sum(mass for _, mass, _ in parts), dict[int, float]()
            for shares, mass, _ in parts:
                for label, share in shares.items():
                    merged[label] = merged.get(label, 0.0) + share * (mass / total)
            if self._nodes.tree.n_labels == 0:
                largest = max(abs(shares[0]) for shares, *_ in parts)
                merged[0] = merged[0] if abs(merged[0]) > _ROUNDING * largest else 0.0
            self._merged[node] = merged, total, sum(n_rows for *_, n_rows in parts)
