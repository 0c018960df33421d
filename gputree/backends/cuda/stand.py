"""Trees that grow together on a card, sharing every launch."""

from collections.abc import Iterable

import cupy
import numpy as np
from numpy.typing import NDArray

from gputree.backends.cuda.histograms import HistogramStore
from gputree.backends.cuda.launch import launch_threads, launch_warps
from gputree.backends.cuda.memory import Workspace, free_bytes
from gputree.backends.cuda.search import NODE_BYTES, Searcher
from gputree.backends.protocol import Advance, Edges, Grown, Records
from gputree.kernels.cuda.workspace import Counts
from gputree.kernels.layout import TALLY, Fit, Leaves
from gputree.model.tree import owners_of, starts_of

WORKSPACE_BYTES = 1 << 26  # and 128 for each row, if the card has them


class CudaStand:
    """See `Stand`."""

    def __init__(self, fit: Fit, roots: Records, edges: Edges) -> None:
        self._fit, self.roots = fit, roots
        # The rest of the card is left to CuPy's sorts.
        wanted = WORKSPACE_BYTES + 128 * len(fit.entries.marks)
        self._workspace = Workspace(min(wanted, free_bytes() * 2 // 3))
        self._store = HistogramStore(fit, edges.binnings, self._workspace)
        self._searcher = Searcher(fit, edges, self._workspace, self._store)

    def is_small(self, nodes: Records) -> NDArray[np.bool_]:
        """None is: a round of many small nodes is just what a card is good at."""
        return np.zeros(len(nodes), bool)

    def finish(self, nodes: Records, advance: Advance) -> Iterable[Grown]:
        raise ValueError("No node is small on a card.")

    def search(self, nodes: Records) -> Iterable[Grown]:
        return self._searcher.search(nodes)

    def partition(self, parents: Records, children: Records) -> None:
        room = self._workspace
        for batch in room.batches(np.full(len(parents), NODE_BYTES), 1 / 2):
            with room.frame():
                frontier, n_tiles = room.frontier(parents[batch])
                counts = Counts(room.zeros(n_tiles + 1, np.int64))
                launch_warps("count_right", n_tiles, self._fit, frontier, counts)
                sums = Counts(cupy.cumsum(counts.by_tile.array))
                launch_warps("partition_entries", n_tiles, self._fit, frontier, sums)
        self._store.pass_on(parents, children)

    def tally(self, leaves: Records, starts: NDArray[np.int64]) -> Records:
        room, tallies = self._workspace, np.zeros(starts[-1], TALLY)
        for batch in room.batches(2 * NODE_BYTES * np.diff(starts), 1 / 2):
            own = starts[batch.start : batch.stop + 1]
            with room.frame():
                tallies[own[0] : own[-1]] = self._tally_batch(leaves[batch], own - own[0])
        return tallies

    def close(self) -> None:
        vars(self).clear()

    def _tally_batch(self, leaves: Records, starts: NDArray[np.int64]) -> Records:
        fit, room = self._fit, self._workspace
        listed = Leaves(room.upload(leaves), room.upload(starts), room.zeros(starts[-1], TALLY))
        launch_threads("list_classes", len(leaves), fit, listed)
        tallies = listed.tallies.get()
        if len(fit.entries.targets) or len(fit.entries.weights):
            # Each class of each leaf becomes a node, so that warps can share the large ones.
            counts, owners = tallies["weight"].astype(np.int64), owners_of(np.diff(starts))
            runs, before = leaves[owners], starts_of(counts)
            runs["start"] += before[:-1] - before[starts[owners]]
            runs["n_rows"] = counts
            frontier, n_tiles = room.frontier(runs[counts > 0])
            launch_warps("find_extremes", n_tiles, fit, frontier)
            launch_warps("sum_moments", n_tiles, fit, frontier)
            launch_threads("tally_leaves", len(frontier.nodes), fit, frontier, listed)
            tallies[counts > 0] = listed.tallies.get()[: len(frontier.nodes)]
        return tallies
