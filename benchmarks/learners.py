"""Each library, set up to grow one unregularised tree, or a forest with its own defaults."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any, NamedTuple

LIGHTGBM_MOST_LEAVES = 131_072


class Job(NamedTuple):
    """What every learner is asked to do."""

    is_regression: bool
    max_depth: int | None
    n_threads: int
    device: str
    n_rows: int
    n_trees: int = 0  # of a forest; 0 for a single tree


def _gputree(job: Job) -> Any:
    import gputree

    kind = gputree.DecisionTreeRegressor if job.is_regression else gputree.DecisionTreeClassifier
    return kind(max_depth=job.max_depth, n_jobs=job.n_threads, backend=job.device)


def _scikit_learn(job: Job) -> Any:
    from sklearn import tree

    kind = tree.DecisionTreeRegressor if job.is_regression else tree.DecisionTreeClassifier
    return kind(max_depth=job.max_depth, random_state=0)


def _onedal(job: Job) -> Any:
    from sklearnex import ensemble

    kind = ensemble.RandomForestRegressor if job.is_regression else ensemble.RandomForestClassifier
    return kind(
        n_estimators=1,
        bootstrap=False,
        max_features=None,
        max_depth=job.max_depth,
        n_jobs=job.n_threads,
        random_state=0,
    )


def _lightgbm(job: Job) -> Any:
    import lightgbm

    kind = lightgbm.LGBMRegressor if job.is_regression else lightgbm.LGBMClassifier
    return kind(
        n_estimators=1,
        learning_rate=1,
        max_depth=job.max_depth or -1,
        num_leaves=min(2 ** (job.max_depth or 99), job.n_rows, LIGHTGBM_MOST_LEAVES),
        min_child_samples=1,
        n_jobs=job.n_threads,
        verbose=-1,
    )


def _xgboost(job: Job) -> Any:
    import xgboost

    kind = xgboost.XGBRegressor if job.is_regression else xgboost.XGBClassifier
    return kind(
        n_estimators=1,
        learning_rate=1,
        max_depth=job.max_depth or 0,
        min_child_weight=0,
        reg_lambda=0,
        tree_method="hist",
        n_jobs=job.n_threads,
        device=job.device,
    )


def _forest(module: str, job: Job) -> Any:
    kind = "RandomForestRegressor" if job.is_regression else "RandomForestClassifier"
    options = {"backend": job.device} if module == "gputree" else {}
    return getattr(import_module(module), kind)(
        job.n_trees, max_depth=job.max_depth, n_jobs=job.n_threads, random_state=0, **options
    )


FORESTS: dict[str, Callable[[Job], Any]] = {
    "gputree": partial(_forest, "gputree"),
    "scikit-learn": partial(_forest, "sklearn.ensemble"),
    "oneDAL": partial(_forest, "sklearnex.ensemble"),
}
LEARNERS: dict[str, Callable[[Job], Any]] = {
    "gputree": _gputree,
    "scikit-learn": _scikit_learn,
    "oneDAL": _onedal,
    "LightGBM": _lightgbm,
    "XGBoost": _xgboost,
}
