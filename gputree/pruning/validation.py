"""Judge each subtree of a sequence by cross-validation, and choose one."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gputree.backends.routing import route
from gputree.backends.switch import at_home
from gputree.data.arrays import beside, to_host
from gputree.data.folds import Fold
from gputree.data.problem import Problem
from gputree.kernels.cpu.pruning import Ranges, Trial, add_losses, add_to_ranges
from gputree.model.lists import Floats
from gputree.model.tree import Tree
from gputree.pruning.sequence import SLACK, Sequence, sequence_of

type CvTable = dict[str, NDArray[Any]]
COLUMNS = "cp", "n_splits", "rel_error", "xerror", "xstd"


def cross_validate(
    tree: Tree,
    cp: float,
    problem: Problem,
    folds: Iterable[Fold],
    regrow: Callable[[Problem, float], Tree],
    n_jobs: int | None,
) -> CvTable:
    """A row for each subtree from the root to that at `cp`. Losses are relative to the root's.

    `regrow` is told a price that no fold will be pruned below: a fold's unit is never the larger.
    """
    whole = sequence_of(tree, by_risk=True)
    prices, n_splits, losses = whole.steps(floor := cp * whole.root_loss)
    # A subtree is best over a range of prices. Each fold's tree is pruned at its geometric middle.
    middles = np.append(np.inf, np.sqrt(prices[1:]) * np.sqrt(prices[:-1]))
    targets, weights = _targets_and_masses(problem, tree)
    sums, n_tested, tested_mass = np.zeros((2, len(prices))), 0, 0.0
    for is_trained, rows in folds:
        with at_home(problem.features.blocks[0].values, problem.target.values):
            kept = problem.weights.among(beside(is_trained, problem.target.values))
            held = problem.features.take(rows)
        own = sequence_of(regrow(replace(problem, weights=kept), floor), by_risk=True)
        scale = own.tree.target_unit / tree.target_unit
        own = replace(own, prices=own.prices * scale * scale, decisions=own.decisions * scale)
        leaves = to_host(route(own.tree, held, own.tree.leaves, n_jobs))
        sums += _held_out_losses(own, middles, leaves, targets[rows], weights[rows])
        n_tested, tested_mass = n_tested + len(rows), tested_mass + weights[rows].sum()
    unit = whole.root_loss or 1.0
    scatter = np.maximum(sums[1] - sums[0] ** 2 / max(n_tested, 1), 0)
    repeats = max(n_tested / problem.weights.n_active, 1)  # which teach nothing of other samples
    errors = np.array([sums[0], np.sqrt(scatter * repeats)]) / (unit * (tested_mass or 1.0))
    return dict(zip(COLUMNS, (prices / unit, n_splits, losses / unit, *errors), strict=True))


def chosen_row(table: CvTable, rule: str) -> int:
    """The smallest subtree of least error or, under "1se", within a standard error of that."""
    errors = table["xerror"]
    best = int(np.argmax(errors <= errors.min() * SLACK))
    return int(np.argmax(errors <= (errors[best] + table["xstd"][best] * (rule == "1se")) * SLACK))


def _targets_and_masses(problem: Problem, tree: Tree) -> tuple[Floats, Floats]:
    targets, given = to_host(problem.target.values), problem.weights.values
    weights = np.ones(len(targets)) if given is None else to_host(given)
    if len(tree.costs):
        weights = weights / tree.class_factors[targets]
    with np.errstate(over="ignore"):  # in rows of no weight, which are never tested
        return targets / tree.target_unit, weights / weights.max()


def _held_out_losses(
    sequence: Sequence, middles: Floats, leaves: NDArray[np.int64], targets: Floats, weights: Floats
) -> Floats:
    """(2, len(middles)): the sum of the rows' losses, and of their squares, at each price."""
    tree, parents = sequence.tree, sequence.parents
    by_node = np.zeros((tree.node_count, 2))
    model = tree.costs, tree.n_labels, parents, sequence.decisions
    add_losses(Trial(leaves, targets, weights, *model, by_node.ravel()))
    # A node is a leaf from the first row at which its parent is a split, until it is one itself.
    ends, splits = np.full(tree.node_count, len(middles), np.int64), tree.splits
    splits = splits[np.argsort(-sequence.prices[splits])]  # in order, the search stays in the cache
    ends[splits] = np.searchsorted(-middles * SLACK, -sequence.prices[splits], "right")
    starts, cells = np.append(0, ends[parents[1:]]), np.zeros((2 * len(middles), 2))
    met = np.flatnonzero(by_node[:, 0])  # most nodes meet no held-out row
    add_to_ranges(Ranges(starts[met], ends[met], by_node[met].ravel(), cells.ravel()))
    return cells[len(middles) :].T
