"""The backend protocol on one card."""

import threading
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from typing import Any

import cupy
import numpy as np
from numpy.typing import NDArray

from gputree.backends.columns import column_table, read_on_host
from gputree.backends.cuda.launch import (
    RESIDENT_THREADS,
    launch_threads,
)
from gputree.backends.cuda.memory import empty, free_bytes, upload, upload_arrays, upload_struct
from gputree.backends.cuda.raw import Upload, map_in_place
from gputree.backends.cuda.stand import CudaStand
from gputree.backends.protocol import Edges, Findings, Grow
from gputree.backends.threads import spans
from gputree.data.arrays import to_host
from gputree.data.features import Block
from gputree.data.problem import Problem
from gputree.data.weights import weight_totals
from gputree.kernels.cuda.workspace import Drawing
from gputree.kernels.layout import ROOT, Bags, Bins, Entries, Fit, Reading, Rule, Survey
from gputree.model.tree import Tree

ROW_BYTES = 160  # what a row may need beside its values and codes: entries, workspace, sorting
MOST_ENTRIES = 1 << 25  # of the trees that grow together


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
        elif sum(block.values.nbytes for block in self._blocks) + ROW_BYTES * n_rows < free_bytes():
            self._upload = sending = Upload(self._blocks)  # kept, as it owns the raw columns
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

    def plant(self, rule: Rule, bags: Bags, most_together: int, grow: Grow) -> list[Tree]:
        weights, values = self._problem.weights, cupy.asarray(self._problem.target.values)
        n_active = weights.n_active
        rows = cupy.arange(n_active) if weights.values is None else cupy.flatnonzero(self._weights)
        if rule.n_classes:
            rows = rows.take(cupy.argsort(values.take(rows)))
        rows, trees = rows.astype(np.int32), []
        fitting = min(MOST_ENTRIES, free_bytes() // (2 * ROW_BYTES)) // n_active
        for start, stop in spans(0, len(bags.keys), min(most_together, fitting)):
            some = replace(bags, keys=bags.keys[start:stop])
            with closing(self._stand(rule, some, rows, values)) as stand:
                trees += grow(stand)
        return trees

    def _stand(self, rule: Rule, bags: Bags, all_rows: Any, values: Any) -> CudaStand:
        assert self._bins is not None
        roots, given = np.zeros(len(bags.keys), ROOT), self._problem.weights
        roots["key"], roots["weight"], roots["n_rows"] = bags.keys, given.total, len(all_rows)
        by_row = self._weights[: 0 if given.is_uniform else None]
        if len(bags.bounds):
            drawn = cupy.empty(len(roots) * len(all_rows), np.float64)
            launch_threads(
                "draw_bags", len(drawn), upload_struct(bags), Drawing(all_rows, by_row, drawn)
            )
            by_tree = drawn.reshape(len(roots), len(all_rows))
            roots["n_rows"] = (by_tree > 0).sum(axis=1).get()
            roots["weight"] = weight_totals(by_tree, rule.has_fractions, rule.row_bits)
            kept = cupy.flatnonzero(drawn)
            rows, weights = all_rows.take(kept % len(all_rows)), drawn.take(kept)
        else:
            rows = cupy.tile(all_rows, len(roots))
            weights = by_row.take(rows) if len(by_row) else by_row
        entries = Entries(
            rows=_with_second_half(rows),
            targets=_with_second_half(by_row[:0] if rule.n_classes else values.take(rows)),
            weights=_with_second_half(weights),
            labels=values if rule.n_classes else cupy.empty(0, np.int32),
            marks=cupy.empty(len(rows), np.uint8),
        )
        return CudaStand(Fit(self._bins, entries, upload(roots), rule), roots, self._edges)

    def close(self) -> None:
        self._stream.synchronize()
        self._cleanup.close()
        vars(self).clear()  # a traceback may hold this object, but must not hold the card


def _with_second_half(first: Any) -> Any:
    halves = cupy.empty(2 * len(first), first.dtype)
    halves[: len(first)] = first
    return halves


def _bin_rows(bins: Bins, survey: Survey, start: int, stop: int) -> None:
    n_columns = len(survey.columns)
    n_abreast = max(min(RESIDENT_THREADS // n_columns, stop - start), 1)
    launch_threads("bin_rows", n_abreast * n_columns, bins, survey, start, stop, n_abreast)
