"""Check an estimator's parameters, and resolve them against the data."""

import math
import sys
from collections.abc import Callable, Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import check_random_state

from gputree.backends.binning import automatic_bins
from gputree.backends.switch import BACKEND_NAME
from gputree.data.arrays import first_true
from gputree.data.problem import Problem
from gputree.data.stakes import by_label
from gputree.data.tables import MAX_ROWS
from gputree.growth.settings import Settings

Check = Callable[[Any], bool]

_TINY, _HUGE = sys.float_info.min, sys.float_info.max
_FLAGS = "bootstrap", "warm_start", "oblique", "rules", "winnow", "subset"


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
    "max_trees": ("None or a whole number from 1", [_one_of(None), _whole(1)]),
    "missing_text": ("text", [lambda value: isinstance(value, str)]),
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
    "ccp_alpha": ("a number from 0", [_number(0, math.inf)]),
    "cp": ("None or a finite number from 0", [_one_of(None), _number(0, _HUGE)]),
    "prune": ("None, 'cv' or '1se'", [_one_of(None, "cv", "1se")]),
    "cv": (
        "a number of folds from 2, each row's fold, a splitter, or pairs of row numbers",
        [_whole(2), lambda v: not isinstance(v, str) and (hasattr(v, "split") or np.iterable(v))],
    ),
    "missing": ("'learn' or 'surrogate'", [_one_of("learn", "surrogate")]),
    "confidence": ("None or a number above 0, up to 0.5", [_one_of(None), _number(_TINY, 0.5)]),
    "min_cases": ("a finite number above 0", [_number(_TINY, _HUGE)]),
    "trials": ("a whole number from 1 to 1,000", [_whole(1, 1000)]),
    "feature_costs": (
        "None, a cost for each column, or a dict of costs by column name",
        [_one_of(None), lambda value: isinstance(value, Mapping) or np.ndim(value) == 1],
    ),
    **{name: ("True or False", [_is_flag]) for name in _FLAGS},
    "n_leaves": ("a whole number from 1", [_whole(1)]),
    "priors": (
        "None, 'equal', a share for each class, or a dict of shares by class",
        [_one_of(None, "equal"), lambda value: np.iterable(value) and not isinstance(value, str)],
    ),
    "class_weight": (
        "None, 'balanced' or a dict of weights by class",
        [_one_of(None, "balanced"), lambda value: isinstance(value, Mapping)],
    ),
    "monotonic_cst": (
        "None, a sign for each column, or a dict of signs by column name",
        [_one_of(None), lambda value: isinstance(value, Mapping) or np.ndim(value) == 1],
    ),
    "max_bins": ("'auto' or a whole number from 4 to 65536", [_one_of("auto"), _whole(4, 65_536)]),
    "categorical_features": (
        "'auto', None, column names or numbers, or a boolean for each column",
        [_one_of("auto", "from_dtype", None), lambda value: np.ndim(value) == 1],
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
    "oob_score": ("True, False or a function of y and its predictions", [_is_flag, callable]),
    "learning_rate": ("a finite number above 0", [_number(_TINY, _HUGE)]),
    "l2_regularization": ("a finite number from 0", [_number(0, _HUGE)]),
    "subsample": ("a number above 0, up to 1", [_number(_TINY, 1)]),
    "quantile": ("None or a number between 0 and 1", [_one_of(None), _number(_TINY, 1 - 2**-53)]),
    "early_stopping": ("'auto', True or False", [_one_of("auto"), _is_flag]),
    "validation_fraction": (
        "None, a whole number from 1, or a fraction below 1",
        [_one_of(None), _whole(1), _number(_TINY, 1 - 2**-53)],
    ),
    "n_iter_no_change": ("a whole number from 1", [_whole(1)]),
    "tol": ("a finite number from 0", [_number(0, _HUGE)]),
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


def check_depth(value: Any, may_be_auto: bool = False) -> None:
    """For the depth at which a tree is cut for showing."""
    words = f"None{', ' + repr('auto') if may_be_auto else ''} or a whole number from 0"
    check_parameter(
        "max_depth", value, (words, [_one_of(None, *["auto"] * may_be_auto), _whole(0)])
    )


def check_node(value: Any, count: int) -> None:
    """For the number of one of so many nodes."""
    check_parameter(
        "node", value, (f"a whole number from 0 to {count - 1}", [_whole(0, count - 1)])
    )


def check_parameters(estimator: Any, criteria: tuple[str, ...]) -> None:
    """Raise for the first parameter that is not allowed."""
    for name, value in vars(estimator).items():
        if name in ("criterion", "loss"):
            check_parameter(name, value, (" or ".join(map(repr, criteria)), [_one_of(*criteria)]))
        elif name in _ALLOWED:
            check_parameter(name, value)


def check_risk_pruning(tree: Any, is_asked: bool) -> None:
    """A node's risk would depend on bounds that the rest of the tree sets."""
    if is_asked and tree.monotonic_cst is not None:
        raise ValueError("A tree with monotonic_cst cannot be pruned by risk. Use ccp_alpha.")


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


def _by_column(name: str, given: Any, problem: Problem, default: int) -> Any:
    """A dict by name as a list, or as None if it is empty. Anything else is left alone."""
    if not isinstance(given := by_label(given), Mapping):
        return given
    names = problem.schema.names or ()
    if unknown := set(given).difference(names):
        raise ValueError(f"{name} names {unknown.pop()!r}, which is not a column of X.")
    return [given.get(column, default) for column in names] or None


def column_prices(given: Any, problem: Problem) -> NDArray[np.float64]:
    """`feature_costs` for each column, over the lowest."""
    n_columns, given = problem.features.n_columns, _by_column("feature_costs", given, problem, 1)
    costs = [1.0] * n_columns if given is None else list(given)
    if len(costs) != n_columns or not all(map(_number(1e-100, 1e100), costs)):
        raise ValueError(
            f"feature_costs must give a finite number above 0 for each of the {n_columns} "
            f"columns: {given!r}."
        )
    return np.array(costs, float) / min(costs)


def _signs(given: Any, problem: Problem) -> NDArray[np.int32]:
    """`monotonic_cst` as a sign for each column, or as none if it constrains nothing."""
    n_columns, n_classes = problem.features.n_columns, problem.target.n_classes
    given = _by_column("monotonic_cst", given, problem, 0)
    if given is None:
        return np.empty(0, np.int32)
    signs = list(given)
    if len(signs) != n_columns or not all(_number(-1, 1)(s) and s % 1 == 0 for s in signs):
        raise ValueError(
            f"monotonic_cst must give -1, 0 or 1 for each of the {n_columns} columns: {given!r}."
        )
    found = np.array(signs, np.int32)
    if (column := first_true((found != 0) & problem.schema.is_categorical)) is not None:
        raise ValueError(f"monotonic_cst constrains column {column}, but categories have no order.")
    if found.any() and n_classes > 2:
        raise ValueError(f"monotonic_cst needs a regression or two classes, but y has {n_classes}.")
    return found if found.any() and n_classes != 1 else found[:0]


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

    criterion = estimator.criterion
    variants = criterion == "gain_ratio", estimator.missing == "surrogate", bool(estimator.oblique)
    if any(variants) and estimator.monotonic_cst is not None:
        raise ValueError(
            "monotonic_cst cannot be kept with gain ratio, surrogates or oblique splits."
        )
    return Settings(
        criterion="entropy" if criterion in ("log_loss", "gain_ratio") else criterion,
        by_ratio=variants[0],
        has_surrogates=variants[1],
        is_oblique=variants[2],
        is_stepwise=any(variants),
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
        signs=_signs(estimator.monotonic_cst, problem),
    )
