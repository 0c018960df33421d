"""Best-first growth on a card, which takes a whole level at a time.

After each round the host goes through the order on the nodes known so far, and the children of the
splits that come in time are searched next. Later rounds may push a split out again.
"""

import cupy
import numpy as np

from gputree.backends.cuda.launch import BLOCK_THREADS, launch
from gputree.backends.cuda.memory import Vector, upload
from gputree.kernels.cpu.queue import Replay, choose_splits, drop_unchosen
from gputree.kernels.cuda.workspace import Flags
from gputree.kernels.layout import NODE, Fit, Leaves, Table

_PARTS = 16  # blocks that copy one node's entries


class BestFirst:
    """Keeps a copy of the table on the host."""

    def __init__(self, fit: Fit, n_trees: int) -> None:
        self._fit, self._n_trees, self.nodes = fit, n_trees, np.empty(0, NODE)
        self._replay: Replay | None = None

    def choose(self, nodes: Vector, first: int, first_child: int, last: int) -> Flags | None:
        """Which new pairs to search, if any, once nodes from `first` have their children."""
        known = [self.nodes[:first].view(np.uint8), nodes.part(first, last).memory.get()]
        self.nodes = np.concatenate(known).view(NODE)  # records would be joined field by field
        heap = np.empty(self._fit.rule.max_leaves, np.int64)
        self._replay = Replay(heap, np.zeros(last, np.uint8), np.full(last, -1, np.int32))
        choose_splits(self._table(), self._replay, self._n_trees)
        chosen = first + np.flatnonzero(self._replay.is_chosen[first:])
        is_wanted = np.zeros((last - first_child) // 2, np.uint8)
        is_wanted[(self.nodes["first_child"][chosen] - first_child) // 2] = 1
        return Flags(upload(is_wanted)) if len(chosen) else None

    def prune(self, nodes: Vector) -> None:
        """Undo the splits that were not chosen in the end."""
        if self._replay is None:
            return
        drop_unchosen(self._table(), self._replay)
        nodes.part(0, len(self.nodes)).set(self.nodes)
        moved = self.nodes[self._replay.halves >= 0]
        if len(moved):
            leaves = Leaves(upload(moved), 0)
            launch("return_entries", (len(moved), _PARTS), 4 * BLOCK_THREADS, self._fit, leaves)
        if self._fit.rule.n_classes:
            self._sort_by_class()

    def _table(self) -> Table:
        return Table(self.nodes, np.empty(0), np.array([len(self.nodes)]))

    def _sort_by_class(self) -> None:
        assert self._replay is not None
        entries, firsts = self._fit.entries, self.nodes["first_child"][self._replay.is_chosen != 0]
        kept = self.nodes[np.concatenate([np.arange(self._n_trees), firsts, firsts + 1])]
        leaves = np.sort(kept[kept["column"] < 0], order="start")
        places = cupy.arange(int(leaves["n_rows"].sum()))
        starts = cupy.asarray(leaves["start"].astype(np.int64))
        halves = cupy.asarray((leaves["depth"] & 1).astype(np.int64))
        owners = cupy.searchsorted(starts, places, "right") - 1
        places += halves.take(owners) * len(entries.marks)
        labels = entries.labels.take(entries.rows.array.take(places))
        sources = places.take(cupy.argsort(owners * self._fit.rule.n_classes + labels))
        for vector in entries.rows, entries.weights:
            if len(vector):
                vector.array[places] = vector.array.take(sources)
