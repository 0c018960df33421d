"""Sum a node's words by bin.

A histogram is a plane per class, or a plane of weights and one of weighted targets. Entries are
sorted by class, so only one plane is written at a time, and it stays in the cache.
"""

from typing import Any

import numpy as np

from gputree.kernels.cpu.binning import code_address, read_code
from gputree.kernels.cpu.entries import class_end, fill_words, first_entry
from gputree.kernels.cpu.jit import helper, inline
from gputree.kernels.cpu.machine import peek, prefetch
from gputree.kernels.cpu.workspace import BLOCK_COLUMNS, TILE_ENTRIES, Scratch, Visit
from gputree.kernels.layout import AMOUNT, COUNT, WEIGHT, Bins, Fit
from gputree.kernels.struct import Int32s, Int64s

AHEAD = 16  # rows, for prefetching


@inline
def _set_plane(plane: Any, start: int, stop: int, word: int, slot: int) -> None:
    plane.start, plane.stop, plane.word, plane.slot = start, stop, word, slot
    plane.below = plane.above = plane.missing = 0


@helper
def lay_planes(fit: Fit, visit: Visit) -> None:
    """List the node's planes. `slot` is a plane's place in a stored histogram."""
    entries, planes, totals = fit.entries, visit.planes, visit.totals[0]
    first, n_rows = first_entry(entries, visit.node[0]), visit.node[0].n_rows
    count = start = 0
    while start < n_rows:
        stop = class_end(entries, first + start, first + n_rows) - first
        label = entries.labels[entries.rows[first + start]] if fit.rule.n_classes else 0
        _set_plane(planes[count], start, stop, WEIGHT, label)
        count, start = count + 1, stop
    totals.n_weight_planes = count
    if fit.rule.n_classes == 0:
        _set_plane(planes[count], 0, n_rows, AMOUNT, 1)
        count += 1
    if fit.rule.counts_rows:
        _set_plane(planes[count], 0, n_rows, COUNT, fit.rule.n_classes or 2)
        count += 1
    totals.n_planes = count


@inline
def clear(cells: Int64s) -> None:
    """Set to zero."""
    for i in range(len(cells)):
        cells[i] = 0


@helper
def add_cells(cells: Int64s, sign: int, sums: Int64s) -> None:
    """Add one plane to another, or take it away."""
    for i in range(len(cells)):
        sums[i] += sign * cells[i]


@helper
def _add_rows(
    bins: Bins, rows: Int32s, words: Int64s, columns: Int32s, offsets: Int32s, cells: Int64s
) -> None:
    n, size, last_row = len(columns), bins.code_size, len(rows) - 1
    low, high = columns[0], columns[n - 1]
    is_run = size == 1
    for c in range(n):
        is_run &= columns[c] == low + c
    for i in range(len(words)):
        coming = rows[min(i + AHEAD, last_row)]
        prefetch(code_address(bins, coming, low))
        prefetch(code_address(bins, coming, high))
        codes, word = code_address(bins, rows[i], 0), words[i]
        if is_run:
            for c in range(n):
                cells[offsets[c] + np.int64(peek(codes + low + c, np.uint8))] += word
        else:
            for c in range(n):
                cells[offsets[c] + read_code(codes + columns[c] * size, size)] += word


@helper
def add_entries(
    fit: Fit, node: Any, plane: Any, sign: int, scratch: Scratch, n_columns: int, cells: Int64s
) -> None:
    """Add a plane's entries to `cells`, in the first `n_columns` of the scratch's block."""
    columns, rows = scratch.block_columns[0:n_columns], fit.entries.rows
    first = first_entry(fit.entries, node)
    for start in range(plane.start, plane.stop, TILE_ENTRIES):
        words = scratch.tile[0 : min(TILE_ENTRIES, plane.stop - start)]
        fill_words(fit, node, plane.word, start, start + len(words), words)
        if sign < 0:
            for i in range(len(words)):
                words[i] = -words[i]
        tile_rows = rows[first + start : first + plane.stop]
        _add_rows(fit.bins, tile_rows, words, columns, scratch.block_offsets, cells)


@helper
def add_to_stored(
    fit: Fit, node: Any, plane: Any, sign: int, scratch: Scratch, cells: Int64s
) -> None:
    """Add a plane's entries to a plane of all columns, or take them away."""
    binnings = fit.bins.binnings
    for first in range(0, len(binnings), BLOCK_COLUMNS):
        count, base = min(BLOCK_COLUMNS, len(binnings) - first), binnings[first].offset
        for c in range(count):
            scratch.block_columns[c] = first + c
            scratch.block_offsets[c] = binnings[first + c].offset - base
        add_entries(fit, node, plane, sign, scratch, count, cells[base:])


@inline
def stored_plane(bins: Bins, histogram: Int64s, plane: Any) -> Int64s:
    """A plane's cells in a stored histogram."""
    return histogram[plane.slot * len(bins.edges) : (plane.slot + 1) * len(bins.edges)]
