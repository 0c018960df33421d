"""Score every cut of a row of groups at once.

Cut `i` sends groups 0 to `i` left. Planes are added one by one, then `best_cut` picks.
Each formula is symmetric in the two sides and ends in one rounding, so equal splits tie exactly.
"""

import math
from typing import Any

from gputree.kernels.cpu.columns import power_of_two
from gputree.kernels.cpu.elementary import log2
from gputree.kernels.cpu.jit import helper, inline
from gputree.kernels.cpu.lanes import (
    LANES,
    SHORT_LIMIT,
    lane_numbers,
    largest,
    load,
    rounded,
    running_sum,
    short_to_floats,
    smallest,
    spread,
    spread_last,
    store,
    to_floats,
    where,
)
from gputree.kernels.cpu.workspace import Scratch, Visit
from gputree.kernels.layout import (
    COUNT,
    ENTROPY,
    ENTROPY_BITS,
    GINI,
    LEAST_STEP_GAIN,
    NEWTON,
    SQUARED_ERROR,
    WEIGHT,
    Fit,
    Rule,
)
from gputree.kernels.struct import Int64s

NO_GAIN = -1.0
_ENTROPY_STEPS = 2.0**ENTROPY_BITS


@inline
def x_log2_x(x: Any) -> Any:
    """Of lanes. It is 0 at 0."""
    return x * log2(x)


@inline
def _with_class(criterion: int, terms: Any, weight: Any) -> Any:
    """Fold one class's weight into a side's terms."""
    if criterion == GINI:
        return terms + weight * weight
    if criterion == ENTROPY:
        return terms + x_log2_x(weight)
    return where(weight > terms, weight, terms)


@helper
def measure_classes(rule: Rule, visit: Visit) -> None:
    """Set the node's impurity, and the `base` from which gains are measured."""
    totals, terms = visit.totals[0], spread(0.0)
    for p in range(totals.n_weight_planes):
        terms = _with_class(rule.criterion, terms, spread(float(visit.planes[p].total)))
    weight = float(totals.weight)
    if rule.criterion == ENTROPY:
        totals.base = totals.impurity = largest(x_log2_x(spread(weight)) - terms)
    else:
        totals.base = largest(terms) / weight if rule.criterion == GINI else largest(terms)
        totals.impurity = weight - totals.base


@inline
def _both_sides(left: Any, total: int, is_short: bool) -> tuple[Any, Any]:
    """As floats. `is_short` promises a total below `SHORT_LIMIT`, and changes no bit."""
    if is_short:
        first = short_to_floats(left)
        return first, float(total) - first
    return to_floats(left), to_floats(total - left)


@inline
def _add_class(
    criterion: int,
    scratch: Scratch,
    sums: Int64s,
    total: int,
    n_cuts: int,
    carried: int,
    is_first: bool,
    is_short: bool,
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
        first, second = _both_sides(left, total, is_short)
        store(scratch.left_terms, i, _with_class(criterion, left_terms, first))
        store(scratch.right_terms, i, _with_class(criterion, right_terms, second))


@inline
def add_plane(
    fit: Fit, scratch: Scratch, plane: Any, sums: Int64s, n_cuts: int, carried: int, p: int
) -> None:
    """Add plane `p`'s sums by group to every cut, with `carried` on the left of them all."""
    rule, is_class = fit.rule, plane.word == WEIGHT and fit.rule.n_classes > 0
    if not is_class or (p == 1 and len(fit.signs)):
        left = scratch.left_amount if p == 1 else scratch.left_weight
        left, carry = scratch.left_count if plane.word == COUNT else left, spread(carried)
        for i in range(0, n_cuts, LANES):
            within = running_sum(load(sums, i))
            store(left, i, carry + within)
            carry = carry + spread_last(within)
    if not is_class:
        return
    # Constants, so that the commonest cases are compiled without branches.
    if rule.criterion != GINI or plane.total >= SHORT_LIMIT:
        _add_class(rule.criterion, scratch, sums, plane.total, n_cuts, carried, p == 0, False)
    elif p == 0:
        _add_class(GINI, scratch, sums, plane.total, n_cuts, carried, True, True)
    else:
        _add_class(GINI, scratch, sums, plane.total, n_cuts, carried, False, True)


@inline
def _bounded(totals: Any, value: Any) -> Any:
    value = where(value < totals.lower, totals.lower, value)
    return where(value > totals.upper, totals.upper, value)


@inline
def _bounded_score(totals: Any, amount: Any, weight: Any) -> Any:
    """Twice the fall in the loss's quadratic model, at the best step within the bounds."""
    step = _bounded(totals, amount / weight)
    return step * (2.0 * amount - weight * step)


@inline
def value_scale(rule: Rule, node: Any) -> tuple[float, float]:
    """An amount over a weight is a value, once multiplied by the second and added to the first."""
    if rule.n_classes:
        return 0.0, 1.0
    origin = 0.0 if rule.criterion == NEWTON else node.centre
    return origin, power_of_two(node.target_exponent - rule.target_bits)


@helper
def measure_values(fit: Fit, visit: Visit) -> None:
    """Put the node's bounds and `l2` in its units and, in boosting, set its `base`."""
    node, totals = visit.node[0], visit.totals[0]
    origin, unit = value_scale(fit.rule, node)
    totals.lower, totals.upper = (node.lower - origin) / unit, (node.upper - origin) / unit
    totals.l2 = fit.rule.l2 * power_of_two(-node.weight_exponent)
    if fit.rule.criterion == NEWTON:
        amount, weight = float(visit.planes[1].total), totals.weight + totals.l2
        totals.base = amount * amount / weight
        if len(fit.signs):
            totals.base = largest(_bounded_score(totals, spread(amount), spread(weight)))


@inline
def _sides(visit: Visit, scratch: Scratch, i: int) -> tuple[Any, Any]:
    return _both_sides(load(scratch.left_amount, i), visit.planes[1].total, False)


@inline
def _keeps_order(
    rule: Rule, visit: Visit, scratch: Scratch, i: int, left: Any, right: Any, sign: int
) -> Any:
    """Boosting holds the children's steps within the bounds. A mean must lie there by itself."""
    totals, (left_amount, right_amount) = visit.totals[0], _sides(visit, scratch, i)
    first, second = left_amount / (left + totals.l2), right_amount / (right + totals.l2)
    low, high = (first, second) if sign > 0 else (second, first)
    if rule.criterion == NEWTON:
        return _bounded(totals, high) >= _bounded(totals, low)
    return (high >= low) & (low >= totals.lower) & (totals.upper >= high)


@inline
def _scores(
    criterion: int, fit: Fit, visit: Visit, scratch: Scratch, i: int, left: Any, right: Any
) -> Any:
    if criterion == NEWTON:
        totals, (first, second) = visit.totals[0], _sides(visit, scratch, i)
        left, right = left + totals.l2, right + totals.l2
        if len(fit.signs):
            return _bounded_score(totals, first, left) + _bounded_score(totals, second, right)
        return (first * first * right + second * second * left) / (left * right)
    if criterion == SQUARED_ERROR:
        first, second = _sides(visit, scratch, i)
        gap = first * right - second * left
        return gap * gap / (left * right)
    left_terms, right_terms = load(scratch.left_terms, i), load(scratch.right_terms, i)
    if criterion == GINI:
        return (left_terms * right + right_terms * left) / (left * right)
    if criterion == ENTROPY:
        totals = visit.totals[0]
        remaining = (x_log2_x(left) - left_terms) + (x_log2_x(right) - right_terms)
        return rounded((totals.base - remaining) / float(totals.weight) * _ENTROPY_STEPS)
    return left_terms + right_terms


@inline
def _best_by_lane(
    criterion: int,
    fit: Fit,
    visit: Visit,
    scratch: Scratch,
    n_cuts: int,
    carried: int,
    sign: int,
    is_short: bool,
) -> tuple[Any, Any]:
    rule, totals, n_rows = fit.rule, visit.totals[0], visit.totals[0].n_rows
    weight, place = totals.weight, lane_numbers()
    too_light, too_heavy = max(totals.min_weight - 1, carried), weight - totals.min_weight + 1
    counts_rows, least = rule.counts_rows, rule.min_samples_leaf
    best, best_place = spread(-math.inf), spread(0)
    for i in range(0, n_cuts, LANES):
        left = load(scratch.left_weight, i)
        allowed = (place < n_cuts) & (left > too_light) & (left < too_heavy)
        if counts_rows:
            count = load(scratch.left_count, i)
            allowed = allowed & (count > least - 1) & (count < n_rows - least + 1)
        sides = _both_sides(left, weight, is_short)
        if sign:
            allowed = allowed & _keeps_order(rule, visit, scratch, i, sides[0], sides[1], sign)
        scores = _scores(criterion, fit, visit, scratch, i, sides[0], sides[1])
        is_better = allowed & (scores > best)
        best, best_place = where(is_better, scores, best), where(is_better, place, best_place)
        place = place + LANES
    return best, best_place


@inline
def _as_gain(criterion: int, totals: Any, score: Any) -> Any:
    if criterion == SQUARED_ERROR:
        return score / totals.weight
    return score / _ENTROPY_STEPS * totals.weight if criterion == ENTROPY else score - totals.base


@inline
def gains_from(fit: Fit, visit: Visit, scratch: Scratch, i: int) -> Any:
    """Those of eight cuts, whether or not the rule allows them."""
    left, totals, criterion = load(scratch.left_weight, i), visit.totals[0], fit.rule.criterion
    first, second = _both_sides(left, totals.weight, False)
    return _as_gain(criterion, totals, _scores(criterion, fit, visit, scratch, i, first, second))


@inline
def best_cut(
    fit: Fit, visit: Visit, scratch: Scratch, n_cuts: int, carried: int, sign: int
) -> tuple[float, int]:
    """The gain and place of the first best cut that the rule and `sign` allow, or `NO_GAIN`."""
    criterion, totals = fit.rule.criterion, visit.totals[0]
    is_usual = not sign and totals.weight < SHORT_LIMIT
    if criterion == GINI and is_usual:
        best, places = _best_by_lane(GINI, fit, visit, scratch, n_cuts, carried, 0, True)
    elif criterion == SQUARED_ERROR and is_usual:
        best, places = _best_by_lane(SQUARED_ERROR, fit, visit, scratch, n_cuts, carried, 0, True)
    elif criterion == NEWTON and is_usual:
        best, places = _best_by_lane(NEWTON, fit, visit, scratch, n_cuts, carried, 0, True)
    else:
        best, places = _best_by_lane(criterion, fit, visit, scratch, n_cuts, carried, sign, False)
    score = largest(best)
    if score == -math.inf:
        return NO_GAIN, 0
    gain = _as_gain(criterion, totals, score)
    if criterion == NEWTON and not gain > LEAST_STEP_GAIN * abs(totals.base):
        return NO_GAIN, 0
    return max(gain, 0.0) + 0.0, smallest(where(best == score, places, n_cuts))
