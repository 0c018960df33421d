"""The backend protocol on the CPU."""

from collections.abc import Sequence
from itertools import pairwise, product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gputree.backends.columns import column_table, read_sorted_on_host
from gputree.backends.cpu.bundles import NO_BUNDLES, bundle_columns
from gputree.backends.cpu.memory import subtracts
from gputree.backends.cpu.scoring import CpuScorer
from gputree.backends.cpu.sieve import make_sieve
from gputree.backends.cpu.sparse import list_stored, list_unusual
from gputree.backends.cpu.stand import PIECE_VALUES, CpuStand
from gputree.backends.entries import double_entries
from gputree.backends.protocol import Allocate, Edges, Findings, Grow, Marking, Planting, Scorer
from gputree.backends.threads import WORK_PER_THREAD, Threads, spans
from gputree.data.arrays import to_host
from gputree.data.columns import Block
from gputree.data.features import Features
from gputree.data.problem import Problem
from gputree.data.weights import weight_totals
from gputree.kernels.cpu.bags import fill_bags
from gputree.kernels.cpu.binning import TILE_ROWS, Tile, bin_rows
from gputree.kernels.cpu.entries import Source, fill_entries
from gputree.kernels.cpu.method import Desk
from gputree.kernels.cpu.sums import Summing, sum_nodes
from gputree.kernels.cpu.workspace import NO_LISTS, Aids
from gputree.kernels.layout import ROOT, Bins, Entries, Fit, Rule, Survey
from gputree.model.lists import starts_of
from gputree.model.tree import Tree

_VALUES_PER_TASK = 1 << 23  # short enough for Ctrl-C
_CACHED_BYTES, _COARSE_BYTES = 1 << 19, 1 << 14  # of edges: in a core's cache, and for one column
_STAND_ROWS = 1 << 15  # that the trees of one stand may have together
_LEAST_THREAD_VALUES = 1 << 16  # in the roots of the trees that one thread grows


class CpuBackend:
    """See `Backend`."""

    name = "cpu"

    def __init__(self, problem: Problem, threads: Threads, empty: Allocate = np.empty) -> None:
        self._threads, self._empty = threads, empty
        self._blocks = [Block(to_host(values), mask) for values, mask in problem.features.blocks]
        self._columns = column_table(self._blocks)
        self._codes = self._by_column = np.empty(0, np.uint8)
        self._scorer: CpuScorer | None = None
        self.reweigh(problem)

    def reweigh(self, problem: Problem) -> None:
        self._problem, weights = problem, problem.weights.values
        self._weights = np.empty(0) if weights is None else to_host(weights)
        self._source: Entries | None = None
        self._stands: dict[tuple[int | None, int], CpuStand] = {}

    def read_sorted(self, columns: NDArray[np.intp], rows: NDArray[np.int32]) -> NDArray[Any]:
        return read_sorted_on_host(self._columns[columns], rows)

    def bin(self, edges: Edges, columns: NDArray[np.int32]) -> Findings:
        n_rows, n_columns = self._problem.features.n_rows, len(self._columns)
        if len(self._codes) != n_rows * n_columns * edges.code_size:
            new = np.zeros if self._blocks[0].is_sparse else self._empty
            self._codes = new(n_rows * n_columns * edges.code_size, np.uint8)
            self._by_column = new(n_columns * edges.column_size, np.uint8)
        self._bins = Bins(
            self._columns, codes=self._codes, codes_by_column=self._by_column, **edges._asdict()
        )
        findings = Findings.blank(edges)
        # Where a column has many edges, a few columns take all the rows before the cache moves on.
        column_bytes = (edges.edges.nbytes + edges.table.nbytes) // n_columns
        is_fine = column_bytes > _COARSE_BYTES or column_bytes * n_columns > 32 * _CACHED_BYTES
        width = max(_CACHED_BYTES // column_bytes, 16) if is_fine else len(columns)
        groups = [columns[start:stop] for start, stop in spans(0, len(columns), width)]
        surveys = [Survey(group, self._weights, *findings) for group in groups]

        def bin_span(_: int, task: tuple[Survey, tuple[int, int]]) -> None:
            tile = Tile(np.empty(TILE_ROWS), np.empty(2 * TILE_ROWS, np.int32))
            bin_rows(self._bins, task[0], tile, *task[1])

        share = max(self._threads.share(n_rows) * len(groups), WORK_PER_THREAD // len(columns))
        share = min(share, _VALUES_PER_TASK // len(groups[0]))
        self._threads.map(bin_span, list(product(surveys, spans(0, n_rows, share))))
        return findings

    def score(self, marking: Marking, baseline: NDArray[np.float64], rule: Rule) -> Scorer:
        features, n_words = Features(self._blocks), 1 + rule.has_weights
        self._scorer = CpuScorer(features, marking, baseline, n_words, self._threads)
        return self._scorer

    def plant(self, planting: Planting, grow: Grow) -> list[Tree]:
        n_trees, threads = len(planting.bags.keys), self._threads
        if self._source is None:
            self._source = self._all_entries(planting.rule)
            self._make_aids(planting.rule, n_trees)
        if n_trees == 1:
            return grow(self._start(planting, range(1), 1, None))
        # Small trees share a stand, which spreads the cost of its calls from Python.
        n_rows, rule = len(self._source.marks), planting.rule
        threads = threads.at_most(n_trees * n_rows * rule.max_features // _LEAST_THREAD_VALUES)
        size = max(min(_STAND_ROWS // n_rows, -(-n_trees // threads.count)), 1)
        batches = [range(*span) for span in spans(0, n_trees, size)]
        n_apart = len(batches) - (n_trees % threads.count if size == 1 else 0)
        n_apart *= threads.count > 1

        def grow_batch(thread: int | None, trees: range) -> list[Tree]:
            return grow(self._start(planting, trees, size, thread))

        is_long = n_trees * n_rows * len(self._columns) > _VALUES_PER_TASK // 64
        found = threads.map(grow_batch, batches[:n_apart], is_long) if n_apart else []
        found += [grow_batch(None, trees) for trees in batches[n_apart:]]
        return [tree for trees in found for tree in trees]

    def on_host(self) -> tuple[Bins, Sequence[Block]]:
        return self._bins, self._blocks

    def sum_nodes(self, fit: Fit, summing: Summing, desks: Sequence[Desk]) -> None:
        n_columns = len(self._columns)
        n_values = int(summing.nodes["n_rows"].sum()) * n_columns
        threads = self._threads.at_most(min(len(desks), n_values // (4 * PIECE_VALUES)))

        def sum_span(thread: int, span: tuple[int, int]) -> None:
            sum_nodes(fit, summing, desks[thread].visit, desks[thread].scratch, *span)

        pieces = spans(0, n_columns, -(-n_columns // threads.count))
        threads.map(sum_span, pieces, is_long=n_values > 16 * _VALUES_PER_TASK)

    def close(self) -> None:
        # An interrupted thread may still be binning the raw columns, which kernels know by address.
        for name in vars(self).keys() - {"_blocks"}:
            delattr(self, name)

    def _make_aids(self, rule: Rule, n_trees: int) -> None:
        bins, n_rows, threads = self._bins, self._problem.features.n_rows, self._threads
        is_sparse, sums_all = self._blocks[0].is_sparse, subtracts(rule, bins)
        lists = list_stored(bins, n_rows, threads) if is_sparse and sums_all else NO_LISTS
        self._bundles = bundle_columns(bins, sums_all and lists is NO_LISTS)
        if sums_all and lists is NO_LISTS:
            n_summed = len(self._bundles.bins.binnings) or len(bins.binnings)
            lists = list_unusual(bins, n_rows, n_summed, threads)
            self._bundles = self._bundles if lists is NO_LISTS else NO_BUNDLES
        sieve = make_sieve(bins, rule, n_rows, n_trees, threads)
        self._aids = Aids(sieve, lists, n_rows * is_sparse)

    def _new_entries(
        self, rule: Rule, labels: NDArray[np.int32], has_weights: bool, n_trees: int = 1
    ) -> Entries:
        slopes = self._scorer.slopes if self._scorer else None
        count = n_trees * self._problem.weights.n_active
        return double_entries(count, rule, labels, has_weights, slopes)

    def _all_entries(self, rule: Rule) -> Entries:
        values = to_host(self._problem.target.values)
        labels = values if rule.n_classes else np.empty(0, np.int32)
        entries = self._new_entries(rule, labels, not self._problem.weights.is_uniform)
        targets = values if len(entries.targets) else np.empty(0)
        cursors = np.zeros(rule.n_classes + 1, np.int64)
        fill_entries(entries, Source(targets, self._weights, cursors), len(values))
        return entries

    def _start(self, planting: Planting, trees: range, size: int, thread: int | None) -> CpuStand:
        """A stand of that size for some trees: that of one thread, or that which all share."""
        rule, bags, source = planting.rule, planting.bags, self._source
        assert source is not None
        if (stand := self._stands.get((thread, size))) is None:
            entries = source
            if len(bags.keys) > 1 or len(bags.bounds) or self._scorer:
                entries = self._new_entries(rule, source.labels, rule.has_weights, size)
            fit = Fit(self._bins, entries, np.zeros(size, ROOT), rule, planting.signs)
            threads = self._threads if thread is None else self._threads.inline()
            threads = threads.at_most(1) if size > 1 else threads
            stand = self._stands[thread, size] = CpuStand(
                fit, self._bundles, threads, self._blocks, self._scorer, self._aids
            )
        fit = stand.fit
        fill_bags(source, bags, trees.start, trees.stop, fit, self._problem.weights.total)
        if len(bags.bounds) and len(fit.entries.weights):
            roots = fit.roots[: len(trees)]
            roots["weight"] = _bag_weights(fit.entries.weights, starts_of(roots["n_rows"]), rule)
        return stand.start(planting, trees)


def _bag_weights(weights: NDArray[np.float64], starts: NDArray[np.int64], rule: Rule) -> Any:
    if not rule.has_fractions:
        return np.add.reduceat(weights[: starts[-1]], starts[:-1])
    bags = (weights[None, start:stop] for start, stop in pairwise(starts.tolist()))
    return [weight_totals(bag, True, rule.row_bits)[0] for bag in bags]
