"""The folds of a cross-validation, among the rows that have weight."""

import warnings
from collections.abc import Iterator
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gputree.data.arrays import to_host
from gputree.data.problem import Problem


class Fold(NamedTuple):
    """Rows to learn from, and rows to judge by."""

    is_trained: NDArray[np.bool_]
    tested: NDArray[np.intp]


def make_folds(cv: Any, problem: Problem, seed: int) -> list[Fold]:
    """`cv` is a number of folds, each row's fold, a splitter, or pairs of row numbers."""
    y, weights = to_host(problem.target.values), problem.weights.values
    is_active = np.ones(len(y), bool) if weights is None else to_host(weights) > 0
    folds = []
    for trained, tested in row_splits(cv, y, is_active, problem.target.n_classes > 0, seed):
        is_trained, is_tested = np.zeros((2, len(y)), bool)
        try:
            is_trained[trained], is_tested[tested] = True, True
        except IndexError as error:
            raise ValueError(f"cv must give row numbers of X: {error}.") from None
        folds.append(Fold(is_trained & is_active, np.flatnonzero(is_tested & is_active)))
        if not folds[-1].is_trained.any():
            raise ValueError(f"cv leaves no row of any weight to learn from in fold {len(folds)}.")
    folds = [fold for fold in folds if len(fold.tested)]
    if not folds and problem.weights.n_active > 1:
        raise ValueError("cv holds out no row of any weight, or is a spent generator.")
    return folds


def row_splits(
    cv: Any, y: NDArray[Any], is_active: NDArray[np.bool_], has_classes: bool, seed: int
) -> Iterator[tuple[Any, Any]]:
    """For each fold, the rows to learn from and those to judge by."""
    from sklearn.model_selection import KFold, StratifiedKFold

    if isinstance(cv, Integral):
        rows = np.flatnonzero(is_active)
        if (count := min(int(cv), len(rows))) < 2:
            return
        is_stratified = has_classes and np.bincount(y[rows]).max() >= count
        splitter = (StratifiedKFold if is_stratified else KFold)(
            count, shuffle=True, random_state=seed
        )
        with warnings.catch_warnings():  # of rare or many classes, which do no harm here
            warnings.simplefilter("ignore", UserWarning)
            splits = splitter.split(rows, y[rows])
            first = next(splits)
        yield rows[first[0]], rows[first[1]]
        yield from ((rows[trained], rows[tested]) for trained, tested in splits)
    elif hasattr(cv, "split"):
        yield from cv.split(np.empty((len(y), 0)), y)
    elif len(given := cv if hasattr(cv, "__len__") else list(cv)) and np.isscalar(
        next(iter(given))
    ):
        if len(names := np.asarray(given)) != len(y):
            raise ValueError(f"cv names the folds of {len(names)} rows, but X has {len(y)}.")
        yield from ((names != name, names == name) for name in np.unique(names))
    elif any(len(pair) != 2 for pair in given):
        raise ValueError("cv must list one fold for each row, or pairs of row numbers.")
    else:
        yield from given
