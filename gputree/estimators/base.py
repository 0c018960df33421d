"""What every estimator does alike: read its input, grow trees, and remember its columns."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, ClassVar

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin, clone, is_classifier
from sklearn.utils.validation import check_is_fitted

from gputree.backends.protocol import Backend, Site
from gputree.backends.switch import adopt, at_home, run_on_backend
from gputree.backends.threads import Threads, thread_count
from gputree.data.arrays import Array, beside, look_up, to_host
from gputree.data.columns import Coded
from gputree.data.examples import Examples, read_examples
from gputree.data.features import (
    Features,
    SpreadFeatures,
    Unneeded,
    prediction_features,
    training_features,
)
from gputree.data.frames import Columns
from gputree.data.problem import Problem
from gputree.data.schema import PLAIN, TEXT, Meaning, Schema
from gputree.data.sources import model_places, open_table, places_by_name
from gputree.data.sparse_rows import SparseRows
from gputree.data.spread import Host
from gputree.data.stakes import class_factors, cost_matrix, staked_weights
from gputree.data.tables import Table
from gputree.data.target import (
    Target,
    as_labels,
    class_target,
    known_class_target,
    regression_target,
    target_values,
)
from gputree.data.weights import row_weights
from gputree.estimators.lazy import predicts_on_dask
from gputree.estimators.reading import Readable
from gputree.estimators.shipping import Shippable
from gputree.estimators.whole import as_it_stands
from gputree.growth.cart import bin_for_carts
from gputree.growth.progress import expected_steps, reporting
from gputree.growth.settings import Settings
from gputree.growth.trials import on_host
from gputree.model.tree import Tree, cheapest_classes

type Job[Result] = Callable[[Site], Result]


class Model(Readable, Shippable):
    """The base of all estimators."""

    _fitted_attribute: ClassVar[str]
    _criteria: ClassVar[tuple[str, ...]]
    n_jobs: int | None

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, self._fitted_attribute)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = True
        return tags

    def _features(self, X: Any, unneeded: Unneeded = None) -> Features:
        check_is_fitted(self)
        if isinstance(X, Features):
            return X
        if SparseRows.suits(X, self._schema):
            return SparseRows(X)
        with at_home(X):
            table = open_table(adopt(X), self.n_jobs, schema=self._schema)
            return self._read(table, self._schema, unneeded)

    def _tested_features(self, X: Any) -> Features:
        """Enough to predict with: the columns that no tree tests may be blank."""
        return self._features(X, lambda: self._fitted().untested_columns())

    def _read(self, table: Table, schema: Schema, unneeded: Unneeded = None) -> Features:
        places = model_places(table, schema, type(self).__name__)
        return prediction_features(table, places, schema, unneeded)

    def _held_examples(
        self, given: tuple[Any, ...], schema: Schema, classes: Any, y_name: str
    ) -> Examples:
        """X, y and weights, read with the types of training."""
        is_text = classes is not None and isinstance(classes[0], str)
        X, y, weights = map(adopt, given)
        expected = Meaning(TEXT) if is_text else PLAIN
        return read_examples(X, y, weights, self.n_jobs, (), schema, expected, y_name)

    def _own_examples(self, X: Any, y: Any, sample_weight: Any) -> Examples:
        """Those for a fitted model. With no y, the target is the column that it was in training."""
        check_is_fitted(self)
        if (y := self._schema.target if y is None else y) is None:
            raise ValueError("y is needed, since the model's target was not a column of its table.")
        classes = getattr(self, "classes_", None)
        return self._held_examples((X, y, sample_weight), self._schema, classes, "y")

    def _score(self, metric: str, *given: Any) -> float:
        from sklearn import metrics

        with at_home(*given):
            table, y, weights = self._own_examples(*given)
            found = to_host(self._predict(self._read(table, self._schema)))
            labels = as_labels(target_values(y), getattr(self, "classes_", None))
        if found.dtype == object and not isinstance(found[0], str):  # which the metrics refuse
            labels, found = labels.astype(str), found.astype(str)
        return float(getattr(metrics, metric)(labels, found, sample_weight=to_host(weights)))

    @predicts_on_dask
    def predict(self, X: Any) -> Array:
        """Each row's class, which is the first of the highest probability, or its mean target."""
        model = as_it_stands(self)
        return model._predict(model._tested_features(X))

    def predict_one(self, row: Sequence[Any] | Mapping[str, Any]) -> Any:
        """The prediction for one row: its values in order, or a dict of them by column name."""
        if not (model := as_it_stands(self)).__sklearn_is_fitted__():
            check_is_fitted(model)
        return model._predict_values(row if type(row) is list else model._row_values(row))

    def _predict_values(self, values: Sequence[Any]) -> Any:
        if len(values) != self.n_features_in_:
            raise ValueError(
                f"The row has {len(values)} values, but the model has {self.n_features_in_}."
            )
        cells = np.fromiter(values, object, len(values))[:, None]
        table = Columns(dict(zip(self._schema.names or range(len(cells)), cells, strict=True)))
        return self._predict(prediction_features(table, range(len(cells)), self._schema))[0]

    def _row_values(self, row: Any) -> list[Any]:
        if isinstance(row, np.ndarray) and row.ndim == 1:
            return list(row) if row.dtype.kind in "mM" else row.tolist()
        if isinstance(row, tuple):
            return list(row)
        if not hasattr(row, "keys") or getattr(row, "ndim", 1) != 1:
            raise TypeError(
                "A row is a list, a tuple, a one-dimensional array or a dict, not "
                f"{type(row).__name__}. predict takes a table."
            )
        if self._schema.names is None:
            raise ValueError(
                "The model was fitted without column names, so a row must be a sequence."
            )
        try:
            return [row[name] for name in self._schema.names]
        except KeyError:  # by the rules for a table, which also name what is absent
            table = Columns({name: [value] for name, value in row.items()})
            table.title, values = "the row", [value for _, value in row.items()]
            return [values[place] for place in places_by_name(table, self._schema.names)]

    def _predict(self, features: Features) -> Array:
        raise NotImplementedError

    def _store(self, arguments: dict[str, Any]) -> None:
        for name in arguments.keys() - {"self"}:
            setattr(self, name, arguments[name])

    def _target(self, y: Array | Coded) -> Target:
        raise NotImplementedError

    def _problem(self, X: Any, y: Any, sample_weight: Any, tree: Any) -> Problem:
        """The training data under the parameters of the estimator `tree`."""
        if isinstance(X, Host):  # see `fits_on_dask`
            features, schema, target, given = X.read(clone(self)._target, tree.categorical_features)
            return _weighed(target, given, tree, lambda: (features, schema))
        with at_home(X, y, sample_weight):
            table, y, given = read_examples(adopt(X), adopt(y), adopt(sample_weight), self.n_jobs)
            read = partial(training_features, table, tree.categorical_features)
            return _weighed(self._target(target_values(y)), given, tree, read)

    def _problem_again(self, X: Any, y: Any, sample_weight: Any, tree: Any) -> Problem:
        """The same on the host, with the columns and the classes of this fitted model."""
        with at_home(X, y, sample_weight):
            table, y, given = self._own_examples(X, y, sample_weight)
            y, classes = target_values(y), getattr(self, "classes_", None)
            target = self._target(y) if classes is None else known_class_target(y, classes, "y")
            features = self._read(table, self._schema).on_host()
            return on_host(
                _weighed(target, given, tree, lambda: (features, self._schema)), features
            )

    def _on_bins[Result](
        self, problem: Problem, settings: Settings, n_trees: int, n_passes: float, job: Job[Result]
    ) -> Result:
        """Bin for some CART trees, which see all the rows `n_passes` times, and run a job."""
        n_values = problem.features.n_rows * problem.features.n_columns * n_trees
        n_steps = expected_steps(problem.weights.n_active, settings.max_depth, n_passes)
        with (
            Threads(self._thread_count(problem, n_values)) as threads,
            reporting(self.verbose, n_steps) as progress,
        ):

            def run(backend: Backend) -> Result:
                has_missing = bin_for_carts(backend, problem, settings, n_trees, threads)
                return job(Site(backend, threads, progress.advance, has_missing))

            # A card does too little of the growth that the host leads to be sure of gaining.
            choice = "cpu" if self.backend == "auto" and settings.is_stepwise else self.backend
            return run_on_backend(choice, problem, n_values, threads, run)

    def _thread_count(self, problem: Problem, n_values: int) -> int:
        is_spread = isinstance(problem.features, SpreadFeatures)  # `n_jobs` is then each worker's
        return 1 if is_spread else thread_count(self.n_jobs, 16 * n_values)

    def _as_estimator(self, tree: Tree, unfitted: Any, max_features: int) -> Any:
        """One of this model's trees."""
        unfitted._remember(
            self._schema, self.classes_ if is_classifier(unfitted) else None, self.backend_
        )
        unfitted.max_features_, unfitted.tree_, unfitted._largest = max_features, tree, tree
        return unfitted

    def _remember(self, schema: Schema, classes: Any, backend: str) -> None:
        for name in "feature_names_in_", "n_dropped_rows_":
            self.__dict__.pop(name, None)
        if schema.names and all(isinstance(name, str) for name in schema.names):
            self.feature_names_in_ = np.array(schema.names, object)
        self._schema, self.is_categorical_ = schema, schema.is_categorical
        self.n_features_in_, self.backend_, self.n_outputs_ = schema.n_columns, backend, 1
        if classes is not None:
            self.classes_, self.n_classes_ = classes, len(classes)


def _weighed(
    target: Target, given: Any, tree: Any, read: Callable[[], tuple[Features, Schema]]
) -> Problem:
    """The features are `read` last, since they take longest."""
    class_weight, priors = (getattr(tree, name, None) for name in ("class_weight", "priors"))
    if class_weight is not None and priors is not None:
        raise ValueError("priors and class_weight both weigh the classes. Give only one.")
    costs = cost_matrix(getattr(tree, "costs", None), target)
    weights = row_weights(given, class_weight, target)
    factors = class_factors(weights, target, priors, costs)
    staked = staked_weights(weights, target, factors)
    return Problem(*read(), target, staked, costs, factors, weights.n_cases)


class Classifier(ClassifierMixin):
    """What classifiers share."""

    _criteria: ClassVar[tuple[str, ...]] = (
        "gini",
        "entropy",
        "log_loss",
        "misclassification",
        "gain_ratio",
    )

    @predicts_on_dask
    def predict_proba(self, X: Any) -> Array:
        """(n_rows, n_classes): each row's probabilities, in the order of `classes_`."""
        model = as_it_stands(self)
        return model._shares(model._tested_features(X))

    @predicts_on_dask
    def predict_log_proba(self, X: Any) -> Array:
        """The natural logarithm of `predict_proba`."""
        with at_home(X), np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The accuracy of `predict`."""
        return self._score("accuracy_score", X, y, sample_weight)

    def _target(self, y: Array | Coded) -> Target:
        return class_target(y)

    def _likeliest(self, scores: Array) -> Array:
        """Each row's first class of the highest score."""
        if scores.shape[1] == 2:  # NumPy's arg-max is slow along so short an axis
            return self._labels((scores[:, 1] > scores[:, 0]).astype(np.intp))
        return self._labels(np.argmax(scores, axis=1))

    def _cheapest(self, shares: Array, costs: Array) -> Array:
        """Each row's first class of least expected cost. With no costs, errors are alike."""
        if not len(costs):
            return self._likeliest(shares)
        return self._labels(beside(cheapest_classes(to_host(shares), costs), shares))

    def _labels(self, places: Array) -> Array:
        """The classes at these places. A GPU can hold only those that are numbers."""
        return look_up(
            self.classes_, places if self.classes_.dtype.kind in "biuf" else to_host(places)
        )


class Regressor(RegressorMixin):
    """What regressors share."""

    _criteria: ClassVar[tuple[str, ...]] = ("squared_error",)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The R² of `predict`."""
        return self._score("r2_score", X, y, sample_weight)

    def _target(self, y: Array | Coded) -> Target:
        return regression_target(y)
