"""The nodes of a growing tree, in the order in which they were made."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from gputree.backends.protocol import Grown, Records
from gputree.kernels.layout import NODE, UNSEARCHED
from gputree.model.tree import spread_ranges

Ids = NDArray[np.intp]


class NodeTable:
    """A node's `first_child` is 0 until it has children here."""

    def __init__(self) -> None:
        self._nodes = np.empty(0, NODE)
        self._level_starts = np.empty(0, np.int64)
        self._levels: list[NDArray[np.float64]] = []
        self._count = self._n_levels = 0

    @property
    def nodes(self) -> Records:
        """All nodes. The view is outdated by the next addition."""
        return self._nodes[: self._count]

    def levels_of(self, ids: Ids) -> NDArray[np.float64]:
        """These nodes' lists of categories, end to end."""
        places = spread_ranges(self._level_starts[ids], self._nodes["n_levels"][ids])
        return np.concatenate(self._levels)[places]

    def add(self, nodes: Records) -> Ids:
        """Append nodes and return their ids."""
        first = self._count
        self._reserve(len(nodes))
        self._count += len(nodes)
        self._nodes[first : self._count] = nodes
        return np.arange(first, self._count)

    def record(self, frontier: Ids, results: Iterable[Grown]) -> Ids:
        """Take in what a backend found. Returns the nodes that it left unsearched."""
        pending, unsearched = list(results), [frontier[:0]]
        self._reserve(sum(len(grown.nodes) - len(grown.places) for grown in pending))
        while pending:
            places, nodes, level_starts, levels = pending.pop()
            has_children = (nodes["column"] >= 0) & (len(nodes) > len(places))
            nodes["first_child"] = (
                nodes["first_child"] + (self._count - len(places))
            ) * has_children
            self._nodes[frontier[places]] = nodes[: len(places)]
            ids = np.concatenate([frontier[places], self.add(nodes[len(places) :])])
            self._level_starts[ids] = level_starts + self._n_levels
            self._levels.append(levels.copy())  # a view would hold on to all the room around it
            self._n_levels += len(levels)
            unsearched.append(ids[nodes["column"] == UNSEARCHED])
        return np.concatenate(unsearched)

    def _reserve(self, extra: int) -> None:
        if self._count + extra > len(self._nodes):
            room = max(self._count + extra, 2 * self._count)
            nodes, level_starts = np.empty(room, NODE), np.zeros(room, np.int64)
            nodes[: self._count] = self.nodes
            level_starts[: self._count] = self._level_starts[: self._count]
            self._nodes, self._level_starts = nodes, level_starts
