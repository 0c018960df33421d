"""The one model type: a tree as flat arrays. Nothing recurses over it."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, fields, replace
from functools import cached_property, wraps
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

NO_CHILD, UNDEFINED = -1, -2  # scikit-learn's marks for a leaf's children, and its feature

_TIED_RISKS = 1 + 2.0**-44

Ints = NDArray[np.integer[Any]]
Floats = NDArray[np.float64]
Value = TypeVar("Value")


def _derived(compute: Callable[[Any], Value]) -> "cached_property[Value]":
    """A cached property. An array is made read-only: predictions would not follow a change."""

    @wraps(compute)
    def compute_frozen(tree: Any) -> Value:
        if isinstance(value := compute(tree), np.ndarray):
            value.flags.writeable = False
        return value

    return cached_property(compute_frozen)


@dataclass(frozen=True, eq=False)
class Tree:
    """Nodes in pre-order, where the number of children of each one gives the shape.

    A field is kept only for the splits, or only for the leaves. Arrays by node, under
    scikit-learn's names, are built when first read.
    """

    n_features: int
    n_labels: int  # 0 for regression
    criterion: str
    n_children: Ints

    split_features: Ints
    split_thresholds: Floats  # `x <= threshold` takes the first child; NaN for categories
    split_margins: NDArray[np.float32]  # to the node's nearest training value, or less
    split_gains: Floats  # the fall in impurity times the node's share of the weight
    split_missing_children: Ints  # which child takes a missing value or an unlisted category
    split_saw_missing: NDArray[np.bool_]  # for a test on numbers: in training
    level_counts: Ints  # by split on categories
    levels: Floats  # for each of those, sorted: the categories that take the other child

    leaf_rows: Ints
    tally_counts: Ints  # a leaf has a tally for each class in it, or one in all for regression
    tally_labels: Ints
    tally_weights: Floats
    tally_means: Floats  # for classes, empty; or their shares, where a constraint has moved those
    tally_variances: Floats
    # (true, predicted), flat; or empty. The tallies' weights then include their `class_factors`.
    costs: Floats

    # Weights and squares are stored in these units, which keeps their sums finite.
    weight_unit: float
    target_unit: float

    def __post_init__(self) -> None:
        for value in vars(self).values():
            if type(value) is np.ndarray:
                value.setflags(write=False)  # what is derived from it is cached

    @classmethod
    def of_read_only(cls, values: Iterable[Any]) -> "Tree":
        """From its fields in order, whose arrays are read-only already. A forest has thousands."""
        tree = cls.__new__(cls)
        vars(tree).update(zip(cls.__dataclass_fields__, values, strict=True))
        return tree

    def __reduce__(self) -> tuple[Any, ...]:
        return Tree, tuple(getattr(self, field.name) for field in fields(self))

    @property
    def node_count(self) -> int:
        """The number of nodes."""
        return len(self.n_children)

    @property
    def n_leaves(self) -> int:
        """The number of leaves."""
        return len(self.leaf_rows)

    @_derived
    def max_depth(self) -> int:
        """The depth of the deepest leaf."""
        return int(replace(self).depth.max())  # on a copy, as a forest should not keep every depth

    @_derived
    def splits(self) -> Ints:
        """The node of each split."""
        return np.flatnonzero(self.n_children)

    @_derived
    def leaves(self) -> Ints:
        """The node of each leaf."""
        return np.flatnonzero(self.n_children == 0).astype(np.int64, copy=False)

    @_derived
    def children(self) -> Ints:
        """The children of each split, end to end."""
        # A child is the next node that leaves as many subtrees waiting as its later siblings do.
        n, owners = self.node_count, owners_of(self.n_children)
        waiting = starts_of(self.n_children)[:-1] - np.arange(n)
        later = starts_of(self.n_children)[owners + 1] - np.arange(1, n)
        keys = np.sort(waiting * n + np.arange(n))
        return keys[np.searchsorted(keys, (waiting[owners] + later) * n + owners, "right")] % n

    @_derived
    def parents(self) -> Ints:
        """Each node's parent; the root's is `NO_CHILD`."""
        parents = np.full(self.node_count, NO_CHILD, np.intp)
        parents[self.children] = owners_of(self.n_children)
        return parents

    @_derived
    def depth(self) -> Ints:
        """Each node's depth."""
        above, depth = self.parents.clip(min=0), (self.parents >= 0).astype(np.intp)
        while above.any():  # each pass looks twice as far up
            depth, above = depth + depth[above], above[above]
        return depth

    @_derived
    def children_left(self) -> Ints:
        """Each node's first child, or `NO_CHILD`."""
        return self._by_node(self.splits + 1, NO_CHILD)

    @_derived
    def children_right(self) -> Ints:
        """Each node's last child, or `NO_CHILD`."""
        return self._by_node(self.children[self.n_children[self.splits].cumsum() - 1], NO_CHILD)

    @_derived
    def feature(self) -> Ints:
        """Each node's column, or `UNDEFINED`."""
        return self._by_node(self.split_features, UNDEFINED)

    @_derived
    def threshold(self) -> Floats:
        """Each node's threshold, or `UNDEFINED`."""
        return self._by_node(self.split_thresholds, UNDEFINED)

    @_derived
    def missing_go_to_left(self) -> NDArray[np.uint8]:
        """1 where missing values take the first child."""
        return self._by_node((self.split_missing_children == 0).astype(np.uint8), 0)

    @_derived
    def n_node_samples(self) -> Ints:
        """The number of each node's training rows."""
        return self._sum_upward(self._by_node(0, self.leaf_rows.astype(np.intp)))

    @_derived
    def weighted_n_node_samples(self) -> Floats:
        """The weight of each node's training rows."""
        return self._weights * self.weight_unit

    @_derived
    def leaf_shares(self) -> sparse.csr_array:
        """(n_leaves, n_labels or 1): each class's share of each leaf."""
        parts = self.tally_shares(), self.tally_labels, starts_of(self.tally_counts)
        return sparse.csr_array(parts, (self.n_leaves, max(self.n_labels, 1)))

    @_derived
    def leaf_outcomes(self) -> NDArray[Any]:
        """By leaf: its mean, or the first of its heaviest classes."""
        if not self.n_labels:
            return self.tally_means
        if len(self.costs):
            return cheapest_classes(self.leaf_shares, self.costs)
        owners = owners_of(self.tally_counts)
        sizes = self.tally_means if len(self.tally_means) else self.tally_weights
        heaviest = np.maximum.reduceat(sizes, starts_of(self.tally_counts)[:-1])
        winners = np.flatnonzero(sizes == heaviest[owners])
        return self.tally_labels[winners[np.diff(owners[winners], prepend=-1) > 0]].astype(np.int64)

    @_derived
    def value(self) -> Floats:
        """(n_nodes, 1, n_labels or 1): each node's class shares, or its mean."""
        values = np.zeros((self.node_count, max(self.n_labels, 1)))
        amounts = self.tally_shares() if self.n_labels else self.tally_means
        values[self.leaves[owners_of(self.tally_counts)], self.tally_labels] = amounts
        masses = np.bincount(owners_of(self.tally_counts), self.tally_masses())
        masses = self._sum_upward(self._by_node(0, masses))
        for nodes in self._levels_upward():
            share = masses[nodes] / masses[self.parents[nodes]]
            np.add.at(values, self.parents[nodes], values[nodes] * share[:, None])
        return values[:, None, :]

    @_derived
    def impurity(self) -> Floats:
        """Each node's impurity under `criterion`."""
        own = self._by_node(self.split_gains, self.leaf_impurities())
        of_root = self._weights / self._weights[0]
        return self._sum_upward(own) / of_root * self.target_unit * self.target_unit

    @_derived
    def class_factors(self) -> Floats:
        """What each class's errors cost in all. Growth multiplies its weights by that."""
        return self.costs.reshape(self.n_labels, -1).sum(axis=1)

    def leaf_impurities(self) -> Floats:
        """Each leaf's impurity times its share of the weight, in the unit of `split_gains`."""
        owners, weights = owners_of(self.tally_counts), self.leaf_weights()
        shares = self.tally_weights / weights[owners]
        if self.criterion == "misclassification":
            highest = np.maximum.reduceat(shares, starts_of(self.tally_counts)[:-1])
            terms = shares * (1 - highest[owners])
        elif self.criterion == "entropy":
            terms = -shares * np.log2(shares + (shares == 0))
        else:
            terms = shares * (1 - shares) if self.criterion == "gini" else self.tally_variances
        return np.bincount(owners, terms) * (weights / weights.sum())

    def tally_masses(self) -> Floats:
        """The weights that predictions follow: after any constraint, and without the costs."""
        masses = self.tally_weights
        if self.n_labels and len(self.tally_means):
            masses = self.tally_means * self.leaf_weights().repeat(self.tally_counts)
        return masses / self.class_factors[self.tally_labels] if len(self.costs) else masses

    def tally_shares(self) -> Floats:
        """Each tally's share of its leaf."""
        if self.n_labels and len(self.tally_means) and not len(self.costs):
            return self.tally_means
        masses = self.tally_masses()
        return masses / np.bincount(owners_of(self.tally_counts), masses).repeat(self.tally_counts)

    def leaf_weights(self) -> NDArray[Any]:
        """Each leaf's weight, in `weight_unit`."""
        return np.bincount(owners_of(self.tally_counts), self.tally_weights)

    def compute_feature_importances(self) -> Floats:
        """Each column's share of the gain of all splits."""
        gains = np.bincount(self.split_features, self.split_gains, self.n_features)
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

    def _by_node(self, at_splits: Any, at_leaves: Any) -> NDArray[Any]:
        values = np.empty(self.node_count, np.result_type(at_splits, at_leaves))
        values[self.splits], values[self.leaves] = at_splits, at_leaves
        return values

    @_derived
    def _weights(self) -> Floats:
        return self._sum_upward(self._by_node(0, self.leaf_weights()))

    def _levels_upward(self) -> Iterator[Ints]:
        by_depth = np.split(np.argsort(self.depth, kind="stable"), np.bincount(self.depth).cumsum())
        return reversed(by_depth[1:-1])

    def _sum_upward(self, values: NDArray[Any]) -> NDArray[Any]:
        for nodes in self._levels_upward():
            np.add.at(values, self.parents[nodes], values[nodes])
        return values


def cheapest_classes(shares: Any, costs: Floats) -> NDArray[np.int64]:
    """For each row of class shares, dense or sparse, the first class of least expected cost."""
    count = shares.shape[1]
    risks = sparse.csr_array(shares) @ costs.reshape(count, count)  # BLAS would vary the last bits
    return np.argmax(risks <= risks.min(axis=1)[:, None] * _TIED_RISKS, axis=1).astype(np.int64)


def label_type(n_labels: int) -> type[np.integer[Any]]:
    """The type in which a tree keeps its labels, and how many each leaf has."""
    return np.int8 if n_labels < 128 else np.int32


def starts_of(counts: NDArray[Any]) -> NDArray[np.int64]:
    """Where each of some lists starts when they are laid end to end, and where the last ends."""
    starts = np.zeros(len(counts) + 1, np.int64)
    counts.cumsum(out=starts[1:], dtype=np.int64)
    return starts


def spread_ranges(firsts: Ints, counts: Ints) -> Ints:
    """`range(first, first + count)` for each pair, end to end."""
    starts = starts_of(counts)
    return np.repeat(firsts - starts[:-1], counts) + np.arange(starts[-1])


def owners_of(counts: Ints) -> Ints:
    """For lists of these lengths laid end to end, the list that each item belongs to."""
    return np.repeat(np.arange(len(counts)), counts)
