"""Score every cut of a row of groups at once.

Cut `i` sends groups 0 to `i` left. Planes are added one by one, then `best_cut` picks.
Each formula is symmetric in the two sides and ends in one rounding, so equal splits tie exactly.
"""

import math
from typing import Any

from gputree.kernels.cpu.jit import helper, inline
from gputree.kernels.cpu.lanes import (
    LANES,
    as_bits,
    from_bits,
    lane_numbers,
    largest,
    load,
    rounded,
    running_sum,
    smallest,
    spread,
    spread_last,
    store,
    to_floats,
    where,
)
from gputree.kernels.cpu.workspace import Scratch, Visit
from gputree.kernels.layout import (
    AMOUNT,
    COUNT,
    ENTROPY,
    ENTROPY_BITS,
    GINI,
    ROOT_HALF_BITS,
    SQUARED_ERROR,
    TWO_OVER_LN2,
    WEIGHT,
    Rule,
)
from gputree.kernels.struct import Int64s

NO_GAIN = -1.0
_ENTROPY_STEPS = 2.0**ENTROPY_BITS


@inline
def _x_log2_x(x: Any) -> Any:
    """By the series of atanh, since library logarithms differ between processors."""
    exponent = (as_bits(x) - ROOT_HALF_BITS) >> 52
    near_one = from_bits(as_bits(x) - (exponent << 52))
    ratio = (near_one - 1.0) / (near_one + 1.0)
    square, series = ratio * ratio, spread(1 / 19)
    for odd in range(17, 0, -2):
        series = series * square + 1 / odd
    return x * (to_floats(exponent) + TWO_OVER_LN2 * ratio * series)


@inline
def _with_class(criterion: int, terms: Any, weight: Any) -> Any:
    """Fold one class's weight into a side's terms."""
    if criterion == GINI:
        return terms + weight * weight
    if criterion == ENTROPY:
        return terms + _x_log2_x(weight)
    return where(weight > terms, weight, terms)


@helper
def measure_classes(rule: Rule, visit: Visit) -> None:
    """Set the node's impurity, and the `base` from which gains are measured."""
    totals, terms = visit.totals[0], spread(0.0)
    for p in range(totals.n_weight_planes):
        terms = _with_class(rule.criterion, terms, spread(float(visit.planes[p].total)))
    weight = float(totals.weight)
    if rule.criterion == ENTROPY:
        totals.base = totals.impurity = largest(_x_log2_x(spread(weight)) - terms)
    else:
        totals.base = largest(terms) / weight if rule.criterion == GINI else largest(terms)
        totals.impurity = weight - totals.base


@inline
def _add_class(
    criterion: int,
    scratch: Scratch,
    sums: Int64s,
    total: int,
    n_cuts: int,
    carried: int,
    is_first: bool,
) -> None:
    carry = spread(carried)
    for i in range(0, n_cuts, LANES):
        within = running_sum(load(sums, i))
        left, carry = carry + within, carry + spread_last(within)
        weight, left_terms, right_terms = left, spread(-0.0), spread(-0.0)
        if not is_first:
            weight = left + load(scratch.left_weight, i)
            left_terms, right_terms = load(scratch.left_terms, i), load(scratch.right_terms, i)
        store(scratch.left_weight, i, weight)
        store(scratch.left_terms, i, _with_class(criterion, left_terms, to_floats(left)))
        store(scratch.right_terms, i, _with_class(criterion, right_terms, to_floats(total - left)))


@inline
def add_plane(
    rule: Rule, scratch: Scratch, plane: Any, sums: Int64s, n_cuts: int, carried: int, p: int
) -> None:
    """Add plane `p`'s sums by group to every cut, with `carried` on the left of them all."""
    if plane.word != WEIGHT or rule.criterion == SQUARED_ERROR:
        left = scratch.left_amount if plane.word == AMOUNT else scratch.left_weight
        left, carry = scratch.left_count if plane.word == COUNT else left, spread(carried)
        for i in range(0, n_cuts, LANES):
            within = running_sum(load(sums, i))
            store(left, i, carry + within)
            carry = carry + spread_last(within)
    # Constants, so that the commonest cases are compiled without branches.
    elif rule.criterion != GINI:
        _add_class(rule.criterion, scratch, sums, plane.total, n_cuts, carried, p == 0)
    elif p == 0:
        _add_class(GINI, scratch, sums, plane.total, n_cuts, carried, True)
    else:
        _add_class(GINI, scratch, sums, plane.total, n_cuts, carried, False)


@inline
def _scores(criterion: int, visit: Visit, scratch: Scratch, i: int, left: Any, right: Any) -> Any:
    if criterion == SQUARED_ERROR:
        amount = load(scratch.left_amount, i)
        gap = to_floats(amount) * right - to_floats(visit.planes[1].total - amount) * left
        return gap * gap / (left * right)
    left_terms, right_terms = load(scratch.left_terms, i), load(scratch.right_terms, i)
    if criterion == GINI:
        return (left_terms * right + right_terms * left) / (left * right)
    if criterion == ENTROPY:
        totals = visit.totals[0]
        remaining = (_x_log2_x(left) - left_terms) + (_x_log2_x(right) - right_terms)
        return rounded((totals.base - remaining) / float(totals.weight) * _ENTROPY_STEPS)
    return left_terms + right_terms


@inline
def _best_by_lane(
    criterion: int, rule: Rule, visit: Visit, scratch: Scratch, n_cuts: int, carried: int
) -> tuple[Any, Any]:
    totals, n_rows = visit.totals[0], visit.node[0].n_rows
    weight, min_weight = totals.weight, totals.min_weight
    min_left, place = max(min_weight, carried + 1), lane_numbers()
    best, best_place = spread(-math.inf), spread(0)
    for i in range(0, n_cuts, LANES):
        left = load(scratch.left_weight, i)
        right = weight - left
        allowed = (place < n_cuts) & (left >= min_left) & (right >= min_weight)
        if rule.counts_rows:
            count, least = load(scratch.left_count, i), rule.min_samples_leaf
            allowed = allowed & (count >= least) & (n_rows - count >= least)
        scores = _scores(criterion, visit, scratch, i, to_floats(left), to_floats(right))
        is_better = allowed & (scores > best)
        best, best_place = where(is_better, scores, best), where(is_better, place, best_place)
        place = place + LANES
    return best, best_place


@inline
def best_cut(
    rule: Rule, visit: Visit, scratch: Scratch, n_cuts: int, carried: int
) -> tuple[float, int]:
    """The gain and place of the first best cut that the rule allows, or `NO_GAIN`."""
    if rule.criterion == GINI:
        best, best_place = _best_by_lane(GINI, rule, visit, scratch, n_cuts, carried)
    elif rule.criterion == SQUARED_ERROR:
        best, best_place = _best_by_lane(SQUARED_ERROR, rule, visit, scratch, n_cuts, carried)
    else:
        best, best_place = _best_by_lane(rule.criterion, rule, visit, scratch, n_cuts, carried)
    totals, weight = visit.totals[0], visit.totals[0].weight
    score = largest(best)
    if score == -math.inf:
        return NO_GAIN, 0
    if rule.criterion == SQUARED_ERROR:
        gain = score / weight
    else:
        gain = score / _ENTROPY_STEPS * weight if rule.criterion == ENTROPY else score - totals.base
    return max(gain, 0.0) + 0.0, smallest(where(best == score, best_place, n_cuts))
