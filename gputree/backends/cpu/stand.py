"""One growing tree on the CPU: large nodes are shared by all threads, small ones dealt out."""

from collections.abc import Iterable
from functools import partial
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from gputree.backends.cpu.large import LargeNodes
from gputree.backends.cpu.memory import aligned_words, new_visit, unbacked
from gputree.backends.cpu.tasks import Runner, Task
from gputree.backends.protocol import Advance, Grown, Records
from gputree.backends.threads import spans
from gputree.kernels.cpu.nodes import Family, partition_nodes, tally_leaves
from gputree.kernels.cpu.stages import FINISH_BATCH, SEARCH_BATCH
from gputree.kernels.cpu.subtree import Batch
from gputree.kernels.layout import NODE, TALLY, Leaves
from gputree.model.tree import starts_of

SMALL_ROWS = 1 << 17  # a subtree of no more rows works within a core's share of the cache
LEAST_SHARED_VALUES = 1 << 18  # a node of fewer is not worth sharing among threads
_SHORT_WORK = 1 << 27  # rows x levels x columns x classes


class CpuStand:
    """See `Stand`. It holds one tree."""

    def __init__(self, runner: Runner) -> None:
        self._runner, self._fit, self._threads = runner, runner.fit, runner.threads
        self.roots, n_rows = runner.fit.roots, len(runner.fit.entries.marks)
        least = LEAST_SHARED_VALUES // len(runner.fit.bins.columns)
        self._small_rows = min(max(self._threads.share(n_rows), least), SMALL_ROWS)
        if self._threads.is_inline:  # each thread has a tree of its own
            self._small_rows = n_rows
        self._min_shared_rows = min(self._small_rows, least)
        self._large = LargeNodes(runner, self._small_rows)

    def is_small(self, nodes: Records) -> NDArray[np.bool_]:
        return nodes["n_rows"] <= self._small_rows

    def search(self, nodes: Records) -> Iterable[Grown]:
        is_shared = self._is_shared(nodes)
        shared, dealt = np.flatnonzero(is_shared), np.flatnonzero(~is_shared)
        for place, visit in zip(shared, self._large.search(nodes[shared]), strict=True):
            levels = visit.levels[: visit.node["n_levels"][0]]
            yield Grown(np.array([place]), visit.node, np.zeros(1, np.int64), levels)
        groups = [dealt[start:stop] for start, stop in self._deal(nodes[dealt])]
        yield from self._threads.map(partial(self._grow, nodes, None), groups, self._is_long(nodes))

    def partition(self, parents: Records, children: Records) -> None:
        is_shared = self._is_shared(parents)
        self._large.partition(parents[is_shared], children[is_shared.repeat(2)])
        family = Family(parents[~is_shared], children[:0])
        self._threads.map(
            lambda _, span: partition_nodes(self._fit.entries, family, *span),
            self._deal(family.parents),
        )

    def finish(self, nodes: Records, advance: Advance) -> Iterable[Grown]:
        largest_first = list(np.argsort(-nodes["n_rows"])[:, None])
        task = partial(self._grow, nodes, advance)
        return self._threads.map(task, largest_first, self._is_long(nodes))

    def tally(self, leaves: Records, starts: NDArray[np.int64]) -> Records:
        room = Leaves(leaves, starts, np.zeros(starts[-1], TALLY))
        self._threads.map(lambda _, span: tally_leaves(self._fit, room, *span), self._deal(leaves))
        return room.tallies

    def close(self) -> None:
        vars(self).clear()

    def _is_shared(self, nodes: Records) -> NDArray[np.bool_]:
        return nodes["n_rows"] > self._min_shared_rows

    def _is_long(self, nodes: Records) -> bool:
        """Whether even a chain below these nodes might take a second."""
        n_rows, n_classes = int(nodes["n_rows"].sum()), self._fit.rule.n_classes
        depth = min(n_rows, self._fit.rule.max_depth)
        return n_rows * depth * len(self._fit.bins.columns) * max(n_classes, 8) > _SHORT_WORK

    def _deal(self, nodes: Records) -> list[tuple[int, int]]:
        """Runs of nodes with about equal numbers of rows."""
        ends = starts_of(nodes["n_rows"])
        bounds = [stop for _, stop in spans(0, int(ends[-1]), self._small_rows)]
        cuts = [0, *ends.searchsorted(bounds).tolist()]
        return [(start, stop) for start, stop in pairwise(cuts) if start < stop]

    def _grow(
        self, frontier: Records, advance: Advance | None, thread: int, places: NDArray[np.intp]
    ) -> Grown:
        """Search some small nodes and, given `advance` to tell of it, finish them."""
        roots, visit, large = frontier[places], new_visit(self._fit), self._large
        n_rows = int(roots["n_rows"].sum())
        inherited = large.take_histogram(roots) if len(roots) == 1 else np.empty(0, np.int64)
        room = self._runner.rooms[thread]
        if room.histograms is None:
            n_slots = (self._small_rows // large.min_stored_rows).bit_length()
            room.histograms = aligned_words(n_slots * large.histogram_size)
        nodes = unbacked(2 * n_rows if advance else len(roots), NODE)
        nodes[: len(roots)] = roots
        batch = Batch(
            nodes=nodes,
            level_starts=unbacked(len(nodes), np.int64),
            levels=unbacked(2 * n_rows if len(visit.levels) else 0, np.float64),
            counts=np.array([len(roots), 0]),
            stack=np.empty(3 * (len(roots) + n_rows.bit_length() + 1), np.int32),
            inherited=inherited,
            histograms=room.histograms,
            histogram_size=large.histogram_size,
            min_stored_rows=large.min_stored_rows,
        )
        self._runner.run(
            thread, Task(visit, FINISH_BATCH if advance else SEARCH_BATCH, batch=batch)
        )
        if advance:
            advance(roots)
        n_nodes, n_levels = batch.counts
        return Grown(places, nodes[:n_nodes], batch.level_starts[:n_nodes], batch.levels[:n_levels])
