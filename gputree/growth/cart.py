"""Grow CART trees from validated data and limits."""

import math
from dataclasses import dataclass

from gputree.backends.binning import bin_columns
from gputree.backends.protocol import Backend, Stand
from gputree.backends.threads import Threads
from gputree.data.problem import Problem
from gputree.data.weights import WHOLE_BITS
from gputree.growth.grower import Grower
from gputree.growth.progress import Progress
from gputree.growth.readout import read_trees
from gputree.kernels import layout
from gputree.model.collapse import keep_splits
from gputree.model.tree import Tree

CRITERIA = {
    "gini": layout.GINI,
    "entropy": layout.ENTROPY,
    "misclassification": layout.MISCLASSIFICATION,
    "squared_error": layout.SQUARED_ERROR,
}
_TARGET_BITS = 40


@dataclass(frozen=True)
class Settings:
    """An estimator's parameters, with every fraction and default resolved."""

    criterion: str
    max_depth: int
    min_samples_split: int
    min_samples_leaf: int
    min_weight_fraction_leaf: float
    min_impurity_decrease: float
    max_features: int
    max_leaf_nodes: int | None
    max_bins: int
    n_tree_columns: int
    is_ensemble: bool


def grow_carts(
    backend: Backend,
    problem: Problem,
    settings: Settings,
    bags: layout.Bags,
    threads: Threads,
    progress: Progress,
) -> list[Tree]:
    """Bin once, then grow and read off a tree for each bag."""
    bin_columns(backend, problem, settings.max_bins, threads)
    rule = _rule(problem, settings, is_sampled=len(bags.bounds) > 0)

    def grow(stand: Stand) -> list[Tree]:
        grower, max_leaves = Grower(stand, progress), settings.max_leaf_nodes
        if max_leaves is None:
            grower.grow_fully()
            return read_trees(stand, grower.table, problem, settings.criterion, rule)[0]
        chosen = grower.grow_best_first(max_leaves)
        (tree,), numbers = read_trees(stand, grower.table, problem, settings.criterion, rule)
        return [keep_splits(tree, numbers[chosen])]

    return backend.plant(rule, bags, 1 if settings.max_leaf_nodes else len(bags.keys), grow)


def _rule(problem: Problem, settings: Settings, is_sampled: bool) -> layout.Rule:
    weights, target = problem.weights, problem.target
    heaviest_bag = weights.total * (layout.MOST_COPIES if is_sampled else 1)
    # Equal weights stay whole: with that many rows, no bag strays far from the mean.
    is_too_heavy = heaviest_bag >= 2**WHOLE_BITS and not weights.is_uniform
    has_fractions, exponent, target_bits = weights.has_fractions or is_too_heavy, 0, 0
    if not target.n_classes:
        values = target.values if weights.values is None else target.values[weights.values > 0]
        half_range = float(values.max()) / 2 - float(values.min()) / 2
        exponent = min(max(math.frexp(half_range)[1], layout.LOWEST_EXPONENT), 1023)
        if not has_fractions:
            # A bag's weights need two more bits where they share a word with the targets.
            most = _TARGET_BITS - 2 * is_sampled
            target_bits = min(most, layout.SUM_BITS - int(heaviest_bag).bit_length())
    return layout.Rule(
        criterion=CRITERIA[settings.criterion],
        n_classes=target.n_classes,
        max_depth=settings.max_depth,
        min_samples_split=settings.min_samples_split,
        min_samples_leaf=settings.min_samples_leaf,
        n_tree_columns=settings.n_tree_columns,
        max_features=settings.max_features,
        ties_by_turn=settings.is_ensemble,
        min_weight_fraction_leaf=settings.min_weight_fraction_leaf,
        min_gain=settings.min_impurity_decrease,
        row_bits=weights.n_active.bit_length(),
        has_fractions=has_fractions,
        counts_rows=settings.min_samples_leaf > 1 and (is_sampled or not weights.is_uniform),
        target_bits=target_bits,
        target_exponent=exponent,
    )
