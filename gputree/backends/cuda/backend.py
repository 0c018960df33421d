"""The backend protocol on one card."""

import threading
from collections.abc import Iterable
from contextlib import ExitStack
from functools import partial

import cupy
import numpy as np
from numpy.typing import NDArray

from gputree.backends.columns import column_table, read_on_host
from gputree.backends.cuda.histograms import HistogramStore
from gputree.backends.cuda.launch import RESIDENT_THREADS, launch_threads, launch_warps
from gputree.backends.cuda.memory import Workspace, empty, upload, upload_arrays
from gputree.backends.cuda.raw import Upload, map_in_place
from gputree.backends.cuda.search import NODE_BYTES, Searcher
from gputree.backends.protocol import Advance, Edges, Findings, Grown, Records
from gputree.data.arrays import to_host
from gputree.data.features import Block
from gputree.data.problem import Problem
from gputree.kernels.cuda.workspace import Counts
from gputree.kernels.layout import TALLY, Bins, Entries, Fit, Leaves, Reading, Rule, Survey
from gputree.model.tree import owners_of, starts_of

WORKSPACE_BYTES = 1 << 26  # and 128 for each row, if the card has them
ROW_BYTES = 160  # what a row may need beside its values and codes: entries, workspace, sorting


class CudaBackend:
    """See `Backend`. Everything runs on the stream that is current when it is made."""

    name = "cuda"

    def __init__(self, problem: Problem) -> None:
        self._problem, self._cleanup = problem, ExitStack()
        self._device, self._stream = cupy.cuda.Device(), cupy.cuda.get_current_stream()
        self._allocator = cupy.cuda.get_allocator()
        self._reading = threading.Lock()  # or every thread would compile the kernels
        features, weights = problem.features, problem.weights.values
        self._is_in_place = (
            features.is_on_device and features.blocks[0].values.device == self._device
        )
        self._blocks = features.blocks
        if not self._is_in_place:
            self._blocks = [Block(to_host(values), mask) for values, mask in features.blocks]
        self._given_columns = column_table(self._blocks)
        self._weights = cupy.empty(0, np.float64) if weights is None else cupy.asarray(weights)
        self._bins: Bins | None = None

    def read(self, columns: NDArray[np.intp], rows: NDArray[np.int32]) -> NDArray[np.float64]:
        if not self._is_in_place:
            return read_on_host(self._given_columns[columns], rows)
        # Card, stream and allocator are set by thread, and this may be another one.
        with self._reading, self._device, self._stream, cupy.cuda.using_allocator(self._allocator):
            values = empty(len(columns) * len(rows), np.float64)
            reading = Reading(upload(self._given_columns[columns]), upload(rows), values)
            launch_threads("read_values", len(values), reading)
            return values.get().reshape(len(columns), len(rows))

    def bin(self, edges: Edges, columns: NDArray[np.int32]) -> Findings:
        n_rows, n_columns = self._problem.features.n_rows, len(edges.binnings)
        size, sending = n_rows * n_columns * edges.code_size, None
        is_same_size = self._bins is not None and self._bins.code_size == edges.code_size
        codes = self._bins.codes if self._bins and is_same_size else empty(size, np.uint8)
        if self._bins is not None:
            table = self._bins.columns
        elif self._is_in_place:
            table = upload(self._given_columns)
        elif (
            sum(block.values.nbytes for block in self._blocks) + ROW_BYTES * n_rows < _free_bytes()
        ):
            self._upload = sending = Upload(self._blocks)
            table = upload(sending.columns)
        else:
            table = upload(map_in_place(self._blocks, self._cleanup))
        self._edges = edges
        self._bins = Bins(columns=table, codes=codes, **upload_arrays(edges._asdict()))
        blank = Findings.blank(edges)
        survey = Survey(upload(columns), self._weights, **upload_arrays(blank._asdict()))
        bin_span = partial(_bin_rows, self._bins, survey)
        if sending is None:
            bin_span(0, n_rows)
        else:
            sending.send(bin_span)
        return Findings(survey.has_missing.get(), survey.strays.get())

    def start(self, rule: Rule) -> None:
        assert self._bins is not None
        weights, values = self._problem.weights, cupy.asarray(self._problem.target.values)
        n_entries = weights.n_active
        rows = cupy.arange(n_entries) if weights.values is None else cupy.flatnonzero(self._weights)
        if rule.n_classes:
            rows = rows.take(cupy.argsort(values.take(rows)))
        entries = Entries(
            rows=cupy.empty(2 * n_entries, np.int32),
            targets=cupy.empty(0 if rule.n_classes else 2 * n_entries, np.float64),
            weights=cupy.empty(0 if weights.is_uniform else 2 * n_entries, np.float64),
            labels=values if rule.n_classes else cupy.empty(0, np.int32),
            marks=cupy.empty(n_entries, np.uint8),
        )
        entries.rows[:n_entries] = rows.astype(np.int32)
        for halves, by_row in (entries.targets, values), (entries.weights, self._weights):
            if len(halves):
                halves[:n_entries] = by_row.take(rows)
        del rows
        self._fit = Fit(self._bins, entries, rule)
        # The rest of the card is left to CuPy's sorts.
        self._workspace = Workspace(min(WORKSPACE_BYTES + 128 * n_entries, _free_bytes() * 2 // 3))
        self._store = HistogramStore(self._fit, self._edges.binnings, self._workspace)
        self._searcher = Searcher(self._fit, self._edges, self._workspace, self._store)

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
        if not vars(self):
            return
        self._stream.synchronize()
        self._cleanup.close()
        vars(self).clear()  # a traceback may hold this object, but must not hold the card

    def _tally_batch(self, leaves: Records, starts: NDArray[np.int64]) -> Records:
        fit, room = self._fit, self._workspace
        listed = Leaves(room.upload(leaves), room.upload(starts), room.zeros(starts[-1], TALLY))
        launch_threads("list_classes", len(leaves), fit, listed)
        tallies = listed.tallies.get()
        if len(fit.entries.targets) or len(fit.entries.weights):
            # Each class of each leaf becomes a node, so that warps can share the large ones.
            counts, owners = tallies["weight"].astype(np.int64), owners_of(starts)
            runs, before = leaves[owners], starts_of(counts)
            runs["start"] += before[:-1] - before[starts[owners]]
            runs["n_rows"] = counts
            frontier, n_tiles = room.frontier(runs[counts > 0])
            launch_warps("find_extremes", n_tiles, fit, frontier)
            launch_warps("sum_moments", n_tiles, fit, frontier)
            launch_threads("tally_leaves", len(frontier.nodes), fit, frontier, listed)
            tallies[counts > 0] = listed.tallies.get()[: len(frontier.nodes)]
        return tallies


def _free_bytes() -> int:
    return int(cupy.cuda.runtime.memGetInfo()[0])


def _bin_rows(bins: Bins, survey: Survey, start: int, stop: int) -> None:
    n_columns = len(survey.columns)
    n_abreast = max(min(RESIDENT_THREADS // n_columns, stop - start), 1)
    launch_threads("bin_rows", n_abreast * n_columns, bins, survey, start, stop, n_abreast)
