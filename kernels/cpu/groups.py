"""One column of one node as an ordered row of groups, the last of which is the missing values.

The groups are bins where a histogram is at hand. Otherwise they are the ranks of the node's
entries, and each plane's sums are made when they are wanted, unless `unusual.py` has made them.
"""

from typing import Any, NamedTuple

from gputree.kernels.cpu.binning import AHEAD, gather_codes, is_range
from gputree.kernels.cpu.columns import ordered_key, read_value
from gputree.kernels.cpu.criteria import NO_GAIN, add_plane, best_cut
from gputree.kernels.cpu.entries import fill_words, rows_from
from gputree.kernels.cpu.jit import helper, inline
from gputree.kernels.cpu.lanes import LANES, flag_bits, lane_numbers, load, spread, store
from gputree.kernels.cpu.machine import prefetch
from gputree.kernels.cpu.ranking import rank_codes, rank_keys
from gputree.kernels.cpu.workspace import Planes, Scratch, Visit
from gputree.kernels.layout import MISSING_KEY, WEIGHT, Bins, Fit
from gputree.kernels.struct import Int32s, Int64s

_FEW_PAIRS = 400  # comparing all pairs of so few entries is quicker than a bit for each code


class Groups(NamedTuple):
    """Where a column's sums are. `size` leaves out the group of missing values."""

    planes: Planes
    cells: Int64s  # from the column's first bin in the first plane
    stride: int  # between planes; 0 if the sums are yet to be made from ranks
    is_stored: bool  # planes lie at their slots rather than in their order
    size: int


@inline
def by_rank(planes: Planes, scratch: Scratch, count: int) -> Groups:
    """The groups that `scratch.ranks` gives."""
    return Groups(planes, scratch.sums, 0, False, count)


@inline
def plane_sums(groups: Groups, p: int, scratch: Scratch) -> Int64s:
    """Plane `p` by group. The next call may overwrite it."""
    plane, sums = groups.planes[p], scratch.sums
    if groups.stride:
        return groups.cells[(plane.slot if groups.is_stored else p) * groups.stride :]
    for i in range(0, groups.size + 1, LANES):
        store(sums, i, spread(0))
    if plane.below | plane.above | plane.missing:
        sums[0], sums[groups.size - 1], sums[groups.size] = (
            plane.below,
            plane.above,
            plane.missing,
        )
    words = scratch.words[plane.word * len(scratch.keys) :]
    for i in range(plane.start, plane.stop):
        sums[scratch.ranks[i]] += words[i]
    return sums


@inline
def occupied_bits(groups: Groups, visit: Visit, scratch: Scratch, first: int) -> int:
    """A bit for each of the eight bins from `first` that holds weight."""
    weight = spread(0)
    for p in range(visit.totals[0].n_weight_planes):
        weight = weight | load(plane_sums(groups, p, scratch), first)
    return flag_bits((weight > 0) & (lane_numbers() < groups.size - first))


@inline
def fill_all_words(fit: Fit, visit: Visit, scratch: Scratch) -> None:
    """Make sure that `scratch.words` holds the node's."""
    if not scratch.has_words[0]:
        scratch.has_words[0], node = 1, visit.node[0]
        for p in range(visit.totals[0].n_weight_planes - 1, visit.totals[0].n_planes):
            word = visit.planes[p].word
            fill_words(fit, node, word, 0, node.n_rows, scratch.words[word * len(scratch.keys) :])


@inline
def _rank_values(
    bins: Bins, scratch: Scratch, column: int, rows: Int32s, n: int
) -> tuple[int, int]:
    """Given the entries' codes. One that repeats the last value seen in its bin is not ranked.

    Returns how many values are distinct, and how many entries were ranked.
    """
    binning, source, keys = bins.binnings[column], bins.columns[column], scratch.keys
    items, last_items, count = scratch.level_order, scratch.left_count, 0  # free between scans
    edges, missing_code = bins.edges[binning.offset :], binning.n_bins
    pure_code = pure_item = -1  # of the last bin that holds one value, which is often the usual one
    for i in range(n):
        code, items[i] = scratch.codes[i], pure_item
        if code == pure_code:
            continue
        if is_range(bins, binning, code):
            prefetch(source.address + rows[i + AHEAD] * source.stride)
            key = ordered_key(read_value(source, rows[i]))
        else:
            key = MISSING_KEY if code == missing_code else ordered_key(edges[code])
            pure_code = code
        item = last_items[code]  # which may be anything, until one is noted
        if not (0 <= item < count and keys[item] == key):
            item = last_items[code] = count
            keys[count], count = key, count + 1
        items[i], pure_item = item, item if code == pure_code else pure_item
    n_distinct = rank_keys(scratch, count, scratch.level_ranks)
    for i in range(n):
        scratch.ranks[i] = scratch.level_ranks[items[i]]
    return n_distinct, count


@helper
def rank_entries(
    fit: Fit, visit: Visit, scratch: Scratch, column: int, is_raw: bool
) -> tuple[int, bool]:
    """Rank the entries by bin, or by value if the node occupies few bins or `is_raw` says so.

    Returns the number of groups, or 0 if the entries are all alike; and whether by value.
    """
    node, bins, codes, keys = visit.node[0], fit.bins, scratch.codes, scratch.keys
    n, binning = node.n_rows, bins.binnings[column]
    rows = rows_from(fit, node)
    fill_all_words(fit, visit, scratch)
    gather_codes(bins, column, rows, codes[0:n])
    n_missing, missing_code = 0, binning.n_bins
    for i in range(n):
        keys[i] = codes[i]
        n_missing += codes[i] == missing_code
    is_dense = not is_raw and n * n > _FEW_PAIRS + missing_code // 8 and 256 * n > missing_code
    if is_dense:
        n_distinct = rank_codes(scratch, n, missing_code + 1)
    else:
        n_distinct = 0 if is_raw else rank_keys(scratch, n, scratch.ranks)
    n_occupied = n_distinct - (n_missing > 0)
    count = n_occupied if is_dense else n - n_missing
    is_raw = not binning.is_discrete and n_occupied <= fit.rule.raw_bins
    if is_raw and n_occupied < n - n_missing:
        n_distinct, count = _rank_values(bins, scratch, column, rows, n)
        count -= n_missing > 0
    return count if n_distinct > 1 else 0, is_raw


@inline
def codes_around(scratch: Scratch, keys: Any, last_left: int, missing_code: int) -> tuple[int, int]:
    """The nearest codes on each side of a cut, which sends entries left up to that key."""
    low, high = 0, missing_code
    for i in range(len(keys)):
        is_left, code = keys[i] <= last_left, scratch.codes[i]
        low, high = max(low, code if is_left else 0), min(high, missing_code if is_left else code)
    return low, high


class Found(NamedTuple):
    """A column's best cut. The last two are as in `layout.CUT`."""

    gain: float
    place: int
    missing_left: bool
    left_weight: int
    left_amount: int


@inline
def add_planes(fit: Fit, visit: Visit, scratch: Scratch, groups: Groups, is_left: int) -> int:
    """Sum each cut's left side, with the missing values or without. Returns their weight."""
    missing_weight = 0
    for p in range(visit.totals[0].n_planes):
        plane: Any = groups.planes[p]
        sums = plane_sums(groups, p, scratch)
        missing = sums[groups.size]
        missing_weight += missing if plane.word == WEIGHT else 0
        add_plane(fit, scratch, plane, sums, groups.size, is_left * missing, p)
    return missing_weight


@helper
def scan_in_order(fit: Fit, visit: Visit, scratch: Scratch, groups: Groups, column: int) -> Found:
    """The best cut between groups, with the missing values on either side."""
    totals, best = visit.totals[0], Found(NO_GAIN, 0, False, 0, 0)
    sign = fit.signs[column] if len(fit.signs) else 0
    for side in range(2):
        missing_weight = add_planes(fit, visit, scratch, groups, side)
        gain, place = best_cut(fit, visit, scratch, groups.size, side * missing_weight, sign)
        left, amount = scratch.left_weight[place], scratch.left_amount[place]
        if missing_weight == 0 or fit.rule.skips_missing:
            return Found(gain, place, left > totals.weight - left, left, amount)
        if gain > best.gain or (gain == best.gain and place < best.place):
            best = Found(gain, place, side == 1, left, amount)
    return best


@inline
def take_found(found: Found, cut: Any) -> None:
    """Copy what was found into a cut."""
    cut.gain, cut.missing_left = found.gain, found.missing_left
    cut.left_weight, cut.left_amount = found.left_weight, found.left_amount
