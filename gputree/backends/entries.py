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


def bag_entries(problem: Problem, bag: Bags, has_weights: bool) -> Entries:
    """Those of one bag's rows, sorted by class. A bag that is drawn `has_weights`."""
    values, given = to_host(problem.target.values), problem.weights
    n_classes, weights = problem.target.n_classes, to_host(given.values)
    labels, targets = (values, np.empty(0)) if n_classes else (np.empty(0, np.int32), values)
    weights = np.ones(len(values) * has_weights) if weights is None else weights
    entries = new_entries(given.n_active, labels, not n_classes, has_weights)
    fill_entries(entries, Source(targets, weights, np.zeros(n_classes + 1, np.int64)), len(values))
    count = draw_bag(entries, bag, 0, entries, 0) if len(bag.bounds) else given.n_active
    return replace(entries, weights=entries.weights[:count], marks=entries.marks[:count])
