"""scikit-learn's trees, ties aside, and its defaults."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import tree as exact
from sklearn.datasets import make_classification, make_friedman1

import gputree


def count_shared_nodes(ours, theirs, X):
    """Walk both trees. Where they part, the two splits must gain the same."""
    paths = [model.decision_path(X).tocsc() for model in (ours, theirs)]
    trees = ours.tree_, theirs.tree_
    stack, n_shared = [(0, 0)], 0
    while stack:
        pair, n_shared = stack.pop(), n_shared + 1
        for name in "impurity", "value", "n_node_samples", "weighted_n_node_samples":
            own, other = (getattr(t, name)[node] for t, node in zip(trees, pair, strict=True))
            assert_allclose(own, other, rtol=1e-7, atol=1e-9, err_msg=name)
        children = [
            [t.children_left[n], t.children_right[n]] for t, n in zip(trees, pair, strict=True)
        ]
        if children[0][0] < 0:  # rounding in its weights can make scikit-learn split a pure node
            assert children[1][0] < 0 or trees[0].impurity[pair[0]] == 0
            continue
        assert children[1][0] >= 0
        own, other = (
            t.impurity[both] @ t.weighted_n_node_samples[both]
            for t, both in zip(trees, children, strict=True)
        )
        assert own == pytest.approx(other, rel=1e-7, abs=1e-9)
        own, other = (
            set(path[:, both[0]].indices) for path, both in zip(paths, children, strict=True)
        )
        if own.isdisjoint(other) and own == set(paths[1][:, children[1][1]].indices):
            stack += zip(children[0], reversed(children[1]), strict=True)  # by another column
        elif own == other:
            stack += zip(*children, strict=True)
            if trees[0].feature[pair[0]] == trees[1].feature[pair[1]]:
                assert trees[0].threshold[pair[0]] == pytest.approx(trees[1].threshold[pair[1]])
    return n_shared


def table(criterion, n_rows):
    if criterion == "squared_error":
        X, y = make_friedman1(n_rows, n_features=6, noise=1, random_state=0)
    else:
        X, y = make_classification(
            n_rows, 6, n_informative=4, n_classes=3, flip_y=0.1, random_state=0
        )
    return X.round(4).astype(np.float32), y  # scikit-learn merges values closer than 1e-7


def fit_both(X, y, weights=None, backend="cpu", **parameters):
    name = "DecisionTreeRegressor" if y.dtype.kind == "f" else "DecisionTreeClassifier"
    ours = getattr(gputree, name)(backend=backend, **parameters).fit(X, y, weights)
    return ours, getattr(exact, name)(random_state=0, **parameters).fit(X, y, weights)


@pytest.mark.parametrize("criterion", ["gini", "entropy", "log_loss", "squared_error"])
@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize(
    "limits",
    [
        {},
        {"max_depth": 5},
        {"min_samples_split": 0.03},
        {"min_samples_leaf": 0.01},
        {"min_weight_fraction_leaf": 0.02},
        {"min_impurity_decrease": 0.002},
        {"max_leaf_nodes": 20},
    ],
    ids=str,
)
def test_same_tree_but_for_ties(criterion, is_weighted, limits):
    X, y = table(criterion, 1000)
    weights = np.random.default_rng(0).uniform(0.5, 4, len(y)) if is_weighted else None

    ours, theirs = fit_both(X, y, weights, criterion=criterion, **limits)

    assert count_shared_nodes(ours, theirs, X) > 0.6 * theirs.tree_.node_count


@pytest.mark.parametrize("criterion", ["gini", "squared_error"])
@pytest.mark.parametrize("case", ["10,000 rows", "few distinct values", "missing values"])
def test_same_arrays_where_nothing_ties(backend, criterion, case):
    X, y = table(criterion, {"10,000 rows": 10_000, "few distinct values": 30_000}.get(case, 3000))
    if case == "few distinct values":
        X = X.round(1)
    if case == "missing values":
        X[np.random.default_rng(0).random(X.shape) < 0.1] = np.nan

    ours, theirs = fit_both(X, y, backend=backend, criterion=criterion, max_depth=3)

    for name in "children_left", "children_right", "feature", "n_node_samples":
        assert_array_equal(getattr(ours.tree_, name), getattr(theirs.tree_, name), name)
    is_split = ours.tree_.feature >= 0
    assert_array_equal(*(model.tree_.missing_go_to_left[is_split] for model in (ours, theirs)))
    assert_allclose(ours.tree_.threshold, theirs.tree_.threshold, rtol=1e-12)
    assert_array_equal(ours.apply(X), theirs.apply(X))
    assert (ours.decision_path(X) != theirs.decision_path(X)).nnz == 0
    if criterion == "squared_error":
        leaves = theirs.apply(X)
        means = np.bincount(leaves, y)[leaves] / np.bincount(leaves)[leaves]
        assert_allclose(ours.predict(X), means, rtol=1e-12)
    assert_allclose(ours.feature_importances_, theirs.feature_importances_, rtol=1e-9)
    assert_allclose(ours.predict(X), theirs.predict(X), rtol=1e-12)
    if criterion == "gini":
        for rows in X, X[:2]:
            assert_allclose(ours.predict_proba(rows), theirs.predict_proba(rows), rtol=1e-15)
        assert_allclose(np.exp(ours.predict_log_proba(X)), theirs.predict_proba(X))


@pytest.mark.parametrize("class_weight", ["balanced", {0: 5, 2: 0.25}, {0: 0, 1: 1, 2: 3, 9: 1}])
def test_class_weights_mean_the_same(backend, class_weight):
    X, y = table("gini", 1000)
    weights = np.random.default_rng(0).uniform(0.5, 4, len(y))

    ours, theirs = fit_both(X, y, weights, backend, class_weight=class_weight, max_depth=3)

    assert count_shared_nodes(ours, theirs, X) == theirs.tree_.node_count
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-12)


@pytest.mark.parametrize("max_features", [None, "sqrt", "log2", 0.5, 0.01, 1.0, 1, 4])
def test_max_features_means_the_same(max_features):
    ours, theirs = fit_both(*table("gini", 50), max_features=max_features)

    assert ours.max_features_ == theirs.max_features_


@pytest.mark.parametrize("name", ["DecisionTreeClassifier", "DecisionTreeRegressor"])
def test_shared_parameters_have_the_same_defaults(name):
    ours, theirs = (getattr(library, name)().get_params() for library in (gputree, exact))

    shared = (ours.keys() & theirs.keys()) - {"categorical_features"}  # ours takes text as it is

    assert len(shared) >= 9
    assert {key: ours[key] for key in shared} == {key: theirs[key] for key in shared}
