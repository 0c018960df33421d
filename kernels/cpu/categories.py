"""Split a column's categories into two subsets. Missing values count as one more category."""

import math

from gputree.kernels.cpu.columns import ordered_key, power_of_two
from gputree.kernels.cpu.criteria import NO_GAIN, add_plane, best_cut
from gputree.kernels.cpu.entries import first_entry, moments, slope_limbs, squared_slopes
from gputree.kernels.cpu.groups import Groups, plane_sums
from gputree.kernels.cpu.histogram import clear
from gputree.kernels.cpu.jit import helper, inline
from gputree.kernels.cpu.ranking import rank_keys
from gputree.kernels.cpu.subset_bound import is_worth_bounding, most_gain
from gputree.kernels.cpu.workspace import Scratch, Visit
from gputree.kernels.layout import (
    CHANCE_LEVELS,
    ENTROPY,
    EXHAUSTIVE_LEVELS,
    HALF_NAT,
    LEAST_MERIT,
    LEFT,
    MISCLASSIFICATION,
    NEWTON,
    ORDERING_CLASSES,
    RIGHT,
    Fit,
)
from gputree.kernels.struct import Int64s


@inline
def is_better(merit: float, precedence: int, visit: Visit) -> bool:
    """Whether a column's best cut displaces the node's."""
    cut = visit.cut[0]
    return merit > cut.merit or (merit == cut.merit and merit >= 0 and precedence < cut.precedence)


@inline
def list_levels(fit: Fit, visit: Visit, scratch: Scratch, groups: Groups) -> int:
    """List the groups that have weight, and return how many they are."""
    weights, n_levels = scratch.level_weights, 0
    for p in range(visit.totals[0].n_weight_planes):
        sums = plane_sums(groups, p, scratch)
        for group in range(groups.size + 1):
            weights[group] = sums[group] + (weights[group] if p else 0)
    for group in range(groups.size + (not fit.rule.skips_missing)):
        scratch.level_groups[n_levels], weights[n_levels] = group, weights[group]
        n_levels += weights[group] > 0
    return n_levels


@inline
def impurity_from(fit: Fit, visit: Visit, scatter: float) -> float:
    """A regression node's, from its variance or, in boosting, its `squared_slopes`."""
    n_rows, totals = visit.node[0].n_rows, visit.totals[0]
    if fit.rule.criterion != NEWTON:
        return scatter * power_of_two(2 * fit.rule.target_bits) * totals.weight
    amount = float(visit.planes[1].total)  # the gradients' scatter, over the mean hessian
    return max(scatter - amount * amount / n_rows, 0.0) * n_rows / totals.weight


@inline
def node_impurity(fit: Fit, visit: Visit, scratch: Scratch) -> float:
    """In the units of a gain."""
    node, totals = visit.node[0], visit.totals[0]
    if math.isnan(totals.impurity):  # threads that race here write the same
        if fit.rule.criterion == NEWTON:
            scatter = squared_slopes(fit.rule, slope_limbs(fit, node, scratch.tile))
        else:
            start = first_entry(fit.entries, node)
            scatter = moments(fit, start, start + node.n_rows, node.target_exponent)[2]
        totals.impurity = impurity_from(fit, visit, scatter)
    return totals.impurity


@inline
def chance_gain(criterion: int, impurity: float, weight: int, freedom: float) -> float:
    """What a column of noise would gain, where `freedom` is (levels - 1) / (rows - 1)."""
    if criterion == MISCLASSIFICATION:  # a level's majority leads by the root of its rows
        return math.sqrt(freedom) * impurity
    if criterion == ENTROPY:  # the G-test: half a nat for each degree of freedom
        return freedom * max(impurity, HALF_NAT * weight)
    return freedom * impurity


@inline
def next_heaviest(visit: Visit, previous: int) -> int:
    """The class plane that follows `previous` by falling weight, then rising class."""
    planes, found = visit.planes, -1
    for p in range(visit.totals[0].n_weight_planes):
        follows = previous < 0 or (planes[p].total, previous) < (planes[previous].total, p)
        if follows and (found < 0 or planes[p].total > planes[found].total):
            found = p
    return found


@inline
def _order_levels(scratch: Scratch, groups: Groups, n_levels: int, p: int) -> None:
    """Sort the levels by plane `p`'s share of their weight, then by code."""
    sums = plane_sums(groups, p, scratch)
    for level in range(n_levels):
        share = sums[scratch.level_groups[level]] / scratch.level_weights[level]
        scratch.keys[level] = ordered_key(share)
    sort_levels(scratch, n_levels)


@inline
def sort_levels(scratch: Scratch, n_levels: int) -> None:
    """Set `level_order` and `level_ranks` by the levels' keys, and then their codes."""
    ranks = scratch.level_ranks
    rank_keys(scratch, n_levels, ranks)
    clear(scratch.arranged[0:n_levels])
    for level in range(n_levels):
        rank = ranks[level]
        ranks[level] += scratch.arranged[rank]
        scratch.arranged[rank] += 1
        scratch.level_order[ranks[level]] = level


@inline
def _list_gray_steps(scratch: Scratch, sums: Int64s, n_levels: int) -> None:
    """In Gray-code order, each subset adds or drops one level.

    After a new level, the earlier steps come again, except that the level before it is dropped.
    """
    steps = scratch.arranged
    for level in range(n_levels):
        count = (1 << level) - 1
        steps[count], again = sums[scratch.level_groups[level]], steps[count + 1 :]
        for i in range(count):
            again[i] = steps[i]
        if level:
            again[count >> 1] = -steps[count >> 1]


@helper
def scan_levels(
    fit: Fit, visit: Visit, scratch: Scratch, groups: Groups, n_levels: int, every_subset: bool
) -> tuple[float, int]:
    """The gain and place of the best subset, or else of the best prefix of `level_order`."""
    n_cuts = (1 << (n_levels - 1)) - 1 if every_subset else n_levels - 1
    for p in range(visit.totals[0].n_planes):
        sums = plane_sums(groups, p, scratch)
        if every_subset:
            _list_gray_steps(scratch, sums, n_levels - 1)
        for i in range(0 if every_subset else n_cuts):
            scratch.arranged[i] = sums[scratch.level_groups[scratch.level_order[i]]]
        add_plane(fit, scratch, groups.planes[p], scratch.arranged, n_cuts, 0, p)
    return best_cut(fit, visit, scratch, n_cuts, 0, 0)


@inline
def code_levels(visit: Visit, scratch: Scratch, groups: Groups, n_levels: int) -> None:
    """Put each level's code in `scratch.keys`."""
    codes = scratch.arranged
    for i in range(0 if groups.stride else visit.node[0].n_rows):
        codes[scratch.ranks[i]] = scratch.codes[i]
    for level in range(n_levels):
        group = scratch.level_groups[level]
        scratch.keys[level] = group if groups.stride else codes[group]


@inline
def _record_subset(
    fit: Fit, visit: Visit, scratch: Scratch, groups: Groups, n_levels: int, place: int, gray: bool
) -> None:
    cut, binning = visit.cut[0], fit.bins.binnings[visit.cut[0].column]
    subset = (place + 1) ^ ((place + 1) >> 1)
    code_levels(visit, scratch, groups, n_levels)
    left_weight = cut.left_weight = scratch.left_weight[place]
    cut.left_amount = scratch.left_amount[place]
    default = LEFT if left_weight > visit.totals[0].weight - left_weight else RIGHT
    for level in range(n_levels):
        code = scratch.keys[level]
        is_left = (subset >> level) & 1 != 0 if gray else scratch.level_ranks[level] <= place
        visit.level_marks[code] = LEFT if is_left else RIGHT
        if code == binning.n_bins:
            default = visit.level_marks[code]
    cut.missing_left, cut.n_levels = default == LEFT, 0
    for level in range(n_levels):
        if visit.level_marks[scratch.keys[level]] != default:
            visit.levels[cut.n_levels] = fit.bins.edges[binning.offset + scratch.keys[level]]
            cut.n_levels += 1


@inline
def _merit_of(fit: Fit, visit: Visit, scratch: Scratch, gain: float, n_levels: int) -> float:
    """The gain less what chance would give, or `NO_GAIN`."""
    totals, impurity = visit.totals[0], node_impurity(fit, visit, scratch)
    freedom = (n_levels - 1) / (totals.n_rows - 1)
    merit = gain - chance_gain(fit.rule.criterion, impurity, totals.weight, freedom)
    return merit if merit > LEAST_MERIT * impurity else NO_GAIN


@helper
def search_categories(
    fit: Fit, visit: Visit, scratch: Scratch, groups: Groups, column: int, precedence: int
) -> None:
    """Offer the node the column's best subset."""
    totals, cut = visit.totals[0], visit.cut[0]
    n_levels = list_levels(fit, visit, scratch, groups)
    if n_levels < 2:
        return
    is_charged = fit.bins.binnings[column].n_bins > CHANCE_LEVELS
    if is_charged and n_levels >= totals.n_rows:  # chance explains it all, whatever the rounding
        return

    n_classes = totals.n_weight_planes
    if is_worth_bounding(fit.rule.criterion, n_classes, n_levels):
        most = most_gain(fit, visit, scratch, groups, n_levels)
        if most >= cut.merit and is_charged:
            most = _merit_of(fit, visit, scratch, most, n_levels)
        if most < max(cut.merit, 0.0):
            return

    n_named = n_levels - (scratch.level_groups[n_levels - 1] == groups.size)
    every_subset = n_classes > 2 and n_named <= EXHAUSTIVE_LEVELS
    p = -1
    for _ in range(min(n_classes, ORDERING_CLASSES) if n_classes > 2 and not every_subset else 1):
        if not every_subset:
            # Plane 1 is the second of two classes, or the weighted targets.
            p = next_heaviest(visit, p) if n_classes > 2 else 1
            _order_levels(scratch, groups, n_levels, p)
        gain, place = scan_levels(fit, visit, scratch, groups, n_levels, every_subset)
        merit = gain
        if is_charged and is_better(gain, precedence, visit):  # the impurity may take a pass
            merit = _merit_of(fit, visit, scratch, gain, n_levels)
        if gain >= 0 and merit >= 0 and is_better(merit, precedence, visit):
            cut.merit, cut.gain, cut.column, cut.precedence = merit, gain, column, precedence
            _record_subset(fit, visit, scratch, groups, n_levels, place, every_subset)
