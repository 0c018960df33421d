"""CART as scikit-learn estimators."""

from collections.abc import Sequence
from copy import copy
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import clone
from sklearn.utils import Bunch
from sklearn.utils.validation import check_is_fitted

from gputree.backends.protocol import Advance, Backend
from gputree.backends.routing import route, route_row
from gputree.data.arrays import Array, beside, look_up, to_host
from gputree.data.features import Features
from gputree.data.folds import make_folds
from gputree.data.notices import warn
from gputree.data.problem import Problem
from gputree.estimators.base import Classifier, Model, Regressor
from gputree.estimators.parameters import (
    check_parameter,
    check_parameters,
    check_risk_pruning,
    draw_seed,
    resolve_settings,
)
from gputree.explain.text import TreeText, pruned_to_root
from gputree.growth.bags import Sampling, draw_bags
from gputree.growth.cart import grow_carts
from gputree.model.tree import Tree
from gputree.pruning.sequence import pruned_tree, sequence_of
from gputree.pruning.validation import CvTable, chosen_row, cross_validate

PRINTED_DEPTH = 5


class _DecisionTree(Model):
    _fitted_attribute = "tree_"
    ccp_alpha: float
    cp: Any
    prune: Any

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow the tree. If this fails or is interrupted, the estimator is left as it was."""
        check_parameters(self, self._criteria)
        check_risk_pruning(self, self.cp is not None or self.prune is not None)
        problem = self._problem(X, y, sample_weight, self)
        settings = resolve_settings(self, problem)
        is_random = settings.max_features < settings.n_tree_columns
        is_seeded = is_random or (self.prune and self.random_state is not None)
        seed = draw_seed(self.random_state) if is_seeded else 0
        bags = draw_bags(seed, range(1), Sampling(), problem.weights)
        folds = make_folds(self.cv, problem, seed) if self.prune else []
        cp = self.cp if self.prune is None else self.cp or 0.0

        def job(backend: Backend, advance: Advance) -> tuple[str, Tree, Tree, CvTable | None]:
            def grow(own: Problem) -> Tree:
                return grow_carts(backend, own, settings, bags, advance, lambda tree: tree)[0]

            def regrow(fold: Problem) -> Tree:
                backend.reweigh(fold)
                return pruned_tree(grow(fold), self.ccp_alpha, None)

            grown = grow(problem)
            tree, table = pruned_tree(grown, self.ccp_alpha, cp), None
            if self.prune:
                table = cross_validate(tree, cp, problem, folds, regrow, self.n_jobs)
            return backend.name, grown, tree, table

        backend, grown, largest, table = self._on_bins(problem, settings, 1, 1 + len(folds), job)
        tree = largest
        if table is not None:
            tree = pruned_tree(largest, 0, table["cp"][chosen_row(table, self.prune)])
        if cp is not None and tree.n_leaves == 1 < grown.n_leaves:
            warn(pruned_to_root(tree))
        self._remember(problem.schema, problem.target.classes, backend)
        self.max_features_ = settings.max_features
        self._keep(tree, largest, table)
        return self

    def _keep(self, tree: Tree, largest: Tree, table: CvTable | None) -> None:
        """`largest` is that of the table's last row, which `pruned` can go back to."""
        self.__dict__.pop("cv_table_", None)
        if table is not None:
            self.cv_table_ = table
        self._largest, self.tree_ = largest if table else tree, tree

    def pruned(
        self,
        *,
        n_leaves: int | None = None,
        cp: float | None = None,
        ccp_alpha: float | None = None,
    ) -> Self:
        """A pruned copy, with no refit. After `prune=`, any subtree of `cv_table_` can be had.

        `n_leaves` picks the largest that `cp` can select with at most so many.
        """
        check_is_fitted(self)
        given = {"n_leaves": n_leaves, "cp": cp, "ccp_alpha": ccp_alpha}
        chosen = {name: value for name, value in given.items() if value is not None}
        if len(chosen) != 1:
            raise ValueError("pruned takes exactly one of n_leaves, cp and ccp_alpha.")
        check_parameter(*next(iter(chosen.items())))
        if n_leaves is not None:
            sequence = sequence_of(self._largest, by_risk=True)
            prices, n_splits, _ = sequence.steps(0.0)
            cp = float(prices[n_splits < n_leaves][-1] / (sequence.root_loss or 1))
        check_risk_pruning(self, cp is not None)
        model, table = copy(self), getattr(self, "cv_table_", None)
        floor = self.cp if table is None else float(table["cp"][-1])
        tree = pruned_tree(self._largest, ccp_alpha or 0, cp)
        model._keep(tree, self._largest, table if ccp_alpha is None else None)
        model.prune, model.ccp_alpha = None, max(self.ccp_alpha, ccp_alpha or 0)
        model.cp = floor if cp is None else max(floor or 0, cp)
        return model

    def cost_complexity_pruning_path(self, X: Any, y: Any, sample_weight: Any = None) -> Bunch:
        """Grow a tree, and give the `ccp_alphas` at which it shrinks, with its `impurities`."""
        tree = (
            clone(self)
            .set_params(ccp_alpha=0.0, cp=None, prune=None)
            .fit(X, y, sample_weight)
            .tree_
        )
        prices, _, losses = sequence_of(tree, by_risk=False).steps(0.0)
        alphas, impurities = (
            x[::-1] * tree.target_unit * tree.target_unit for x in (prices, losses)
        )
        return Bunch(ccp_alphas=alphas, impurities=impurities)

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
        lines = text.render(type(self).__name__, max_depth)
        is_pruned = self.ccp_alpha or self.cp is not None or self.prune
        is_root = is_pruned and self.tree_.n_leaves == 1 and self.tree_.impurity[0] > 0
        return f"{lines}\n{pruned_to_root(self.tree_)}" if is_root else lines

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
    priors : "equal", a share for each class, or a dict of those by label
        The classes' shares where the model will be used, if the training rows' differ.
    costs : `costs[true][predicted]`, as a matrix or as dicts by label
        What each error costs. A leaf predicts the class of least expected cost.
    cp : float or None
        Prune each subtree that saves no more than this share of the root's risk for each split.
    prune : {None, "cv", "1se"}
        Choose `cp` by cross-validation: the best, or the simplest within a standard error of it.
    cv : int, each row's fold, a splitter, or pairs of row numbers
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
        priors: Any = None,
        costs: Any = None,
        ccp_alpha: float = 0.0,
        cp: float | None = None,
        prune: str | None = None,
        cv: Any = 10,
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
        ccp_alpha: float = 0.0,
        cp: float | None = None,
        prune: str | None = None,
        cv: Any = 10,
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
