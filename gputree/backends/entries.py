"""Room for entries on the host. In growth by levels they have one half, and each makes new ones."""

from dataclasses import replace
from typing import Any

import numpy as np

from gputree.backends.protocol import Allocate
from gputree.data.arrays import to_host
from gputree.data.problem import Problem
from gputree.kernels.cpu.bags import draw_bag
from gputree.kernels.cpu.binning import AHEAD
from gputree.kernels.cpu.entries import Source, fill_entries
from gputree.kernels.layout import SQUARED_ERROR, Bags, Entries, Rule
from gputree.model.lists import Ints


def double_entries(
    count: int, rule: Rule, labels: Ints, has_weights: bool, slopes: Any, empty: Allocate = np.empty
) -> Entries:
    """Room for both halves of a stand's. `slopes` are None but in boosting."""
    return Entries(
        rows=empty(2 * count + AHEAD, np.int32),
        targets=empty(2 * count * (rule.criterion == SQUARED_ERROR), np.float64),
        weights=empty(2 * count * (has_weights and slopes is None), np.float64),
        labels=labels,
        marks=empty(count, np.uint8),
        slopes=np.empty(0, np.int64) if slopes is None else slopes,
    )


def new_entries(count: int, labels: Ints, has_targets: bool, has_weights: bool) -> Entries:
    """Room for so many."""
    rows = np.empty(count + AHEAD, np.int32)
    rows[count:] = 0
    targets, weights = np.empty(count * has_targets), np.empty(count * has_weights)
    return Entries(rows, targets, weights, labels, np.empty(count, np.uint8), np.empty(0, np.int64))


def entries_like(entries: Entries, count: int) -> Entries:
    """Room for so many of the same kind."""
    return new_entries(count, entries.labels, len(entries.targets) > 0, len(entries.weights) > 0)


def fill_bag(
    entries: Entries,
    problem: Problem,
    n_classes: int,
    bags: Bags,
    tree: int = 0,
    first_row: int = 0,
) -> int:
    """Put one tree's rows first, sorted by class, and count them. A partition has a `first_row`."""
    values, weights = to_host(problem.target.values), to_host(problem.weights.values)
    weights = np.ones(len(values) * bool(len(entries.weights))) if weights is None else weights
    targets = values if len(entries.targets) else np.empty(0)
    fill_entries(entries, Source(targets, weights, np.zeros(n_classes + 1, np.int64)), len(values))
    if len(bags.bounds):
        return draw_bag(entries, bags, tree, entries, first_row)
    return problem.weights.n_active


def bag_entries(problem: Problem, bag: Bags, has_weights: bool) -> Entries:
    """Those of one bag's rows, sorted by class. A bag that is drawn `has_weights`."""
    n_classes = problem.target.n_classes
    labels = to_host(problem.target.values) if n_classes else np.empty(0, np.int32)
    entries = new_entries(problem.weights.n_active, labels, not n_classes, has_weights)
    count = fill_bag(entries, problem, n_classes, bag)
    return replace(entries, weights=entries.weights[:count], marks=entries.marks[:count])
