"""Bound what any subset of a column's categories could gain, which may spare sorting them."""

from gputree.kernels.cpu.groups import Groups, plane_sums
from gputree.kernels.cpu.jit import inline
from gputree.kernels.cpu.lanes import LANES, lane_numbers, lane_sum, load, spread, to_floats, where
from gputree.kernels.cpu.workspace import Scratch, Visit
from gputree.kernels.layout import (
    GINI,
    NEWTON,
    SQUARED_ERROR,
    Fit,
)

_BOUNDED_LEVELS, _BOUNDED_SUBSETS = 16, 7  # fewer levels are as quick to sort, or to try in full
_BOUND_SLACK = 2.0**-24  # more than rounding loses, over any number of levels


@inline
def is_worth_bounding(criterion: int, n_classes: int, n_levels: int) -> bool:
    """Whether the criterion has such a bound, and the search would take longer."""
    has_bound = criterion in (SQUARED_ERROR, NEWTON) or (criterion == GINI and n_classes > 1)
    return has_bound and n_levels >= (_BOUNDED_LEVELS if n_classes <= 2 else _BOUNDED_SUBSETS)


@inline
def _most_in_plane(visit: Visit, scratch: Scratch, groups: Groups, n_levels: int, p: int) -> float:
    """A bound on D² (1/L + 1/R), as in `sieve.py`.

    D is at most the sum of the levels' positive deviations. D² / L is at most the sum, over those
    levels, of their squares by their weights; and D² / R is the same for the negative ones.
    """
    weight, weights, amounts = (
        float(visit.totals[0].weight),
        scratch.level_weights,
        scratch.arranged,
    )
    sums, mean = plane_sums(groups, p, scratch), visit.planes[p].total / weight
    for level in range(n_levels):
        amounts[level] = sums[scratch.level_groups[level]]
    sizes, above, below = spread(0.0), spread(0.0), spread(0.0)
    for first in range(0, n_levels, LANES):
        is_level = lane_numbers() < n_levels - first
        own = where(is_level, to_floats(load(weights, first)), 1.0)
        gaps = where(is_level, to_floats(load(amounts, first)) - own * mean, 0.0)
        squares, is_above = gaps * gaps / own, gaps > 0.0
        sizes = sizes + where(is_above, gaps, 0.0 - gaps)
        above, below = above + where(is_above, squares, 0.0), below + where(is_above, 0.0, squares)
    size, high, low = lane_sum(sizes) / 2, lane_sum(above), lane_sum(below)
    # The gain's bound rises with L until D reaches its own, and likewise from the other end.
    if size * size * (high + low) >= weight * high * low:
        return high + low
    return max(high, low) / (1 - size * size / (max(high, low) * weight))


@inline
def most_gain(fit: Fit, visit: Visit, scratch: Scratch, groups: Groups, n_levels: int) -> float:
    """Gini's gain has a term for each class, and those of two classes are equal."""
    totals, criterion, gain = visit.totals[0], fit.rule.criterion, 0.0
    n_classes, score = totals.n_weight_planes, float(visit.planes[1].total) ** 2 / totals.weight
    for p in range(0 if n_classes > 2 else 1, max(n_classes, 2)):
        gain += _most_in_plane(visit, scratch, groups, n_levels, p) * (1 + (n_classes == 2))
    gain += _BOUND_SLACK * (gain + (totals.weight if criterion == GINI else score))
    return gain + (score - totals.base if criterion == NEWTON else 0.0)
