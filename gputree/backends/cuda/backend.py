"""The backend protocol on one card."""

import threading
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Any

import cupy
import numpy as np
from numpy.typing import NDArray

from gputree.backends.columns import column_table, read_sorted_on_host
from gputree.backends.cuda.entries import Roster
from gputree.backends.cuda.launch import launch_threads, limits, load_kernels
from gputree.backends.cuda.memory import (
    empty,
    free_bytes,
    pool_of,
    upload,
    upload_arrays,
    upload_struct,
)
from gputree.backends.cuda.raw import Upload, card_of, map_in_place
from gputree.backends.cuda.scoring import CudaScorer
from gputree.backends.cuda.stand import CudaStand
from gputree.backends.cuda.sums import add_on_card
from gputree.backends.cuda.transfer import pinned
from gputree.backends.protocol import Edges, Findings, Grow, Marking, Planting, Records, Scorer
from gputree.backends.threads import Threads, spans
from gputree.data.arrays import to_host
from gputree.data.columns import Block
from gputree.data.problem import Problem
from gputree.kernels.cpu.method import Desk
from gputree.kernels.cpu.sums import Summing
from gputree.kernels.layout import ROOT, Bins, Fit, Journey, Reading, Rule, Survey
from gputree.model.tree import Tree

ROW_BYTES = 160  # what a row may need beside its values and codes: entries, scores, sorting
MOST_ENTRIES = 1 << 26  # of the trees that grow together
MOST_SAMPLED_VALUES = 1 << 22  # that are read from the card at once
_ENTRY_BYTES = 1024  # if each entry became a leaf, with the table at its emptiest


class CudaBackend:
    """See `Backend`. Everything runs on the stream that is current when it is made."""

    name = "cuda"

    def __init__(self, problem: Problem, threads: Threads) -> None:
        load_kernels()
        self._threads, self._cleanup = threads, ExitStack()
        self._device, self._stream = cupy.cuda.Device(), cupy.cuda.get_current_stream()
        self._allocator = cupy.cuda.get_allocator()
        self._reading = threading.Lock()
        features = problem.features
        self._is_in_place = features.is_on_device and card_of(features) == self._device
        self._blocks = features.blocks
        if not self._is_in_place:
            self._blocks = [Block(to_host(values), mask) for values, mask in features.blocks]
        self._given_columns = column_table(self._blocks)
        self._sample: tuple[NDArray[np.int32], NDArray[np.float64]] | None = None
        self._bins: Bins | None = None
        self._on_host: tuple[Bins, Sequence[Block]] | None = None
        self._scorer: CudaScorer | None = None
        self.reweigh(problem)

    def reweigh(self, problem: Problem) -> None:
        self._problem, weights = problem, problem.weights.values
        self._weights = cupy.empty(0, np.float64) if weights is None else cupy.asarray(weights)
        self._planted: tuple[CudaStand, Roster] | None = None

    def read_sorted(self, columns: NDArray[np.intp], rows: NDArray[np.int32]) -> NDArray[Any]:
        if not self._is_in_place:
            return read_sorted_on_host(self._given_columns[columns], rows)
        # Card, stream and allocator are set by thread, and this may be another one.
        with self._reading, self._device, self._stream, cupy.cuda.using_allocator(self._allocator):
            if len(self._given_columns) * len(rows) > MOST_SAMPLED_VALUES:
                found = _read_values(self._given_columns[columns], rows)
            else:  # threads ask for a few columns each, and every transfer has a cost of its own
                if self._sample is None or self._sample[0] is not rows:
                    self._sample = rows, _read_values(self._given_columns, rows)
                found = self._sample[1][columns]
        found.sort(axis=1)
        return found

    def bin(self, edges: Edges, columns: NDArray[np.int32]) -> Findings:
        n_rows, n_columns = self._problem.features.n_rows, len(edges.binnings)
        size, sending = n_rows * n_columns * edges.code_size, None
        is_same_size = self._bins is not None and self._bins.code_size == edges.code_size
        codes = self._bins.codes if self._bins and is_same_size else _code_bytes(size)
        if self._bins is not None:
            table = self._bins.columns
        elif self._is_in_place:
            table = upload(self._given_columns)
        elif sum(block.n_bytes for block in self._blocks) + ROW_BYTES * n_rows < free_bytes():
            self._upload = sending = Upload(self._blocks)  # kept, as it owns the raw columns
            table = upload(sending.columns)
        else:
            table = upload(map_in_place(self._blocks, self._cleanup))
        self._edges = edges
        arrays = upload_arrays(edges._asdict())
        self._bins = Bins(table, codes=codes, codes_by_column=codes.part(0, 0), **arrays)
        blank = Findings.blank(edges)
        survey = Survey(upload(columns), self._weights, **upload_arrays(blank._asdict()))
        bin_span = partial(_bin_rows, self._bins, survey)
        if sending is None:
            bin_span(0, n_rows)
        else:
            sending.send(bin_span, self._threads)
        return Findings(survey.has_missing.get(), survey.strays.get())

    def score(self, marking: Marking, baseline: NDArray[np.float64], rule: Rule) -> Scorer:
        assert self._bins is not None
        journey = Journey(self._bins.columns, self._problem.features.n_rows)
        self._scorer = CudaScorer(journey, marking, baseline, 1 + rule.has_weights)
        return self._scorer

    def plant(self, planting: Planting, grow: Grow) -> list[Tree]:
        self._planted = self._planted or self._new_stand(planting)
        (stand, roster), bags, trees = self._planted, planting.bags, []
        n_slopes = len(stand.fit.entries.slopes) // len(bags.keys)
        for start, stop in spans(0, len(bags.keys), len(stand.fit.roots)):
            roots = roster.fill(stand.fit.entries, replace(bags, keys=bags.keys[start:stop]))
            roots["first_slope"] = np.arange(start, stop) * n_slopes
            trees += grow(stand.start(planting, range(start, stop), roots))
        return trees

    def _new_stand(self, planting: Planting) -> tuple[CudaStand, Roster]:
        rule, n_active = planting.rule, self._problem.weights.n_active
        roster = Roster(self._problem, self._weights, rule, self._scorer)
        bins = self._with_codes_by_column()
        fitting = min(MOST_ENTRIES, free_bytes() // _ENTRY_BYTES) // n_active
        n_together = max(stop - start for start, stop in spans(0, len(planting.bags.keys), fitting))
        entries = roster.new_entries(n_together)
        fit = Fit(bins, entries, empty(n_together, ROOT), rule, upload(planting.signs))
        return CudaStand(fit, self._edges.binnings, self._scorer, self._threads), roster

    def _with_codes_by_column(self) -> Bins:
        assert self._bins is not None
        bins, n_columns = self._bins, len(self._bins.binnings)
        size = n_columns * bins.column_size
        if size == 0 or 4 * size > free_bytes():
            return bins
        by_column, kind = _code_bytes(size), np.dtype(f"u{bins.code_size}")
        by_row = bins.codes.memory[:size].view(kind).reshape(-1, n_columns)
        by_column.memory[:size].view(kind).reshape(n_columns, -1)[:] = by_row.T
        return replace(bins, codes_by_column=by_column)

    def on_host(self) -> tuple[Bins, Sequence[Block]]:
        assert self._bins is not None
        if self._on_host is None:
            blocks = [Block(to_host(values), mask) for values, mask in self._blocks]
            codes, edges = self._bins.codes.get(), self._edges._replace(column_size=0)._asdict()
            bins = Bins(column_table(blocks), codes=codes, codes_by_column=codes[:0], **edges)
            self._on_host = bins, blocks
        return self._on_host

    def sum_nodes(self, fit: Fit, summing: Summing, desks: Sequence[Desk]) -> None:
        assert self._bins is not None
        add_on_card(self._bins, fit, summing, desks[0].visit)

    def close(self) -> None:
        self._stream.synchronize()
        self._cleanup.close()
        pool = pool_of(self._allocator)
        vars(self).clear()  # a traceback may hold this object, but must not hold the card
        if pool:
            pool.free_all_blocks()


def _read_values(columns: Records, rows: NDArray[np.int32]) -> NDArray[np.float64]:
    values = empty(len(columns) * len(rows), np.float64)
    launch_threads("read_values", len(values), upload_struct(Reading(columns, rows, values)))
    found = values.memory.get(out=pinned(len(values.memory)))
    return found.view(np.float64).reshape(len(columns), len(rows))


def _code_bytes(size: int) -> Any:
    return empty(size + -size % 4, np.uint8)  # kernels read whole words


def _bin_rows(bins: Bins, survey: Survey, start: int, stop: int) -> None:
    n_columns = len(survey.columns)
    n_abreast = max(min(limits().n_threads // n_columns, stop - start), 1)
    launch_threads("bin_rows", n_abreast * n_columns, bins, survey, start, stop, n_abreast)
