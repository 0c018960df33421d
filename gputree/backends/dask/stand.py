"""One growing tree on a cluster. The client keeps its table, and the workers their entries.

A round parts some nodes, sums the smaller child of each, and searches the children. A node whose
rows are less to send than the histograms below it would be goes whole to one worker.
"""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gputree.backends.dask import parcels
from gputree.backends.dask.search import Searcher
from gputree.backends.dask.session import Session
from gputree.backends.dask.shard import Shard
from gputree.backends.listing import grove_of, read_shapes
from gputree.backends.protocol import Advance, Grove, Planting, Records
from gputree.kernels.cpu import merged
from gputree.kernels.cpu.pieces import N_BOUNDS, N_COUNTS, N_LIMBS, Measures
from gputree.kernels.cpu.queue import Replay, choose_splits
from gputree.kernels.layout import (
    CHANCE_LEVELS,
    LEAF,
    N_LEVELS,
    N_NODES,
    NEWTON,
    Fit,
    Table,
    plane_count,
)
from gputree.model.branching import Census
from gputree.model.lists import Floats, Ints, chain_ends, spread_ranges, starts_of
from gputree.model.tree import label_type

ROUND_CELLS = 1 << 21  # of the histograms that each worker sends in one round
MOST_SENT_ROWS, LEAST_SENT_ROWS = 1 << 17, 1 << 8  # bounds on the largest node that goes whole
PARCEL_BYTES = 1 << 25  # of the rows that one task finishes
_CELL_BYTES = 2  # on the wire, in a node small enough for it to matter
_NEAR_BEST = 0.25  # of the best waiting gain: best-first growth parts such nodes in the same round

Cells = NDArray[np.int64]  # (nodes, size)


class DaskStand:
    """See `Stand`. A node has its place in the table as its `start`."""

    def __init__(
        self, session: Session, searcher: Searcher, fit: Fit, planting: Planting, tree: int
    ) -> None:
        self.trees, self._session, self._searcher = range(tree, tree + 1), session, searcher
        self._fit, self._planting, self._width = fit, planting, max(fit.rule.n_classes, 1)
        self._size = plane_count(fit.rule) * len(fit.bins.edges)
        self._table = Table(planting.root_nodes(fit.roots), np.empty(0), np.array([1, 0, 0]))
        binnings = fit.bins.binnings
        self._most_levels = int((binnings["n_bins"] * binnings["is_categorical"]).max())
        self._row_bytes = 4 * len(binnings) + 12
        # By node, for those that have been measured:
        self._bounds, self._counts = (
            np.empty((1, self._width, N_BOUNDS)),
            np.empty((1, self._width), int),
        )
        self._is_parted, self._is_sent = np.zeros((2, 1), bool)
        self._ends: Ints
        self._owners: Ints
        self._finished: list[tuple[Ints, Census]] = []

    def grow(self, advance: Advance) -> None:
        self._advance, nothing = advance, np.empty((0, self._size), np.int64)
        waiting = [self._round(np.empty(0, np.intp), nothing)]
        most = max(ROUND_CELLS // self._size, 1)
        if self._fit.rule.max_leaves:
            return self._grow_best_first(*waiting[0], most)
        while waiting:
            splits, cells = waiting.pop()
            if len(splits) > most:
                waiting.append((splits[most:], cells[most:]))
            if len(splits):
                waiting.append(self._round(splits[:most], cells[:most]))
        self._ends = self._owners = np.flatnonzero(
            ~(self._is_parted | self._is_sent)[: self._count]
        )
        return self._finish(np.flatnonzero(self._is_sent[: self._count]))

    def table(self) -> Table:
        return self._table

    def read(self) -> Grove:
        shapes, (own, owners) = (
            read_shapes(self._table, 1),
            np.unique(self._owners, return_inverse=True),
        )
        is_present, small = self._counts[own] > 0, label_type(self._fit.rule.n_classes)
        leaves = self._table.nodes[own]
        leaves["target_exponent"] = self._fit.rule.target_exponent
        weights, means, variances = self._moments(leaves, self._ends, owners)[is_present].T.copy()
        moments = () if self._fit.rule.n_classes else (means, variances)
        lists = is_present.sum(axis=1).astype(small), is_present.nonzero()[1].astype(small)
        found, parts = zip(
            (own, Census(leaves["n_rows"], *lists, weights, *moments)), *self._finished, strict=True
        )
        order = (places := np.concatenate(found)).argsort()
        return grove_of(
            shapes,
            Census.joined(parts).take(order[places.searchsorted(shapes.leaves, sorter=order)]),
        )

    def find_quantiles(self, leaves: Records) -> None:
        raise NotImplementedError("Estimators refuse such losses on Dask.")

    def add_steps(self, leaves: Records) -> None:
        nodes, steps = self._table.nodes[self._ends], np.empty(self._count)
        steps[leaves["start"]] = leaves["centre"]
        nodes["centre"] = steps[self._owners]
        self._session.defer(partial(Shard.add_steps, nodes=nodes, output=self.trees.start))

    @property
    def _count(self) -> int:
        return int(self._table.counts[N_NODES])

    def _grow_best_first(self, splits: Ints, cells: Cells, most: int) -> None:
        """More nodes are parted than are kept. `_ends` hold the entries of their `_owners`."""
        histograms = dict(zip(splits.tolist(), cells, strict=True))
        while True:
            nodes, heap = (
                self._table.nodes[: self._count],
                np.empty(self._fit.rule.max_leaves, np.int64),
            )
            replay = Replay(heap, np.zeros(len(nodes), np.uint8), np.empty(0, np.int32))
            choose_splits(self._table, replay, 1)
            histograms = {node: own for node, own in histograms.items() if replay.is_chosen[node]}
            if not histograms:
                break
            splits = np.array(list(histograms))
            splits = splits[nodes["gain"][splits] >= _NEAR_BEST * nodes["gain"][splits].max()][
                :most
            ]
            splits, cells = self._round(
                splits, np.array([histograms.pop(n) for n in splits.tolist()])
            )
            histograms.update(zip(splits.tolist(), cells, strict=True))
        parted, links = np.flatnonzero(self._is_parted[: len(nodes)]), np.arange(len(nodes))
        children, undone = self._children(parted), (replay.is_chosen[parted] == 0).repeat(2)
        links[children[undone]] = parted.repeat(2)[undone]
        self._ends = np.setdiff1d(np.append(0, children), parted)
        self._owners, nodes["column"][replay.is_chosen == 0] = chain_ends(links)[self._ends], LEAF

    def _round(self, splits: Ints, parents: Cells) -> tuple[Ints, Cells]:
        """Part split nodes or, given none, begin. Returns the new splits, with histograms."""
        nodes, rule = self._table.nodes, self._fit.rule
        places = self._children(splits) if len(splits) else np.zeros(1, np.intp)
        pairs = np.arange(2 * len(splits)).reshape(-1, 2)
        is_right_smaller = (
            nodes["n_rows"][places[pairs[:, 1]]] < nodes["n_rows"][places[pairs[:, 0]]]
        )
        small, large = pairs[:, 0] + is_right_smaller, pairs[:, 1] - is_right_smaller
        is_summed = (nodes["depth"][splits] + 1 < rule.max_depth) & ~self._goes_whole(
            nodes[places[large]]
        )
        small, large = small[is_summed], large[is_summed]
        if len(splits):
            self._part(splits)
        elif rule.criterion == NEWTON:  # whose root needs no measuring to have its scales
            small = places
        opened, states, sums = self._measure(places, places[small])
        is_sent = (states != merged.CLOSED) & self._goes_whole(opened)
        nodes["n_rows"][places], self._is_sent[places] = opened["n_rows"], is_sent
        nodes["column"][places[states == merged.CLOSED]] = LEAF
        searched = np.flatnonzero((states != merged.CLOSED) & ~is_sent)
        nodes[places[searched]], rows = opened[searched], np.full(len(places), -1)
        rows[searched] = np.arange(len(searched))
        cells, is_known = (
            np.empty((len(searched), self._size), np.int64),
            np.zeros(len(places), bool),
        )
        for parent, own, first, second in zip(
            np.flatnonzero(is_summed), sums, rows[small], rows[large], strict=False
        ):
            if first >= 0:
                cells[first] = own
            if second >= 0:
                np.subtract(parents[parent], own, out=cells[second])
        if len(small) > len(large):
            cells[:] = sums
        is_known[small] = is_known[large] = True
        if len(stale := searched[~is_known[searched] | (states[searched] == merged.RESCALED)]):
            answers = self._session.call(partial(Shard.sum, nodes=nodes[places[stale]]))
            cells[rows[stale]] = self._added(answers, len(stale))
        return self._search(places[searched], cells)

    def _part(self, splits: Ints) -> None:
        own, self._is_parted[splits] = self._table.nodes[splits], True
        listed = np.flatnonzero(own["n_levels"])
        counts, firsts = own["n_levels"][listed], own["threshold"][listed].astype(np.int64)
        levels, own["threshold"][listed] = (
            self._table.levels[spread_ranges(firsts, counts)],
            starts_of(counts)[:-1],
        )
        self._session.defer(partial(Shard.part, splits=own, levels=levels))

    def _measure(self, places: Ints, summed: Ints) -> tuple[Records, NDArray[np.uint8], Cells]:
        """Copies of the nodes with their rows and scales, their states, and some histograms."""
        nodes = self._table.nodes
        command = partial(
            Shard.measure, nodes=nodes[places], width=self._width, summed=nodes[summed]
        )
        bounds, counts, sums = zip(*self._session.call(command), strict=True)
        measures = Measures(nodes[places], np.max(bounds, axis=0), np.sum(counts, axis=0))
        verdicts = merged.Verdicts(np.empty(len(places), np.uint8), np.empty(0))
        merged.open_nodes(self._fit, measures, verdicts)
        self._bounds[places] = measures.bounds.reshape(len(places), -1, N_BOUNDS)
        self._counts[places] = measures.counts.reshape(len(places), -1, N_COUNTS)[:, :, 0]
        return measures.nodes, verdicts.states, self._added(sums, len(summed))

    def _added(self, answers: Any, count: int) -> Cells:
        is_narrow = all(array.itemsize < 4 for arrays in answers for array in arrays)
        cells: Any = np.zeros((count, self._size), np.int32 if is_narrow else np.int64)
        for arrays in answers:
            for start, array in zip(
                starts_of(np.array([len(a) for a in arrays], int)), arrays, strict=False
            ):
                cells[start : start + len(array)] += array
        return cells

    def _search(self, places: Ints, cells: Cells) -> tuple[Ints, Cells]:
        if len(places) == 0:
            return places, cells
        spreads, first = np.empty(0), self._count
        if self._most_levels > CHANCE_LEVELS and not self._fit.rule.n_classes:
            spreads = self._moments(self._table.nodes[places], places, np.arange(len(places)))[
                :, 0, 2
            ].copy()
        self._make_room(2 * len(places), self._most_levels * len(places))
        self._searcher.search(self._table, places, cells, spreads)
        nodes = self._table.nodes
        nodes["start"][first : self._count] = np.arange(first, self._count)
        self._advance(int(nodes["n_rows"][places].sum()))
        is_split = nodes["column"][places] >= 0
        return (places, cells) if is_split.all() else (places[is_split], cells[is_split])

    def _moments(self, nodes: Records, ends: Ints, owners: Ints) -> Floats:
        """(nodes, classes, 3), from the `ends` that hold their entries."""
        bounds, limbs = (
            self._bounds[nodes["start"]],
            np.zeros((len(nodes), self._width * N_LIMBS), np.int64),
        )
        command = partial(
            Shard.moments, nodes=self._table.nodes[ends], bounds=bounds[owners].ravel()
        )
        np.add.at(
            limbs,
            owners,
            np.sum(self._session.call(command), axis=0).reshape(len(ends), limbs.shape[1]),
        )
        found = np.empty(bounds.shape)
        verdicts = merged.Verdicts(np.empty(0, np.uint8), found.ravel())
        merged.finish_moments(self._fit, Measures(nodes, bounds.ravel(), limbs.ravel()), verdicts)
        return found

    def _goes_whole(self, nodes: Records) -> NDArray[np.bool_]:
        rule, n_workers = self._fit.rule, len(self._session.workers)
        if rule.max_leaves or rule.criterion == NEWTON:  # whose growth and slopes concern all rows
            return np.zeros(len(nodes), bool)
        n_histograms = np.exp2((rule.max_depth - 1 - nodes["depth"]).clip(0, 32))
        worth = n_workers * self._size * _CELL_BYTES * n_histograms / self._row_bytes
        share = max(int(self._table.nodes["n_rows"][0]) // (4 * n_workers), LEAST_SENT_ROWS)
        return nodes["n_rows"] <= worth.clip(
            max=min(share, MOST_SENT_ROWS, PARCEL_BYTES // self._row_bytes)
        )

    def _finish(self, sent: Ints) -> None:
        """A few nodes for each worker at a time, which bounds the rows on the way."""
        if len(sent) == 0:
            return
        session, sizes, workers = (
            self._session,
            self._table.nodes["n_rows"][sent],
            self._session.workers,
        )
        n_tasks = len(workers) * (
            int(sizes.sum()) * self._row_bytes // (PARCEL_BYTES * len(workers)) + 1
        )
        turns = (sizes.cumsum() - sizes // 2 - 1) * n_tasks // sizes.sum()
        groups = np.split(sent, np.flatnonzero(np.diff(turns)) + 1)
        session.call(bool)  # which sends what has been deferred
        for first in range(0, len(groups), len(workers)):
            wave, futures = groups[first : first + len(workers)], []
            for worker, places in zip(workers, wave, strict=False):
                nodes = self._table.nodes[places]
                packed = [session.submit(own, parcels.pack_nodes, (nodes,)) for own in workers]
                given = self._planting, self._fit.roots, nodes
                futures.append(session.submit(worker, parcels.finish_nodes, given, *packed))
            for places, subtrees in zip(wave, session.gather(futures), strict=True):
                self._graft(places, subtrees)

    def _graft(self, roots: Ints, subtrees: parcels.Subtrees) -> None:
        nodes, counts = subtrees.nodes.copy(), self._table.counts
        self._make_room(len(nodes), len(subtrees.levels))
        places = np.append(roots, self._count + np.arange(len(nodes) - len(roots)))
        is_split = nodes["column"] >= 0
        nodes["first_child"] += self._count - len(roots)
        nodes["threshold"][is_split & (nodes["n_levels"] > 0)] += counts[N_LEVELS]
        self._table.nodes[places] = nodes
        self._table.levels[counts[N_LEVELS] :][: len(subtrees.levels)] = subtrees.levels
        counts[[N_NODES, N_LEVELS]] += len(nodes) - len(roots), len(subtrees.levels)
        self._finished.append((places[subtrees.leaves], subtrees.census))
        self._advance(int(nodes["n_rows"][is_split].sum()))

    def _children(self, splits: Ints) -> Ints:
        return (self._table.nodes["first_child"][splits, None] + np.arange(2)).ravel()

    def _make_room(self, n_nodes: int, n_levels: int) -> None:
        table, count = self._table, self._count + n_nodes
        self._table = Table(
            _grown(table.nodes, count),
            _grown(table.levels, table.counts[N_LEVELS] + n_levels),
            table.counts,
        )
        if not hasattr(self, "_ends"):
            by_node = self._bounds, self._counts, self._is_parted, self._is_sent
            self._bounds, self._counts, self._is_parted, self._is_sent = (
                _grown(own, count) for own in by_node
            )


def _grown(array: NDArray[Any], count: int) -> NDArray[Any]:
    """With at least so many rows, of which the new are zeros."""
    if count <= len(array):
        return array
    grown = np.zeros((2 * count, *array.shape[1:]), array.dtype)
    grown[: len(array)] = array
    return grown
