"""What each parameter may be."""

import math
import sys
from collections.abc import Callable, Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np

from gputree.backends.switch import BACKEND_NAME
from gputree.data.tables import MAX_ROWS

type Check = Callable[[Any], bool]
type Allowed = tuple[str, list[Check]]  # in words, and the checks of which a value must pass one

_TINY, _HUGE = sys.float_info.min, sys.float_info.max
_FLAGS = "bootstrap", "warm_start", "oblique", "rules", "winnow", "subset"


def _is_flag(value: Any) -> bool:
    return isinstance(value, bool | np.bool_)


def whole(low: int, high: float = math.inf) -> Check:
    """For a whole number in this range, which a boolean is not."""
    return lambda value: (
        isinstance(value, Integral) and not _is_flag(value) and low <= int(value) <= high
    )


def number(low: float, high: float) -> Check:
    """For any number in this range."""
    return lambda value: isinstance(value, Real) and low <= float(value) <= high


def one_of(*choices: str | None) -> Check:
    """For one of some words, or None."""
    return lambda value: isinstance(value, str | None) and value in choices


def _fraction(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, Integral) and 0 < float(value) <= 1


def choice(*words: str) -> Allowed:
    """One of these."""
    *others, last = map(repr, words)
    return " or ".join([", ".join(others)] * bool(others) + [last]), [one_of(*words)]


ALLOWED: dict[str, Allowed] = {
    "max_trees": ("None or a whole number from 1", [one_of(None), whole(1)]),
    "missing_text": ("text", [lambda value: isinstance(value, str)]),
    "max_depth": ("None or a whole number from 1", [one_of(None), whole(1)]),
    "min_samples_split": ("a whole number from 2, or a fraction", [whole(2), _fraction]),
    "min_samples_leaf": (
        "a whole number from 1, or a fraction below 1",
        [whole(1), lambda value: _fraction(value) and value < 1],
    ),
    "min_weight_fraction_leaf": ("a number from 0 to 0.5", [number(0, 0.5)]),
    "min_impurity_decrease": ("a number from 0", [number(0, math.inf)]),
    "max_features": (
        "None, 'sqrt', 'log2', a whole number from 1, or a fraction",
        [one_of(None, "sqrt", "log2"), whole(1), _fraction],
    ),
    "max_leaf_nodes": ("None or a whole number from 2", [one_of(None), whole(2)]),
    "ccp_alpha": ("a number from 0", [number(0, math.inf)]),
    "cp": ("None or a finite number from 0", [one_of(None), number(0, _HUGE)]),
    "prune": ("None, 'cv' or '1se'", [one_of(None, "cv", "1se")]),
    "cv": (
        "a number of folds from 2, each row's fold, a splitter, or pairs of row numbers",
        [whole(2), lambda v: not isinstance(v, str) and (hasattr(v, "split") or np.iterable(v))],
    ),
    "missing": choice("learn", "surrogate"),
    "confidence": ("None or a number above 0, up to 0.5", [one_of(None), number(_TINY, 0.5)]),
    "min_cases": ("a finite number above 0", [number(_TINY, _HUGE)]),
    "trials": ("a whole number from 1 to 1,000", [whole(1, 1000)]),
    "feature_costs": (
        "None, a cost for each column, or a dict of costs by column name",
        [one_of(None), lambda value: isinstance(value, Mapping) or np.ndim(value) == 1],
    ),
    **{name: ("True or False", [_is_flag]) for name in _FLAGS},
    "n_leaves": ("a whole number from 1", [whole(1)]),
    "priors": (
        "None, 'equal', a share for each class, or a dict of shares by class",
        [one_of(None, "equal"), lambda value: np.iterable(value) and not isinstance(value, str)],
    ),
    "class_weight": (
        "None, 'balanced' or a dict of weights by class",
        [one_of(None, "balanced"), lambda value: isinstance(value, Mapping)],
    ),
    "monotonic_cst": (
        "None, a sign for each column, or a dict of signs by column name",
        [one_of(None), lambda value: isinstance(value, Mapping) or np.ndim(value) == 1],
    ),
    "max_bins": ("'auto' or a whole number from 4 to 65536", [one_of("auto"), whole(4, 65_536)]),
    "categorical_features": (
        "'auto', None, column names or numbers, or a boolean for each column",
        [one_of("auto", "from_dtype", None), lambda value: np.ndim(value) == 1],
    ),
    "backend": (
        "'auto', 'cpu', 'cuda' or a card such as 'cuda:1'",
        [lambda value: isinstance(value, str) and bool(BACKEND_NAME.fullmatch(value))],
    ),
    "n_jobs": (
        "None or a whole number other than 0",
        [one_of(None), whole(1), whole(-MAX_ROWS, -1)],
    ),
    "random_state": (
        "None, a whole number from 0 to 2**32 - 1, or a RandomState",
        [
            one_of(None),
            whole(0, 2**32 - 1),
            lambda value: isinstance(value, np.random.RandomState),
        ],
    ),
    "n_estimators": ("a whole number from 1 to 1,000,000", [whole(1, 10**6)]),
    "max_samples": (
        "None, a whole number from 1, or a fraction",
        [one_of(None), whole(1), _fraction],
    ),
    "oob_score": ("True, False or a function of y and its predictions", [_is_flag, callable]),
    "learning_rate": ("a finite number above 0", [number(_TINY, _HUGE)]),
    "l2_regularization": ("a finite number from 0", [number(0, _HUGE)]),
    "subsample": ("a number above 0, up to 1", [number(_TINY, 1)]),
    "quantile": ("None or a number between 0 and 1", [one_of(None), number(_TINY, 1 - 2**-53)]),
    "early_stopping": ("'auto', True or False", [one_of("auto"), _is_flag]),
    "validation_fraction": (
        "None, a whole number from 1, or a fraction below 1",
        [one_of(None), whole(1), number(_TINY, 1 - 2**-53)],
    ),
    "n_iter_no_change": ("a whole number from 1", [whole(1)]),
    "tol": ("a finite number from 0", [number(0, _HUGE)]),
    "voting": choice("soft", "hard"),
    "verbose": ("'auto', True or False", [one_of("auto"), whole(0), _is_flag]),
}
