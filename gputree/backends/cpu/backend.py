"""The backend protocol on the CPU."""

import numpy as np
from numpy.typing import NDArray

from gputree.backends.columns import column_table, read_on_host
from gputree.backends.cpu.stand import CpuStand
from gputree.backends.cpu.tasks import Room, Runner
from gputree.backends.protocol import Edges, Findings, Grow
from gputree.backends.threads import Threads, spans
from gputree.data.arrays import to_host
from gputree.data.features import Block
from gputree.data.problem import Problem
from gputree.data.weights import weight_totals
from gputree.kernels.cpu.bags import draw_bag
from gputree.kernels.cpu.binning import AHEAD, TILE_ROWS, Tile, bin_rows
from gputree.kernels.cpu.entries import Source, fill_entries
from gputree.kernels.layout import ROOT, Bags, Bins, Entries, Fit, Rule, Survey
from gputree.model.tree import Tree

_VALUES_PER_TASK = 1 << 23  # short enough for Ctrl-C


class CpuBackend:
    """See `Backend`."""

    name = "cpu"

    def __init__(self, problem: Problem, threads: Threads) -> None:
        self._problem, self._threads = problem, threads
        self._blocks = [Block(to_host(values), mask) for values, mask in problem.features.blocks]
        self._columns = column_table(self._blocks)
        weights = problem.weights.values
        self._weights = np.empty(0) if weights is None else to_host(weights)
        self._codes = np.empty(0, np.uint8)

    def read(self, columns: NDArray[np.intp], rows: NDArray[np.int32]) -> NDArray[np.float64]:
        return read_on_host(self._columns[columns], rows)

    def bin(self, edges: Edges, columns: NDArray[np.int32]) -> Findings:
        n_rows, n_columns = self._problem.features.n_rows, len(self._columns)
        if len(self._codes) != n_rows * n_columns * edges.code_size:
            self._codes = np.empty(n_rows * n_columns * edges.code_size, np.uint8)
        self._bins = Bins(columns=self._columns, codes=self._codes, **edges._asdict())
        findings = Findings.blank(edges)
        survey = Survey(columns, self._weights, *findings)

        def bin_span(_: int, span: tuple[int, int]) -> None:
            tile = Tile(np.empty(TILE_ROWS), np.empty(2 * TILE_ROWS, np.int32))
            bin_rows(self._bins, survey, tile, *span)

        share = self._threads.share(n_rows)
        self._threads.map(bin_span, spans(0, n_rows, min(share, _VALUES_PER_TASK // len(columns))))
        return findings

    def plant(self, rule: Rule, bags: Bags, most_together: int, grow: Grow) -> list[Tree]:
        n_trees, rooms = len(bags.keys), [Room(self._blocks) for _ in range(self._threads.count)]
        if n_trees == 1:
            stand = self._stand(rule, bags, 0, self._all_entries(rule), self._threads, rooms)
            rooms = []
            self.close()  # the stand now holds the last references, and lets go early
            return grow(stand)
        source, threads = self._all_entries(rule), self._threads
        if n_trees < threads.count:
            return [
                grow(self._stand(rule, bags, t, source, threads, rooms))[0] for t in range(n_trees)
            ]

        def grow_alone(thread: int, tree: int) -> Tree:
            return grow(self._stand(rule, bags, tree, source, threads.inline(), [rooms[thread]]))[0]

        return threads.map(grow_alone, range(n_trees), is_long=True)

    def close(self) -> None:
        # An interrupted thread may still be binning the raw columns, which kernels know by address.
        for name in vars(self).keys() - {"_blocks"}:
            delattr(self, name)

    def _new_entries(self, labels: NDArray[np.int32], has_weights: bool) -> Entries:
        n_entries = self._problem.weights.n_active
        return Entries(
            rows=np.empty(2 * n_entries + AHEAD, np.int32),
            targets=np.empty(0 if len(labels) else 2 * n_entries),
            weights=np.empty(2 * n_entries if has_weights else 0),
            labels=labels,
            marks=np.empty(n_entries, np.uint8),
        )

    def _all_entries(self, rule: Rule) -> Entries:
        values = to_host(self._problem.target.values)
        labels, targets = (
            (values, np.empty(0)) if rule.n_classes else (np.empty(0, np.int32), values)
        )
        entries = self._new_entries(labels, not self._problem.weights.is_uniform)
        cursors = np.zeros(rule.n_classes + 1, np.int64)
        fill_entries(entries, Source(targets, self._weights, cursors), len(values))
        return entries

    def _stand(
        self,
        rule: Rule,
        bags: Bags,
        tree: int,
        source: Entries,
        threads: Threads,
        rooms: list[Room],
    ) -> CpuStand:
        entries, n_rows, weight = source, len(source.marks), self._problem.weights.total
        if len(bags.bounds):
            entries = self._new_entries(source.labels, has_weights=True)
            n_rows = draw_bag(source, bags, tree, entries)
            (weight,) = weight_totals(
                entries.weights[None, :n_rows], rule.has_fractions, rule.row_bits
            )
        elif len(bags.keys) > 1:
            entries = self._new_entries(source.labels, len(source.weights) > 0)
            for name in "rows", "targets", "weights":
                getattr(entries, name)[:n_rows] = getattr(source, name)[:n_rows]
        roots = np.array([(bags.keys[tree], weight, n_rows)], ROOT)
        return CpuStand(Runner(Fit(self._bins, entries, roots, rule), threads, rooms))
