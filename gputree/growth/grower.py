"""Advance a frontier of nodes in rounds, each step one backend call for the whole of it."""

import heapq

import numpy as np

from gputree.backends.protocol import Records, Stand
from gputree.growth.progress import Progress
from gputree.growth.table import Ids, NodeTable
from gputree.kernels.cpu.nodes import Family, beget
from gputree.kernels.layout import NODE, UNSEARCHED


class Grower:
    """Grows the trees of one stand."""

    def __init__(self, stand: Stand, progress: Progress) -> None:
        self._stand, self._progress = stand, progress
        roots, sizes = np.zeros(len(stand.roots), NODE), stand.roots["n_rows"]
        roots["start"], roots["n_rows"], roots["key"] = (
            sizes.cumsum() - sizes,
            sizes,
            stand.roots["key"],
        )
        roots["tree"], roots["column"] = np.arange(len(roots)), UNSEARCHED
        self.table = NodeTable()
        self._roots = self.table.add(roots)

    def grow_fully(self) -> None:
        """Split every node that the rule allows."""
        frontier = self._roots
        while len(frontier):
            nodes = self.table.nodes[frontier]
            is_small = self._stand.is_small(nodes)
            if is_small.all():  # small nodes wait for one another, to balance the threads
                results = self._stand.finish(nodes, self._progress.finished)
                frontier = self.table.record(frontier, results)
            else:
                children = self._expand(self._search(frontier[~is_small]))
                frontier = np.concatenate([frontier[is_small], children])

    def grow_best_first(self, max_leaves: int) -> Ids:
        """Split the leaf of greatest gain until there are `max_leaves`. Returns the nodes split.

        The stand must hold one tree. A round also expands the nodes likeliest to be wanted later,
        so rounds are few.
        """
        waiting = self._search(self._roots)
        # A node is reached no sooner than the weakest split above it is made.
        promise = self.table.nodes["gain"][waiting]
        queue = [(0.0, 0, 0)] * len(waiting)
        chosen: list[int] = []
        n_expanded = 0
        while queue and len(chosen) < max_leaves - 1:
            node = queue[0][2]
            if not self.table.nodes["first_child"][node]:
                count = max((max_leaves - n_expanded) // 4, n_expanded // 32)
                is_taken = waiting == node
                is_taken[np.argsort(-promise, kind="stable")[:count]] = True
                children = self._expand(waiting[is_taken])
                n_expanded += len(children) // 2
                splits = self._search(children)
                inherited = promise[is_taken][(splits - children[0]) // 2]
                gains = self.table.nodes["gain"][splits]
                waiting = np.concatenate([waiting[~is_taken], splits])
                promise = np.concatenate([promise[~is_taken], np.minimum(inherited, gains)])
            heapq.heappop(queue)
            chosen.append(node)
            nodes = self.table.nodes
            for side in range(2):
                child = int(nodes["first_child"][node]) + side
                if nodes["column"][child] >= 0:
                    heapq.heappush(
                        queue, (-float(nodes["gain"][child]), 2 * len(chosen) + side, child)
                    )
        return np.array(chosen, np.intp)

    def _search(self, frontier: Ids) -> Ids:
        """Search nodes, and return those that can be split."""
        self.table.record(frontier, self._stand.search(self.table.nodes[frontier]))
        nodes = self.table.nodes[frontier]
        self._progress.searched(nodes)
        return frontier[nodes["column"] >= 0]

    def _expand(self, splits: Ids) -> Ids:
        parents: Records = self.table.nodes[splits]
        children = np.empty(2 * len(parents), NODE)
        beget(Family(parents, children))
        self._stand.partition(parents, children)
        ids = self.table.add(children)
        self.table.nodes["first_child"][splits] = ids[::2]
        return ids
