"""Rule cuts out of an exhaustive search, by a bound on what they could gain.

With two classes or a number as the target, a cut gains D² (1/L + 1/R) in some unit. L and R weigh
its sides, and D sums the left side's deviations from the node's mean. Summed in coarse meshes of a
column's values, those bound every cut inside each mesh. The few meshes whose bound reaches the best
gain so far are walked in order, and only the cuts that then still might win are searched.
Every rounding errs towards searching, so the result is that of searching them all.
"""

import math
from typing import Any, NamedTuple

from numba import int64

from gputree.kernels.cpu.binning import code_address, read_code
from gputree.kernels.cpu.columns import power_of_two
from gputree.kernels.cpu.jit import helper, inline
from gputree.kernels.cpu.lanes import (
    LANES,
    flag_bits,
    largest,
    load_pairs,
    running_sum,
    short_to_floats,
    spread,
    spread_last,
    store,
    to_floats,
    where,
)
from gputree.kernels.cpu.machine import seldom, trailing_zeros
from gputree.kernels.cpu.meshes import (
    ABREAST,
    COUNT_BITS,
    COUNT_MASK,
    MOST_ROWS,
    SIZE_BITS,
    SIZE_MASK,
    Frame,
    choose_frame,
    column_meshes,
    fill_pairs,
    frame_of,
    rows_of,
    sum_meshes,
)
from gputree.kernels.cpu.workspace import Scratch, Visit
from gputree.kernels.layout import GINI, NEWTON, Fit
from gputree.kernels.struct import Int64s

_LEAST_COLUMNS = 4
_ROWS_PER_MESH = 0.3  # a smaller node is quicker to search than to sift
_ROUNDING = 2.0**-46  # more than any formula here or in `criteria` loses
_SHORT_OF_LIKELY = 0.995  # leaves room for the roundings in a likely gain

Span = tuple[int, int]  # a first and a last


class Sifting(NamedTuple):
    """A node in the units of its entries' words."""

    stored: Int64s  # its sums by mesh; empty if they are to be made
    tilt: float  # what their deviations have too much for each unit of weight
    weight: int  # the sum of the second words
    error: float  # the most that a sum of deviations can be out by
    per_gain: float  # 0 if the node is not sifted
    excess: float  # what a cut may gain beyond the formula


@inline
def begin_sifting(
    fit: Fit, visit: Visit, scratch: Scratch, stored: Int64s, n_turns: int
) -> Sifting:
    """Fill `scratch.pairs` and `scratch.members`, if sifting so many columns could help."""
    node, totals, rule, size = visit.node[0], visit.totals[0], fit.rule, scratch.sieve.size
    frame = Frame(0.0, 0.0, int64(0))
    if size and n_turns >= _LEAST_COLUMNS and node.n_rows >= _ROWS_PER_MESH * size:
        frame = frame_of(stored) if len(stored) else choose_frame(fit, visit, scratch)
    if frame.scale == 0:
        return Sifting(stored, 0.0, int64(0), 0.0, 0.0, 0.0)

    amount, (origin, scale, shift) = float(visit.planes[1].total), frame
    mean = amount / totals.weight
    weight, rows = fill_pairs(fit, visit, scratch, Frame(mean, scale, shift)), rows_of(fit, visit)
    for i in range(len(rows)):
        scratch.members[rows[i]] = i + 1
    tilt = (mean - origin) * scale * power_of_two(shift)
    error = (node.n_rows + 2) * (1 + 2 * abs(tilt) * (shift > 0))  # a shift drops part of a weight
    error += _ROUNDING * (abs(amount) + abs(origin) * totals.weight) * scale
    score = totals.weight if rule.criterion == GINI else amount * mean
    excess = _ROUNDING * score + (score - totals.base if rule.criterion == NEWTON else 0.0)
    per_gain = scale * scale * power_of_two(shift - (rule.criterion == GINI))
    return Sifting(stored, tilt, weight, error, per_gain, excess)


@inline
def end_sifting(scratch: Scratch, sifting: Sifting) -> None:
    """Leave `scratch.members` all zeros again."""
    members = scratch.members
    for row in range(len(members) if sifting.weight else 0):
        members[row] = 0


@inline
def limit_for(sifting: Sifting, gain: float) -> float:
    """The least D² / (L R) of a cut that gains so much, or 0 if nothing can be said."""
    least = gain * (1 - _ROUNDING) - sifting.excess
    limit = least * sifting.per_gain / (sifting.weight >> COUNT_BITS)
    return limit if gain >= 0 and 0 < limit < math.inf else 0.0


@inline
def _cells_of(scratch: Scratch, sifting: Sifting, place: int) -> Int64s:
    if len(sifting.stored):
        return column_meshes(sifting.stored, scratch.sieve, scratch.sifted[place])
    return scratch.mesh_cells[2 * scratch.sieve.size * place :]


@inline
def _likely_limit(cells: Int64s, n_meshes: int, sifting: Sifting, least_rows: int) -> float:
    """One that the best cut between meshes should reach. Nothing but speed rests on it."""
    deviations, weights, best = spread(0), spread(0), spread(0.0)
    word_ratio = power_of_two(SIZE_BITS - COUNT_BITS)
    for mesh in range(0, n_meshes, LANES):
        own_deviations, own_weights = load_pairs(cells, 2 * mesh)
        deviations = spread_last(deviations) + running_sum(own_deviations)
        weights = spread_last(weights) + running_sum(own_weights)
        left, rest = to_floats(weights), sifting.weight - weights
        deviation = to_floats(deviations) - left * (sifting.tilt * word_ratio)
        gain = deviation * deviation / (left * to_floats(rest))
        is_allowed = ((weights & COUNT_MASK) >= least_rows) & ((rest & COUNT_MASK) >= least_rows)
        best = where(is_allowed & (gain > best), gain, best)
    return largest(best) * _SHORT_OF_LIKELY / (word_ratio * word_ratio)


@helper
def find_likeliest(
    fit: Fit, visit: Visit, scratch: Scratch, sifting: Sifting, count: int
) -> tuple[int, float]:
    """Which of the first columns of `scratch.sifted` is likeliest to win, and a limit for it."""
    likeliest, best, n_meshes = 0, 0.0, scratch.sieve.size - LANES
    for place in range(count):
        cells = _cells_of(scratch, sifting, place)
        if place % ABREAST == 0 and not len(sifting.stored):
            columns = scratch.sifted[place : min(place + ABREAST, count)]
            sum_meshes(rows_of(fit, visit), scratch, columns, cells)
        limit = _likely_limit(cells, n_meshes, sifting, fit.rule.min_samples_leaf)
        likeliest, best = place if limit > best else likeliest, max(limit, best)
    return likeliest, best


@inline
def _reaches(sifting: Sifting, limit: float, least_rows: int, deviation: int, weight: int) -> bool:
    """Whether the cut with these sums on its left may be allowed, and gain so much."""
    rest, size = sifting.weight - weight, abs(deviation >> SIZE_BITS) + sifting.error
    is_allowed = (weight & COUNT_MASK >= least_rows) & (rest & COUNT_MASK >= least_rows)
    return is_allowed & (size * size >= limit * (weight >> COUNT_BITS) * (rest >> COUNT_BITS))


@inline
def _untilted(sifting: Sifting, deviation: int, weight: int) -> int:
    return (deviation >> SIZE_BITS) - int64(sifting.tilt * (weight >> COUNT_BITS)) << SIZE_BITS


@inline
def _left_and_spread(sifting: Sifting, weights: Any) -> tuple[Any, Any]:
    left = short_to_floats(weights >> COUNT_BITS)
    return left, left * short_to_floats((sifting.weight - weights) >> COUNT_BITS)


@inline
def _reaching_places(
    fit: Fit, scratch: Scratch, sifting: Sifting, sifted: int, limit: float, left: tuple[int, int]
) -> Span:
    """In a column's order, of the values below cuts that reach. `left` is on every cut's left."""
    sieve, column, least_rows = scratch.sieve, scratch.sifted[sifted], fit.rule.min_samples_leaf
    cells, walks = _cells_of(scratch, sifting, sifted), sieve.walks[2 * column * sieve.size :]
    order, ahead = sieve.order[column * len(scratch.members) :], scratch.mesh_sums
    deviations, weights, low, high = spread(left[0]), spread(left[1]), MOST_ROWS, -1
    for first in range(0, sieve.size - LANES, LANES):
        own_deviations, own_weights = load_pairs(cells, 2 * first)
        deviations = spread_last(deviations) + running_sum(own_deviations)
        weights = spread_last(weights) + running_sum(own_weights)
        deviations_before, weights_before = deviations - own_deviations, weights - own_weights
        start, before = _left_and_spread(sifting, weights_before)
        stop, after = _left_and_spread(sifting, weights)
        # No sum inside a mesh strays from the mean of its ends by more than half of its sizes.
        ends = to_floats((deviations >> SIZE_BITS) + (deviations_before >> SIZE_BITS))
        ends = ends - (start + stop) * sifting.tilt
        sizes = short_to_floats(own_deviations & SIZE_MASK) + (stop - start) * abs(sifting.tilt)
        size = (where(ends < 0.0, 0.0 - ends, ends) + sizes) * 0.5 + sifting.error
        may_reach = size * size >= where(before < after, before, after) * limit
        has_room = ((sifting.weight - weights_before) & COUNT_MASK) >= least_rows
        has_room = has_room & ((weights & COUNT_MASK) >= least_rows) & (own_weights > 0)
        bits = flag_bits(may_reach & has_room)
        if bits:
            store(ahead, 0, deviations_before)
            store(ahead, LANES, weights_before)
        while bits:
            lane, bits = trailing_zeros(bits), bits & (bits - 1)
            mesh, weight = 2 * (first + lane), ahead[LANES + lane]
            deviation, end = _untilted(sifting, ahead[lane], weight), weight + cells[mesh + 1]
            places, count = scratch.ranks, 0
            for place in range(walks[mesh], walks[mesh + 1]):
                places[count] = place
                count += scratch.members[order[place]] > 0
            for i in range(count):
                own = scratch.pairs[2 * (scratch.members[order[places[i]]] - 1) :]
                deviation, weight = deviation + own[0], weight + own[1]
                if seldom(_reaches(sifting, limit, least_rows, deviation, weight)):
                    low, high = min(low, places[i]), places[i]
            deviation = _untilted(sifting, ahead[lane] + cells[mesh], end)
            if _reaches(sifting, limit, least_rows, deviation, end):
                low, high = min(low, int64(walks[mesh + 1])), int64(walks[mesh + 1])
    return low, high


@helper
def reaching_codes(fit: Fit, scratch: Scratch, sifting: Sifting, sifted: int, limit: float) -> Span:
    """In a column of `find_likeliest`: a cut may reach the limit only just above one of these."""
    column, low, high = scratch.sifted[sifted], MOST_ROWS, -1
    missing = _cells_of(scratch, sifting, sifted)[2 * (scratch.sieve.size - LANES) :]
    for side in range(1 + (missing[1] > 0)):
        left = side * missing[0], side * missing[1]
        first, last = _reaching_places(fit, scratch, sifting, sifted, limit, left)
        low, high = min(low, first), max(high, last)
    if low > high:
        return low, high
    order, bins = scratch.sieve.order[column * len(scratch.members) :], fit.bins
    return (
        read_code(code_address(bins, order[low], column), bins.code_size),
        read_code(code_address(bins, order[high], column), bins.code_size),
    )
