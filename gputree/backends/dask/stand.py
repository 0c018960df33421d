"""One growing tree on a cluster. The client keeps its table, and the workers their entries.

A round parts some nodes, sums the smaller child of each, and searches the children.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gputree.backends.dask.ledger import Ledger
from gputree.backends.dask.search import Searcher
from gputree.backends.dask.session import Session
from gputree.backends.dask.shard import Shard
from gputree.backends.dask.subtrees import Dispatch
from gputree.backends.protocol import Advance, Grove, Planting, Records
from gputree.kernels.cpu.merged import CLOSED, RESCALED, Verdicts, open_nodes
from gputree.kernels.cpu.pieces import Measures
from gputree.kernels.cpu.queue import Replay, choose_splits
from gputree.kernels.layout import CHANCE_LEVELS, LEAF, NEWTON, UNSEARCHED, Fit, Table, plane_count
from gputree.model.lists import Ints, chain_ends, spread_ranges, starts_of

ROUND_CELLS = 1 << 21  # of the histograms that each worker sends in one round
_NEAR_BEST = 0.6  # of the best waiting gain: best-first growth parts such nodes in the same round
_NO_NODES: Ints = np.empty(0, np.intp)

type Cells = NDArray[np.int64]  # a histogram for each of some nodes


class DaskStand:
    """What growth needs of `Stand`, but for the losses that take quantiles."""

    _advance: Advance
    _ends: Ints  # the nodes that hold entries once it has grown
    _owners: Ints  # the leaf that each of those is, or lies below

    def __init__(
        self, session: Session, searcher: Searcher, fit: Fit, planting: Planting, tree: int
    ) -> None:
        self.trees, self._session, self._searcher = range(tree, tree + 1), session, searcher
        self._fit, self._size = fit, plane_count(fit.rule) * len(fit.bins.edges)
        self._ledger = Ledger(session, fit, planting.root_nodes(fit.roots))
        self._dispatch, binnings = Dispatch(session, fit, planting), fit.bins.binnings
        self._most_levels = int((binnings["n_bins"] * binnings["is_categorical"]).max())
        self._most_parted, self._parted = max(ROUND_CELLS // self._size, 1), [_NO_NODES]

    def grow(self, advance: Advance) -> None:
        self._advance, root = advance, np.zeros(1, np.intp)
        has_scales = self._fit.rule.criterion == NEWTON  # or else the root must be measured first
        opened, states, sums = self._measure(root, root[: int(has_scales)])
        waiting = self._search(opened, states, dict(enumerate(sums)))
        (self._grow_best_first if self._fit.rule.max_leaves else self._grow_all)(waiting)

    def table(self) -> Table:
        return self._ledger.table

    def read(self) -> Grove:
        return self._ledger.read(self._ends, self._owners)

    def add_steps(self, leaves: Records) -> None:
        nodes, steps = self._ledger.nodes[self._ends], np.empty(len(self._ledger.nodes))
        steps[leaves["start"]] = leaves["centre"]
        nodes["centre"] = steps[self._owners]
        self._session.defer(partial(Shard.add_steps, nodes=nodes, output=self.trees.start))

    def _grow_all(self, waiting: dict[int, Cells]) -> None:
        """The newest splits go first, which bounds the histograms that wait."""
        while waiting:
            count = min(len(waiting), self._most_parted)
            waiting |= self._round(dict([waiting.popitem() for _ in range(count)][::-1]))
        nodes = self._ledger.nodes
        self._ends = self._owners = np.flatnonzero(nodes["column"] == LEAF)
        if len(sent := nodes[nodes["column"] == UNSEARCHED]):
            for roots, subtrees in self._dispatch.finish(sent):
                self._ledger.graft(roots, subtrees)
                self._advance(int(subtrees.nodes["n_rows"][subtrees.nodes["column"] >= 0].sum()))

    def _grow_best_first(self, waiting: dict[int, Cells]) -> None:
        """It parts some nodes whose splits later prove to come too late."""
        heap = np.empty(self._fit.rule.max_leaves, np.int64)
        while True:
            nodes = self._ledger.nodes
            is_chosen, gains = np.zeros(len(nodes), np.uint8), nodes["gain"]
            choose_splits(self._ledger.table, Replay(heap, is_chosen, np.empty(0, np.int32)), 1)
            if not (waiting := {node: own for node, own in waiting.items() if is_chosen[node]}):
                break
            least = _NEAR_BEST * gains[list(waiting)].max()
            splits = [node for node in waiting if gains[node] >= least][: self._most_parted]
            waiting |= self._round({node: waiting.pop(node) for node in splits})
        parted, links = np.concatenate(self._parted), np.arange(len(nodes))
        undone = parted[is_chosen[parted] == 0]
        links[self._ledger.children(undone)] = undone.repeat(2)
        self._ends = np.setdiff1d(np.append(0, self._ledger.children(parted)), parted)
        self._owners, nodes["column"][is_chosen == 0] = chain_ends(links)[self._ends], LEAF

    def _round(self, parents: dict[int, Cells]) -> dict[int, Cells]:
        """From split nodes with their histograms, to those of their children that split."""
        splits, nodes = np.array(list(parents)), self._ledger.nodes
        left, right = (places := self._ledger.children(splits)).reshape(-1, 2).T
        is_right_smaller = nodes["n_rows"][right] < nodes["n_rows"][left]
        small, large = left + is_right_smaller, right - is_right_smaller
        is_summed = nodes["depth"][large] < self._fit.rule.max_depth
        is_summed &= ~self._dispatch.takes(nodes[large])
        self._part(splits)
        opened, states, sums = self._measure(places, small[is_summed])
        known, families = {}, np.column_stack([splits, small, large])[is_summed].tolist()
        for (parent, smaller, larger), own in zip(families, sums, strict=True):
            known[smaller], known[larger] = own, parents[parent] - own
        return self._search(opened, states, known)

    def _part(self, splits: Ints) -> None:
        self._parted.append(splits)
        own = self._ledger.nodes[splits]
        listed = np.flatnonzero(own["n_levels"])
        counts, firsts = own["n_levels"][listed], own["threshold"][listed].astype(np.int64)
        levels = self._ledger.table.levels[spread_ranges(firsts, counts)]
        own["threshold"][listed] = starts_of(counts)[:-1]
        self._session.defer(partial(Shard.part, splits=own, levels=levels))

    def _measure(self, places: Ints, summed: Ints) -> tuple[Records, NDArray[np.uint8], Cells]:
        """Copies of the nodes with scales of their own, their states, and some histograms."""
        nodes, width = self._ledger.nodes, self._ledger.width
        command = partial(Shard.measure, nodes=nodes[places], width=width, summed=nodes[summed])
        bounds, counts, sums = zip(*self._session.call(command), strict=True)
        measures = Measures(nodes[places], np.max(bounds, axis=0), np.sum(counts, axis=0))
        verdicts = Verdicts(np.empty(len(places), np.uint8), np.empty(0))
        open_nodes(self._fit, measures, verdicts)
        self._ledger.note(measures)
        return measures.nodes, verdicts.states, self._added(sums, len(summed))

    def _added(self, answers: Sequence[list[NDArray[Any]]], count: int) -> Cells:
        is_narrow = all(array.itemsize < 4 for arrays in answers for array in arrays)
        cells: Any = np.zeros((count, self._size), np.int32 if is_narrow else np.int64)
        for arrays in answers:
            start = 0
            for array in arrays:
                cells[start : start + len(array)] += array
                start += len(array)
        return cells

    def _search(
        self, opened: Records, states: NDArray[np.uint8], known: dict[int, Cells]
    ) -> dict[int, Cells]:
        """Those that go whole stay as they were, since their worker will choose their scales."""
        ledger, is_searched = self._ledger, (states != CLOSED) & ~self._dispatch.takes(opened)
        ledger.nodes["column"][opened["start"][states == CLOSED]] = LEAF
        if not is_searched.any():
            return {}
        opened, first = opened[is_searched], len(ledger.nodes)
        places, spreads = opened["start"].copy(), np.empty(0)
        ledger.nodes[places] = opened
        if (is_stale := (states[is_searched] == RESCALED) | ~np.isin(places, list(known))).any():
            answers = self._session.call(partial(Shard.sum, nodes=opened[is_stale]))
            known.update(zip(places[is_stale], self._added(answers, is_stale.sum()), strict=True))
        cells = np.array([known.pop(place) for place in places.tolist()], np.int64)
        if self._most_levels > CHANCE_LEVELS and not self._fit.rule.n_classes:
            spreads = ledger.moments(opened, places, np.arange(len(places)))[:, 0, 2].copy()
        ledger.make_room(2 * len(places), self._most_levels * len(places))
        self._searcher.search(ledger.table, places, cells, spreads)
        ledger.nodes["start"][first:] = np.arange(first, len(ledger.nodes))
        self._advance(int(opened["n_rows"].sum()))
        split = np.flatnonzero(ledger.nodes["column"][places] >= 0)
        return {int(places[i]): cells[i] for i in split.tolist()}
