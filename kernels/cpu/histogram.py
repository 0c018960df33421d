"""Sum a node's words by bin.

A histogram is a plane per class, or a plane of weights and one of weighted targets. Entries are
sorted by class, so only one plane is written at a time, and it stays in the cache.
"""

from typing import Any

from gputree.kernels.cpu.binning import AHEAD, code_address, read_code
from gputree.kernels.cpu.entries import class_end, fill_words, first_entry
from gputree.kernels.cpu.jit import helper, inline
from gputree.kernels.cpu.machine import bit_length, prefetch
from gputree.kernels.cpu.workspace import BLOCK_COLUMNS, TILE_ENTRIES, Scratch, Visit
from gputree.kernels.layout import AMOUNT, COUNT, WEIGHT, Bins, Fit
from gputree.kernels.struct import Int32s, Int64s


@inline
def _set_plane(plane: Any, start: int, stop: int, word: int, slot: int, n_built: int) -> None:
    plane.start, plane.stop, plane.word, plane.slot = start, stop, word, slot
    plane.n_built = n_built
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
        _set_plane(planes[count], start, stop, WEIGHT, label, 1 if fit.rule.n_classes else 2)
        count, start = count + 1, stop
    totals.n_weight_planes = count
    if fit.rule.n_classes == 0:
        _set_plane(planes[count], 0, n_rows, AMOUNT, 1, 0)
        count += 1
    if fit.rule.counts_rows:
        _set_plane(planes[count], 0, n_rows, COUNT, fit.rule.n_classes or 2, 1)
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
    n, size = len(columns), bins.code_size
    low, high = code_address(bins, 0, columns[0]), code_address(bins, 0, columns[n - 1])
    step, is_run = len(bins.binnings) * size, size == 1
    for c in range(n):
        is_run &= columns[c] == columns[0] + c
    for i in range(len(words)):
        prefetch(low + rows[i + AHEAD // 2] * step)
        prefetch(high + rows[i + AHEAD // 2] * step)
        word = words[i]
        if is_run:
            codes = low + rows[i] * step
            for c in range(n):
                cells[offsets[c] + read_code(codes + c, 1)] += word
        else:
            codes = code_address(bins, rows[i], 0)
            for c in range(n):
                cells[offsets[c] + read_code(codes + columns[c] * size, size)] += word


@inline
def _pack(weights: Int64s, amounts: Int64s) -> int:
    """Put the weights in the low bits of the amounts, if no sum can overflow, and say how many."""
    weight = amount = 0
    for i in range(len(weights)):
        weight, amount = weight + weights[i], amount + abs(amounts[i])
    bits = bit_length(weight)
    if bits + bit_length(amount) > 63:
        return 0
    for i in range(len(weights)):
        amounts[i] = (amounts[i] << bits) + weights[i]
    return bits


@helper
def add_entries(
    fit: Fit,
    node: Any,
    plane: Any,
    sign: int,
    scratch: Scratch,
    n_columns: int,
    cells: Int64s,
    stride: int,
) -> None:
    """Add a plane's entries to `cells`, in the first `n_columns` of the scratch's block."""
    columns, offsets = scratch.block_columns[0:n_columns], scratch.block_offsets
    n_cells = offsets[n_columns - 1] + fit.bins.binnings[columns[n_columns - 1]].n_bins + 1
    n_words, first = plane.n_built, first_entry(fit.entries, node)
    for start in range(plane.start, plane.stop if n_words else 0, TILE_ENTRIES):
        n, rows = min(TILE_ENTRIES, plane.stop - start), fit.entries.rows[first + start :]
        tiles = scratch.tile[0:n], scratch.tile[TILE_ENTRIES : TILE_ENTRIES + n]
        for word in range(n_words):
            fill_words(fit, node, plane.word + word, start, start + n, tiles[word])
        is_long = n * n_columns > n_cells and n_cells <= len(scratch.paired)
        bits = _pack(tiles[0], tiles[1]) if n_words == 2 and is_long else 0
        if bits:  # one pass over the rows fills both planes
            packed, amounts = scratch.paired[0:n_cells], cells[stride:]
            clear(packed)
            _add_rows(fit.bins, rows, tiles[1], columns, offsets, packed)
            for i in range(n_cells):
                cells[i] += sign * (packed[i] & ((1 << bits) - 1))
                amounts[i] += sign * (packed[i] >> bits)
            continue
        for word in range(n_words):
            words = tiles[word]
            for i in range(n if sign < 0 else 0):
                words[i] = -words[i]
            _add_rows(fit.bins, rows, words, columns, offsets, cells[word * stride :])


@helper
def add_to_stored(
    fit: Fit, node: Any, plane: Any, sign: int, scratch: Scratch, cells: Int64s
) -> None:
    """Add a plane's entries to `stored_planes`, or take them away."""
    binnings = fit.bins.binnings
    for first in range(0, len(binnings), BLOCK_COLUMNS):
        count, base = min(BLOCK_COLUMNS, len(binnings) - first), binnings[first].offset
        for c in range(count):
            scratch.block_columns[c] = first + c
            scratch.block_offsets[c] = binnings[first + c].offset - base
        add_entries(fit, node, plane, sign, scratch, count, cells[base:], len(fit.bins.edges))


@inline
def stored_planes(fit: Fit, histogram: Int64s, plane: Any) -> Int64s:
    """The cells of a stored histogram that are built with a plane."""
    size, count = len(fit.bins.edges), plane.n_built
    return histogram[plane.slot * size : (plane.slot + count) * size]
