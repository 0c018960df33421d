"""Decide every column's bins from a sample, and have a backend apply them."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from gputree.backends.protocol import Backend, Edges, Records
from gputree.backends.threads import WORK_PER_THREAD, Threads, spans
from gputree.data.arrays import to_host
from gputree.data.holdout import spread_picks
from gputree.data.problem import Problem
from gputree.data.spread import Spread
from gputree.kernels.cpu.edges import EdgeChoice, choose_edges, index_edges
from gputree.kernels.layout import BINNING, COLUMN, Bins, column_cells

EXHAUSTIVE_ROWS = 10_000  # up to here, every value gets a bin
_SAMPLE_ROWS = 32_768
_SAMPLE_ROWS_PER_BIN = 32
_SAMPLE_CHUNK = 1 << 18  # values sorted at a time
_TABLE_CELLS_PER_BIN = 8
_EVENED_ROWS, _MOST_PADDING = 100_000, 3
_STRAY_SLOTS = 1024  # and four for each bin

type Floats = NDArray[np.float64]


def automatic_bins(n_columns: int) -> int:
    """More than 256 bins where columns are few: they cost little, and each column must do more."""
    return 4096 if n_columns <= 4 else 1024 if n_columns <= 8 else 256


def bin_columns(
    backend: Backend, problem: Problem, max_bins: int, by_column: bool, threads: Threads
) -> bool:
    """Bin all columns. One whose sample hid some of its few values is binned again with them.

    `by_column` asks for a second copy of the codes, in that order. Returns whether any value is
    missing.
    """
    planner = _Planner(backend, problem, max_bins, threads)
    every_column = np.arange(problem.features.n_columns, dtype=np.int32)
    has_missing = np.zeros(len(every_column), np.uint8)
    pending, code_size = every_column, 0
    while True:
        planner.choose(pending)
        highest_code = int((planner.binnings["n_bins"] + has_missing).max()) - 1
        needed = 1 if highest_code < 1 << 8 else 2 if highest_code < 1 << 16 else 4
        if needed > code_size:
            pending, code_size = every_column, needed
        if len(pending) == 0:
            return bool(has_missing.any())
        column_size = code_size * problem.features.n_rows * by_column
        edges = planner.lay_out(code_size, column_size)
        findings = backend.bin(edges, pending)
        has_missing |= findings.has_missing
        pending = planner.learn(findings.strays)


def _sample_rows(problem: Problem, max_bins: int) -> NDArray[np.int32]:
    """Rows that have weight, picked evenly."""
    n_active, weights = problem.weights.n_active, problem.weights.values
    wanted = max(min(n_active // 8, _SAMPLE_ROWS), _SAMPLE_ROWS_PER_BIN * max_bins)
    if n_active <= max(wanted, EXHAUSTIVE_ROWS):
        picks = np.arange(n_active)
    else:
        picks = spread_picks(n_active, wanted, seed=0)
    if weights is not None and n_active < problem.features.n_rows:
        is_spread = isinstance(weights, Spread)
        picks = (
            weights.nonzero_rows(picks) if is_spread else np.flatnonzero(to_host(weights))[picks]
        )
    return picks.astype(np.int32)


def _known_values(problem: Problem, max_bins: int) -> Iterator[tuple[int, Floats]]:
    """Columns that need no sample, as all their few values are at hand."""
    schema, (block, *_) = problem.schema, problem.features.blocks
    if problem.weights.n_active < problem.features.n_rows:
        return
    for column, meaning in schema.meanings.items():
        if meaning.levels and schema.is_categorical[column]:
            yield column, np.arange(float(len(meaning.levels)))
    runs = pairwise(block.values.indptr.tolist()) if block.is_sparse else ()
    for column, (start, stop) in enumerate(runs):
        stored = block.values.data[start:stop]
        if len(stored) > 2 * max_bins and len(np.unique(stored[: 2 * max_bins])) > max_bins:
            continue
        zero = np.zeros(int(len(stored) < problem.features.n_rows))
        values = np.unique(np.concatenate([zero, stored[stored == stored]])) + 0.0
        if len(values) <= max_bins:
            yield column, values


class _Planner:
    def __init__(self, backend: Backend, problem: Problem, max_bins: int, threads: Threads) -> None:
        self._backend, self._max_bins, self._threads = backend, max_bins, threads
        self._n_active = problem.weights.n_active
        self._edges: dict[int, Floats] = {}
        self._strays: dict[int, Floats] = {}
        self.binnings: Records = np.zeros(problem.features.n_columns, BINNING)
        self.binnings["is_categorical"] = problem.schema.is_categorical
        self._is_known = np.zeros(len(self.binnings), bool)
        for column, values in _known_values(problem, max_bins):
            self._edges[column], self._is_known[column] = values, True
            self.binnings["n_bins"][column] = len(values)
        self.binnings["is_discrete"] = self._is_known
        self._rows = (
            np.empty(0, np.int32) if self._is_known.all() else _sample_rows(problem, max_bins)
        )

    def choose(self, columns: NDArray[np.int32]) -> None:
        if len(columns := columns[~self._is_known[columns]]) == 0:
            return
        per_thread = max(
            -(-len(columns) // self._threads.count), WORK_PER_THREAD // len(self._rows)
        )
        pieces = spans(0, len(columns), min(_SAMPLE_CHUNK // len(self._rows), per_thread))
        self._threads.map(self._choose_some, [columns[start:stop] for start, stop in pieces])

    def _choose_some(self, _: int, columns: NDArray[np.int32]) -> None:
        known = sample = self._backend.read_sorted(columns.astype(np.intp), self._rows)
        if self._strays:
            strays = [self._strays[column] for column in columns.tolist()]
            known = np.full((len(columns), len(self._rows) + max(map(len, strays))), np.nan)
            for row, sampled, found in zip(known, sample, strays, strict=True):
                row[: len(sampled) + len(found)] = np.concatenate([sampled, found])
            known.sort(axis=1)
        binnings = self.binnings[columns]
        edges = np.empty((len(columns), max(known.shape[1], self._max_bins)))
        is_complete = self._n_active <= EXHAUSTIVE_ROWS
        choose_edges(
            EdgeChoice(
                sample.ravel(), known.ravel(), self._max_bins, is_complete, binnings, edges.ravel()
            )
        )
        self.binnings[columns] = binnings
        for column, row, count in zip(
            columns.tolist(), edges, binnings["n_bins"].tolist(), strict=True
        ):
            self._edges[column] = row[:count] if 2 * count > len(row) else row[:count].copy()

    def lay_out(self, code_size: int, column_size: int) -> Edges:
        binnings = self.binnings
        n_bins = binnings["n_bins"].astype(np.int64)
        widths, widest = column_cells(n_bins), column_cells(255)
        is_long = code_size == 1 and self._n_active >= _EVENED_ROWS
        if is_long and widest * len(widths) <= _MOST_PADDING * widths.sum():
            widths[:] = widest  # columns that lie evenly are summed a fifth faster
        table_sizes = np.minimum(_TABLE_CELLS_PER_BIN * n_bins, self._n_active // 2) + 1
        may_stray = (binnings["is_discrete"] != 0) & (len(self._rows) < self._n_active)
        n_strays = (4 * n_bins + _STRAY_SLOTS) * (may_stray & ~self._is_known)
        binnings["table_size"], binnings["n_strays"] = table_sizes, n_strays
        for name, sizes in (
            ("offset", widths),
            ("table_offset", table_sizes + 1),
            ("stray_offset", n_strays),
        ):
            binnings[name] = sizes.cumsum() - sizes

        edges = np.full(widths.sum(), np.inf)
        for column, offset in enumerate(binnings["offset"].tolist()):
            edges[offset : offset + len(self._edges[column])] = self._edges[column]
        is_range = np.zeros(len(edges) // 8, np.uint8)
        table = np.empty((table_sizes + 1).sum(), np.int32)
        no_columns, no_codes = np.empty(0, COLUMN), is_range[:0]
        bins = Bins(no_columns, binnings, edges, is_range, table, no_codes, 0, no_codes, 0)
        pieces = spans(0, len(binnings), _SAMPLE_CHUNK * len(binnings) // len(table))
        self._threads.map(lambda _, span: index_edges(bins, *span), pieces)
        return Edges(binnings.copy(), edges, is_range, table, code_size, column_size)

    def learn(self, strays: Floats) -> NDArray[np.int32]:
        """Take note of the strays, and return the columns that had any."""
        slots = np.flatnonzero(~np.isnan(strays))
        if len(slots) == 0:
            return slots.astype(np.int32)
        ends = self.binnings["stray_offset"] + self.binnings["n_strays"]
        columns, firsts = np.unique(np.searchsorted(ends, slots, "right"), return_index=True)
        for column, found in zip(
            columns.tolist(), np.split(strays[slots], firsts)[1:], strict=True
        ):
            self._strays[column] = np.append(self._strays.get(column, []), found)
        return columns.astype(np.int32)
