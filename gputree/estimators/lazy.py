"""Fit to Dask collections, and predict them."""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass
from functools import wraps
from importlib import import_module
from typing import Any, cast

import numpy as np
from sklearn.utils.validation import check_is_fitted

from gputree.data.columns import Block
from gputree.data.extras import import_extra
from gputree.data.features import Features
from gputree.data.spread import Lazy, is_dask
from gputree.data.tables import Table
from gputree.estimators.parameters import check_parameter

# The values that each of these parameters may have on Dask.
_SUPPORTED: dict[str, tuple[Any, ...]] = {
    "criterion": ("gini", "entropy", "log_loss", "misclassification", "squared_error"),
    "loss": ("log_loss", "squared_error", "poisson", "gamma"),
    "missing": ("learn",),
    "oblique": (False,),
    "prune": (None,),
    "oob_score": (False,),
    "backend": ("auto", "cpu", "cuda"),
}


def dask_module(name: str) -> Any:
    """One of the backend's."""
    import_extra("distributed", "dask")
    return import_module(f"gputree.backends.dask.{name}")


def fits_on_dask[Method: Callable[..., Any]](fit: Method) -> Method:
    """Given a Dask X, `fit` gets a session in its place, which holds y and the weights too."""

    @wraps(fit)
    def fit_anywhere(self: Any, X: Any, y: Any, sample_weight: Any = None, **others: Any) -> Any:
        if not (isinstance(X, Lazy) or is_dask(X)):
            return fit(self, X, y, sample_weight, **others)
        refuse_options(self, sample_weight is not None, others)
        check_parameter("n_jobs", self.n_jobs)
        rows = X if isinstance(X, Lazy) else Lazy(X)
        if hasattr(array := rows.table, "chunks") and array.ndim == 2 and array.size > 0:  # or NaN
            Table(array.shape, None)  # which checks the limits
        with dask_module("session").Session(rows, y, sample_weight, self.n_jobs) as session:
            return fit(self, session, None)

    return cast("Method", fit_anywhere)


def refuse_options(model: Any, has_weights: bool, others: dict[str, Any]) -> None:
    """Before any partition is read."""
    given = model.get_params()
    named = [name for name, value in others.items() if value is not None]
    for name, value in given.items():
        allowed = _SUPPORTED.get(name.removeprefix("estimator__"))
        if allowed is not None and value not in allowed:
            named.append(f"{name}={value!r}")
        if name.endswith("priors") and value is not None and has_weights:
            named.append("priors with sample_weight")
    if (tree := given.get("estimator")) is not None and not hasattr(tree, "criterion"):
        named.append(f"estimator={tree!r}")
    if named:
        raise ValueError(f"{named[0]} is not supported on Dask.")


def predicts_on_dask[Method: Callable[..., Any]](predict: Method) -> Method:
    """A Dask array gives an array, and a frame gives a series or a frame with its index."""

    @wraps(predict)
    def predict_anywhere(self: Any, X: Any) -> Any:
        if not is_dask(X):
            return predict(self, X)
        check_is_fitted(self)
        own = copy(self).set_params(n_jobs=self.n_jobs or 1)  # Dask runs a task on each thread
        blank = predict(own, Features([Block(np.full((1, self.n_features_in_), np.nan))]))[:0]
        job = _Prediction(own, predict.__name__, blank)
        shared = import_module("dask").delayed(job, traverse=False)  # each worker gets it once
        if not hasattr(X, "chunks"):
            return X.map_partitions(_with_index, shared, meta=_with_index(X._meta, job))
        if X.ndim != 2:
            raise ValueError(f"X must have rows and columns, but its shape is {X.shape}.")
        shape = {"drop_axis": 1} if blank.ndim == 1 else {"chunks": (X.chunks[0], blank.shape[1:])}
        return X.rechunk({1: -1}).map_blocks(
            _of_part, shared, meta=blank, dtype=blank.dtype, **shape
        )

    return cast("Method", predict_anywhere)


@dataclass(frozen=True)
class _Prediction:
    model: Any
    method: str
    blank: Any  # the answer for no rows


def _of_part(part: Any, job: _Prediction) -> Any:
    return getattr(job.model, job.method)(part) if part.shape[0] else job.blank


def _with_index(part: Any, job: _Prediction) -> Any:
    pandas, found = import_module("pandas"), _of_part(part, job)
    if found.ndim == 1:
        return pandas.Series(
            found, part.index, "str" if _is_text(job.model, found) else found.dtype, job.method
        )
    return pandas.DataFrame(found, part.index, job.model.classes_)


def _is_text(model: Any, found: Any) -> bool:
    return found.dtype.kind in "OU" and isinstance(model.classes_[0], str)
