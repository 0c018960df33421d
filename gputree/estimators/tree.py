"""CART as scikit-learn estimators."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from gputree.backends.routing import route, route_row
from gputree.data.arrays import Array, beside, look_up, to_host
from gputree.data.features import Features
from gputree.estimators.base import Classifier, Model, Regressor
from gputree.estimators.parameters import (
    check_parameter,
    check_parameters,
    draw_seed,
    resolve_settings,
)
from gputree.explain.text import TreeText
from gputree.growth.bags import Sampling

PRINTED_DEPTH = 5


class _DecisionTree(Model):
    _fitted_attribute = "tree_"

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow the tree. If this fails or is interrupted, the estimator is left as it was."""
        check_parameters(self, self._criteria)
        problem = self._problem(X, y, sample_weight, self)
        settings = resolve_settings(self, problem)
        is_random = settings.max_features < settings.n_tree_columns
        seed = draw_seed(self.random_state) if is_random else 0
        backend, (tree,), _ = self._grow(problem, settings, seed, range(1), Sampling())
        self._remember(problem.schema, problem.target.classes, backend)
        self.max_features_, self.tree_ = settings.max_features, tree
        return self

    def apply(self, X: Any) -> Array:
        """The number of the leaf that each row reaches."""
        return self._route(self._features(X), self.tree_.leaves)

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
        if max_depth != 0:
            check_parameter("max_depth", max_depth)
        names = self._schema.titles if feature_names is None else feature_names
        if len(names) != self.n_features_in_:
            raise ValueError(
                f"feature_names has {len(names)} names for {self.n_features_in_} columns."
            )
        text = TreeText(self.tree_, self._schema, list(names), getattr(self, "classes_", None))
        return text.render(type(self).__name__, max_depth)

    def __str__(self) -> str:
        return self.to_text() if self.__sklearn_is_fitted__() else repr(self)

    def _predict_values(self, values: Sequence[Any]) -> Any:
        tree = self.tree_
        if (leaf := route_row(tree, self._schema, values)) < 0:
            return super()._predict_values(values)  # which converts the odd value, or names it
        outcome = tree.leaf_outcomes[leaf]
        return self.classes_[outcome] if tree.n_labels else outcome

    def _route(self, features: Features, outcomes: NDArray[Any] | None = None) -> Array:
        return route(self.tree_, features, outcomes, self.n_jobs)


class DecisionTreeClassifier(Classifier, _DecisionTree):
    """A CART classifier. Parameters that scikit-learn's also has keep their meaning and default.

    Parameters
    ----------
    criterion : {"gini", "entropy", "log_loss", "misclassification"}
    monotonic_cst : 1, -1 or 0 for each column, or a dict of those by name
        Whether the second class's share must rise with it, or fall.
    categorical_features : "auto", column names or numbers, or a boolean for each column
        Columns that split into subsets. Text always does; "auto" adds categoricals of numbers.
    max_bins : "auto" or int
        Bins per numeric column, past 10,000 rows. Thresholds are exact at any setting.
    backend : {"auto", "cpu", "cuda", "cuda:<card>"}
        Every backend gives the same model.
    n_jobs : int or None
        Threads. None uses every core that the process may use.
    verbose : "auto" or bool
        "auto" shows a progress bar at a terminal; False prints nothing at all.
    """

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
        monotonic_cst: Any = None,
        categorical_features: Any = "auto",
        max_bins: int | str = "auto",
        backend: str = "auto",
        n_jobs: int | None = None,
        verbose: bool | str = "auto",
    ) -> None:
        self._store(locals())

    def _predict(self, features: Features) -> Array:
        classes, places = self.classes_, self.tree_.leaf_outcomes
        is_number = classes.dtype.kind in "biuf"
        if is_number and classes.dtype.itemsize == 8 and features.n_rows > len(places):
            return self._route(features, classes[places])  # spares a second pass over the rows
        return self._labels(self._route(features, places))

    def predict_proba(self, X: Any) -> Array:
        """(n_rows, n_classes): the class shares of each row's leaf, in the order of `classes_`."""
        leaves = self._route(self._features(X))
        shares = self.tree_.leaf_shares
        if len(leaves) < shares.shape[0]:
            return beside(shares[to_host(leaves)].toarray(), leaves)
        return look_up(shares.toarray(), leaves)


class DecisionTreeRegressor(Regressor, _DecisionTree):
    """A CART regressor. Its parameters are those of `DecisionTreeClassifier`."""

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
        monotonic_cst: Any = None,
        categorical_features: Any = "auto",
        max_bins: int | str = "auto",
        backend: str = "auto",
        n_jobs: int | None = None,
        verbose: bool | str = "auto",
    ) -> None:
        self._store(locals())

    def _predict(self, features: Features) -> Array:
        return self._route(features, self.tree_.leaf_outcomes)
