"""Find a node's best cut among its columns."""

import math
from typing import Any

from numba import int64

from gputree.kernels.cpu.binning import is_range, zero_code
from gputree.kernels.cpu.categories import is_better, search_categories
from gputree.kernels.cpu.ceiling import TINY_ROWS, unbeatable_merit
from gputree.kernels.cpu.criteria import NO_GAIN
from gputree.kernels.cpu.draws import draw_column
from gputree.kernels.cpu.entries import rows_of
from gputree.kernels.cpu.groups import (
    Found,
    Groups,
    by_rank,
    codes_around,
    fill_all_words,
    occupied_bits,
    plane_sums,
    rank_entries,
    scan_in_order,
    take_found,
)
from gputree.kernels.cpu.histogram import NOT_LISTED, add_entries, clear
from gputree.kernels.cpu.jit import helper, inline
from gputree.kernels.cpu.lanes import LANES
from gputree.kernels.cpu.machine import count_ones, trailing_zeros
from gputree.kernels.cpu.sieve import (
    Sifting,
    begin_sifting,
    end_sifting,
    find_likeliest,
    limit_for,
    reaching_codes,
)
from gputree.kernels.cpu.sparse import is_looked_up, look_up, make_up_total, note_entries
from gputree.kernels.cpu.store import Stored
from gputree.kernels.cpu.unusual import LEAST_ROWS, bin_weight, rank_unusual
from gputree.kernels.cpu.window import bins_beside, is_narrow, scan_window
from gputree.kernels.cpu.workspace import BLOCK_COLUMNS, Scratch, Visit
from gputree.kernels.layout import Fit, column_cells
from gputree.kernels.struct import Int64s

_BINS_PER_ROW = 3  # with more bins than this for each row, ranking the rows is quicker
_CACHED_BINS = 2048  # and so it is with more than this, unless rows are several to a bin
_TINY_DRAW = 3  # columns at a time, in a node whose search may well end with the first

Span = tuple[int, int]  # a start and a stop

_column_cells = inline(column_cells)


@inline
def survey_bins(
    fit: Fit, visit: Visit, scratch: Scratch, groups: Groups, binning: Any
) -> tuple[bool, bool]:
    """Whether any bin is occupied, and whether so few are that raw values must be searched."""
    n_occupied = ranges = 0
    for first in range(0, groups.size, LANES):
        bits = occupied_bits(groups, visit, scratch, first)
        n_occupied += count_ones(bits)
        if n_occupied > fit.rule.raw_bins:
            return True, False
        ranges |= bits & fit.bins.is_range[(binning.offset + first) >> 3]
    return n_occupied > 0, ranges != 0


@inline
def count_ranked(visit: Visit, groups: Groups, is_raw: bool) -> int:
    """How many items have a rank and a code in the scratch: none, if the groups are bins."""
    return groups.size * is_raw if groups.stride else int64(visit.node[0].n_rows)


@inline
def _bins_around(
    visit: Visit, scratch: Scratch, groups: Groups, place: int, missing_code: int, is_raw: bool
) -> tuple[int, int]:
    """The occupied bins on each side of a cut."""
    n_ranked = count_ranked(visit, groups, is_raw)
    if n_ranked == 0:
        for first in range((place + 1) & -LANES, groups.size, LANES):
            later = occupied_bits(groups, visit, scratch, first) & (-1 << max(place + 1 - first, 0))
            if later:
                return place, first + trailing_zeros(later)
        return place, missing_code
    return codes_around(scratch, scratch.ranks[0:n_ranked], place, missing_code)


@inline
def arrange_groups(
    fit: Fit, visit: Visit, scratch: Scratch, groups: Groups, column: int
) -> tuple[Groups, bool]:
    """The groups to scan, which are none if no cut can part them, and whether they are raw."""
    binning, is_raw = fit.bins.binnings[column], False
    if groups.stride and not binning.is_categorical:
        is_occupied, is_raw = survey_bins(fit, visit, scratch, groups, binning)
        if not is_occupied:
            return by_rank(visit.planes, scratch, 0), False
    if is_raw and visit.node[0].n_rows >= LEAST_ROWS:
        stride, count = rank_unusual(fit, visit, scratch, groups, column)
        if stride:
            return Groups(visit.planes, scratch.paired, stride, False, count), True
    if is_raw or not groups.stride:
        count, is_raw = rank_entries(fit, visit, scratch, column, is_raw)
        groups = by_rank(visit.planes, scratch, count)
    return groups, is_raw


@inline
def _take_cut(cut: Any, found: Found, column: int, precedence: int, bins: tuple[int, int]) -> None:
    take_found(found, cut)
    cut.merit, cut.column, cut.precedence, cut.n_levels = found.gain, column, precedence, 0
    (cut.low_bin, cut.high_bin), cut.is_refined = bins, False


@inline
def search_groups(
    fit: Fit,
    visit: Visit,
    scratch: Scratch,
    groups: Groups,
    column: int,
    precedence: int,
    is_raw: bool,
) -> None:
    """Offer the node the column's best cut."""
    binning = fit.bins.binnings[column]
    if binning.is_categorical:
        search_categories(fit, visit, scratch, groups, column, precedence)
        return
    found = scan_in_order(fit, visit, scratch, groups, column)
    if is_better(found.gain, precedence, visit):
        around = _bins_around(visit, scratch, groups, found.place, binning.n_bins, is_raw)
        _take_cut(visit.cut[0], found, column, precedence, around)
        visit.cut[0].is_refined = is_raw or fit.rule.refines


@helper
def _add_stored(
    fit: Fit, visit: Visit, scratch: Scratch, column: int, cells: Int64s, stride: int
) -> None:
    """Sum every plane of one sparse column."""
    node = visit.node[0]
    rows = rows_of(fit, node)
    if scratch.has_words[0] < 2:
        fill_all_words(fit, visit, scratch)
        note_entries(scratch, rows)
        scratch.has_words[0] = 2
    count, binning = look_up(fit.bins, scratch, column, rows), fit.bins.binnings[column]
    for p in range(visit.totals[0].n_planes):
        plane, own = visit.planes[p], cells[p * stride :]
        words = scratch.words[plane.word * len(scratch.keys) :]
        for i in range(count):
            place = scratch.ranks[i]
            own[scratch.codes[i]] += words[place] * ((plane.start <= place) & (place < plane.stop))
        make_up_total(binning, zero_code(fit.bins, binning), plane.total, own)


@inline
def draw_block(
    fit: Fit, visit: Visit, scratch: Scratch, first: int, last: int, is_stored: bool
) -> tuple[int, int]:
    """Draw columns from turn `first`, and build a histogram of those that gain from one.

    Returns how many were drawn, and the stride between the histogram's planes.
    """
    node, n_planes = visit.node[0], visit.totals[0].n_planes
    room = 0 if is_stored else len(scratch.block) // n_planes
    count = n_dense = stride = 0
    most = max(_CACHED_BINS, node.n_rows >> 2)
    while count < min(last - first, BLOCK_COLUMNS):
        column = draw_column(fit, node, first + count)
        n_bins = fit.bins.binnings[column].n_bins
        width = _column_cells(n_bins)
        scratch.drawn[count], scratch.places[count] = column, -1
        if n_bins <= min(_BINS_PER_ROW * node.n_rows, most) and width <= room:
            if stride + width > room:
                break
            scratch.block_columns[n_dense], scratch.block_offsets[n_dense] = column, stride
            scratch.places[count], stride = stride, stride + width
            n_dense += not is_looked_up(fit.bins, scratch, column, node.n_rows)
        count += 1
    clear(scratch.block[0 : n_planes * stride])
    for p in range(n_planes if n_dense else 0):
        cells = scratch.block[p * stride :]
        plane = visit.planes[p]
        add_entries(fit, fit.bins, node, plane, 1, scratch, n_dense, cells, stride, NOT_LISTED)
    for turn in range(count if len(scratch.entry_by_row) else 0):
        column, place = scratch.drawn[turn], scratch.places[turn]
        if place >= 0 and is_looked_up(fit.bins, scratch, column, node.n_rows):
            _add_stored(fit, visit, scratch, column, scratch.block[place:], stride)
    return count, stride


@inline
def bin_groups(
    fit: Fit, visit: Visit, scratch: Scratch, histogram: Int64s, column: int, place: int, step: int
) -> Groups:
    """A column's bins: in the histogram, unless it is empty, or at a place in the block, or -1."""
    binning = fit.bins.binnings[column]
    if len(histogram):
        cells, stride = histogram[binning.offset :], len(fit.bins.edges)
    else:
        cells, stride = scratch.block[max(place, 0) :], step * (place >= 0)
    return Groups(visit.planes, cells, stride, len(histogram) > 0, int64(binning.n_bins))


@inline
def _is_nearly_constant(
    fit: Fit, visit: Visit, scratch: Scratch, groups: Groups, column: int
) -> bool:
    """Whether so much of the node has the column's usual value that the rest is no leaf's worth."""
    if len(scratch.lists.usual_codes) == 0 or groups.stride == 0:
        return False
    code, binning = scratch.lists.usual_codes[column], fit.bins.binnings[column]
    totals = visit.totals[0]
    if is_range(fit.bins, binning, code):
        return False
    if fit.rule.counts_rows:
        n_usual = plane_sums(groups, totals.n_planes - 1, scratch)[code]
        return totals.n_rows - n_usual < fit.rule.min_samples_leaf
    return totals.weight - bin_weight(visit, scratch, groups, code) < totals.min_weight


@helper
def _search_block(
    fit: Fit,
    visit: Visit,
    scratch: Scratch,
    histogram: Int64s,
    turns: Span,
    columns: Span,
    enough: float,
) -> int:
    """Offer the node the first of some turns, and return how many."""
    first = turns[0]
    count, stride = draw_block(fit, visit, scratch, first, turns[1], len(histogram) > 0)
    for turn in range(count):
        column, place = scratch.drawn[turn], scratch.places[turn]
        if not columns[0] <= column < columns[1]:
            continue
        groups = bin_groups(fit, visit, scratch, histogram, column, place, stride)
        if _is_nearly_constant(fit, visit, scratch, groups, column):
            continue
        groups, is_raw = arrange_groups(fit, visit, scratch, groups, column)
        if groups.size:
            precedence = first + turn if fit.rule.ties_by_turn else column
            search_groups(fit, visit, scratch, groups, column, precedence, is_raw)
        if visit.cut[0].merit >= enough or scratch.cancelled[0]:
            break
    return count


@inline
def _search_reaching(
    fit: Fit, visit: Visit, scratch: Scratch, sifting: Sifting, sifted: int, hope: float
) -> bool:
    """Offer the node a column's best cut, unless all of them must be searched for that.

    Cuts that fall short of `hope` are searched only if no other is found to reach it.
    """
    column, known = scratch.sifted[sifted], limit_for(sifting, visit.cut[0].merit)
    precedence = scratch.sifted_turns[sifted] if fit.rule.ties_by_turn else column
    binning, limit = fit.bins.binnings[column], max(known, hope)
    while limit and not binning.is_categorical:
        low, high = reaching_codes(fit, scratch, sifting, sifted, limit)
        found = Found(NO_GAIN, 0, False, 0, 0)
        if not is_narrow(visit, scratch, low, high):
            return False
        if low <= high:
            found = scan_window(fit, visit, scratch, column, low, high)
        known = max(known, limit_for(sifting, found.gain))
        if known >= limit:
            if is_better(found.gain, precedence, visit):
                around = bins_beside(visit, scratch, (low, high), found.place, binning.n_bins)
                _take_cut(visit.cut[0], found, column, precedence, around)
            return True
        limit = known
    return False


@inline
def _search_sifted(
    fit: Fit, visit: Visit, scratch: Scratch, sifting: Sifting, turns: Span, columns: Span
) -> int:
    """As `_search_block`, but for the cuts that cannot win."""
    turn, count = turns[0], 0
    while turn < turns[1] and count < BLOCK_COLUMNS:
        column = draw_column(fit, visit.node[0], turn)
        scratch.sifted[count], scratch.sifted_turns[count] = column, turn
        turn, count = turn + 1, count + (columns[0] <= column < columns[1])
    likeliest, hope = find_likeliest(fit, visit, scratch, sifting, count)
    for i in range(count):
        sifted = likeliest if i == 0 else i - (i <= likeliest)
        if not _search_reaching(fit, visit, scratch, sifting, sifted, 0.0 if i else hope):
            own = int64(scratch.sifted_turns[sifted])
            _search_block(
                fit, visit, scratch, scratch.block[0:0], (own, own + 1), columns, math.inf
            )
    return turn - turns[0]


@helper
def search_turns(
    fit: Fit, visit: Visit, scratch: Scratch, stored: Stored, turns: Span, columns: Span
) -> None:
    """Offer the node those of `columns` that it draws at `turns`.

    Past `max_features`, it draws only while it has no cut.
    """
    scratch.has_words[0], (first, last) = 0, turns
    enough = unbeatable_merit(fit, visit, scratch)
    most = _TINY_DRAW if visit.node[0].n_rows <= TINY_ROWS and enough < math.inf else last
    n_drawn, (histogram, meshes) = min(last, fit.rule.max_features), stored
    sifting = begin_sifting(fit, visit, scratch, meshes, 0 if len(histogram) else n_drawn - first)
    while first < last and visit.cut[0].merit < enough and not scratch.cancelled[0]:
        if first >= n_drawn and visit.cut[0].merit >= 0:
            break
        if first < n_drawn and sifting.per_gain:
            first += _search_sifted(fit, visit, scratch, sifting, (first, n_drawn), columns)
        else:
            block = first, min(max(first + 1, n_drawn), first + most)
            first += _search_block(fit, visit, scratch, histogram, block, columns, enough)
    end_sifting(scratch, sifting)
