"""The one model type: a tree as flat arrays. Nothing recurses over it."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, fields, replace
from functools import cached_property, wraps
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from gputree.model.branching import FRACTIONS, Branching, Census, impurities_of
from gputree.model.lists import Floats, Ints, first_largest, owners_of, starts_of

NO_CHILD, UNDEFINED = -1, -2  # scikit-learn's marks for a leaf's children, and its feature

# Risks this close are equal, and so are shares that were added up from the parts of divided rows.
TIED_RISKS, TIED_SHARES = 1 + 2.0**-44, 1 - 2.0**-44


def _derived[Value](compute: Callable[[Any], Value]) -> "cached_property[Value]":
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

    # If given, it has the tests in full. Fields by split then describe the first of each.
    branching: Branching | None = None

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

    @classmethod
    def of_branching(
        cls,
        n_children: Ints,
        branching: Branching,
        fallbacks: Ints,
        gains: Floats,
        leaves: Census,
        **common: Any,
    ) -> "Tree":
        """`common` gives the fields that do not depend on its shape."""
        firsts = branching.tests[starts_of(branching.test_counts)[:-1]]
        return cls(
            n_children=n_children,
            split_features=firsts["column"].copy(),
            split_thresholds=firsts["threshold"].copy(),
            split_margins=firsts["margin"].copy(),
            split_gains=gains,
            split_missing_children=fallbacks,
            split_saw_missing=firsts["saw_missing"] > 0,
            level_counts=np.empty(0, np.int32),
            levels=np.empty(0),
            leaf_rows=leaves.rows,
            **{f"tally_{name}": getattr(leaves, name) for name in Census._fields[1:]},
            branching=branching,
            **common,
        )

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
    def tests(self) -> Branching:
        """The tests in their general form, which a plain tree builds when asked."""
        return self.branching or Branching.of_plain(self)

    @property
    def leaf_census(self) -> Census:
        """The fields by leaf."""
        return Census(self.leaf_rows, *(getattr(self, f"tally_{n}") for n in Census._fields[1:]))

    @_derived
    def census(self) -> Census | None:
        """Every node's own tallies, where its children's would not add up to them."""
        if self.branching is None or self.branching.census is None:
            return None
        order = np.argsort(np.concatenate([self.splits, self.leaves]))
        return Census.joined([self.branching.census, self.leaf_census]).take(order)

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
        if self.is_graph:
            return self.tests.children
        # A child is the next node that leaves as many subtrees waiting as its later siblings do.
        n, owners = self.node_count, owners_of(self.n_children)
        waiting = starts_of(self.n_children)[:-1] - np.arange(n)
        later = starts_of(self.n_children)[owners + 1] - np.arange(1, n)
        keys = np.sort(waiting * n + np.arange(n))
        return keys[np.searchsorted(keys, (waiting[owners] + later) * n + owners, "right")] % n

    @_derived
    def parents(self) -> Ints:
        """Each node's parent, or in a graph one of them. The root's is `NO_CHILD`."""
        parents = np.full(self.node_count, NO_CHILD, np.intp)
        parents[self.children] = owners_of(self.n_children)
        return parents

    @_derived
    def depth(self) -> Ints:
        """Each node's depth: in a graph, by the longest way."""
        if self.is_graph:
            depths = [0] * self.node_count
            links = owners_of(self.n_children).tolist(), self.children.tolist()
            for parent, child in zip(*links, strict=True):
                depths[child] = max(depths[child], depths[parent] + 1)
            return np.array(depths)
        above, depth = self.parents.clip(min=0), (self.parents >= 0).astype(np.intp)
        while above.any():  # each pass looks twice as far up
            depth, above = depth + depth[above], above[above]
        return depth

    @_derived
    def children_left(self) -> Ints:
        """Each node's first child, or `NO_CHILD`."""
        return self.by_node(self.children[starts_of(self.n_children)[self.splits]], NO_CHILD)

    @_derived
    def children_right(self) -> Ints:
        """Each node's last child, or `NO_CHILD`."""
        return self.by_node(self.children[self.n_children[self.splits].cumsum() - 1], NO_CHILD)

    @_derived
    def feature(self) -> Ints:
        """Each node's column, or `UNDEFINED`."""
        return self.by_node(self.split_features, UNDEFINED)

    @_derived
    def threshold(self) -> Floats:
        """Each node's threshold, or `UNDEFINED`."""
        return self.by_node(self.split_thresholds, UNDEFINED)

    @_derived
    def missing_go_to_left(self) -> NDArray[np.uint8]:
        """1 where missing values take the first child."""
        return self.by_node((self.split_missing_children == 0).astype(np.uint8), 0)

    @_derived
    def n_node_samples(self) -> Ints:
        """The number of each node's training rows, whole or in part."""
        if self.census:
            return self.census.rows.astype(np.intp)
        return self._sum_upward(self.by_node(0, self.leaf_rows.astype(np.intp)))

    @_derived
    def weighted_n_node_samples(self) -> Floats:
        """The weight of each node's training rows."""
        return self.node_weights * self.weight_unit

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
        sizes = self.tally_means if len(self.tally_means) else self.tally_weights
        return self.tally_labels[first_largest(self.tally_counts, sizes)].astype(np.int64)

    @_derived
    def node_shares(self) -> sparse.csr_array:
        """`leaf_shares` by node. A split has none unless rows may stop there."""
        if not self.census:
            starts = starts_of(self.by_node(0, self.tally_counts))
            shape = self.node_count, self.leaf_shares.shape[1]
            return sparse.csr_array((self.tally_shares(), self.tally_labels, starts), shape)
        counts, labels = self.census.counts, self.census.labels
        shares = self._without_costs(labels, self.census.weights) / self.node_masses().repeat(
            counts
        )
        return sparse.csr_array((shares, labels, starts_of(counts)), (len(counts), self.n_labels))

    @_derived
    def node_outcomes(self) -> NDArray[Any]:
        """`leaf_outcomes` by node, for all at which rows may stop."""
        if not self.census:
            return self.by_node(0, self.leaf_outcomes)
        if len(self.costs):
            return cheapest_classes(self.node_shares, self.costs)
        _, counts, labels, weights, *_ = self.census
        if self.divides_rows:
            tops = weights[first_largest(counts, weights)].repeat(counts)
            weights = np.minimum(weights, tops * TIED_SHARES)
        return labels[first_largest(counts, weights)].astype(np.int64)

    def vote_costs(self, is_hard: bool) -> Floats:
        """The costs that mean votes are judged by. Hard votes have weighed them already."""
        return self.costs[: 0 if is_hard else None]

    def node_votes(self, is_hard: bool = False) -> sparse.csr_array:
        """(n_nodes, n_labels or 1): the shares, the vote or the mean of a row that ends there."""
        if self.n_labels and not is_hard:
            return self.node_shares
        is_end = (self.n_children == 0) | (self.census is not None)
        outcomes = self.node_outcomes[is_end]
        lists = (
            (np.ones(len(outcomes)), outcomes)
            if self.n_labels
            else (outcomes, np.zeros(len(outcomes), int))
        )
        return sparse.csr_array((*lists, starts_of(is_end)), (len(is_end), max(self.n_labels, 1)))

    @_derived
    def value(self) -> Floats:
        """(n_nodes, 1, n_labels or 1): each node's class shares, or its mean."""
        if self.census:
            return self.node_shares.toarray()[:, None, :]
        values = np.zeros((self.node_count, max(self.n_labels, 1)))
        amounts = self.tally_shares() if self.n_labels else self.tally_means
        values[self.leaves[owners_of(self.tally_counts)], self.tally_labels] = amounts
        masses = np.bincount(owners_of(self.tally_counts), self.tally_masses())
        masses = self._sum_upward(self.by_node(0, masses))
        for nodes in self._levels_upward():
            share = masses[nodes] / masses[self.parents[nodes]]
            np.add.at(values, self.parents[nodes], values[nodes] * share[:, None])
        return values[:, None, :]

    @_derived
    def impurity(self) -> Floats:
        """Each node's impurity under `criterion`."""
        if self.census:
            return self.census.impurities(self.criterion)
        own = self.by_node(self.split_gains, self.leaf_impurities())
        of_root = self.node_weights / self.node_weights[0]
        return self._sum_upward(own) / of_root * self.target_unit * self.target_unit

    @_derived
    def class_factors(self) -> Floats:
        """What each class's errors cost in all. Growth multiplies its weights by that."""
        return self.costs.reshape(self.n_labels, -1).sum(axis=1)

    def leaf_impurities(self) -> Floats:
        """Each leaf's impurity times its share of the weight, in the unit of `split_gains`."""
        tallies, weights = (self.tally_counts, self.tally_weights), self.leaf_weights()
        own = impurities_of(self.criterion, *tallies) if self.n_labels else self.tally_variances
        return own * (weights / weights.sum())

    def tally_masses(self) -> Floats:
        """The weights that predictions follow: after any constraint, and without the costs."""
        masses = self.tally_weights
        if self.n_labels and len(self.tally_means):
            masses = self.tally_means * self.leaf_weights().repeat(self.tally_counts)
        return self._without_costs(self.tally_labels, masses)

    def node_masses(self) -> Floats:
        """Of a tree with a `census`: each node's weight without the costs."""
        assert self.census
        _, counts, labels, weights, *_ = self.census
        return np.bincount(owners_of(counts), self._without_costs(labels, weights)).astype(float)

    def _without_costs(self, labels: Ints, weights: Floats) -> Floats:
        return weights / self.class_factors[labels] if len(self.costs) else weights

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
        credits = (
            self.tests.credits() if self.branching else (self.split_features, self.split_gains)
        )
        gains = np.bincount(*credits, self.n_features)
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

    def shared_nodes(self) -> set[int]:
        """Those that several links lead to."""
        return set(np.flatnonzero(np.bincount(self.children) > 1).tolist())

    def by_node(self, at_splits: Any, at_leaves: Any) -> NDArray[Any]:
        """One array from values for the splits and for the leaves."""
        values = np.empty(self.node_count, np.result_type(at_splits, at_leaves))
        values[self.splits], values[self.leaves] = at_splits, at_leaves
        return values

    @property
    def divides_rows(self) -> bool:
        """Whether a row with a missing value takes every branch."""
        return self.branching is not None and self.branching.kind == FRACTIONS

    @property
    def is_graph(self) -> bool:
        """Whether a node may have several parents."""
        return self.branching is not None and len(self.branching.children) > 0

    @_derived
    def node_weights(self) -> Floats:
        """In `weight_unit`."""
        if self.census:
            return self.census.totals()
        return self._sum_upward(self.by_node(0, self.leaf_weights()))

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
    return np.argmax(risks <= risks.min(axis=1)[:, None] * TIED_RISKS, axis=1).astype(np.int64)


def label_type(n_labels: int) -> type[np.integer[Any]]:
    """The type in which a tree keeps its labels, and how many each leaf has."""
    return np.int8 if n_labels < 128 else np.int32
