"""Pick rows evenly, and set some aside to judge a fit by."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from gputree.data.arrays import Array, beside, to_host
from gputree.data.problem import Problem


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
    rows: Array = np.flatnonzero(values)
    picks = spread_picks(weights.n_active, count, seed)
    if target.n_classes:
        labels = target.values.take(rows)
        small = labels.astype(np.int16) if target.n_classes < 1 << 15 else labels  # sorts by radix
        rows, ends = (
            rows.take(np.argsort(small, kind="stable")),
            to_host(np.bincount(labels)).cumsum(),
        )
        owners = ends.searchsorted(picks, "right")
        is_emptied = np.bincount(owners, minlength=len(ends)) == np.diff(ends, prepend=0)
        picks = picks[~is_emptied[owners]]
    if len(picks) == 0:
        return problem, None
    rows, kept = rows.take(beside(picks, rows)), values.copy()
    kept[rows] = 0
    features = problem.features.take(rows)
    held = replace(target, values=target.values.take(rows))
    return (
        replace(problem, weights=weights.like(kept)),
        Problem(features, problem.schema, held, weights.like(values.take(rows))),
    )
