"""Each library, set up to grow one unregularised tree, a forest, or boosted trees."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np
from sklearn.metrics import accuracy_score, r2_score

LIGHTGBM_MOST_LEAVES = 131_072
BEST_FIRST_LEAVES = 31  # of a boosted tree that has no limit on its depth


class Job(NamedTuple):
    """What every learner is asked to do."""

    is_regression: bool
    max_depth: int | None
    n_threads: int
    device: str
    n_rows: int
    n_trees: int = 1  # or rounds
    family: str = "trees"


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


class _YdfForest:
    """With scikit-learn's limits and draws of columns, on binned values, which is its quickest."""

    def __init__(self, job: Job) -> None:
        self._job = job

    def fit(self, X: np.ndarray, y: np.ndarray) -> "_YdfForest":
        ydf, job = import_module("ydf"), self._job
        self._model = ydf.RandomForestLearner(
            label="y",
            task=ydf.Task.REGRESSION if job.is_regression else ydf.Task.CLASSIFICATION,
            num_trees=job.n_trees,
            max_depth=job.max_depth + 1 if job.max_depth else -1,  # it counts the root
            min_examples=1,
            num_candidate_attributes=-1 if job.is_regression else int(X.shape[1] ** 0.5),
            winner_take_all=False,
            compute_oob_performances=False,
            discretize_numerical_columns=True,
            num_threads=job.n_threads,
        ).train({"X": X, "y": y}, verbose=0)
        return self

    def predict(self, X: np.ndarray) -> np.ndarray:
        found = self._model.predict({"X": X}, num_threads=self._job.n_threads)
        if self._job.is_regression:
            return found
        places = (found > 0.5).astype(int) if found.ndim == 1 else found.argmax(axis=1)
        return np.array(self._model.label_classes(), int)[places]

    def score(self, X: np.ndarray, y: np.ndarray) -> float:
        return (r2_score if self._job.is_regression else accuracy_score)(y, self.predict(X))


def _booster(module: str, stem: str, job: Job, **options: Any) -> Any:
    kind = stem + ("Regressor" if job.is_regression else "Classifier")
    return getattr(import_module(module), kind)(learning_rate=0.1, **options)


def _like_scikit_learn(job: Job) -> dict[str, Any]:
    leaves = None if job.max_depth else BEST_FIRST_LEAVES
    return {"max_depth": job.max_depth, "max_leaf_nodes": leaves, "early_stopping": False}


def _gputree_booster(job: Job) -> Any:
    options = {"n_estimators": job.n_trees, "n_jobs": job.n_threads, "backend": job.device}
    return _booster("gputree", "GradientBoosting", job, **options, **_like_scikit_learn(job))


def _scikit_learn_booster(job: Job) -> Any:
    import_module("sklearn.ensemble")
    import_module("threadpoolctl").threadpool_limits(job.n_threads)
    options = {"max_iter": job.n_trees, "random_state": 0} | _like_scikit_learn(job)
    return _booster("sklearn.ensemble", "HistGradientBoosting", job, **options)


def _lightgbm_booster(job: Job) -> Any:
    leaves = 2**job.max_depth if job.max_depth else BEST_FIRST_LEAVES
    options = {"n_estimators": job.n_trees, "n_jobs": job.n_threads, "verbose": -1}
    return _booster(
        "lightgbm", "LGBM", job, max_depth=job.max_depth or -1, num_leaves=leaves, **options
    )


def _xgboost_booster(job: Job) -> Any:
    options = {"n_estimators": job.n_trees, "n_jobs": job.n_threads, "device": job.device}
    if not job.max_depth:
        options |= {"grow_policy": "lossguide", "max_leaves": BEST_FIRST_LEAVES}
    return _booster("xgboost", "XGB", job, max_depth=job.max_depth or 0, **options)


def _catboost_booster(job: Job) -> Any:
    options = {
        "iterations": job.n_trees,
        "thread_count": job.n_threads,
        "depth": job.max_depth or 16,
    }
    if not job.max_depth:
        options |= {"grow_policy": "Lossguide", "max_leaves": BEST_FIRST_LEAVES}
    return _booster(
        "catboost", "CatBoost", job, verbose=False, allow_writing_files=False, **options
    )


class _OnedalBooster:
    """XGBoost's trees, converted for oneDAL to predict with."""

    def __init__(self, job: Job) -> None:
        self._job = job

    def fit(self, X: np.ndarray, y: np.ndarray) -> "_OnedalBooster":
        daal4py = import_module("daal4py")
        daal4py.daalinit(self._job.n_threads)
        self.predict = daal4py.mb.convert_model(_xgboost_booster(self._job).fit(X, y)).predict
        return self

    def score(self, X: np.ndarray, y: np.ndarray) -> float:
        return (r2_score if self._job.is_regression else accuracy_score)(y, self.predict(X))


LEARNERS: dict[str, dict[str, Callable[[Job], Any]]] = {
    "trees": {
        "gputree": _gputree,
        "scikit-learn": _scikit_learn,
        "oneDAL": _onedal,
        "LightGBM": _lightgbm,
        "XGBoost": _xgboost,
    },
    "forests": {
        "gputree": partial(_forest, "gputree"),
        "scikit-learn": partial(_forest, "sklearn.ensemble"),
        "oneDAL": partial(_forest, "sklearnex.ensemble"),
        "YDF": _YdfForest,
    },
    "boosting": {
        "gputree": _gputree_booster,
        "scikit-learn": _scikit_learn_booster,
        "LightGBM": _lightgbm_booster,
        "XGBoost": _xgboost_booster,
        "CatBoost": _catboost_booster,
        "oneDAL": _OnedalBooster,
    },
}
