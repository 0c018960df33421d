"""What forests and bagging share: trees grown on bags of the rows, then averaged."""

from functools import partial
from numbers import Integral
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from gputree.backends.protocol import Site
from gputree.backends.routing import combine
from gputree.backends.switch import at_home
from gputree.data.arrays import Array, to_host
from gputree.data.notices import warn
from gputree.data.problem import Problem
from gputree.estimators.base import Classifier, Regressor
from gputree.estimators.lazy import fits_on_dask
from gputree.estimators.many import ManyTrees
from gputree.estimators.parameters import (
    check_parameter,
    check_parameters,
    draw_seed,
)
from gputree.estimators.reading import Names
from gputree.estimators.whole import all_or_nothing
from gputree.growth.bags import Sampling, draw_bags
from gputree.model.ensemble import Ensemble
from gputree.model.tree import Tree, cheapest_classes

if TYPE_CHECKING:
    from gputree.explain.importance import Importances


def _kind(tree: Any) -> tuple[Any, ...]:
    return type(tree), *(getattr(tree, name, None) for name in ("missing", "oblique", "rules"))


class Averaging(ManyTrees):
    """A subclass says what tree to grow, and how many columns each tree draws."""

    ensemble_: Ensemble
    estimator_: Any
    _seed: int
    _fitted_sampling: Sampling
    _origins: list[tuple[Any, int]]  # by tree: its template and its max_features

    def _template(self) -> Any:
        """An unfitted tree with the parameters that all the trees have."""
        raise NotImplementedError

    def _tree_columns(self, n_columns: int) -> int:
        return n_columns

    @all_or_nothing
    @fits_on_dask
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow the trees. If this fails or is interrupted, the estimator is left as it was."""
        check_parameters(self, self._criteria)
        template = self._template()
        template._check(is_bagged=True)
        problem = self._problem(X, y, sample_weight, template)
        settings = template._settings(problem, self._tree_columns(problem.schema.n_columns))
        sampling = self._sampling(problem.weights.n_active)
        if self.warm_start and self.__sklearn_is_fitted__():
            odds = "sampling odds (max_samples over rows, and bootstrap)"
            changes = {
                odds: sampling != self._fitted_sampling,
                "kinds of test": _kind(template) != _kind(self.estimator_),
                "costs": not np.array_equal(problem.costs, self.ensemble_.trees[0].costs),
            }
            self._check_warm_start(problem, len(self.ensemble_.trees), changes)
            seed, ensemble, backend = self._seed, self.ensemble_, self.backend_
        else:
            nothing = np.empty(0, np.int64)
            seed, ensemble = draw_seed(self.random_state), Ensemble((), nothing, nothing)
        if numbers := range(len(ensemble.trees), self.n_estimators):
            bags = draw_bags(seed, numbers, sampling, problem.weights)

            def grow(site: Site) -> tuple[str, list[Tree]]:
                return site.backend.name, template._grow_bags(site, problem, settings, bags)

            n_passes = len(numbers) * sampling.share_seen
            backend, trees = self._on_bins(problem, settings, len(numbers), n_passes, grow)
            ensemble = Ensemble(
                (*ensemble.trees, *trees), np.append(ensemble.keys, bags.keys), bags.bounds
            )
        out_of_bag = self._out_of_bag(ensemble, problem) if self.oob_score else {}

        for name in [name for name in vars(self) if name.startswith("oob_") and name.endswith("_")]:
            delattr(self, name)
        self._remember(problem.schema, problem.target.classes, backend)
        self._seed, self._fitted_sampling = seed, sampling
        earlier = self._origins if numbers.start else []
        self._origins = earlier + [(template, settings.max_features)] * len(numbers)
        for name, value in out_of_bag.items():
            setattr(self, name, value)
        self.estimator_, self.ensemble_ = template, ensemble
        return self

    @property
    def estimators_(self) -> list[Any]:
        """Each tree as a fitted estimator that takes all of X's columns."""
        check_is_fitted(self)
        return [
            self._as_estimator(tree, clone(template), max_features)
            for (template, max_features), tree in zip(
                self._origins, self.ensemble_.trees, strict=True
            )
        ]

    def oob_importances(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        random_state: Any = 0,
        feature_names: Names = None,
    ) -> "Importances":
        """How much each tree's error rises on the rows it never saw, when a column is shuffled.

        It takes the training rows. Unlike `feature_importances_`, it favours no kind of column.
        """
        from gputree.explain.importance import Importances, out_of_bag_rises

        names = list(self._fitted(feature_names).names)
        check_parameter("random_state", random_state)
        problem, seed = (
            self._problem_again(X, y, sample_weight, self.estimator_),
            draw_seed(random_state),
        )
        keeps_means = getattr(self.estimator_, "monotonic_cst", None) is None
        rises = out_of_bag_rises(self.ensemble_, problem, seed, keeps_means, self.n_jobs)
        return Importances(names, rises)

    def _sampling(self, n_rows: int) -> Sampling:
        given: Any = 1.0 if self.max_samples is None else self.max_samples
        if isinstance(given, Integral) and int(given) > n_rows:
            raise ValueError(f"max_samples is {given}, but only {n_rows} rows have weight.")
        rate = int(given) / n_rows if isinstance(given, Integral) else max(float(given), 1 / n_rows)
        sampling = Sampling(rate, bool(self.bootstrap))
        if self.oob_score and sampling == Sampling():
            raise ValueError("oob_score needs rows that a tree never sees: set bootstrap=True.")
        return sampling

    def _out_of_bag(self, ensemble: Ensemble, problem: Problem) -> dict[str, Any]:
        from sklearn.metrics import accuracy_score, r2_score

        has_weight = np.ones(problem.features.n_rows, bool)
        if problem.weights.values is not None:
            has_weight = to_host(problem.weights.values) > 0
        vote = partial(combine, ensemble, problem.features, self.n_jobs, self._is_hard())
        with at_home(problem.features.matrices[0]):
            found = to_host(vote(is_out_of_bag=True))
            if not has_weight.all():  # no tree saw these, whatever its draw
                found[~has_weight] = to_host(vote())[~has_weight]
        is_scored = ~np.isnan(found[:, 0])
        if not is_scored.all():
            warn(
                f"{np.count_nonzero(~is_scored):,} rows were in every tree's bag, so they have no "
                "out-of-bag prediction and are not scored. More trees would reach them."
            )
        is_scored &= has_weight
        y, classes = to_host(problem.target.values)[is_scored], problem.target.classes
        if classes is None:
            name, metric, found = "oob_prediction_", r2_score, found[:, 0]
            predictions = found[is_scored]
        else:
            name, metric = "oob_decision_function_", accuracy_score
            costs, shares = ensemble.trees[0].vote_costs(self._is_hard()), found[is_scored]
            places = cheapest_classes(shares, costs) if len(costs) else shares.argmax(axis=1)
            y, predictions = classes[y], classes[places]
        metric = self.oob_score if callable(self.oob_score) else metric
        return {name: found, "oob_score_": float(metric(y, predictions)) if len(y) else np.nan}


class AveragingClassifier(Classifier, Averaging):
    """Predicts by the trees' class shares, or by their votes."""

    def _outcomes(self, combined: Array) -> Array:
        return self._cheapest(combined, self.ensemble_.trees[0].vote_costs(self._is_hard()))


class AveragingRegressor(Regressor, Averaging):
    """Predicts by the trees' mean."""

    def _outcomes(self, combined: Array) -> Array:
        return combined[:, 0]
