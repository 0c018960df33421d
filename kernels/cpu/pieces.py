"""One partition's part in the nodes of a tree that many share. `merged.py` reads the results.

Here a node's segment holds only that partition's entries, and may be empty.
"""

from typing import Annotated, Any

import numpy as np
from numba import int64

from gputree.kernels.cpu.binning import gather_codes, is_range
from gputree.kernels.cpu.columns import read_value
from gputree.kernels.cpu.entries import (
    Bounds,
    bounds_of,
    class_end,
    fill_words,
    first_entry,
    moment_limbs,
    rows_from,
    slope_limbs,
    sum_weight_words,
)
from gputree.kernels.cpu.jit import inline, kernel
from gputree.kernels.cpu.machine import prefetch
from gputree.kernels.cpu.partition import partition_entries
from gputree.kernels.cpu.refine import list_window, mark_entries, place_missing
from gputree.kernels.cpu.workspace import TILE_ENTRIES, Scratch, Visit
from gputree.kernels.layout import AMOUNT, LEFT, NEWTON, RIGHT, WEIGHT, Fit, Nodes, Table, record
from gputree.kernels.struct import Float64s, Int32s, Int64s, Struct

N_BOUNDS, N_COUNTS, N_LIMBS = 3, 2, 6

# The bins of one column in which a node's raw values are wanted.
WINDOW_ASKED = record(node=np.int32, column=np.int32, low=np.int32, high=np.int32)
Windows = Annotated[Any, WINDOW_ASKED]


class Measures(Struct):
    """By node and class. Those of several partitions merge by maxima, and by sums."""

    nodes: Nodes
    bounds: Float64s  # from -inf: `entries.Bounds`, with the least target negated
    counts: Int64s  # from zeros: the rows and `sum_weight_words`, or the limbs of the moments


class Listed(Struct):
    """The entries that lie in some windows, in bins of several values."""

    windows: Windows
    counts: Int64s  # by window
    values: Float64s
    labels: Int32s  # each of these three is empty where it is not needed
    weights: Int64s
    amounts: Int64s


@inline
def bounds_at(measures: Measures, cell: int) -> Bounds:
    """Of one class in one node."""
    own = measures.bounds[N_BOUNDS * cell :]
    return 0.0 - own[0], own[1], own[2]


@inline
def _cell_of(fit: Fit, node: int, entry: int) -> int:
    if fit.rule.n_classes == 0:
        return node
    return node * fit.rule.n_classes + fit.entries.labels[fit.entries.rows[entry]]


@inline
def _restore_cut(fit: Fit, table: Table, visit: Visit) -> None:
    """One that marks the entries as the visited node's split does, but for those of one bin."""
    node, cut = visit.node[0], visit.cut[0]
    binning = fit.bins.binnings[node.column]
    edges, cut.column, n_listed = fit.bins.edges[binning.offset :], node.column, 0
    if node.n_levels:
        levels, usual = (
            table.levels[int64(node.threshold) :],
            LEFT if node.missing_left else RIGHT,
        )
        for code in range(binning.n_bins + 1):
            is_listed = n_listed < node.n_levels and edges[code] == levels[n_listed]
            visit.level_marks[code], n_listed = usual ^ is_listed, n_listed + is_listed
        return
    code, span = 0, binning.n_bins - 1  # the first bin that reaches the threshold, or the last
    while span:
        half = span >> 1
        is_below = edges[code + half] < node.threshold
        code, span = code + is_below * (half + 1), span - half - 1 if is_below else half
    is_above = edges[code] > node.threshold
    cut.is_refined, cut.high_bin = is_above and is_range(fit.bins, binning, code), code
    cut.low_bin = code - (is_above and not cut.is_refined)


@kernel
def part_nodes(fit: Fit, table: Table, visit: Visit, scratch: Scratch) -> None:
    """Move each node's entries to its children, and set its `n_left`."""
    for i in range(len(table.nodes)):
        visit.node[0] = table.nodes[i]
        node, places = visit.node[0], scratch.codes
        marks = fit.entries.marks[node.start : node.start + node.n_rows]
        rows, source = rows_from(fit, node), fit.bins.columns[node.column]
        _restore_cut(fit, table, visit)
        mark_entries(fit, visit, scratch, 0, node.n_rows)
        n_listed = list_window(marks, places) if visit.cut[0].is_refined else 0
        for j in range(n_listed):
            prefetch(source.address + rows[places[j]] * source.stride)
        for j in range(n_listed):
            marks[places[j]] = (
                RIGHT if read_value(source, rows[places[j]]) > node.threshold else LEFT
            )
        place_missing(node, marks)
        partition_entries(fit.entries, node, 0, node.n_rows, 0, node.n_rows - node.n_left)
        table.nodes[i].n_left = node.n_left


@kernel
def measure_nodes(fit: Fit, measures: Measures) -> None:
    """Add what decides whether nodes are searched, and at what scales."""
    for i in range(len(measures.nodes)):
        node = measures.nodes[i]
        start = first_entry(fit.entries, node)
        last = start + node.n_rows
        while start < last:
            stop, cell = class_end(fit.entries, start, last), _cell_of(fit, i, start)
            counts, own = measures.counts[N_COUNTS * cell :], measures.bounds[N_BOUNDS * cell :]
            counts[0] += stop - start
            if fit.rule.criterion != NEWTON:
                low, high, heaviest = bounds_of(fit, start, stop)
                own[0], own[1], own[2] = max(own[0], -low), max(own[1], high), max(own[2], heaviest)
                if fit.rule.has_fractions:
                    counts[1] += sum_weight_words(node, fit.entries.weights[start:stop])
            start = stop


@kernel
def sum_moments(fit: Fit, measures: Measures, scratch: Scratch) -> None:
    """Add each node's limbs, given the bounds of all its partitions."""
    for i in range(len(measures.nodes)):
        node = measures.nodes[i]
        start = first_entry(fit.entries, node)
        last = start + node.n_rows
        while start < last:
            stop, cell = class_end(fit.entries, start, last), _cell_of(fit, i, start)
            if fit.rule.criterion == NEWTON:
                sums = slope_limbs(fit, node, scratch.tile), (0, 0), (0, 0)
            else:
                sums = moment_limbs(fit, start, stop, bounds_at(measures, cell))
            for limb in range(N_LIMBS):
                measures.counts[N_LIMBS * cell + limb] += sums[limb >> 1][limb & 1]
            start = stop


@kernel
def list_windows(fit: Fit, table: Table, listed: Listed, scratch: Scratch) -> int:
    """Fill `listed`, and return how many entries it has."""
    count, places = 0, scratch.ranks
    for w in range(len(listed.windows)):
        window, first_item = listed.windows[w], count
        node, binning = table.nodes[window.node], fit.bins.binnings[window.column]
        rows, source = rows_from(fit, node), fit.bins.columns[window.column]
        low, width = window.low, np.uint64(window.high - window.low)
        for first in range(0, node.n_rows, TILE_ENTRIES):
            codes, n_inside = scratch.codes[0 : min(TILE_ENTRIES, node.n_rows - first)], 0
            gather_codes(fit.bins, window.column, rows[first:], codes)
            for i in range(len(codes)):
                places[n_inside] = i
                n_inside += int64(np.uint64(codes[i] - low) <= width)
            for j in range(n_inside):
                prefetch(source.address + rows[first + places[j]] * source.stride)
            for j in range(n_inside):
                i = first + places[j]
                if not is_range(fit.bins, binning, codes[places[j]]):
                    continue
                listed.values[count] = read_value(source, rows[i])
                if len(listed.labels):
                    listed.labels[count] = fit.entries.labels[rows[i]]
                if len(listed.weights):
                    fill_words(fit, node, WEIGHT, i, i + 1, listed.weights[count:])
                if len(listed.amounts):
                    fill_words(fit, node, AMOUNT, i, i + 1, listed.amounts[count:])
                count += 1
        listed.counts[w] = count - first_item
    return count
