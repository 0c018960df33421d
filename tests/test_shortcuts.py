"""Work that is skipped, done early or done another way never changes a model."""

from concurrent.futures import CancelledError

import numpy as np
import pytest
from scipy import sparse

import gputree
from gputree.backends.cpu import sparse as listing
from gputree.backends.cpu import stand
from gputree.kernels.layout import N_SLOTS
from tests.support import assert_same_bits, assert_same_trees, fit_tree, messy_table

pytestmark = pytest.mark.filterwarnings("ignore:y holds 3 whole numbers")


@pytest.mark.parametrize("n_jobs", [2, 5])
@pytest.mark.parametrize("errand_rows", [300, 10**6])
@pytest.mark.parametrize(
    ("model", "n_classes", "options"),
    [
        ("cart", 3, {"max_leaf_nodes": 200}),
        ("cart", 0, {"max_leaf_nodes": 10**6}),
        ("boosting", 2, {"n_estimators": 12}),
        ("boosting", 0, {"n_estimators": 6, "loss": "absolute_error", "max_leaf_nodes": 9}),
    ],
)
def test_nodes_that_are_expanded_early_change_nothing(
    low_tiers, monkeypatch, n_jobs, errand_rows, model, n_classes, options
):
    monkeypatch.setattr(stand, "ERRAND_ROWS", errand_rows)
    X, y, categorical = messy_table(0, 4000, n_classes)
    options = options | {"categorical_features": categorical, "backend": "cpu", "random_state": 0}

    fits = [gputree.fit(X, y, model=model, n_jobs=count, **options) for count in (1, n_jobs)]

    (assert_same_bits if model == "cart" else assert_same_trees)(*fits)


def test_a_cancelled_stand_raises_before_it_is_read(monkeypatch):
    X, y, _ = messy_table(0, 500, 2)
    grow, reads = stand.grow_subtree, []

    def grow_and_cancel(fit, table, crew, member, *others):
        grow(fit, table, crew, member, *others)
        member.scratch.cancelled[0] = 1

    monkeypatch.setattr(stand, "grow_subtree", grow_and_cancel)
    monkeypatch.setattr(stand.CpuStand, "read", reads.append)

    with pytest.raises(CancelledError):
        gputree.fit(X, y, n_jobs=1)
    assert not reads


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    ("model", "n_classes", "options"),
    [
        ("cart", 2, {"max_depth": 4}),
        ("cart", 4, {"max_depth": 4}),
        ("cart", 0, {"max_depth": 4, "min_samples_leaf": 5}),
        ("boosting", 2, {"n_estimators": 3, "max_depth": 3, "l2_regularization": 9.0}),
        ("boosting", 0, {"n_estimators": 3, "max_depth": 3, "monotonic_cst": [1, 0, 0, 0, 0]}),
    ],
)
def test_the_bound_on_categories_finds_what_sorting_them_all_does(
    cupy, seed, model, n_classes, options
):
    """CUDA sorts every column. These tie or nearly do, and some levels are nearly pure."""
    rng = np.random.default_rng(seed)
    codes = (rng.random((1500, 2)) ** 2 * [30 - 20 * (seed == 3), 200]).astype(int)
    twin = np.where(rng.random(1500) < 0.02, np.nan, codes[:, 0])
    effects = [rng.choice([-1, 1], 200), rng.standard_cauchy(200)][seed % 2]
    X = np.column_stack([effects[codes[:, 0]], codes, twin, codes[:, 1]])
    score = effects[codes].sum(axis=1) + rng.normal(size=1500) * (seed // 2)
    weights = 10 ** rng.uniform(-3, 3, 1500) if seed % 3 == 1 else None
    options = options | {"categorical_features": [1, 2, 3, 4], "sample_weight": weights}
    options |= {"model": model, "task": "classification" if n_classes else "regression"}

    y = np.digitize(score, [0, 1, 3][: n_classes - 1]) if n_classes else score
    fits = [gputree.fit(X, y, backend=side, random_state=0, **options) for side in ("cpu", "cuda")]

    (assert_same_bits if model == "cart" else assert_same_trees)(*fits)


@pytest.mark.parametrize("n_jobs", [1, 3])
@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize(
    ("model", "n_classes", "options"),
    [
        ("cart", 3, {}),
        ("cart", 0, {"min_samples_leaf": 4, "max_depth": 12}),
        ("forest", 3, {"n_estimators": 2}),
        ("forest", 0, {"n_estimators": 3, "max_features": 9, "min_samples_leaf": 3}),
        ("boosting", 2, {"n_estimators": 4, "subsample": 0.8}),
        ("boosting", 0, {"n_estimators": 3, "max_features": 0.3}),
    ],
)
def test_summing_only_stored_values_gives_the_dense_trees(
    low_tiers, n_jobs, is_weighted, model, n_classes, options
):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 150)) * (rng.random((3000, 150)) < rng.random(150) ** 6)
    X[:, 1::3], X[:, 2::9], X[:, 5] = X[:, 1::3].round(), abs(X[:, 2::9]), 0
    score = X @ rng.normal(size=150)
    X[rng.random(X.shape) < 0.002] = np.nan
    y = np.digitize(score, [0, 1][: n_classes - 1]) if n_classes else score
    weights = rng.integers(0, 4, 3000) / 3 if is_weighted else None
    options = options | {"model": model, "sample_weight": weights, "categorical_features": [1, 4]}
    options |= {"n_jobs": n_jobs, "backend": "cpu", "random_state": 0}

    fits = [gputree.fit(given, y, **options) for given in (X, sparse.csc_array(X))]

    (assert_same_bits if model == "cart" else assert_same_trees)(*fits)


@pytest.mark.parametrize("max_bins", [16, 1000])
@pytest.mark.parametrize(
    ("model", "n_classes", "options"),
    [
        ("boosting", 2, {}),
        ("boosting", 3, {"min_samples_leaf": 1, "subsample": 0.7}),
        ("boosting", 0, {"min_samples_leaf": 7, "sample_weight": np.arange(4000) % 3}),
        ("boosting", 0, {"min_samples_leaf": 7}),
        ("forest", 3, {"max_features": None, "min_weight_fraction_leaf": 0.002}),
    ],
)
def test_passing_over_each_columns_usual_value_changes_nothing(
    low_tiers, monkeypatch, max_bins, model, n_classes, options
):
    rng = np.random.default_rng(0)
    values, is_unusual = rng.normal(size=(4000, 130)), rng.random((4000, 130)) < 0.004
    is_unusual[:, [9, 70]], is_unusual[:7, 3], is_unusual[7:, 3] = True, True, False
    values[:, 3] = 40  # in just enough rows for a leaf
    X = np.where(is_unusual, values, rng.choice([0, np.nan, -9], 130))
    score = (values * is_unusual) @ rng.normal(size=130)
    y = np.digitize(score, [0, 1][: n_classes - 1]) if n_classes else score
    options = options | {"model": model, "n_estimators": 4, "max_bins": max_bins}
    options |= {"backend": "cpu", "random_state": 0}
    monkeypatch.setattr("gputree.backends.cpu.bundles._MOST_KEPT", 0)  # bundles might do instead
    listed, list_cells = [], listing.list_cells
    monkeypatch.setattr(listing, "list_cells", lambda *given: listed.append(list_cells(*given)))

    found = gputree.fit(X, y, **options)

    monkeypatch.setattr(listing, "_LEAST_VALUES", X.size + 1)
    assert_same_trees(found, gputree.fit(X, y, **options))
    assert len(listed) == 3  # blocks, in the first fit alone


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("model", "n_classes", "options"),
    [
        ("cart", 0, {}),
        ("cart", 6, {"criterion": "entropy"}),
        ("cart", 0, {"monotonic_cst": [1, -1] + [0] * 32, "min_samples_leaf": 2}),
        ("forest", 6, {"n_estimators": 2, "max_features": 20}),
        ("boosting", 2, {"n_estimators": 2, "min_samples_leaf": 1, "max_leaf_nodes": None}),
    ],
)
def test_ending_a_tiny_nodes_search_early_finds_what_trying_every_column_does(
    cupy, seed, model, n_classes, options
):
    """CUDA tries them all. Targets tie, or differ in their last bits."""
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=(120, 34)).round(seed), rng.integers(0, n_classes or 4, 120)
    X[rng.random(X.shape) < 0.1 * seed] = np.nan
    y = y if n_classes else y / 3 + rng.integers(0, 3, 120) * 1e-12
    options = options | {"model": model, "task": "classification" if n_classes else "regression"}
    options |= {"sample_weight": rng.random(120) if seed == 1 else None, "random_state": 0}

    fits = [gputree.fit(X, y, backend=side, **options) for side in ("cpu", "cuda")]

    (assert_same_bits if model == "cart" else assert_same_trees)(*fits)


@pytest.mark.parametrize("criterion", ["gini", "squared_error"])
def test_ranking_repeated_values_once_finds_what_sorting_them_all_does(low_tiers, criterion):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(150, 5))[rng.integers(0, 150, 2000)]
    X[:, :2] = np.where(rng.random((2000, 2)) < 0.9, rng.choice([0, np.nan], (2000, 2)), X[:, :2])
    y, options = rng.integers(0, 2, 2000), {"criterion": criterion, "max_bins": 16}

    assert_same_bits(*(fit_tree(X, y, backend=side, **options) for side in ("cpu", "cuda")))


def mostly_one_value(n_rows, n_columns):
    """Columns of which a twentieth is unusual, and a score that those values move a little."""
    rng = np.random.default_rng(0)
    values = rng.normal(size=(n_rows, n_columns)) * (rng.random((n_rows, n_columns)) < 0.05)
    X = np.where(values == 0, np.resize([0, np.nan, -9], n_columns), values)
    X[rng.random(n_rows) < 0.03, 0] = np.nan
    return X, values.sum(axis=1) + rng.normal(size=n_rows)


@pytest.mark.parametrize(
    ("model", "n_classes", "options"),
    [
        ("cart", 3, {"min_samples_leaf": 2, "sample_weight": np.arange(1200) % 3 + 0.5}),
        ("cart", 0, {}),
        ("forest", 2, {"n_estimators": 2}),
        ("boosting", 2, {"n_estimators": 2, "min_samples_leaf": 2, "max_bins": 4}),
    ],
)
def test_ranking_only_unusual_values_finds_what_sorting_them_all_does(
    low_tiers, model, n_classes, options
):
    X, score = mostly_one_value(1200, 4)
    y = np.digitize(score, [0, 1][: n_classes - 1]) if n_classes else score
    options = {"model": model, "max_bins": 8, "max_depth": 7, "random_state": 0} | options

    fits = [gputree.fit(X, y, backend=side, **options) for side in ("cpu", "cuda")]

    (assert_same_bits if model == "cart" else assert_same_trees)(*fits)


@pytest.mark.parametrize("model", ["c45", "c50"])
def test_ranking_only_unusual_values_leaves_the_charge_for_a_threshold_alone(
    binning_small_tables, monkeypatch, model
):
    X, score = mostly_one_value(3000, 7)
    y = np.digitize(score + 2 * (X[:, ::3] < 0).sum(axis=1), [0, 1])

    found = gputree.fit(X, y, model=model, max_bins=8)

    monkeypatch.setattr("gputree.backends.cpu.memory._BLOCK_CELLS", 0)  # no room for their sums
    assert_same_bits(found, gputree.fit(X, y, model=model, max_bins=8))
    assert found.get_n_leaves() > 3


@pytest.mark.parametrize(("n_classes", "n_estimators"), [(3, 2), (0, 1)])
def test_storing_histograms_along_lopsided_splits_changes_nothing(
    low_tiers, monkeypatch, n_classes, n_estimators
):
    X, score = mostly_one_value(4000, 9)
    y = np.digitize(score, [0, 1]) if n_classes else score
    options = {"model": "forest", "n_estimators": n_estimators, "max_features": 3, "max_bins": 32}
    options |= {"backend": "cpu", "n_jobs": 2, "random_state": 0}
    read, n_slots = stand.CpuStand.read, []
    monkeypatch.setattr(
        stand.CpuStand, "read", lambda own: n_slots.append(own.table().counts[N_SLOTS]) or read(own)
    )

    found = gputree.fit(X, y, **options)

    monkeypatch.setattr("gputree.backends.cpu.memory._MOST_RATIONED_CELLS", 0)
    assert_same_trees(found, gputree.fit(X, y, **options))
    assert (n_slots[0] > 0, n_slots[-1]) == (True, 0)
