"""The one model type: a tree as flat arrays. Nothing recurses over it."""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

NO_CHILD, UNDEFINED = -1, -2  # scikit-learn's marks for a leaf's children, and its feature

Ints = NDArray[np.signedinteger[Any]]
Floats = NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class Tree:
    """Nodes in pre-order. Node `i` owns items `x_starts[i]` to `x_starts[i + 1]` of each list `x`.

    Only leaves store what they learned. scikit-learn's `tree_` arrays are built when first read.
    """

    n_features: int
    n_labels: int  # 0 for regression
    criterion: str

    depth: Ints
    n_node_samples: Ints
    child_starts: Ints
    children: Ints

    feature: Ints
    threshold: Floats  # `x <= threshold` takes the first child; NaN for a test on categories
    margin: Floats  # from the threshold to the nearest of the node's training values
    missing_child: Ints  # which of its children takes a missing value or an unlisted category
    saw_missing: NDArray[np.bool_]  # for a test on numbers: in training
    level_starts: Ints
    levels: Floats  # sorted: the categories that take the other child
    gain: Floats  # the fall in impurity times the node's share of the weight

    tally_starts: Ints  # a leaf has one tally for each class in it, or one in all for regression
    tally_labels: Ints
    tally_weights: Floats
    tally_means: Floats
    tally_variances: Floats

    # Weights and squares are stored in these units, which keeps their sums finite.
    weight_unit: float
    target_unit: float

    def __post_init__(self) -> None:
        for value in vars(self).values():
            if isinstance(value, np.ndarray):
                value.flags.writeable = False  # what is derived from it is cached

    def __reduce__(self) -> tuple[Any, ...]:
        return Tree, tuple(getattr(self, field.name) for field in fields(self))

    @property
    def node_count(self) -> int:
        """The number of nodes."""
        return len(self.feature)

    @property
    def n_leaves(self) -> int:
        """The number of leaves."""
        return int(np.count_nonzero(self.feature == UNDEFINED))

    @cached_property
    def max_depth(self) -> int:
        """The depth of the deepest leaf."""
        return int(self.depth.max())

    @cached_property
    def parents(self) -> Ints:
        """Each node's parent; the root's is `NO_CHILD`."""
        parents = np.full(self.node_count, NO_CHILD, np.intp)
        parents[self.children] = owners_of(self.child_starts)
        return parents

    @cached_property
    def children_left(self) -> Ints:
        """Each node's first child, or `NO_CHILD`."""
        return self._child(0)

    @cached_property
    def children_right(self) -> Ints:
        """Each node's second child, or `NO_CHILD`."""
        return self._child(1)

    @property
    def missing_go_to_left(self) -> NDArray[np.uint8]:
        """1 where missing values take the first child."""
        return ((self.missing_child == 0) & (self.feature != UNDEFINED)).astype(np.uint8)

    @cached_property
    def weighted_n_node_samples(self) -> Floats:
        """The weight of each node's training rows."""
        return self._weights * self.weight_unit

    @cached_property
    def leaf_shares(self) -> sparse.csr_array:
        """(n_nodes, n_labels): each class's share of each leaf. Other nodes' rows are empty."""
        shares = self.tally_weights / self._leaf_weights[owners_of(self.tally_starts)]
        shape = self.node_count, max(self.n_labels, 1)
        return sparse.csr_array((shares, self.tally_labels, self.tally_starts), shape)

    @cached_property
    def leaf_outcomes(self) -> NDArray[Any]:
        """By node: a leaf's mean, or the first of its heaviest classes."""
        owners = owners_of(self.tally_starts)
        outcomes = np.zeros(self.node_count, np.int64 if self.n_labels else np.float64)
        if not self.n_labels:
            outcomes[owners] = self.tally_means
            return outcomes
        heaviest = np.zeros(self.node_count)
        np.maximum.at(heaviest, owners, self.tally_weights)
        winners = np.flatnonzero(self.tally_weights == heaviest[owners])
        firsts = winners[np.diff(owners[winners], prepend=-1) > 0]
        outcomes[owners[firsts]] = self.tally_labels[firsts]
        return outcomes

    @cached_property
    def value(self) -> Floats:
        """(n_nodes, 1, n_labels or 1): each node's class shares, or its mean."""
        values = self.leaf_shares.toarray() if self.n_labels else self.leaf_outcomes[:, None].copy()
        for nodes in self._levels_upward():
            share = self._weights[nodes] / self._weights[self.parents[nodes]]
            np.add.at(values, self.parents[nodes], values[nodes] * share[:, None])
        return values[:, None, :]

    @cached_property
    def impurity(self) -> Floats:
        """Each node's impurity under `criterion`."""
        owners, shares = owners_of(self.tally_starts), self.leaf_shares.data
        if self.criterion == "misclassification":
            terms = shares * (self.tally_labels != self.leaf_outcomes[owners])
        elif self.criterion == "entropy":
            terms = -shares * np.log2(shares)
        else:
            terms = shares * (1 - shares) if self.criterion == "gini" else self.tally_variances
        share_of_root = self._weights / self._weights[0]
        own = np.bincount(owners, terms, self.node_count) * share_of_root + self.gain
        return self._sum_upward(own) / share_of_root * self.target_unit * self.target_unit

    def compute_feature_importances(self) -> Floats:
        """Each column's share of the gain of all splits."""
        is_split = self.feature != UNDEFINED
        gains = np.bincount(self.feature[is_split], self.gain[is_split], self.n_features)
        return gains / (gains.sum() or 1.0)

    def paths_to(self, ends: Ints) -> sparse.csr_matrix:
        """(len(ends), n_nodes): ones at the nodes from the root to each end."""
        nodes, inverse = np.unique(ends, return_inverse=True)
        starts = starts_of(self.depth[nodes] + 1)
        on_path, places = np.empty(starts[-1], np.intp), starts[1:] - 1
        while len(nodes):
            on_path[places] = nodes
            nodes, places = self.parents[nodes[nodes > 0]], places[nodes > 0] - 1
        shape = len(starts) - 1, self.node_count
        return sparse.csr_matrix((np.ones_like(on_path), on_path, starts), shape)[inverse]

    def tallies_under(self, node: int) -> slice:
        """The tallies of all the leaves below a node, which pre-order keeps together."""
        last = node
        while self.feature[last] != UNDEFINED:
            last = self.children[self.child_starts[last + 1] - 1]
        return slice(self.tally_starts[node], self.tally_starts[last + 1])

    def _child(self, place: int) -> Ints:
        child, is_split = np.full(self.node_count, NO_CHILD, np.intp), self.feature != UNDEFINED
        child[is_split] = self.children[self.child_starts[:-1][is_split] + place]
        return child

    @cached_property
    def _leaf_weights(self) -> NDArray[Any]:
        return np.bincount(owners_of(self.tally_starts), self.tally_weights, self.node_count)

    @cached_property
    def _weights(self) -> Floats:
        return self._sum_upward(self._leaf_weights.copy())

    def _levels_upward(self) -> Iterator[Ints]:
        by_depth = np.split(np.argsort(self.depth, kind="stable"), np.bincount(self.depth).cumsum())
        return reversed(by_depth[1:-1])

    def _sum_upward(self, values: Floats) -> Floats:
        for nodes in self._levels_upward():
            np.add.at(values, self.parents[nodes], values[nodes])
        return values


def starts_of(counts: NDArray[Any]) -> NDArray[np.int64]:
    """Where each of some lists starts when they are laid end to end, and where the last ends."""
    starts = np.zeros(len(counts) + 1, np.int64)
    counts.cumsum(out=starts[1:])
    return starts


def spread_ranges(firsts: Ints, counts: Ints) -> Ints:
    """`range(first, first + count)` for each pair, end to end."""
    starts = starts_of(counts)
    return np.repeat(firsts - starts[:-1], counts) + np.arange(starts[-1])


def owners_of(starts: Ints) -> Ints:
    """The node that owns each item of a list."""
    return np.repeat(np.arange(len(starts) - 1), np.diff(starts))
