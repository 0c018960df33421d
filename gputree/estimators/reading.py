"""What lets a person read, judge and question any fitted model."""

from collections.abc import Sequence
from copy import copy
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from gputree.backends.runs import runs_of
from gputree.backends.switch import at_home
from gputree.data.arrays import to_host
from gputree.data.target import regression_target, target_values, wider_class_target
from gputree.data.weights import row_weights
from gputree.estimators.parameters import check_depth, check_parameter
from gputree.explain.explanations import Explanations
from gputree.explain.page import model_page
from gputree.explain.paths import explain_paths
from gputree.explain.reasons import explain_shares
from gputree.explain.shapley import ShapValues, shap_values
from gputree.explain.text import model_text
from gputree.model.fitted import Fitted

if TYPE_CHECKING:
    from gputree.explain.evaluation import Evaluation

Names = Sequence[str] | None


class Readable(BaseEstimator):
    """A part of `Model`. Wherever it is taken, `feature_names` replaces the columns' own."""

    def to_text(
        self,
        feature_names: Names = None,
        max_depth: int | str | None = "auto",
        max_trees: int | None = 3,
    ) -> str:
        """The first trees as text, with a line for each node.

        "auto" shows a tree of up to 32 leaves whole, and cuts a larger one at depth 5, or sooner if
        it has many branches. Only `max_depth=None` lists every category and surrogate.
        """
        check_depth(max_depth, may_be_auto=True)
        check_parameter("max_trees", max_trees)
        text = model_text(self._fitted(feature_names), max_depth, max_trees)
        return "\n".join([text, *self._notes()])

    def to_html(self, feature_names: Names = None, max_depth: int | str | None = "auto") -> str:
        """What a notebook shows: a tree that folds, or an ensemble's first three, with no script.

        "auto" cuts a tree at 500 leaves, and the limit is 200 levels.
        """
        check_depth(max_depth, may_be_auto=True)
        return model_page(self._fitted(feature_names), max_depth)

    @property
    def _repr_html_(self) -> Any:
        return self.to_html if self.__sklearn_is_fitted__() else super()._repr_html_

    def _repr_mimebundle_(self, **options: Any) -> Any:
        if not self.__sklearn_is_fitted__():
            return super()._repr_mimebundle_(**options)
        return {"text/plain": str(self), "text/html": self.to_html()}

    def plot_importances(self, feature_names: Names = None, top: int = 20, ax: Any = None) -> Any:
        """Draw the largest `feature_importances_`, and return the axes."""
        from gputree.explain.charts import plot_importances

        names, title = self._fitted(feature_names).names, "share of all that the splits gain"
        return plot_importances(names, self.feature_importances_, None, title, top, ax)

    def evaluate(self, X: Any, y: Any = None, sample_weight: Any = None) -> "Evaluation":
        """An `Evaluation` on these rows. `y` defaults to the column that it was in training."""
        from gputree.explain.evaluation import evaluate_amounts, evaluate_classes

        fitted = self._fitted()
        with at_home(X, y, sample_weight):
            table, column, given = self._own_examples(X, y, sample_weight)
            features, values = self._read(table, self._schema), target_values(column)
            if fitted.classes is None:
                target = regression_target(values)
            else:
                target = wider_class_target(values, fitted.classes)
            own = row_weights(given, None, target)
        truth, weights = to_host(target.values), to_host(own.values)
        if target.classes is None:
            return evaluate_amounts(truth, to_host(self._predict(features)), weights)
        if given is not None:
            weights = own.unit * (np.ones(len(truth)) if weights is None else weights)
        numbered = copy(self)  # which predicts the places of the classes
        numbered.classes_ = np.arange(self.n_classes_)
        runs = runs_of(features, self.n_classes_, fitted.trees)
        answers = (numbered._labels_and_shares(features.take(run)) for run in runs)
        labels, costs = target.classes.tolist(), fitted.trees[0].costs
        return evaluate_classes(truth, answers, weights, labels, self.n_classes_, costs)

    def explain(self, rows: Any, feature_names: Names = None) -> Explanations:
        """An `Explanation` for each row of a table."""
        fitted, features = self._fitted(feature_names), self._features(rows).on_host()
        predictions = self._predict(features).tolist()
        if fitted.is_single:
            return explain_paths(fitted, features, predictions, self.n_jobs)
        return explain_shares(fitted, shap_values(fitted, features, self.n_jobs), predictions)

    def shap_values(self, X: Any, feature_names: Names = None) -> ShapValues:
        """`ShapValues`: each column's exact share of each row's probabilities, value or score."""
        return shap_values(self._fitted(feature_names), self._features(X), self.n_jobs)

    def _fitted(self, feature_names: Names = None) -> Fitted:
        check_is_fitted(self)
        given = self._schema.titles if feature_names is None else feature_names
        if isinstance(given, str) or not np.iterable(given):
            raise ValueError(f"feature_names must list a name for each column, not {given!r}.")
        if len(names := list(map(str, given))) != self.n_features_in_:
            raise ValueError(
                f"feature_names has {len(names)} names for {self.n_features_in_} columns."
            )
        whole = self.ensemble_ if hasattr(self, "ensemble_") else self.tree_
        classes, options = getattr(self, "classes_", None), (self._is_hard(), self._is_logarithm())
        return Fitted(type(self).__name__, whole, self._schema, names, classes, *options)

    def _notes(self) -> list[str]:
        return []

    def _is_hard(self) -> bool:
        voting = getattr(self, "voting", "soft")
        check_parameter("voting", voting)  # it may change after a fit
        return voting == "hard"

    def _is_logarithm(self) -> bool:
        return False
