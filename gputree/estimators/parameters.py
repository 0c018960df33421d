"""Check an estimator's parameters, and resolve them against the data."""

import math
from collections.abc import Callable, Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from gputree.backends.binning import automatic_bins
from gputree.backends.switch import BACKEND_NAME
from gputree.data.features import MAX_ROWS
from gputree.data.problem import Problem
from gputree.growth.cart import Settings

Check = Callable[[Any], bool]


def _is_flag(value: Any) -> bool:
    return isinstance(value, bool | np.bool_)


def _whole(low: int, high: float = math.inf) -> Check:
    return lambda value: (
        isinstance(value, Integral) and not _is_flag(value) and low <= int(value) <= high
    )


def _number(low: float, high: float) -> Check:
    return lambda value: isinstance(value, Real) and low <= float(value) <= high


def _one_of(*choices: str | None) -> Check:
    return lambda value: isinstance(value, str | None) and value in choices


def _fraction(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, Integral) and 0 < float(value) <= 1


# What each parameter may be, in words, and the checks of which it must pass one.
_ALLOWED: dict[str, tuple[str, list[Check]]] = {
    "max_depth": ("None or a whole number from 1", [_one_of(None), _whole(1)]),
    "min_samples_split": ("a whole number from 2, or a fraction", [_whole(2), _fraction]),
    "min_samples_leaf": (
        "a whole number from 1, or a fraction below 1",
        [_whole(1), lambda value: _fraction(value) and value < 1],
    ),
    "min_weight_fraction_leaf": ("a number from 0 to 0.5", [_number(0, 0.5)]),
    "min_impurity_decrease": ("a number from 0", [_number(0, math.inf)]),
    "max_features": (
        "None, 'sqrt', 'log2', a whole number from 1, or a fraction",
        [_one_of(None, "sqrt", "log2"), _whole(1), _fraction],
    ),
    "max_leaf_nodes": ("None or a whole number from 2", [_one_of(None), _whole(2)]),
    "class_weight": (
        "None, 'balanced' or a dict of weights by class",
        [_one_of(None, "balanced"), lambda value: isinstance(value, Mapping)],
    ),
    "max_bins": ("'auto' or a whole number from 4 to 65536", [_one_of("auto"), _whole(4, 65_536)]),
    "categorical_features": (
        "'auto', None, column numbers or a boolean for each column",
        [_one_of("auto", None), lambda value: np.ndim(value) == 1],
    ),
    "backend": (
        "'auto', 'cpu', 'cuda' or a card such as 'cuda:1'",
        [lambda value: isinstance(value, str) and bool(BACKEND_NAME.fullmatch(value))],
    ),
    "n_jobs": (
        "None or a whole number other than 0",
        [_one_of(None), _whole(1), _whole(-MAX_ROWS, -1)],
    ),
    "random_state": (
        "None, a whole number from 0 to 2**32 - 1, or a RandomState",
        [
            _one_of(None),
            _whole(0, 2**32 - 1),
            lambda value: isinstance(value, np.random.RandomState),
        ],
    ),
    "n_estimators": ("a whole number from 1 to 1,000,000", [_whole(1, 10**6)]),
    "max_samples": (
        "None, a whole number from 1, or a fraction",
        [_one_of(None), _whole(1), _fraction],
    ),
    "bootstrap": ("True or False", [_is_flag]),
    "warm_start": ("True or False", [_is_flag]),
    "oob_score": ("True, False or a function of y and its predictions", [_is_flag, callable]),
    "voting": ("'soft' or 'hard'", [_one_of("soft", "hard")]),
    "verbose": (
        "'auto', True or False",
        [_one_of("auto"), _whole(0), _is_flag],
    ),
}


def check_parameter(name: str, value: Any, allowed: tuple[str, list[Check]] | None = None) -> None:
    """Raise if a parameter may not have this value."""
    words, checks = allowed or _ALLOWED[name]
    if not any(check(value) for check in checks):
        raise ValueError(f"{name} must be {words}, not {value!r}.")


def check_parameters(estimator: Any, criteria: tuple[str, ...]) -> None:
    """Raise for the first parameter that is not allowed."""
    for name, value in vars(estimator).items():
        if name == "criterion":
            check_parameter(name, value, (" or ".join(map(repr, criteria)), [_one_of(*criteria)]))
        elif name in _ALLOWED:
            check_parameter(name, value)


def drawn_columns(given: Any, n_columns: int) -> int:
    """The number that a `max_features` stands for."""
    if isinstance(given, str):
        given = math.isqrt(n_columns) if given == "sqrt" else n_columns.bit_length() - 1
    elif not isinstance(given, Integral):
        given = (given or 1) * n_columns
    return min(max(int(given), 1), n_columns)


def draw_seed(random_state: Any) -> int:
    """The seed of all of a fit's random choices."""
    return int(check_random_state(random_state).randint(2**31 - 1))


def resolve_settings(
    estimator: Any, problem: Problem, n_tree_columns: int | None = None
) -> Settings:
    """Turn a tree's fractions and defaults into numbers. Only ensembles give `n_tree_columns`."""
    n_rows, n_columns = problem.weights.n_active, problem.features.n_columns

    def rows(given: Any) -> int:
        return (
            min(int(given), n_rows + 1)
            if isinstance(given, Integral)
            else math.ceil(given * n_rows)
        )

    return Settings(
        criterion="entropy" if estimator.criterion == "log_loss" else estimator.criterion,
        max_depth=min(int(estimator.max_depth or n_rows), n_rows),
        min_samples_split=max(rows(estimator.min_samples_split), 2),
        min_samples_leaf=rows(estimator.min_samples_leaf),
        min_weight_fraction_leaf=float(estimator.min_weight_fraction_leaf),
        min_impurity_decrease=float(estimator.min_impurity_decrease),
        max_features=drawn_columns(estimator.max_features, n_tree_columns or n_columns),
        max_leaf_nodes=estimator.max_leaf_nodes and min(int(estimator.max_leaf_nodes), n_rows + 1),
        max_bins=automatic_bins(n_columns)
        if estimator.max_bins == "auto"
        else int(estimator.max_bins),
        n_tree_columns=n_tree_columns or n_columns,
        is_ensemble=n_tree_columns is not None,
    )
