"""The same model on any number of threads and on either backend."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gputree
from gputree.backends.cpu.stand import CpuStand
from tests.support import CRITERIA, assert_same_bits, assert_same_trees, fit_tree, messy_table

LIMITS = [
    {},
    {"min_samples_leaf": 7, "max_bins": 16},
    {"max_features": 2, "random_state": 3, "max_depth": 9},
    {"max_leaf_nodes": 40, "max_bins": 270},
    {"min_weight_fraction_leaf": 0.002, "min_impurity_decrease": 1e-4, "max_bins": 32},
]


def weights_of(kind, n_rows):
    rng = np.random.default_rng(n_rows)
    return {
        "none": None,
        "whole": rng.integers(0, 4, n_rows),
        "spread": 10 ** rng.uniform(-6, 6, n_rows) * (rng.random(n_rows) < 0.9),
    }[kind]


def assert_same_everywhere(X, y, weights, **parameters):
    model = fit_tree(X, y, weights, backend="cpu", n_jobs=1, **parameters)
    for backend, n_jobs in ("cpu", 2), ("cpu", 7), ("cuda", 2):
        assert_same_bits(
            model, fit_tree(X, y, weights, backend=backend, n_jobs=n_jobs, **parameters)
        )
    return model


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("weights", ["none", "whole", "spread"])
@pytest.mark.parametrize("case", range(len(LIMITS)))
def test_same_bits_through_every_tier(low_tiers, criterion, weights, case):
    n_rows = 1100 + case
    X, y, categorical = messy_table(
        case, n_rows, 0 if criterion == "squared_error" else [2, 4, 11][case % 3]
    )
    limits = {"max_bins": 64, "max_depth": 7 if criterion == "misclassification" else 14} | LIMITS[
        case
    ]

    model = assert_same_everywhere(
        X,
        y,
        weights_of(weights, n_rows),
        criterion=criterion,
        categorical_features=categorical,
        **limits,
    )

    tree = model.tree_
    assert tree.n_leaves > 3
    if weights == "none":
        reached = np.bincount(model.apply(X), minlength=tree.node_count)
        assert_array_equal(reached, tree.n_node_samples * (tree.feature < 0))


@pytest.mark.parametrize(("criterion", "n_classes"), [("gini", 3), ("squared_error", 0)])
@pytest.mark.parametrize("n_rows", [3000, 60_000])  # ranks, and bins with stored histograms
def test_same_bits_at_the_real_size_limits(cupy, criterion, n_classes, n_rows):
    X, y, categorical = messy_table(0, n_rows, n_classes)

    assert_same_everywhere(
        X, y, None, criterion=criterion, categorical_features=categorical, max_depth=7
    )


@pytest.mark.parametrize(
    ("criterion", "n_classes", "weights"),
    [("gini", 7, "whole"), ("entropy", 60, "spread"), ("squared_error", 0, "none")],
)
def test_same_bits_in_the_longest_nodes_that_fit_in_shared_memory(
    cupy, criterion, n_classes, weights
):
    X, y, _ = messy_table(0, 512, n_classes)

    assert_same_everywhere(X, y, weights_of(weights, 512), criterion=criterion, max_depth=3)


def test_same_bits_where_an_outlier_makes_children_rescale(low_tiers):
    X, y, _ = messy_table(1, 2000)
    y[np.argsort(X[:, 1])[-3:]] = 1e6, 1e12, 1e18

    model = assert_same_everywhere(X, y, None, criterion="squared_error", max_bins=64, max_depth=8)

    assert model.get_n_leaves() > 25


def test_same_bits_with_many_columns_and_classes(low_tiers):
    rng = np.random.default_rng(0)
    X = rng.integers(0, 256, (900, 150)).astype(np.uint8)

    assert_same_everywhere(X, X[:, 140] // 8 + X[:, 3] // 128, None, max_bins=256, max_depth=4)


def test_same_bits_with_more_categories_than_two_bytes_can_number(cupy):
    rng = np.random.default_rng(0)
    codes = rng.permutation(np.arange(140_000) // 2)

    model = assert_same_everywhere(codes[:, None], codes % 3 == 0, None, categorical_features=[0])

    assert (model.get_n_leaves(), model.score(codes[:, None], codes % 3 == 0)) == (2, 1)


def test_row_order_does_not_change_an_exhaustive_tree(backend):
    X, y, categorical = messy_table(2, 300)
    weights, order = weights_of("spread", 300), np.random.default_rng(0).permutation(300)
    options = {
        "criterion": "squared_error",
        "categorical_features": categorical,
        "backend": backend,
    }

    shuffled = fit_tree(X[order], y[order], weights[order], **options)

    assert_same_bits(fit_tree(X, y, weights, **options), shuffled)


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("weights", ["none", "whole", "spread"])
@pytest.mark.parametrize("case", range(len(LIMITS)))
def test_same_bits_where_all_columns_are_numbers(low_tiers, criterion, weights, case):
    n_classes = 0 if criterion == "squared_error" else [2, 2, 5][case % 3]
    X, y, _ = messy_table(case, 600, n_classes)
    signs = [1, 0, -1, 0, 1, 1, 0, 0, 0, 0] if case % 2 else None
    limits = {"max_bins": 64, "max_depth": 11, "monotonic_cst": signs} | LIMITS[case]

    model = assert_same_everywhere(X, y, weights_of(weights, 600), criterion=criterion, **limits)

    assert model.get_n_leaves() > 3


BOOSTINGS = [
    (2, {}),
    (2, {"monotonic_cst": [1, -1, 0, 0, 1, 1, 0, 0, 0, 0], "min_samples_leaf": 2}),
    (3, {"max_leaf_nodes": 7, "early_stopping": True, "l2_regularization": 2.5}),
    (3, {"max_leaf_nodes": None, "max_depth": 4, "subsample": 0.6, "max_features": 0.3}),
    (0, {"min_samples_leaf": 1, "max_leaf_nodes": None, "max_depth": 8, "max_bins": 270}),
    (0, {"loss": "absolute_error", "max_leaf_nodes": 12, "subsample": 0.8}),
    (0, {"loss": "quantile", "quantile": 0.9, "monotonic_cst": [1] + [0] * 9}),
    (0, {"loss": "poisson", "early_stopping": True}),
    (0, {"loss": "gamma", "max_depth": 3}),
]


@pytest.mark.parametrize("weights", ["none", "whole", "spread"])
@pytest.mark.parametrize(("n_classes", "options"), BOOSTINGS)
@pytest.mark.parametrize("has_categories", [False, True])
def test_boosting_gives_the_same_bits(low_tiers, has_categories, n_classes, options, weights):
    X, y, categorical = messy_table(3, 900, n_classes)
    y, weights = y if n_classes else np.exp(y / 3), weights_of(weights, 900)
    options = {"n_estimators": 4, "max_bins": 64, "random_state": 0} | options
    options["categorical_features"] = categorical if has_categories else None
    kind = gputree.GradientBoostingClassifier if n_classes else gputree.GradientBoostingRegressor

    model = kind(backend="cpu", n_jobs=1, **options).fit(X, y, weights)

    assert model.train_score_[-1] > model.train_score_[0]
    for backend, n_jobs in ("cpu", 2), ("cpu", 7), ("cuda", 2):
        other = kind(backend=backend, n_jobs=n_jobs, **options).fit(X, y, weights)
        assert other.backend_ == backend
        assert_same_trees(model, other)
        assert_array_equal(model.train_score_, other.train_score_)
        assert_array_equal(model.validation_score_, other.validation_score_)


@pytest.mark.parametrize("max_leaf_nodes", [None, 300])
def test_same_bits_where_growth_stops_to_make_room_for_categories(
    low_tiers, monkeypatch, max_leaf_nodes
):
    rng = np.random.default_rng(0)
    X = rng.integers(0, 32, (400, 12))
    widen, widenings = CpuStand._widen_levels, []
    monkeypatch.setattr(
        CpuStand, "_widen_levels", lambda stand: widenings.append(widen(stand)) or widenings[-1]
    )
    options = {"categorical_features": list(range(12)), "max_leaf_nodes": max_leaf_nodes}

    assert_same_everywhere(X, rng.normal(size=400), None, criterion="squared_error", **options)

    assert any(widenings)
