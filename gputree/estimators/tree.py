"""CART as scikit-learn estimators."""

from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from gputree.backends.protocol import Backend
from gputree.backends.routing import route
from gputree.backends.switch import adopt, at_home, run_on_backend
from gputree.backends.threads import Threads, thread_count
from gputree.data.arrays import Array, beside, look_up, to_host
from gputree.data.features import Features, as_matrix, prediction_features, training_features
from gputree.data.problem import Problem
from gputree.data.target import Target, class_target, regression_target, target_vector
from gputree.data.weights import row_weights
from gputree.estimators.parameters import check_parameters, resolve_settings
from gputree.explain.text import TreeText
from gputree.growth.cart import grow_cart
from gputree.growth.progress import reporting
from gputree.model.tree import Tree

PRINTED_DEPTH = 5


class _DecisionTree(BaseEstimator):
    _criteria: ClassVar[tuple[str, ...]]
    n_jobs: int | None

    def _target(self, y: Array) -> Target:
        raise NotImplementedError

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow the tree. If this fails or is interrupted, the estimator is left as it was."""
        check_parameters(self, self._criteria)
        with at_home(X, y, sample_weight):
            matrix = as_matrix(adopt(X))
            target = self._target(target_vector(adopt(y), len(matrix)))
            weights = row_weights(adopt(sample_weight), getattr(self, "class_weight", None), target)
            problem = Problem(
                *training_features(matrix, self.categorical_features), target, weights
            )
        settings = resolve_settings(self, problem)

        with (
            Threads(thread_count(self.n_jobs, 16 * matrix.size)) as threads,
            reporting(self.verbose, weights.n_active, settings.max_depth) as progress,
        ):

            def grow(backend: Backend) -> tuple[str, Tree]:
                return backend.name, grow_cart(backend, problem, settings, threads, progress)

            backend_name, tree = run_on_backend(self.backend, problem, threads, grow)

        self._check_columns(X, matrix, reset=True)
        self._schema = problem.schema
        self.backend_, self.max_features_, self.n_outputs_ = backend_name, settings.max_features, 1
        self.is_categorical_ = problem.schema.is_categorical
        if target.classes is not None:
            self.classes_, self.n_classes_ = target.classes, target.n_classes
        self.tree_ = tree
        return self

    def apply(self, X: Any) -> Array:
        """The number of the leaf that each row reaches."""
        return self._route(self._features(X))

    def decision_path(self, X: Any) -> sparse.csr_matrix:
        """A sparse (n_rows, n_nodes) matrix with ones at the nodes that each row passes."""
        leaves = to_host(self.apply(X))
        return self.tree_.paths_to(leaves)

    @property
    def feature_importances_(self) -> NDArray[np.float64]:
        """Each column's share of the total fall in impurity."""
        check_is_fitted(self)
        return self.tree_.compute_feature_importances()

    def get_depth(self) -> int:
        """The depth of the deepest leaf."""
        check_is_fitted(self)
        return self.tree_.max_depth

    def get_n_leaves(self) -> int:
        """The number of leaves."""
        check_is_fitted(self)
        return self.tree_.n_leaves

    def to_text(
        self, feature_names: Sequence[str] | None = None, max_depth: int | None = PRINTED_DEPTH
    ) -> str:
        """The tree as text, down to `max_depth`. `print(model)` shows the same."""
        check_is_fitted(self)
        names = getattr(self, "feature_names_in_", None) if feature_names is None else feature_names
        if names is None:
            names = [f"x[{column}]" for column in range(self.n_features_in_)]
        if len(names) != self.n_features_in_:
            raise ValueError(
                f"feature_names has {len(names)} names for {self.n_features_in_} columns."
            )
        text = TreeText(self.tree_, self._schema, list(names), getattr(self, "classes_", None))
        return text.render(type(self).__name__, max_depth)

    def __str__(self) -> str:
        return self.to_text() if self.__sklearn_is_fitted__() else repr(self)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "tree_")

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

    def _route(self, features: Features, outcomes: NDArray[Any] | None = None) -> Array:
        return route(self.tree_, features, outcomes, self.n_jobs)


class DecisionTreeClassifier(ClassifierMixin, _DecisionTree):
    """A CART classifier. Parameters that scikit-learn's also has keep their meaning and default.

    Parameters
    ----------
    criterion : {"gini", "entropy", "log_loss", "misclassification"}
    categorical_features : "auto", column numbers, or a boolean for each column
        Columns that split into subsets. "auto" takes those that hold text.
    max_bins : "auto" or int
        Bins per numeric column, past 10,000 rows. Thresholds are exact at any setting.
    backend : {"auto", "cpu", "cuda", "cuda:<card>"}
        Every backend gives the same model.
    n_jobs : int or None
        Threads. None uses every core that the process may use.
    verbose : "auto" or bool
        "auto" shows a progress bar at a terminal; False prints nothing at all.
    """

    _criteria = ("gini", "entropy", "log_loss", "misclassification")

    def __init__(
        self,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = None,
        random_state: Any = None,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        class_weight: Any = None,
        categorical_features: Any = "auto",
        max_bins: int | str = "auto",
        backend: str = "auto",
        n_jobs: int | None = None,
        verbose: bool | str = "auto",
    ) -> None:
        _store_parameters(self, locals())

    def _target(self, y: Array) -> Target:
        return class_target(y)

    def predict(self, X: Any) -> Array:
        """The heaviest class of each row's leaf."""
        features = self._features(X)
        classes, places = self.classes_, self.tree_.leaf_outcomes
        is_number = classes.dtype.kind in "biuf"
        if is_number and classes.dtype.itemsize == 8 and features.n_rows > len(places):
            return self._route(features, classes[places])  # spares a second pass over the rows
        found = self._route(features, places)
        return look_up(classes, found if is_number else to_host(found))

    def predict_proba(self, X: Any) -> Array:
        """(n_rows, n_classes): the class shares of each row's leaf, in the order of `classes_`."""
        leaves = self.apply(X)
        shares = self.tree_.leaf_shares
        if len(leaves) < shares.shape[0]:
            return beside(shares[to_host(leaves)].toarray(), leaves)
        return look_up(shares.toarray(), leaves)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy of `predict`."""
        from sklearn.metrics import accuracy_score

        return _on_host(accuracy_score, y, self.predict(X), sample_weight)

    def predict_log_proba(self, X: Any) -> Array:
        """The natural logarithm of `predict_proba`."""
        with at_home(X), np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))


class DecisionTreeRegressor(RegressorMixin, _DecisionTree):
    """A CART regressor. Its parameters are those of `DecisionTreeClassifier`."""

    _criteria = ("squared_error",)

    def __init__(
        self,
        *,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = None,
        random_state: Any = None,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        categorical_features: Any = "auto",
        max_bins: int | str = "auto",
        backend: str = "auto",
        n_jobs: int | None = None,
        verbose: bool | str = "auto",
    ) -> None:
        _store_parameters(self, locals())

    def _target(self, y: Array) -> Target:
        return regression_target(y)

    def predict(self, X: Any) -> Array:
        """The weighted mean of each row's leaf."""
        return self._route(self._features(X), self.tree_.leaf_outcomes)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The R² of `predict`."""
        from sklearn.metrics import r2_score

        return _on_host(r2_score, y, self.predict(X), sample_weight)


def _on_host(metric: Any, *arrays: Any) -> float:
    y, predictions, weights = (to_host(adopt(array)) for array in arrays)
    return float(metric(y, predictions, sample_weight=weights))


def _store_parameters(estimator: BaseEstimator, arguments: dict[str, Any]) -> None:
    vars(estimator).update({name: value for name, value in arguments.items() if name != "self"})
