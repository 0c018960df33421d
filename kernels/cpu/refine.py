"""Turn a node's best cut into an exact threshold, and mark where each entry goes."""

import math
from typing import Any

import numpy as np
from numba import int32, int64

from gputree.kernels.cpu.binning import gather_codes, is_range, zero_code
from gputree.kernels.cpu.columns import key_value, ordered_key, power_of_two, read_value
from gputree.kernels.cpu.entries import fill_words, rows_from
from gputree.kernels.cpu.groups import by_rank, scan_in_order, take_found
from gputree.kernels.cpu.jit import helper, inline
from gputree.kernels.cpu.machine import address, count_ones, peek, prefetch, trailing_zeros
from gputree.kernels.cpu.ranking import rank_keys
from gputree.kernels.cpu.sparse import is_looked_up, look_up, note_entries
from gputree.kernels.cpu.workspace import TILE_ENTRIES, Scratch, Visit
from gputree.kernels.layout import (
    GAIN_SLACK,
    LEAST_MARGIN,
    LEFT,
    MISSING,
    MOST_MARGIN,
    RIGHT,
    WINDOW,
    Fit,
)
from gputree.kernels.struct import Bytes

_LOW_BITS = 0x0101010101010101


@inline
def midpoint(low: float, high: float) -> float:
    """A threshold midway between two values, or the lower one where no other would part them."""
    middle = (low + high) / 2 if abs(low + high) < math.inf else low / 2 + high / 2
    return middle if low <= middle < high else low


@inline
def _window(fit: Fit, cut: Any) -> tuple[int, int]:
    """The first and last bin to refine: those beside the cut that may hold several values."""
    binning = fit.bins.binnings[cut.column]
    if cut.high_bin == binning.n_bins or not cut.is_refined:
        return cut.low_bin + 1, int64(cut.low_bin)
    low = cut.low_bin + (not is_range(fit.bins, binning, cut.low_bin))
    return low, cut.high_bin - (not is_range(fit.bins, binning, cut.high_bin))


@inline
def _mark_of(
    visit: Visit, code: int, by_level: bool, low: int, high: int, missing_code: int
) -> int:
    if by_level:
        return visit.level_marks[code]
    own = int32(code)  # compared in 32 bits, twice as many fit in a vector
    mark = WINDOW * (own >= int32(low)) - (WINDOW - RIGHT) * (own > int32(high))
    return mark + (MISSING - RIGHT) * (own == int32(missing_code))


@helper
def mark_entries(fit: Fit, visit: Visit, scratch: Scratch, start: int, stop: int) -> None:
    """Mark the node's entries `start` to `stop` by their bin in the cut's column."""
    node, cut, bins = visit.node[0], visit.cut[0], fit.bins
    binning, node_marks = bins.binnings[cut.column], fit.entries.marks[node.start :]
    rows = rows_from(fit, node)
    by_level, missing_code = binning.is_categorical != 0, binning.n_bins
    low, high = (0, 0) if by_level else _window(fit, cut)
    if is_looked_up(bins, scratch, cut.column, stop - start):
        own, marks = rows[start:stop], node_marks[start:stop]
        usual = _mark_of(visit, zero_code(bins, binning), by_level, low, high, missing_code)
        for i in range(len(marks)):
            marks[i] = usual
        note_entries(scratch, own)
        for i in range(look_up(bins, scratch, cut.column, own)):
            code = scratch.codes[i]
            marks[scratch.ranks[i]] = _mark_of(visit, code, by_level, low, high, missing_code)
        return
    for first in range(start, stop, TILE_ENTRIES):
        codes, marks = scratch.codes[0 : min(TILE_ENTRIES, stop - first)], node_marks[first:]
        gather_codes(bins, cut.column, rows[first:], codes)
        for i in range(len(codes) if by_level else 0):
            marks[i] = _mark_of(visit, codes[i], True, low, high, missing_code)
        for i in range(0 if by_level else len(codes)):
            marks[i] = _mark_of(visit, codes[i], False, low, high, missing_code)


@inline
def list_window(marks: Bytes, places: Any) -> int:
    count, n_whole = 0, len(marks) & -8
    for first in range(0, n_whole, 8):
        word = peek(address(marks, first), np.int64)
        found = word & (word >> 1) & _LOW_BITS  # only WINDOW has both bits
        while found:
            places[count] = first + (trailing_zeros(found) >> 3)
            count, found = count + 1, found & (found - 1)
    for i in range(n_whole, len(marks)):
        places[count] = i
        count += marks[i] == WINDOW
    return count


@inline
def _narrow_planes(fit: Fit, visit: Visit, scratch: Scratch, marks: Bytes, n_listed: int) -> None:
    """Make planes of the window's entries, with the others summed on each side."""
    places, tile, item = scratch.codes, scratch.tile, 0
    for p in range(visit.totals[0].n_planes):
        scratch.window_planes[p] = visit.planes[p]
        plane = scratch.window_planes[p]
        words = scratch.words[plane.word * len(scratch.keys) :]
        item = item if plane.start else 0
        first_item, below, missing, inside = item, 0, 0, 0
        for start in range(plane.start, plane.stop, TILE_ENTRIES):
            stop = min(start + TILE_ENTRIES, plane.stop)
            fill_words(fit, visit.node[0], plane.word, start, stop, tile)
            for i in range(stop - start):
                below += tile[i] * (marks[start + i] == LEFT)
                missing += tile[i] * (marks[start + i] == MISSING)
            while item < n_listed and places[item] < stop:
                words[item] = tile[places[item] - start]
                inside, item = inside + words[item], item + 1
        missing *= not fit.rule.skips_missing  # or else the total is without them already
        plane.start, plane.stop, plane.below, plane.missing = first_item, item, below, missing
        plane.above = plane.total - below - missing - inside


@inline
def _refine(fit: Fit, visit: Visit, scratch: Scratch, marks: Bytes) -> tuple[float, float]:
    """Search the window's raw values and mark them. Returns the values beside the best cut."""
    cut, edges = visit.cut[0], fit.bins.edges[fit.bins.binnings[visit.cut[0].column].offset :]
    source, places, keys = fit.bins.columns[cut.column], scratch.codes, scratch.keys
    rows = rows_from(fit, visit.node[0])
    n_listed = list_window(marks, places)
    for i in range(n_listed):  # a loop this tight keeps many cache misses in flight
        prefetch(source.address + rows[places[i]] * source.stride)
    for i in range(n_listed):
        keys[i] = ordered_key(read_value(source, rows[places[i]]))
    rank_keys(scratch, n_listed, scratch.ranks)
    for i in range(n_listed):
        scratch.ranks[i] += 1  # group 0 is all that lies below the window
    binning = fit.bins.binnings[cut.column]
    place = int64(is_range(fit.bins, binning, cut.low_bin))
    # With one entry in each of its bins, the window holds no other cut.
    if n_listed > place + is_range(fit.bins, binning, cut.high_bin) or cut.low_bin == cut.high_bin:
        _narrow_planes(fit, visit, scratch, marks, n_listed)
        groups = by_rank(scratch.window_planes, scratch, n_listed + 2)
        found = scan_in_order(fit, visit, scratch, groups, cut.column)
        take_found(found, cut)
        place = found.place

    # A side with no entry in the window is a bin of one value, which is its edge.
    low = ordered_key(edges[cut.low_bin] if place == 0 else -math.inf)
    high = ordered_key(edges[cut.high_bin])
    for i in range(n_listed):
        is_left = scratch.ranks[i] <= place
        marks[places[i]] = LEFT if is_left else RIGHT
        low, high = max(low, keys[i] if is_left else low), min(high, high if is_left else keys[i])
    return key_value(low), key_value(high)


@helper
def count_marks(marks: Bytes) -> tuple[int, int]:
    """How many are `RIGHT` and how many `MISSING`, where none is `WINDOW`."""
    n_right = n_missing = 0
    for i in range(len(marks) >> 3):
        word = peek(address(marks, 8 * i), np.int64)
        n_right += count_ones(word & _LOW_BITS)
        n_missing += count_ones(word & (_LOW_BITS << 1))
    for i in range(len(marks) & -8, len(marks)):
        n_right, n_missing = n_right + (marks[i] == RIGHT), n_missing + (marks[i] == MISSING)
    return n_right, n_missing


@inline
def needs_marks(fit: Fit, cut: Any) -> bool:
    """Whether the threshold is to be found among raw values."""
    low, high = _window(fit, cut)
    return low <= high


@inline
def threshold_between(low: float, high: float) -> tuple[float, float]:
    """The threshold between two values, and its margin."""
    threshold = midpoint(low, high)
    margin = min(threshold - low, high - threshold, MOST_MARGIN) if threshold > low else 0.0
    return threshold, margin * (margin > LEAST_MARGIN)


@inline
def find_threshold(fit: Fit, visit: Visit, scratch: Scratch, marks: Bytes) -> tuple[float, float]:
    """The cut's threshold and margin."""
    cut, binning = visit.cut[0], fit.bins.binnings[visit.cut[0].column]
    if binning.is_categorical or cut.high_bin == binning.n_bins:
        return math.inf, 0.0
    edges = fit.bins.edges[binning.offset :]
    low, high = edges[cut.low_bin], edges[cut.high_bin]
    if is_range(fit.bins, binning, cut.low_bin) or is_range(fit.bins, binning, cut.high_bin):
        if cut.is_refined:
            low, high = _refine(fit, visit, scratch, marks)
        else:
            low = high = edges[(cut.low_bin + cut.high_bin - 1) >> 1]
    return threshold_between(low, high)


@inline
def rescaled_gain(fit: Fit, node: Any, gain: float, target_exponent: int) -> float:
    """A gain per unit of the root's weight, in squares of 2**target_exponent."""
    gain = gain * power_of_two(node.weight_exponent) / fit.roots[node.tree].weight
    unit = power_of_two(node.target_exponent - fit.rule.target_bits - target_exponent)
    return gain * unit * unit


@inline
def write_split(fit: Fit, visit: Visit, threshold: float, margin: float) -> bool:
    """Write the cut into the node, unless it gains too little."""
    node, cut = visit.node[0], visit.cut[0]
    if rescaled_gain(fit, node, cut.gain, 0) * GAIN_SLACK < fit.rule.min_gain:
        return False
    node.column, node.threshold, node.margin = cut.column, threshold, margin
    node.gain = rescaled_gain(fit, node, cut.gain, fit.rule.target_exponent)
    node.missing_left, node.n_levels = cut.missing_left, cut.n_levels
    return True


@inline
def place_missing(node: Any, marks: Bytes) -> None:
    """Send a split node's missing values their way, and count its left side."""
    n_right, n_missing = count_marks(marks)
    missing_mark = LEFT if node.missing_left else RIGHT
    for i in range(len(marks) if n_missing else 0):
        marks[i] = missing_mark if marks[i] == MISSING else marks[i]
    node.saw_missing, node.n_left = n_missing > 0, len(marks) - n_right - n_missing * missing_mark


@helper
def settle_split(fit: Fit, visit: Visit, scratch: Scratch) -> None:
    """Finish the marks and write the split into the node, unless it gains too little."""
    node = visit.node[0]
    marks = fit.entries.marks[node.start : node.start + node.n_rows]
    threshold, margin = find_threshold(fit, visit, scratch, marks)
    if write_split(fit, visit, threshold, margin):
        place_missing(node, marks)
