"""Tests of every kind, for trees that need more than one threshold or subset at each split."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gputree.model.lists import Floats, Ints, first_largest, items_of, owners_of, starts_of

TREE = "tree"  # the first test that gives a branch decides, or else a row goes as missing values do
GRAPH = "graph"  # the same, but a node may have several parents
FRACTIONS = "fractions"  # a missing value is divided among the branches; an unlisted category stops
RULES = "rules"  # a row takes the first branch only if all the tests give it
KINDS = TREE, GRAPH, FRACTIONS, RULES

TEST_FIELDS = np.dtype(
    [
        ("threshold", np.float64),  # NaN for categories
        ("count", np.int32),  # of its items: categories, or the terms of a sum to compare
        ("column", np.int32),  # of a sum, the one that weighs most
        ("is_reversed", np.uint8),  # values up to the threshold take the second branch
        ("saw_missing", np.uint8),  # in training
        ("margin", np.float32),  # as in `Tree`; if negative, the room lies only above
        ("reach", np.float64),  # of a sum: the most that its later terms' sizes added up to
        ("credit", np.float64),  # what it adds to its columns' importance
        ("agreement", np.float64),  # of a surrogate, with the split's first test
        ("adjusted", np.float64),  # how much of the way that is from the majority's to 1
    ]
)
_NOTHING = np.empty(0)


def impurities_of(criterion: str, counts: Ints, weights: Floats) -> Floats:
    """Of nodes that have so many of the class weights each."""
    owners = owners_of(counts)
    shares = weights / np.bincount(owners, weights)[owners]
    if criterion == "misclassification":
        return 1 - np.maximum.reduceat(shares, starts_of(counts)[:-1])
    surprises = 1 - shares if criterion == "gini" else -np.log2(shares + (shares == 0))
    return np.bincount(owners, shares * surprises).astype(float, copy=False)


class Census(NamedTuple):
    """The tallies of some nodes, as `Tree` has them for its leaves."""

    rows: Ints
    counts: Ints
    labels: Ints
    weights: Floats
    means: Floats = _NOTHING
    variances: Floats = _NOTHING

    @classmethod
    def joined(cls, parts: Sequence["Census"]) -> "Census":
        """End to end."""
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def merged(self, into: Ints, count: int) -> "Census":
        """For classes: of `count` nodes, each of which has all that goes `into` it."""
        width = int(self.labels.max(initial=0)) + 1
        keys = into.astype(np.int64).repeat(self.counts) * width + self.labels
        keys, places = np.unique(keys, return_inverse=True)
        rows = np.bincount(into, self.rows, count).astype(np.int32)
        counts = np.bincount(keys // width, minlength=count)
        return Census(rows, counts, keys % width, np.bincount(places, self.weights).astype(float))

    def take(self, nodes: NDArray[Any]) -> "Census":
        """Of nodes picked by number or by flag."""
        places = items_of(self.counts, nodes)
        tallies: Any = (values[places] if len(values) else values for values in self[2:])
        return Census(self.rows[nodes], self.counts[nodes], *tallies)

    def totals(self) -> Floats:
        """Each node's weight."""
        return np.bincount(owners_of(self.counts), self.weights, len(self.rows)).astype(float)

    def heaviest(self) -> Ints:
        """The first of each node's heaviest classes."""
        return self.labels[first_largest(self.counts, self.weights)]

    def errors(self) -> Floats:
        """The weight of each node's other classes."""
        return self.totals() - np.maximum.reduceat(self.weights, starts_of(self.counts)[:-1])

    def impurities(self, criterion: str) -> Floats:
        """Each node's."""
        return self.variances if len(self.means) else impurities_of(criterion, *self[1:4:2])


@dataclass(frozen=True, eq=False)
class Branching:
    """Each split's tests, end to end, and each test's items."""

    kind: str
    test_counts: Ints  # by split
    tests: NDArray[Any]  # of `TEST_FIELDS`
    values: Floats  # by item: a category, in rising order, or a coefficient
    places: Ints  # by item: its branch, or its column
    children: Ints  # of each split of a graph, end to end; otherwise empty
    census: Census | None  # of the splits, in a graph or with fractions

    def __post_init__(self) -> None:
        for value in *vars(self).values(), *(self.census or ()):
            if type(value) is np.ndarray:
                value.setflags(write=False)

    def __reduce__(self) -> tuple[Any, ...]:
        return Branching, tuple(vars(self).values())

    @classmethod
    def of_plain(cls, tree: Any) -> "Branching":
        """The tests of a `Tree` that has no `branching`."""
        tests = np.zeros(len(tree.split_features), TEST_FIELDS)
        tests["threshold"], tests["column"] = tree.split_thresholds, tree.split_features
        tests["margin"], tests["credit"] = tree.split_margins, tree.split_gains
        tests["saw_missing"] = tree.split_saw_missing
        tests["count"][np.isnan(tree.split_thresholds)] = tree.level_counts
        places = (1 - tree.split_missing_children.astype(np.int32)).repeat(tests["count"])
        ones = np.ones(len(tests), np.int32)
        return cls(TREE, ones, tests, tree.levels, places, places[:0], None)

    @property
    def is_linear(self) -> NDArray[np.bool_]:
        """By test: whether it compares a sum."""
        return (self.tests["count"] > 0) & ~np.isnan(self.tests["threshold"])

    def credits(self) -> tuple[Ints, Floats]:
        """Columns, and what each adds to its importance. Those of a sum share alike."""
        tests, is_linear = self.tests, self.is_linear
        terms, counts = items_of(tests["count"], is_linear), tests["count"][is_linear]
        shares = (tests["credit"][is_linear] / counts).repeat(counts)
        columns = np.append(tests["column"][~is_linear], self.places[terms])
        return columns, np.append(tests["credit"][~is_linear], shares)

    def take(self, splits: NDArray[np.bool_]) -> "Branching":
        """For a tree with fewer splits."""
        kept = splits.repeat(self.test_counts)
        items = kept.repeat(self.tests["count"])
        return replace(
            self,
            test_counts=self.test_counts[splits],
            tests=self.tests[kept],
            values=self.values[items],
            places=self.places[items],
            census=self.census and self.census.take(splits),
        )
