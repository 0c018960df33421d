"""What every estimator of many trees does alike."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.validation import check_is_fitted

from gputree.backends.routing import combine, combine_row, decide, end_nodes
from gputree.backends.switch import at_home
from gputree.data.arrays import Array, to_host
from gputree.data.features import Features
from gputree.data.problem import Problem
from gputree.estimators.base import Model
from gputree.explain.outline import heading


class ManyTrees(Model):
    """Its `ensemble_` has the trees."""

    _fitted_attribute = "ensemble_"

    @property
    def feature_importances_(self) -> NDArray[np.float64]:
        """Each column's share of what the splits gain. In a forest, each tree counts alike."""
        check_is_fitted(self)
        return self.ensemble_.compute_feature_importances()

    def apply(self, X: Any) -> Array:
        """(n_rows, n_trees): the leaf that each row reaches in each tree."""
        features, trees = self._features(X), self.ensemble_.trees
        with at_home(X):
            return np.stack(tuple(end_nodes(t, features, self.n_jobs) for t in trees), axis=1)

    def __str__(self) -> str:
        if not self.__sklearn_is_fitted__():
            return repr(self)
        return f"{heading(self._fitted())}. to_text() shows the first trees."

    def _outcomes(self, combined: Array) -> Array:
        """The predictions that follow from what `combine` gives."""
        raise NotImplementedError

    def _probabilities(self, combined: Array) -> Array:
        """A classifier's shares, likewise."""
        return combined

    def _shares(self, features: Features) -> Array:
        return self._combined(features, self._probabilities)

    def _labels_and_shares(self, features: Features) -> tuple[Array, Array]:
        """See `TreeClassifier._labels_and_shares`."""
        combined = self._combined(features, to_host)
        return self._outcomes(combined), self._probabilities(combined)

    def _combined(self, features: Features, convert: Callable[[Array], Array]) -> Array:
        with at_home(features.matrices[0]):
            return convert(combine(self.ensemble_, features, self.n_jobs, self._is_hard()))

    def _predict(self, features: Features) -> Array:
        return decide(self.ensemble_, features, self.n_jobs, self._is_hard(), self._outcomes)

    def _predict_values(self, values: Sequence[Any]) -> Any:
        combined = combine_row(self.ensemble_, self._schema, values, self._is_hard())
        return super()._predict_values(values) if combined is None else self._outcomes(combined)[0]

    def _check_warm_start(self, problem: Problem, n_fitted: int, changes: dict[str, bool]) -> None:
        """`changes` says what else, that must stay the same, has changed."""
        if self.n_estimators < n_fitted:
            raise ValueError(
                f"n_estimators is {self.n_estimators}, but warm_start already has {n_fitted}."
            )
        old, new, classes = self._schema, problem.schema, problem.target.classes
        if new.n_columns != old.n_columns:
            raise ValueError(f"X has {new.n_columns} features, but warm_start has {old.n_columns}.")
        same_kinds = (old.is_categorical == new.is_categorical).all()
        common = {
            "columns": old.names != new.names,
            "classes": classes is not None and classes.tolist() != self.classes_.tolist(),
            "categories or types": old.meanings != new.meanings or not same_kinds,
        }
        for what, has_changed in (common | changes).items():
            if has_changed:
                raise ValueError(f"warm_start cannot add trees with other {what} than before.")
