"""Forests and bagging."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn import ensemble as peers
from sklearn.datasets import make_classification, make_friedman1
from sklearn.tree import DecisionTreeClassifier as ForeignTree

import gputree
from gputree import BaggingClassifier, DecisionTreeClassifier, RandomForestClassifier
from tests.support import assert_same_trees, messy_table

NAMES = ["RandomForestClassifier", "RandomForestRegressor", "BaggingClassifier", "BaggingRegressor"]


def fit_forest(X, y, weights=None, **parameters):
    task = "regression" if np.asarray(y).dtype.kind == "f" else "classification"
    options = {"model": "forest", "random_state": 0, "n_estimators": 5} | parameters
    model = gputree.fit(X, y, task=task, sample_weight=weights, **options)
    assert model.backend_ == parameters.get("backend", model.backend_)
    return model


def copies_by_tree(n_rows, **parameters):
    """(trees, rows), read off trees that give each row a leaf of its own."""
    X = np.arange(float(n_rows))[:, None]
    model = fit_forest(X, X[:, 0], **parameters)
    copies = np.zeros((len(model.estimators_), n_rows))
    for row, estimator in zip(copies, model.estimators_, strict=True):
        tree = estimator.tree_
        row[tree.tally_means.astype(int)] = tree.weighted_n_node_samples[tree.feature < 0]
    return model, X, copies


@pytest.mark.parametrize("n_classes", [0, 2, 5])
@pytest.mark.parametrize("weights", [None, "whole", "large whole", "fractional"])
@pytest.mark.parametrize(
    "options",
    [
        {"max_depth": 8},
        {
            "max_depth": 6,
            "max_features": None,
            "min_samples_leaf": 4,
            "min_weight_fraction_leaf": 0.01,
        },
        {"max_leaf_nodes": 12, "max_samples": 0.4},
        {"max_depth": 5, "bootstrap": False, "max_features": 1},
        {"model": "bagging", "max_features": 4, "max_samples": 0.15, "bootstrap": False},
    ],
    ids=str,
)
def test_same_bits_on_any_threads_and_backend(low_tiers, n_classes, weights, options):
    X, y, categorical = messy_table(0, 700, n_classes)
    draws = np.random.default_rng(0).integers(0, 4, 700)
    weights = (
        weights and {"whole": draws, "large whole": draws * 10**6, "fractional": draws / 7}[weights]
    )
    options = options | {"categorical_features": categorical, "max_bins": 32, "n_estimators": 3}

    model = fit_forest(X, y, weights, backend="cpu", n_jobs=1, **options)

    for backend, n_jobs in ("cpu", 2), ("cpu", 7), ("cuda", 1):
        assert_same_trees(
            model, fit_forest(X, y, weights, backend=backend, n_jobs=n_jobs, **options)
        )


def test_the_card_gives_the_same_trees_however_many_grow_together(cupy, monkeypatch):
    X, y, _ = messy_table(0, 200, 3)
    together = fit_forest(X, y, backend="cuda")

    monkeypatch.setattr("gputree.backends.cuda.backend.MOST_ENTRIES", 450)

    assert_same_trees(together, fit_forest(X, y, backend="cuda"))


@pytest.mark.parametrize("n_classes", [0, 3])
def test_gpu_arrays_give_the_same_predictions_there(cupy, n_classes):
    X, y, categorical = messy_table(0, 200, n_classes)
    options = {
        "categorical_features": categorical,
        "max_depth": 4,
        "n_estimators": 25,
        "oob_score": True,
    }

    model, on_host = fit_forest(cupy.asarray(X), y, **options), fit_forest(X, y, **options)

    assert (model.backend_, model.oob_score_) == ("cuda", on_host.oob_score_)
    for method in ["predict", "apply"] + ["predict_proba"] * bool(n_classes):
        assert_array_equal(
            getattr(model, method)(cupy.asarray(X)).get(), getattr(on_host, method)(X)
        )


@pytest.mark.parametrize(("max_samples", "rate"), [(None, 1), (0.25, 0.25), (1000, 0.5)])
def test_bootstrap_copies_are_poisson_and_independent(backend, max_samples, rate):
    copies = copies_by_tree(2000, backend=backend, max_samples=max_samples)[2]

    counts = np.bincount(copies.astype(int).clip(max=3).ravel())
    odds = np.append(stats.poisson(rate).pmf(range(3)), stats.poisson(rate).sf(2))
    assert stats.chisquare(counts, odds * copies.size).pvalue > 0.001
    assert abs(np.corrcoef(copies) - np.eye(5)).max() < 0.08


def test_bagging_without_replacement_takes_a_row_at_most_once():
    copies = copies_by_tree(2000, model="bagging", bootstrap=False, max_samples=0.3)[2]

    assert set(copies.ravel()) == {0, 1}
    assert copies.mean() == pytest.approx(0.3, abs=0.015)


@pytest.mark.parametrize(("n_rows", "max_samples"), [(1, None), (2, None), (500, 1), (500, 1e-9)])
def test_no_bag_is_empty(backend, n_rows, max_samples):
    copies = copies_by_tree(n_rows, backend=backend, n_estimators=30, max_samples=max_samples)[2]

    assert copies.sum(axis=1).min() >= 1


def test_a_tree_of_a_forest_is_the_tree_of_its_weights(backend):
    weights = copies_by_tree(300, n_estimators=1)[2][0]
    X, y = make_friedman1(300, random_state=0)
    limits = {"max_depth": 3, "min_samples_leaf": 5, "backend": backend}

    forest = fit_forest(X, y, n_estimators=1, **limits)

    alone = gputree.DecisionTreeRegressor(**limits).fit(X, y, weights)
    assert_array_equal(forest.predict(X), alone.predict(X))


def test_out_of_bag_predictions_use_only_the_trees_that_missed_a_row():
    with pytest.warns(UserWarning, match=r"\d+ rows were in every tree's bag"):
        model, X, copies = copies_by_tree(100, oob_score=lambda y, found: abs(y - found).mean())

    by_tree = np.ma.array([tree.predict(X) for tree in model.estimators_], mask=copies > 0)
    assert_allclose(model.oob_prediction_, by_tree.mean(axis=0).filled(np.nan))
    assert model.oob_score_ == pytest.approx(abs(by_tree.mean(axis=0) - X[:, 0]).mean())


def test_out_of_bag_score_foretells_the_test_score_and_goes_with_a_refit():
    X, y = make_classification(8000, n_informative=6, flip_y=0.1, random_state=0)

    model = fit_forest(X[:4000], np.array(["no", "yes"])[y[:4000]], n_estimators=60, oob_score=True)

    assert model.oob_score_ == pytest.approx(
        np.mean((model.predict(X[4000:]) == "yes") == y[4000:]), abs=0.02
    )
    assert model.oob_decision_function_.shape == (4000, 2)
    assert not hasattr(model.set_params(oob_score=False).fit(X[:50], y[:50]), "oob_score_")


@pytest.mark.parametrize("model", ["forest", "bagging"])
def test_votes_and_means_are_those_of_the_trees(model):
    X, y, categorical = messy_table(0, 5000, 4)
    options = {"model": model, "categorical_features": categorical, "max_features": 0.5}
    soft, means = (
        fit_forest(X[:300], y[:300], **options),
        fit_forest(X[:300], y[:300] / 2, **options),
    )
    hard = pickle.loads(pickle.dumps(soft)).set_params(voting="hard")
    trees = soft.estimators_

    assert_array_equal(soft.predict_proba(X), sum(tree.predict_proba(X) for tree in trees) / 5)
    assert_array_equal(hard.predict_proba(X), sum(np.eye(4)[tree.predict(X)] for tree in trees) / 5)
    assert_array_equal(means.predict(X), sum(tree.predict(X) for tree in means.estimators_) / 5)
    assert_array_equal(soft.apply(X).T, [tree.apply(X) for tree in trees])
    assert_allclose(
        soft.feature_importances_, np.mean([t.feature_importances_ for t in trees], axis=0)
    )
    assert "5 trees" in str(soft)
    assert "|-- x[" in str(trees[0])


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("n_classes", [0, 2, 7, 30])
@pytest.mark.parametrize("max_leaf_nodes", [None, 256, 257])  # around the most that are swept whole
def test_swept_trees_give_what_each_gives_alone(max_leaf_nodes, n_classes, dtype):
    X, y, _ = messy_table(0, 5001, n_classes)
    X = X.clip(-1e30, 1e30).astype(dtype)
    model = fit_forest(X[:4000], y[:4000], max_leaf_nodes=max_leaf_nodes, min_samples_leaf=2)
    method, tree = "predict_proba" if n_classes else "predict", model.estimators_[0].tree_
    X[4000 + np.arange(200), tree.split_features[:200]] = tree.split_thresholds[:200]

    found = getattr(model, method)(X)

    assert_array_equal(found, sum(getattr(tree, method)(X) for tree in model.estimators_) / 5)
    assert [model.predict_one(row) for row in X[:50]] == model.predict(X[:50]).tolist()


@pytest.mark.parametrize("max_leaf_nodes", [20, None])
@pytest.mark.parametrize("spacing", [1, 300, 0.5, 10**6])  # as bits, as lists, and neither swept
def test_swept_categories_give_what_each_tree_gives_alone(max_leaf_nodes, spacing):
    rng = np.random.default_rng(0)
    codes = rng.integers(0, [4, 30, 90], (3001, 3))
    X = np.column_stack([codes * spacing, rng.normal(size=3001)]).astype(float)
    y = rng.normal(size=90)[codes].sum(axis=1) + X[:, 3]
    X[rng.random(X.shape) < 0.1] = np.nan
    X[2000:2100, :3] = rng.choice([-1, 0.25, 91, 2.0**31, 2.0**32, np.inf], (100, 3))
    options = {"max_leaf_nodes": max_leaf_nodes, "categorical_features": [0, 1, 2]}
    model = fit_forest(X[:2000], y[:2000], **options)

    found = model.predict(X)

    assert_array_equal(found, sum(tree.predict(X) for tree in model.estimators_) / 5)
    assert [model.predict_one(row) for row in X[1950:2100]] == found[1950:2100].tolist()


@pytest.mark.parametrize("max_leaf_nodes", [None, 40])
@pytest.mark.parametrize("model", ["forest", "boosting"])
def test_trees_that_share_a_stand_grow_as_they_would_alone(monkeypatch, model, max_leaf_nodes):
    rng = np.random.default_rng(0)
    X, y = rng.integers(0, 32, (400, 6)), rng.integers(0, 5, 400).astype(str)
    options = {"model": model, "n_estimators": 7, "max_leaf_nodes": max_leaf_nodes}
    options |= {"categorical_features": [1, 2, 3, 4], "min_samples_leaf": 1, "random_state": 0}

    together = gputree.fit(X, y, sample_weight=X[:, 0] / 7, **options)
    monkeypatch.setattr("gputree.backends.cpu.backend._STAND_ROWS", 1)

    assert_same_trees(together, gputree.fit(X, y, sample_weight=X[:, 0] / 7, **options))


def test_a_vast_weight_does_not_touch_the_trees_that_miss_its_row(backend):
    X, y = make_friedman1(200, random_state=0)
    options = {"backend": backend, "min_impurity_decrease": 0.1, "min_weight_fraction_leaf": 0.1}
    misses = copies_by_tree(200)[2][:, 0] == 0

    heavy, plain = (fit_forest(X, y, np.r_[w, np.ones(199)], **options) for w in (1e20, 1))

    assert misses.any()
    for tree in np.flatnonzero(misses):
        own, other = (model.estimators_[tree].tree_ for model in (heavy, plain))
        assert_array_equal(own.threshold, other.threshold)
        assert_allclose(own.impurity, other.impurity)


def test_the_mean_of_vast_predictions_is_finite():
    assert fit_forest(np.eye(2), np.full(2, 1.5e308), n_estimators=64).predict(
        np.eye(2)
    ) == pytest.approx(1.5e308)


def test_rows_of_no_weight_are_out_of_every_bag():
    X, y = make_friedman1(100, random_state=0)

    model = fit_forest(X, y, np.arange(100) % 2, n_estimators=30, oob_score=True)

    assert_array_equal(model.oob_prediction_[::2], model.predict(X[::2]))


def test_hard_votes_differ_from_soft_where_leaves_are_mixed():
    X, y = np.zeros((1000, 1)), np.arange(1000) % 4 == 0

    soft, hard = (fit_forest(X, y, voting=v).predict_proba(X[:1])[0] for v in ("soft", "hard"))

    assert soft == pytest.approx([0.75, 0.25], abs=0.03)
    assert hard.tolist() == [1, 0]


def test_a_warm_start_equals_one_fit(backend):
    X, y, _ = messy_table(0, 200, 3)
    model = fit_forest(X, y, n_estimators=2, warm_start=True, backend=backend)
    first = model.estimators_[0].tree_

    model.set_params(n_estimators=5).fit(X, y).fit(X, y)

    assert model.estimators_[0].tree_ is first
    assert_same_trees(model, fit_forest(X, y))
    model.set_params(n_estimators=6, max_depth=1).fit(X, y)
    assert [tree.max_depth for tree in model.estimators_] == [None] * 5 + [1]


@pytest.mark.parametrize(
    ("changes", "X", "y", "message"),
    [
        ({"n_estimators": 2}, [["a"], ["b"]], [0, 1], "already has 5"),
        ({}, [["a"], ["b"]], [0, 2], "other classes"),
        ({}, [["a"], ["c"]], [0, 1], "other categories"),
        ({"max_samples": 0.5}, [["a"], ["b"]], [0, 1], "other sampling"),
        ({}, [["a", 0], ["b", 0]], [0, 1], "X has 2 features"),
    ],
)
def test_a_warm_start_that_cannot_work_is_refused(changes, X, y, message):
    model = fit_forest([["a"], ["b"]], [0, 1], warm_start=True)

    with pytest.raises(ValueError, match=message):
        model.set_params(**{"n_estimators": 9} | changes).fit(X, y)


def test_bagging_draws_columns_for_each_tree_and_a_forest_for_each_node(backend):
    X, y = make_classification(200, random_state=0, flip_y=0.5)

    bagged, forest = (
        [
            set(tree.tree_.feature) - {-2}
            for tree in fit_forest(X, y, model=m, max_features=3, backend=backend).estimators_
        ]
        for m in ("bagging", "forest")
    )

    assert {len(columns) for columns in bagged} == {3}
    assert len(set().union(*bagged)) > 7
    assert min(map(len, forest)) > 10


def test_bagging_follows_its_estimator():
    X, y, categorical = messy_table(0, 300, 2)
    tree = DecisionTreeClassifier(
        max_depth=2, class_weight={1: 1000}, categorical_features=categorical
    )

    model = BaggingClassifier(tree, random_state=0).fit(X, y)

    assert {estimator.get_depth() for estimator in model.estimators_} == {2}
    assert model.is_categorical_.nonzero()[0].tolist() == categorical
    assert (model.predict(X)[y == 1] == 1).all()


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (RandomForestClassifier(0), "n_estimators must"),
        (RandomForestClassifier(voting="loud"), "voting must"),
        (RandomForestClassifier(max_samples=3), "only 2 rows"),
        (RandomForestClassifier(max_samples=0.5, bootstrap=False), "max_samples needs bootstrap"),
        (RandomForestClassifier(oob_score=True, bootstrap=False), "oob_score needs"),
        (BaggingClassifier(max_features=3), "X has 2 columns"),
        (BaggingClassifier(ForeignTree()), "must be a tree such as gputree.DecisionTreeClassifier"),
        (BaggingClassifier(DecisionTreeClassifier(max_depth=0)), "max_depth must"),
    ],
)
def test_bad_parameters_are_named(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(np.eye(2), [0, 1])


@pytest.mark.parametrize("name", NAMES)
def test_defaults_and_accuracy_are_scikit_learns(name):
    is_regression = name.endswith("Regressor")
    X, y = make_friedman1(6000, noise=1, random_state=0)
    y = y if is_regression else y // 7
    ours, theirs = (getattr(library, name)().get_params() for library in (gputree, peers))

    own, other = (
        getattr(library, name)(n_estimators=40, random_state=0)
        .fit(X[:1500], y[:1500])
        .score(X[1500:], y[1500:])
        for library in (gputree, peers)
    )

    shared = (ours.keys() & theirs.keys()) - {"verbose", "categorical_features", "max_samples"}
    assert {key: ours[key] for key in shared} == {key: theirs[key] for key in shared}
    assert own > other - 0.01


@pytest.mark.parametrize("name", NAMES[:2])
def test_a_pickle_takes_under_half_of_scikit_learns_for_each_node(name):
    X, y = make_friedman1(3000, random_state=0)
    y = y if name.endswith("Regressor") else y > 14

    def bytes_per_node(library):
        model = getattr(library, name)(5, random_state=0).fit(X, y)
        model.predict(X)
        return len(pickle.dumps(model)) / sum(tree.tree_.node_count for tree in model.estimators_)

    assert bytes_per_node(gputree) < bytes_per_node(peers) / 2


def test_one_useful_column_among_constants_gives_a_perfect_fit(backend):
    X = np.ones((400, 100))
    X[:, 61] = np.arange(400) % 8

    assert (
        fit_forest(X, X[:, 61] % 2 == 0, max_features=1, backend=backend).score(
            X, X[:, 61] % 2 == 0
        )
        == 1
    )


@pytest.mark.parametrize("max_features", ["sqrt", None])
def test_importances_of_noise_show_no_trend_with_column_order(max_features):
    importances = []
    for seed in range(10):
        rng = np.random.default_rng(seed)
        X, y = rng.normal(size=(500, 20)), rng.integers(0, 2, 500)
        model = fit_forest(X, y, n_estimators=30, max_features=max_features, random_state=seed)
        importances.append(model.feature_importances_)

    early, late = np.mean(importances, axis=0).reshape(2, 10).sum(axis=1)

    assert early / late == pytest.approx(1, abs=0.05)


def test_a_large_forests_probabilities_sum_to_one_and_decide(backend):
    X, y, _ = messy_table(0, 200_000, 7)

    model = fit_forest(
        X, y, n_estimators=3, max_depth=4 if backend == "cuda" else None, backend=backend
    )

    probabilities = model.predict_proba(X)
    assert_allclose(probabilities.sum(axis=1), 1, rtol=1e-15)
    assert_array_equal(model.predict(X), probabilities.argmax(axis=1))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("n_values", [3, 17, 18, 19, 25, 26, 300])  # around whole stretches
def test_values_on_and_beside_every_threshold_are_swept_to_their_leaves(n_values, dtype):
    rng = np.random.default_rng(n_values)
    X = rng.integers(0, n_values, (3000, 2)).astype(dtype) / 7
    X[rng.random(3000) < 0.3, 1] = np.nan
    model = fit_forest(X, rng.normal(size=3000), max_leaf_nodes=200)
    cuts = np.concatenate([tree.tree_.split_thresholds for tree in model.estimators_]).astype(dtype)
    odd = np.array([np.nan, np.inf, -np.inf] * 20, dtype)
    values = np.concatenate([cuts, np.nextafter(cuts, np.inf), np.nextafter(cuts, -np.inf), odd])
    rows = rng.choice(values, (1100, 2))
    expected = sum(tree.predict(rows) for tree in model.estimators_) / 5

    for n_rows in 33, 64, 511, 512, 513, 1100:
        assert_array_equal(model.predict(rows[:n_rows]), expected[:n_rows])
