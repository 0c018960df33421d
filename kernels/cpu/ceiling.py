"""Find a merit that no cut of a node can pass. Its search ends at the first column to reach it."""

import math

from gputree.kernels.cpu.categories import scan_levels
from gputree.kernels.cpu.groups import by_rank, fill_all_words
from gputree.kernels.cpu.jit import inline
from gputree.kernels.cpu.workspace import Scratch, Visit
from gputree.kernels.layout import GINI, Fit

TINY_ROWS = 8
_SUBSETS_PER_COLUMN = 4  # trying more than so many would cost more than it is likely to spare
_EXACT_GINI_WEIGHT = 1 << 17  # below it, Gini scores have no rounding before their division


@inline
def _best_of_all_subsets(fit: Fit, visit: Visit, scratch: Scratch) -> float:
    """Each entry stands for a category. A column's cut has the very score of its subset."""
    n_rows = visit.node[0].n_rows
    fill_all_words(fit, visit, scratch)
    for i in range(n_rows):
        scratch.ranks[i] = scratch.level_groups[i] = i
    groups = by_rank(visit.planes, scratch, n_rows)
    return scan_levels(fit, visit, scratch, groups, n_rows, True)[0]


@inline
def unbeatable_merit(fit: Fit, visit: Visit, scratch: Scratch) -> float:
    """Infinite unless the earlier of two columns wins a tie."""
    rule, totals, n_rows = fit.rule, visit.totals[0], visit.node[0].n_rows
    if not (rule.ties_by_turn or rule.max_features == len(fit.bins.binnings)):
        return math.inf
    if n_rows == 2:
        return 0.0
    is_exact = rule.criterion == GINI and totals.weight < _EXACT_GINI_WEIGHT
    is_tiny = n_rows <= TINY_ROWS and 1 << (n_rows - 1) <= _SUBSETS_PER_COLUMN * rule.max_features
    if is_tiny and not (is_exact and totals.n_weight_planes == 2):
        return _best_of_all_subsets(fit, visit, scratch)
    return totals.impurity if is_exact else math.inf
