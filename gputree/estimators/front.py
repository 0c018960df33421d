"""`gputree.fit`: pick an estimator and fit it."""

import warnings
from typing import Any

from gputree.backends.switch import adopt, at_home
from gputree.data.target import guess_task, target_vector
from gputree.estimators.bagging import BaggingClassifier, BaggingRegressor
from gputree.estimators.boosting import GradientBoostingClassifier, GradientBoostingRegressor
from gputree.estimators.forest import RandomForestClassifier, RandomForestRegressor
from gputree.estimators.tree import DecisionTreeClassifier, DecisionTreeRegressor

_ESTIMATORS: dict[str, dict[str, Any]] = {
    "cart": {"classification": DecisionTreeClassifier, "regression": DecisionTreeRegressor},
    "forest": {"classification": RandomForestClassifier, "regression": RandomForestRegressor},
    "bagging": {"classification": BaggingClassifier, "regression": BaggingRegressor},
    "boosting": {
        "classification": GradientBoostingClassifier,
        "regression": GradientBoostingRegressor,
    },
}


def fit(
    X: Any,
    y: Any,
    *,
    model: str = "cart",
    task: str = "auto",
    sample_weight: Any = None,
    **parameters: Any,
) -> Any:
    """Fit a model to the rows of `X` and return the fitted estimator.

    `task="auto"` takes text, booleans and at most 32 distinct whole numbers as classes, and other
    numbers as a regression target. `parameters` go to the estimator, such as `backend="cuda"`.
    """
    if model not in _ESTIMATORS:
        raise ValueError(f"model must be {' or '.join(map(repr, _ESTIMATORS))}, not {model!r}.")
    if task == "auto":
        with at_home(y):
            vector = target_vector(adopt(y))
            y, (task, note) = vector, guess_task(y, vector)
        if note:
            warnings.warn(note, stacklevel=2)
    if task not in _ESTIMATORS[model]:
        raise ValueError(f"task must be 'auto', 'classification' or 'regression', not {task!r}.")
    return _ESTIMATORS[model][task](**parameters).fit(X, y, sample_weight)
