"""Pick rows evenly, and set some aside to judge a fit by."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gputree.data.arrays import Array, beside, to_host
from gputree.data.problem import Problem
from gputree.data.spread import Recipe, Spread
from gputree.data.target import Target


def spread_picks(n_rows: int, count: int, seed: int) -> NDArray[np.int64]:
    """One row at random from each of `count` equal runs."""
    bounds = np.arange(count + 1, dtype=np.int64) * n_rows // count
    # The legacy generator, whose stream NumPy promises never to change.
    return bounds[:-1] + np.random.RandomState(seed).randint(1 << 30, size=count) % np.diff(bounds)


def hold_out(problem: Problem, count: int, seed: int) -> tuple[Problem, Problem | None]:
    """The problem with no weight on about `count` rows, and those rows.

    Each class gives its share, but never its last row.
    """
    target, weights = problem.target, problem.weights
    values = weights.values
    if values is None:
        values = (target.values == target.values).astype(np.float64)
    labels, sizes = target.values, np.array([weights.n_active])
    picks = spread_picks(weights.n_active, count, seed)  # among the rows in the order of classes
    if target.n_classes:
        sizes = to_host(np.bincount(labels[values > 0], minlength=target.n_classes))
        owners = sizes.cumsum().searchsorted(picks, "right")
        picks = picks[(np.bincount(owners, minlength=len(sizes)) < sizes)[owners]]
    if len(picks) == 0:
        return problem, None
    if isinstance(
        values, Spread
    ):  # the held rows stay where they are, and the others weigh nothing
        own = values.host.keep(_by_partition(values, target, picks))
        is_held = values.apply(_flags_at, values, labels, target.n_classes, own)
        held = Problem(problem.features, problem.schema, target, weights.like(values * is_held))
        return replace(problem, weights=weights.like(values * ~is_held)), held
    rows, kept = _rows_at(values, labels, target.n_classes, picks), values.copy()
    kept[rows] = 0
    taken = replace(target, values=labels.take(rows)), weights.like(values.take(rows))
    held = Problem(problem.features.take(rows), problem.schema, *taken)
    return replace(problem, weights=weights.like(kept)), held


def _rows_at(weights: Array, labels: Array, n_classes: int, picks: NDArray[np.int64]) -> Array:
    rows: Array = np.flatnonzero(weights)
    if n_classes:
        labels = labels.take(rows)
        small = labels.astype(np.int16) if n_classes < 1 << 15 else labels  # sorts by radix
        rows = rows.take(np.argsort(small, kind="stable"))
    return rows.take(beside(picks, rows))


def _flags_at(weights: Array, *arguments: Any) -> Array:
    flags = np.zeros(len(weights), bool)
    flags[_rows_at(weights, *arguments)] = True
    return flags


def _by_partition(weights: Spread, target: Target, picks: NDArray[np.int64]) -> list[Array]:
    """Each one's picks, counted among its own rows."""
    labels = (target.values * (target.n_classes > 0))[weights > 0].astype(np.intp)
    sizes = np.array(
        weights.host.each(Recipe(np.bincount, (labels, None, max(target.n_classes, 1))))
    )
    ends = sizes.T.cumsum()  # of the runs, which go by class and then by partition
    runs = ends.searchsorted(picks, "right")
    own, owners = picks - ends[runs] + sizes.cumsum(axis=1).T.ravel()[runs], runs % len(sizes)
    order = owners.argsort(kind="stable")
    return np.split(
        own[order].astype(np.int32), np.bincount(owners, minlength=len(sizes)).cumsum()[:-1]
    )
