"""What every estimator does alike: read its input, grow trees, and remember its columns."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from gputree.backends.protocol import Backend
from gputree.backends.switch import adopt, at_home, run_on_backend
from gputree.backends.threads import Threads, thread_count
from gputree.data.arrays import Array, look_up, to_host
from gputree.data.features import Features, as_matrix, prediction_features, training_features
from gputree.data.problem import Problem
from gputree.data.target import Target, class_target, regression_target, target_vector
from gputree.data.weights import row_weights
from gputree.growth.bags import Sampling, draw_bags
from gputree.growth.cart import grow_carts
from gputree.growth.progress import expected_steps, reporting
from gputree.growth.settings import Settings
from gputree.kernels.layout import Bags
from gputree.model.tree import Tree


class Model(BaseEstimator):
    """The base of all estimators."""

    _fitted_attribute: ClassVar[str]
    _criteria: ClassVar[tuple[str, ...]]
    n_jobs: int | None

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, self._fitted_attribute)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _check_columns(self, X: Any, matrix: Array, reset: bool) -> None:
        is_plain = X is matrix and not hasattr(self, "feature_names_in_")
        if is_plain and (reset or matrix.shape[1] == self.n_features_in_):
            self.n_features_in_: int = matrix.shape[1]  # scikit-learn's check would take longer
        else:
            named = X if hasattr(X, "columns") else matrix
            validate_data(self, named, skip_check_array=True, reset=reset)

    def _features(self, X: Any) -> Features:
        check_is_fitted(self)
        with at_home(X):
            matrix = as_matrix(adopt(X))
            self._check_columns(X, matrix, reset=False)
            return prediction_features(matrix, self._schema)

    def predict(self, X: Any) -> Array:
        """Each row's class, which is the first of the highest probability, or its mean target."""
        return self._predict(self._features(X))

    def predict_one(self, row: Sequence[Any] | Mapping[str, Any]) -> Any:
        """The prediction for one row: its values in order, or a dict of them by column name."""
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        return self._predict_values(row if type(row) is list else self._row_values(row))

    def _predict_values(self, values: Sequence[Any]) -> Any:
        if len(values) != self.n_features_in_:
            raise ValueError(
                f"The row has {len(values)} values, but the model has {self.n_features_in_}."
            )
        matrix = np.empty((1, len(values)), object)
        matrix[0] = values
        return self._predict(prediction_features(matrix, self._schema))[0]

    def _row_values(self, row: Any) -> list[Any]:
        if isinstance(row, np.ndarray) and row.ndim == 1:
            return (row if row.dtype.kind == "f" else as_matrix(row[None])[0]).tolist()
        if isinstance(row, tuple):
            return list(row)
        if not hasattr(row, "keys"):
            raise TypeError(
                f"A row is a list, a tuple, a one-dimensional array or a dict, not {row!r}."
            )
        if not hasattr(self, "feature_names_in_"):
            raise ValueError(
                "The model was fitted without column names, so a row must be a sequence."
            )
        try:
            return [row[name] for name in self.feature_names_in_.tolist()]
        except KeyError as error:
            raise ValueError(
                f"The row has no column {error}. Give None if it is missing."
            ) from None

    def _predict(self, features: Features) -> Array:
        raise NotImplementedError

    def _store(self, arguments: dict[str, Any]) -> None:
        for name in arguments.keys() - {"self"}:
            setattr(self, name, arguments[name])

    def _target(self, y: Array) -> Target:
        raise NotImplementedError

    def _problem(self, X: Any, y: Any, sample_weight: Any, tree: Any) -> tuple[Array, Problem]:
        """X as a matrix, and the training data under the parameters of the estimator `tree`."""
        with at_home(X, y, sample_weight):
            matrix = as_matrix(adopt(X))
            target = self._target(target_vector(adopt(y), len(matrix)))
            weights = row_weights(adopt(sample_weight), getattr(tree, "class_weight", None), target)
            return matrix, Problem(
                *training_features(matrix, tree.categorical_features), target, weights
            )

    def _grow(
        self, problem: Problem, settings: Settings, seed: int, numbers: range, sampling: Sampling
    ) -> tuple[str, list[Tree], Bags]:
        """The backend used, the trees of these numbers, and their bags."""
        n_values = problem.features.n_rows * problem.features.n_columns * len(numbers)
        n_passes = len(numbers) * sampling.share_seen
        n_steps = expected_steps(problem.weights.n_active, settings.max_depth, n_passes)
        with (
            Threads(thread_count(self.n_jobs, 16 * n_values)) as threads,
            reporting(self.verbose, n_steps) as progress,
        ):
            bags = draw_bags(seed, numbers, sampling, problem.weights)

            def grow(backend: Backend) -> tuple[str, list[Tree], Bags]:
                trees = grow_carts(backend, problem, settings, bags, threads, progress.advance)
                return backend.name, trees, bags

            return run_on_backend(self.backend, problem, n_values, threads, grow)

    def _remember(self, X: Any, matrix: Array, problem: Problem, backend: str) -> None:
        self._check_columns(X, matrix, reset=True)
        self._schema, self.is_categorical_ = problem.schema, problem.schema.is_categorical
        self.backend_, self.n_outputs_ = backend, 1
        if problem.target.classes is not None:
            self.classes_, self.n_classes_ = problem.target.classes, problem.target.n_classes


class Classifier(ClassifierMixin):
    """What classifiers share."""

    _criteria: ClassVar[tuple[str, ...]] = ("gini", "entropy", "log_loss", "misclassification")

    def predict_log_proba(self, X: Any) -> Array:
        """The natural logarithm of `predict_proba`."""
        with at_home(X), np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy of `predict`."""
        return _metric("accuracy_score", y, self.predict(X), sample_weight)

    def _target(self, y: Array) -> Target:
        return class_target(y)

    def _likeliest(self, scores: Array) -> Array:
        """Each row's first class of the highest score."""
        if scores.shape[1] == 2:  # NumPy's arg-max is slow along so short an axis
            return self._labels((scores[:, 1] > scores[:, 0]).astype(np.intp))
        return self._labels(np.argmax(scores, axis=1))

    def _labels(self, places: Array) -> Array:
        """The classes at these places. A GPU can hold only those that are numbers."""
        return look_up(
            self.classes_, places if self.classes_.dtype.kind in "biuf" else to_host(places)
        )


class Regressor(RegressorMixin):
    """What regressors share."""

    _criteria: ClassVar[tuple[str, ...]] = ("squared_error",)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The R² of `predict`."""
        return _metric("r2_score", y, self.predict(X), sample_weight)

    def _target(self, y: Array) -> Target:
        return regression_target(y)


def _metric(name: str, *arrays: Any) -> float:
    from sklearn import metrics

    y, predictions, weights = (to_host(adopt(array)) for array in arrays)
    return float(getattr(metrics, name)(y, predictions, sample_weight=weights))
