"""A tree's nodes and tests as plain Python values, for code that writes them out one by one."""

import math
from typing import NamedTuple

from gputree.model.branching import Branching
from gputree.model.lists import starts_of
from gputree.model.tree import Tree


class Question(NamedTuple):
    """A test, with the fields of `TEST_FIELDS` and its own items."""

    threshold: float
    n_items: int
    column: int
    is_reversed: int
    saw_missing: int
    margin: float
    reach: float
    credit: float
    agreement: float
    adjusted: float
    values: list[float]
    places: list[int]

    @property
    def is_listing(self) -> bool:
        """Whether it lists categories."""
        return math.isnan(self.threshold)

    @property
    def is_linear(self) -> bool:
        """Whether it compares a sum."""
        return self.n_items > 0 and not self.is_listing

    def groups(self, n_branches: int) -> list[list[float]]:
        """The categories that it lists for each branch."""
        groups: list[list[float]] = [[] for _ in range(n_branches)]
        for value, branch in zip(self.values, self.places, strict=True):
            groups[branch].append(value)
        return groups


class Questions:
    """Each split's tests."""

    def __init__(self, branching: Branching) -> None:
        self._branching, self._test_starts = branching, starts_of(branching.test_counts)
        self._item_starts = starts_of(branching.tests["count"])

    def __getitem__(self, split: int) -> list[Question]:
        own, starts, found = self._branching, self._item_starts, []
        for test in range(self._test_starts.item(split), self._test_starts.item(split + 1)):
            items = slice(starts.item(test), starts.item(test + 1))
            lists = own.values[items].tolist(), own.places[items].tolist()
            found.append(Question._make(own.tests.item(test) + lists))
        return found


class Nodes:
    """By the number of a node."""

    def __init__(self, tree: Tree) -> None:
        self.tree, self.kind, self._questions = tree, tree.tests.kind, Questions(tree.tests)
        self._firsts, self._splits = starts_of(tree.n_children), starts_of(tree.n_children > 0)

    def children(self, node: int) -> list[int]:
        """By branch."""
        return self.tree.children[self._firsts.item(node) : self._firsts.item(node + 1)].tolist()

    def questions(self, node: int) -> list[Question]:
        """A split's tests."""
        return self._questions[self._splits.item(node)]

    def fallback(self, node: int) -> int:
        """The branch that a row takes if no test gives it one."""
        return self.tree.split_missing_children.item(self._splits.item(node))
