"""Rule columns out of an exhaustive search, by a bound on what they could gain.

With two classes or a number as the target, a cut gains D² (1/L + 1/R) in some unit. L and R weigh
its sides, and D sums the left side's deviations from the node's mean. Summed in coarse *meshes* of
a column's values, those bound every cut inside each mesh. The few meshes whose bound reaches the
best gain so far are walked in order, and only a column that then still might win is searched.
Every rounding errs towards searching, so the result is that of searching them all.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import int64

from gputree.kernels.cpu.binning import gather_codes
from gputree.kernels.cpu.columns import power_of_two
from gputree.kernels.cpu.draws import draw_column
from gputree.kernels.cpu.entries import first_entry
from gputree.kernels.cpu.groups import fill_all_words
from gputree.kernels.cpu.histogram import clear
from gputree.kernels.cpu.jit import helper, inline, kernel
from gputree.kernels.cpu.lanes import (
    LANES,
    flag_bits,
    lane_sum,
    largest,
    load,
    load_pairs,
    running_sum,
    short_to_floats,
    spread,
    spread_last,
    store,
    to_floats,
    where,
)
from gputree.kernels.cpu.machine import add_pair, bit_length, trailing_zeros
from gputree.kernels.cpu.workspace import Scratch, Sieve, Visit
from gputree.kernels.layout import AMOUNT, GINI, NEWTON, Bins, Fit
from gputree.kernels.struct import Int32s, Int64s, Struct

MOST_ROWS = _ENDS_VALUE = 1 << 15  # that bit of an item of `Sieve.order` marks a value's last row
_ABREAST = 4  # columns that are summed in one pass over the entries
_LEAST_COLUMNS = 4
_ROWS_PER_MESH = 0.3  # a smaller node is quicker to search than to sift

# An entry is two words: its deviation above that's size, and its weight above a count of 1.
_SIZE_BITS, _COUNT_BITS = 32, 16
_SIZE_MASK, _COUNT_MASK = (1 << _SIZE_BITS) - 1, (1 << _COUNT_BITS) - 1
_TOTAL_SIZE, _WEIGHT_BITS = 2.0**30, 46
_ROUNDING = 2.0**-46  # more than any formula here or in `criteria` loses


class Weaving(Struct):
    """What making a sieve takes."""

    bins: Bins
    sieve: Sieve
    rows: Int32s  # all of them
    mesh_at: Int32s  # by place in a column's order


class Sifting(NamedTuple):
    """A node in the units of its entries' words."""

    weight: int  # the sum of the second words
    error: float  # the most that a sum of deviations can be out by
    per_gain: float  # 0 if the node is not sifted
    excess: float  # what a cut may gain beyond the formula


class Room(Struct):
    """A thread's own: the first by row, and the others by code."""

    codes: Int32s
    cursors: Int32s
    meshes: Int32s


@kernel
def weave(weaving: Weaving, room: Room, start: int, stop: int) -> None:
    """Fill in the sieve for columns `start` to `stop`, by a counting sort of their codes."""
    bins, sieve, cursors, n_rows = weaving.bins, weaving.sieve, room.cursors, len(weaving.mesh_at)
    for column in range(start, stop):
        n_bins, order = bins.binnings[column].n_bins, sieve.order[column * n_rows :]
        walks, meshes = sieve.walks[2 * column * sieve.size :], sieve.meshes[column * n_rows :]
        gather_codes(bins, column, weaving.rows, room.codes)
        for code in range(n_bins + 1):
            cursors[code] = 0
        for row in range(n_rows):
            cursors[room.codes[row]] += 1
        place, first, previous = 0, 0, -1
        for code in range(n_bins + 1):
            mesh = weaving.mesh_at[min(place, n_rows - 1)] if code < n_bins else sieve.size - LANES
            first, room.meshes[code], previous = first if mesh == previous else place, mesh, mesh
            walks[2 * mesh], walks[2 * mesh + 1] = first, place
            cursors[code], place = place, place + cursors[code]
        for row in range(n_rows):
            code = room.codes[row]
            order[cursors[code]], meshes[row] = row, room.meshes[code]
            cursors[code] += 1
        for code in range(n_bins):
            order[max(cursors[code] - 1, 0)] |= _ENDS_VALUE


@inline
def begin_sifting(fit: Fit, visit: Visit, scratch: Scratch, n_turns: int) -> Sifting:
    """Put the node's entries in `scratch.by_row`, if sifting so many columns could help."""
    size = scratch.sieve.size
    if size and n_turns >= _LEAST_COLUMNS and visit.node[0].n_rows >= _ROWS_PER_MESH * size:
        return _weigh_entries(fit, visit, scratch)
    return Sifting(0, 0.0, 0.0, 0.0)


@helper
def _weigh_entries(fit: Fit, visit: Visit, scratch: Scratch) -> Sifting:
    node, totals, rule = visit.node[0], visit.totals[0], fit.rule
    fill_all_words(fit, visit, scratch)
    weights, amounts = scratch.words[0 : node.n_rows], scratch.words[AMOUNT * len(scratch.keys) :]
    for i in range(len(weights) if rule.criterion == GINI else 0):
        amounts[i] = weights[i] if i >= visit.planes[1].start else 0
    amount, sizes = float(visit.planes[1].total), spread(0.0)
    mean, n_whole = amount / totals.weight, len(weights) & -LANES
    for i in range(0, n_whole, LANES):
        gaps = to_floats(load(amounts, i)) - to_floats(load(weights, i)) * mean
        sizes = sizes + where(gaps < 0.0, 0.0 - gaps, gaps)
    spread_out = lane_sum(sizes)
    for i in range(n_whole, len(weights)):
        spread_out += abs(amounts[i] - mean * weights[i])
    if not spread_out > 0:
        return Sifting(0, 0.0, 0.0, 0.0)

    scale, shift = _TOTAL_SIZE / spread_out, max(bit_length(totals.weight) - _WEIGHT_BITS, 0)
    rows, total = fit.entries.rows[first_entry(fit.entries, node) :], 0
    deviations = scratch.keys  # by themselves, so that vectors can round them
    for i in range(len(weights)):
        deviation = int64(np.rint((amounts[i] - mean * weights[i]) * scale))
        deviations[i] = (deviation << _SIZE_BITS) + abs(deviation)
    for i in range(len(weights)):
        weight = (weights[i] >> shift << _COUNT_BITS) + 1
        add_pair(scratch.by_row, 2 * rows[i], deviations[i], weight)
        total += weight
    score = totals.weight if rule.criterion == GINI else amount * mean
    excess = _ROUNDING * score + (score - totals.base if rule.criterion == NEWTON else 0.0)
    per_gain = scale * scale * power_of_two(shift - (rule.criterion == GINI))
    return Sifting(total, node.n_rows + _ROUNDING * abs(amount) * scale, per_gain, excess)


@inline
def end_sifting(fit: Fit, visit: Visit, scratch: Scratch) -> None:
    """Leave `scratch.by_row` all zeros again."""
    rows = fit.entries.rows[first_entry(fit.entries, visit.node[0]) :]
    for i in range(visit.node[0].n_rows):
        scratch.by_row[2 * rows[i]] = scratch.by_row[2 * rows[i] + 1] = 0


@inline
def _likely_gain(cells: Int64s, n_meshes: int, sifting: Sifting, least_rows: int) -> float:
    """Of the best cut between meshes. It only decides which column is searched first."""
    deviations, weights, best = spread(0), spread(0), spread(0.0)
    for mesh in range(0, n_meshes, LANES):
        own_deviations, own_weights = load_pairs(cells, 2 * mesh)
        deviations = spread_last(deviations) + running_sum(own_deviations)
        weights = spread_last(weights) + running_sum(own_weights)
        rest, deviation = sifting.weight - weights, to_floats(deviations)
        gain = deviation * deviation / (to_floats(weights) * to_floats(rest))
        is_allowed = ((weights & _COUNT_MASK) >= least_rows) & ((rest & _COUNT_MASK) >= least_rows)
        best = where(is_allowed & (gain > best), gain, best)
    return largest(best)


@helper
def sum_meshes(
    fit: Fit, visit: Visit, scratch: Scratch, sifting: Sifting, first: int, count: int
) -> int:
    """For the columns of `count` turns from the first. Returns which is likeliest to win."""
    node, size, columns = visit.node[0], scratch.sieve.size, scratch.sifted
    rows, n_rows = fit.entries.rows[first_entry(fit.entries, node) :], len(scratch.by_row) >> 1
    likeliest, best, meshes = 0, 0.0, scratch.sieve.meshes
    for start in range(0, count, _ABREAST):
        for turn in range(start, start + _ABREAST):
            columns[turn] = draw_column(fit, node, first + min(turn, count - 1))
        cells = scratch.mesh_cells[2 * size * start : 2 * size * (start + _ABREAST)]
        clear(cells)
        a, b = meshes[columns[start] * n_rows :], meshes[columns[start + 1] * n_rows :]
        c, d = meshes[columns[start + 2] * n_rows :], meshes[columns[start + 3] * n_rows :]
        for i in range(node.n_rows):
            row = rows[i]
            deviation, weight = scratch.by_row[2 * row], scratch.by_row[2 * row + 1]
            add_pair(cells, 2 * a[row], deviation, weight)
            add_pair(cells[2 * size :], 2 * b[row], deviation, weight)
            add_pair(cells[4 * size :], 2 * c[row], deviation, weight)
            add_pair(cells[6 * size :], 2 * d[row], deviation, weight)
        for turn in range(start, min(start + _ABREAST, count)):
            own = scratch.mesh_cells[2 * size * turn :]
            gain = _likely_gain(own, size - LANES, sifting, fit.rule.min_samples_leaf)
            likeliest, best = turn if gain > best else likeliest, max(gain, best)
    return likeliest


@inline
def _reaches(sifting: Sifting, limit: float, least_rows: int, deviation: int, weight: int) -> bool:
    """Whether the cut with these sums on its left may be allowed, and gain so much."""
    rest, size = sifting.weight - weight, abs(deviation >> _SIZE_BITS) + sifting.error
    is_allowed = (weight & _COUNT_MASK >= least_rows) & (rest & _COUNT_MASK >= least_rows)
    return is_allowed & (size * size >= limit * (weight >> _COUNT_BITS) * (rest >> _COUNT_BITS))


@inline
def _spread_of(sifting: Sifting, weights: Any) -> Any:
    rest = sifting.weight - weights
    return short_to_floats(weights >> _COUNT_BITS) * short_to_floats(rest >> _COUNT_BITS)


@inline
def _any_cut_reaches(
    fit: Fit, scratch: Scratch, sifting: Sifting, turn: int, limit: float, left: tuple[int, int]
) -> bool:
    """`left` has the sums that lie on the left of every cut."""
    sieve, column, least_rows = scratch.sieve, scratch.sifted[turn], fit.rule.min_samples_leaf
    cells, walks = (
        scratch.mesh_cells[2 * sieve.size * turn :],
        sieve.walks[2 * column * sieve.size :],
    )
    order, ahead = sieve.order[column * (len(scratch.by_row) >> 1) :], scratch.mesh_sums
    deviations, weights = spread(left[0]), spread(left[1])
    for first in range(0, sieve.size - LANES, LANES):
        own_deviations, own_weights = load_pairs(cells, 2 * first)
        deviations = spread_last(deviations) + running_sum(own_deviations)
        weights = spread_last(weights) + running_sum(own_weights)
        deviations_before, weights_before = deviations - own_deviations, weights - own_weights
        # No sum inside a mesh strays from the mean of its ends by more than half of its sizes.
        ends = (deviations >> _SIZE_BITS) + (deviations_before >> _SIZE_BITS)
        size = short_to_floats(where(ends < 0, 0 - ends, ends) + (own_deviations & _SIZE_MASK))
        size = size * 0.5 + sifting.error
        before, after = _spread_of(sifting, weights_before), _spread_of(sifting, weights)
        may_reach = size * size >= where(before < after, before, after) * limit
        has_room = ((sifting.weight - weights_before) & _COUNT_MASK) >= least_rows
        has_room = has_room & ((weights & _COUNT_MASK) >= least_rows) & (own_weights > 0)
        bits = flag_bits(may_reach & has_room)
        if bits:
            store(ahead, 0, deviations_before)
            store(ahead, LANES, weights_before)
        while bits:
            lane, bits = trailing_zeros(bits), bits & (bits - 1)
            mesh, deviation, weight = 2 * (first + lane), ahead[lane], ahead[LANES + lane]
            sums = deviation + cells[mesh], weight + cells[mesh + 1]
            is_reached = _reaches(sifting, limit, least_rows, *sums)
            for place in range(walks[mesh], walks[mesh + 1]):
                own = scratch.by_row[2 * (order[place] & (_ENDS_VALUE - 1)) :]
                deviation, weight = deviation + own[0], weight + own[1]
                is_cut = order[place] >= _ENDS_VALUE
                is_reached |= is_cut & _reaches(sifting, limit, least_rows, deviation, weight)
            if is_reached:
                return True
    return False


@helper
def may_win(fit: Fit, visit: Visit, scratch: Scratch, sifting: Sifting, turn: int) -> bool:
    """Whether one of the columns of `sum_meshes` might equal the node's best cut so far."""
    gain = visit.cut[0].merit * (1 - _ROUNDING) - sifting.excess
    limit = gain * sifting.per_gain / (sifting.weight >> _COUNT_BITS)
    if fit.bins.binnings[scratch.sifted[turn]].is_categorical or visit.cut[0].merit < 0:
        return True
    if not 0 < limit < math.inf:
        return True
    missing = scratch.mesh_cells[2 * (scratch.sieve.size * (turn + 1) - LANES) :]
    for side in range(1 + (missing[1] > 0)):
        left = side * missing[0], side * missing[1]
        if _any_cut_reaches(fit, scratch, sifting, turn, limit, left):
            return True
    return False
