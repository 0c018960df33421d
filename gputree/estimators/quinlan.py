"""ID3, C4.5 and C5.0 as scikit-learn estimators."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from gputree.backends.frontier import Stepper
from gputree.backends.protocol import Site
from gputree.backends.routing import combine, decide
from gputree.backends.switch import at_home
from gputree.data.arrays import Array
from gputree.data.features import Features
from gputree.data.problem import Problem
from gputree.estimators.glossary import TREE, TRIALS, documented
from gputree.estimators.parameters import column_prices
from gputree.estimators.recipes import Series
from gputree.estimators.stepwise import StepwiseClassifier
from gputree.growth.quinlan import Recipe, quinlan_stepper
from gputree.growth.settings import Settings
from gputree.growth.trials import boost, on_host, winnowed, within_bag
from gputree.kernels.layout import Bags
from gputree.model.tree import Tree


class _Quinlan(StepwiseClassifier):
    def _recipe(self, problem: Problem) -> Recipe:
        prices = column_prices(self.feature_costs, problem)
        return Recipe(prices, self.min_cases, self.confidence, isinstance(self, ID3Classifier))

    def _stepper(self, site: Site, problem: Problem, settings: Settings, bag: Bags) -> Stepper:
        return quinlan_stepper(site, problem, settings, self._recipe(problem), bag)

    def _grow(self, site: Site, problem: Problem, settings: Settings, bag: Bags) -> list[Tree]:
        return [Series(site, settings, self._recipe(problem), bag).grow(problem)]


@documented(TREE)
class ID3Classifier(_Quinlan):
    """Quinlan's ID3: a branch for each category, chosen by information gain."""

    def __init__(
        self,
        *,
        confidence: float | None = None,
        min_cases: float = 1,
        feature_costs: Any = None,
        max_depth: int | None = None,
        random_state: Any = None,
        categorical_features: Any = "auto",
        max_bins: int | str = "auto",
        backend: str = "auto",
        n_jobs: int | None = None,
        verbose: bool | str = "auto",
    ) -> None:
        self._store(locals())


@documented(TREE)
class C45Classifier(_Quinlan):
    """Quinlan's C4.5, release 8, which Weka calls J48: gain ratio and error-based pruning."""

    def __init__(
        self,
        *,
        confidence: float | None = 0.25,
        min_cases: float = 2,
        feature_costs: Any = None,
        max_depth: int | None = None,
        random_state: Any = None,
        categorical_features: Any = "auto",
        max_bins: int | str = "auto",
        backend: str = "auto",
        n_jobs: int | None = None,
        verbose: bool | str = "auto",
    ) -> None:
        self._store(locals())


@documented(TRIALS)
class C50Classifier(_Quinlan):
    """After Quinlan's C5.0: C4.5 with grouped categories, costs, boosting and rules."""

    def __init__(
        self,
        *,
        confidence: float | None = 0.25,
        min_cases: float = 2,
        feature_costs: Any = None,
        costs: Any = None,
        trials: int = 1,
        rules: bool = False,
        winnow: bool = False,
        subset: bool = True,
        max_depth: int | None = None,
        random_state: Any = None,
        categorical_features: Any = "auto",
        max_bins: int | str = "auto",
        backend: str = "auto",
        n_jobs: int | None = None,
        verbose: bool | str = "auto",
    ) -> None:
        self._store(locals())

    @property
    def estimators_(self) -> list["C50Classifier"]:
        """Each trial as a fitted estimator. `tree_` is that of the first."""
        template, n_columns = clone(self).set_params(trials=1), self._trees()[0].n_features
        return [self._as_estimator(tree, clone(template), n_columns) for tree in self._trees()]

    @property
    def feature_importances_(self) -> NDArray[np.float64]:
        """Each column's share of the total fall in entropy. Each trial counts alike."""
        check_is_fitted(self)
        return getattr(self, "ensemble_", self.tree_).compute_feature_importances()

    def get_depth(self) -> int:
        """The depth of the deepest leaf of any trial."""
        return max(tree.max_depth for tree in self._trees())

    def get_n_leaves(self) -> int:
        """The leaves of all the trials. Rules have one each, and one for the rows they leave."""
        return sum(tree.n_leaves for tree in self._trees())

    def _shares(self, features: Features) -> Array:
        if not hasattr(self, "ensemble_"):
            return super()._shares(features)
        with at_home(features.matrices[0]):
            return combine(self.ensemble_, features, self.n_jobs)

    def _predict(self, features: Features) -> Array:
        if not hasattr(self, "ensemble_"):
            return super()._predict(features)
        cheapest = partial(self._cheapest, costs=self.tree_.costs)
        return decide(self.ensemble_, features, self.n_jobs, False, cheapest)

    def _trees(self) -> tuple[Tree, ...]:
        check_is_fitted(self)
        return self.ensemble_.trees if hasattr(self, "ensemble_") else (self.tree_,)

    def _check(self, is_bagged: bool = False) -> None:
        super()._check()
        if is_bagged and self.trials > 1:
            raise ValueError("trials= boosts a single model. A bagged tree takes trials=1.")

    def _recipe(self, problem: Problem) -> Recipe:
        return replace(super()._recipe(problem), is_c50=True, groups_levels=bool(self.subset))

    def _grow(self, site: Site, problem: Problem, settings: Settings, bag: Bags) -> list[Tree]:
        recipe = self._recipe(problem)
        problem, n_jobs = on_host(problem, Features(site.backend.on_host()[1])), site.threads.count

        def using(columns: NDArray[np.bool_], rules: bool = False) -> Series:
            prices = np.where(columns, recipe.prices, np.inf)
            is_global = not (rules or len(problem.costs))  # its allowance is in plain errors
            own = replace(recipe, prices=prices, makes_rules=rules, prunes_globally=is_global)
            return Series(site, settings, own, bag)

        is_used = recipe.prices > 0
        if self.winnow:  # on the bag's rows alone
            problem, bag = within_bag(problem, bag), replace(bag, bounds=bag.bounds[:0])
            is_used = winnowed(problem, lambda half, columns: using(columns).grow(half), n_jobs)
        return boost(problem, self.trials, using(is_used, bool(self.rules)).grow, n_jobs)
