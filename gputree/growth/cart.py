"""Grow one CART tree: from validated data and limits to a `Tree`."""

import math
from dataclasses import dataclass

from gputree.backends.binning import bin_columns
from gputree.backends.protocol import Backend
from gputree.backends.threads import Threads
from gputree.data.problem import Problem
from gputree.growth.grower import Grower
from gputree.growth.progress import Progress
from gputree.growth.readout import read_tree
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
    key: int


def grow_cart(
    backend: Backend, problem: Problem, settings: Settings, threads: Threads, progress: Progress
) -> Tree:
    """Bin, grow and read off the tree."""
    bin_columns(backend, problem, settings.max_bins, threads)
    rule = _rule(problem, settings)
    backend.start(rule)
    grower = Grower(backend, problem.weights.n_active, settings.key, progress)
    if settings.max_leaf_nodes is None:
        grower.grow_fully()
        return read_tree(backend, grower.table, problem, settings.criterion, rule)[0]
    chosen = grower.grow_best_first(settings.max_leaf_nodes)
    tree, numbers = read_tree(backend, grower.table, problem, settings.criterion, rule)
    return keep_splits(tree, numbers[chosen])


def _rule(problem: Problem, settings: Settings) -> layout.Rule:
    weights, target = problem.weights, problem.target
    exponent = target_bits = 0
    if not target.n_classes:
        values = target.values if weights.values is None else target.values[weights.values > 0]
        half_range = float(values.max()) / 2 - float(values.min()) / 2
        exponent = min(max(math.frexp(half_range)[1], layout.LOWEST_EXPONENT), 1023)
        if not weights.has_fractions:
            target_bits = min(_TARGET_BITS, layout.SUM_BITS - int(weights.total).bit_length())
    return layout.Rule(
        criterion=CRITERIA[settings.criterion],
        n_classes=target.n_classes,
        max_depth=settings.max_depth,
        min_samples_split=settings.min_samples_split,
        min_samples_leaf=settings.min_samples_leaf,
        max_features=settings.max_features,
        min_weight_leaf=settings.min_weight_fraction_leaf * weights.total,
        min_gain=settings.min_impurity_decrease,
        total_weight=weights.total,
        has_fractions=weights.has_fractions,
        counts_rows=settings.min_samples_leaf > 1 and not weights.is_uniform,
        target_bits=target_bits,
        target_exponent=exponent,
    )
