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
from gputree.kernels.cpu.entries import rows_of
from gputree.kernels.cpu.jit import helper, inline
from gputree.kernels.cpu.lanes import (
    LANES,
    flag_bits,
    largest,
    load,
    running_sum,
    short_to_floats,
    spread,
    store,
    to_floats,
    unpair,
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
    sum_meshes,
)
from gputree.kernels.cpu.workspace import Scratch, Visit
from gputree.kernels.layout import GINI, NEWTON, Fit
from gputree.kernels.struct import Int64s

_LEAST_COLUMNS = 4
_ROWS_PER_MESH = 0.3  # a smaller node is quicker to search than to sift
_ROUNDING = 2.0**-46  # more than any formula here or in `criteria` loses
_PER_SIZE = 2.0**-SIZE_BITS
_MESHES_PER_TRY = 4  # in finding the likeliest column
_SHORT_OF_LIKELY = 0.995  # leaves room for the roundings in a likely gain

Span = tuple[int, int]  # a first and a last
Test = tuple[float, int]  # the least D² / (L R) of a cut, and the fewest rows on a side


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
    weight = fill_pairs(fit, visit, scratch, Frame(mean, scale, shift))
    rows = rows_of(fit, visit.node[0])
    for i in range(len(rows)):
        scratch.members[rows[i]] = i + 1
    tilt = (mean - origin) * scale * power_of_two(shift)
    error = (node.n_rows + 4) * (1 + 2 * abs(tilt) * (shift > 0))  # a shift drops part of a weight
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
def _sum_lanes(cells: Int64s, start: int, stop: int) -> Any:
    low, high = spread(0), spread(0)
    for first in range(start, stop, LANES):
        low, high = low + load(cells, 2 * first), high + load(cells, 2 * first + LANES)
    return unpair(low, high)


@inline
def _find_starts(cells: Int64s, n_meshes: int, starts: Int64s) -> None:
    """The deviations, then the weights, that lie before each lane's run of meshes."""
    deviations, weights = _sum_lanes(cells, 0, n_meshes)
    store(starts, 0, running_sum(deviations) - deviations)
    store(starts, LANES, running_sum(weights) - weights)


@inline
def _cuts_at(sifting: Sifting, deviations: Any, weights: Any) -> tuple[Any, Any, Any]:
    """D, L and L R, from the sums of their left sides."""
    left = short_to_floats(weights >> COUNT_BITS)
    deviation = to_floats(deviations) * _PER_SIZE - left * sifting.tilt
    return deviation, left, left * (float(sifting.weight >> COUNT_BITS) - left)


@inline
def _likely_limit(
    cells: Int64s, n_meshes: int, starts: Int64s, sifting: Sifting, least_rows: int
) -> float:
    """One that some cut between meshes should reach. Nothing but speed rests on it."""
    deviations, weights = load(starts, 0), load(starts, LANES)
    best, most_rows = spread(0.0), (sifting.weight & COUNT_MASK) - least_rows
    for first in range(0, n_meshes, _MESHES_PER_TRY * LANES):
        deviation, _, product = _cuts_at(sifting, deviations, weights)
        gain, count = deviation * deviation / product, weights & COUNT_MASK
        is_allowed = (count > least_rows - 1) & (count < most_rows + 1)
        best = where(is_allowed & (gain > best), gain, best)
        passed = _sum_lanes(cells, first, min(first + _MESHES_PER_TRY * LANES, n_meshes))
        deviations, weights = deviations + passed[0], weights + passed[1]
    return largest(best) * _SHORT_OF_LIKELY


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
            sum_meshes(rows_of(fit, visit.node[0]), scratch, columns, cells)
        starts = scratch.lane_starts[2 * LANES * place :]
        _find_starts(cells, n_meshes, starts)
        limit = _likely_limit(cells, n_meshes, starts, sifting, fit.rule.min_samples_leaf)
        likeliest, best = place if limit > best else likeliest, max(limit, best)
    return likeliest, best


@inline
def _reaches(sifting: Sifting, test: Test, deviation: int, weight: int) -> bool:
    """Whether the cut with these sums on its left may be allowed, and gain so much."""
    limit, least_rows = test
    rest, size = sifting.weight - weight, abs(deviation >> SIZE_BITS) + sifting.error
    is_allowed = (weight & COUNT_MASK >= least_rows) & (rest & COUNT_MASK >= least_rows)
    return is_allowed & (size * size >= limit * (weight >> COUNT_BITS) * (rest >> COUNT_BITS))


@inline
def _untilted(sifting: Sifting, deviation: int, weight: int) -> int:
    return (deviation >> SIZE_BITS) - int64(sifting.tilt * (weight >> COUNT_BITS)) << SIZE_BITS


@inline
def _walk_mesh(
    scratch: Scratch, sifting: Sifting, sifted: int, mesh: int, test: Test, end: tuple[int, int]
) -> Span:
    """See `_reaching_places`. `end` has the sums up to the mesh's end."""
    sieve, column, low, high = scratch.sieve, scratch.sifted[sifted], MOST_ROWS, -1
    order, own = sieve.order[column * len(scratch.members) :], _cells_of(scratch, sifting, sifted)
    walk, places, count = sieve.walks[2 * (column * sieve.size + mesh) :], scratch.ranks, 0
    for place in range(walk[0], walk[1]):
        places[count] = place
        count += scratch.members[order[place]] > 0
    weight = end[1] - own[2 * mesh + 1]
    deviation = _untilted(sifting, end[0] - own[2 * mesh], weight)
    for i in range(count):
        pair = scratch.pairs[2 * (scratch.members[order[places[i]]] - 1) :]
        deviation, weight = deviation + pair[0], weight + pair[1]
        if seldom(_reaches(sifting, test, deviation, weight)):
            low, high = min(low, places[i]), places[i]
    if _reaches(sifting, test, _untilted(sifting, *end), end[1]):
        return min(low, int64(walk[1])), int64(walk[1])
    return low, high


@inline
def _reaching_places(
    scratch: Scratch, sifting: Sifting, sifted: int, test: Test, left: tuple[int, int]
) -> Span:
    """In a column's order, of the values below cuts that reach. `left` is on every cut's left."""
    cells, starts = _cells_of(scratch, sifting, sifted), scratch.lane_starts[2 * LANES * sifted :]
    deviations, weights = load(starts, 0) + left[0], load(starts, LANES) + left[1]
    (limit, least_rows), ends, n_listed = test, scratch.mesh_ends, 0
    most_rows = (sifting.weight & COUNT_MASK) - least_rows
    before, count = _cuts_at(sifting, deviations, weights), weights & COUNT_MASK
    for first in range(0, scratch.sieve.size - LANES, LANES):
        own_deviations, own_weights = unpair(load(cells, 2 * first), load(cells, 2 * first + LANES))
        deviations, weights = deviations + own_deviations, weights + own_weights
        after, has_room = _cuts_at(sifting, deviations, weights), count < most_rows + 1
        count = weights & COUNT_MASK
        # No sum inside a mesh strays from the mean of its ends by more than half of its sizes.
        sizes = short_to_floats(own_deviations & SIZE_MASK)
        sizes, both = sizes + (after[1] - before[1]) * abs(sifting.tilt), before[0] + after[0]
        size = where(both < 0.0, 0.0 - both, both) + sizes + 2 * sifting.error
        may_reach = size * size >= where(before[2] < after[2], before[2], after[2]) * (4 * limit)
        bits = flag_bits(may_reach & has_room & (count > least_rows - 1) & (own_weights > 0))
        store(ends, 2 * first, deviations)
        store(ends, 2 * first + LANES, weights)
        scratch.mesh_flags[n_listed] = first << LANES | bits
        before, n_listed = after, n_listed + (bits != 0)
    low, high = MOST_ROWS, -1
    for item in range(n_listed):
        first, bits = scratch.mesh_flags[item] >> LANES, scratch.mesh_flags[item] & (1 << LANES) - 1
        while bits:
            lane, bits = trailing_zeros(bits), bits & (bits - 1)
            end = ends[2 * first + lane], ends[2 * first + LANES + lane]
            found = _walk_mesh(scratch, sifting, sifted, first + lane, test, end)
            low, high = min(low, found[0]), max(high, found[1])
    return low, high


@helper
def reaching_codes(fit: Fit, scratch: Scratch, sifting: Sifting, sifted: int, limit: float) -> Span:
    """In a column of `find_likeliest`: a cut may reach the limit only just above one of these."""
    column, low, high = scratch.sifted[sifted], MOST_ROWS, -1
    missing = _cells_of(scratch, sifting, sifted)[2 * (scratch.sieve.size - LANES) :]
    test = limit, fit.rule.min_samples_leaf
    for side in range(1 + (missing[1] > 0)):
        left = side * missing[0], side * missing[1]
        first, last = _reaching_places(scratch, sifting, sifted, test, left)
        low, high = min(low, first), max(high, last)
    if low > high:
        return low, high
    order, bins = scratch.sieve.order[column * len(scratch.members) :], fit.bins
    return (
        read_code(code_address(bins, order[low], column), bins.code_size),
        read_code(code_address(bins, order[high], column), bins.code_size),
    )
