"""Ruling columns out by a bound never changes a model."""

import numpy as np
import pytest

import gputree
from gputree.backends.cpu import backend, memory, sieve, stand
from gputree.kernels.cpu.workspace import NO_SIEVE
from tests.support import assert_same_bits, assert_same_trees

MODELS = [
    ("cart", 2, {}),
    ("cart", 0, {"min_samples_leaf": 9, "max_leaf_nodes": 30}),
    ("cart", 2, {"min_weight_fraction_leaf": 0.02, "monotonic_cst": [1, -1] + [0] * 12}),
    ("forest", 0, {"n_estimators": 3, "max_features": 0.6}),
    ("forest", 2, {"n_estimators": 4, "max_features": 5, "min_samples_leaf": 3}),
    ("boosting", 2, {"n_estimators": 25, "learning_rate": 0.7}),
    ("boosting", 3, {"n_estimators": 4, "l2_regularization": 30.0, "subsample": 0.7}),
    ("boosting", 0, {"n_estimators": 9, "min_samples_leaf": 1, "monotonic_cst": [1] + [0] * 13}),
    ("boosting", 0, {"n_estimators": 5, "loss": "absolute_error"}),
]


def close_contest(seed, n_classes):
    """Columns that tie or nearly do, some with repeats, gaps or categories, and a weak signal."""
    rng = np.random.default_rng(seed)
    n_rows = int(rng.choice([300, 900, 2500]))
    X = rng.normal(size=(n_rows, 14))
    X[:, 2], X[:, 3] = -X[:, 0], X[:, 0] + 0.01 * X[:, 3]
    X[:, 4], X[:, 5], X[:, 6] = X[:, 1].round(1), X[:, 5].clip(1), rng.integers(0, 6, n_rows)
    score = X[:, 0] + X[:, 1] + (X[:, 6] == 2) + 3 * rng.normal(size=n_rows)
    X[rng.random(n_rows) < 0.4, 7] = np.nan
    X[score * rng.random(n_rows) > 2, 8] = np.nan
    X[:, 9] = np.where(rng.random(n_rows) < 0.1, np.nan, X[:, 1])
    y = np.digitize(score, [0, 2][: n_classes - 1]) if n_classes else score + 1e9 * (seed % 2)
    weights = [None, rng.integers(0, 4, n_rows), 10 ** rng.uniform(-6, 6, n_rows)][seed % 3]
    return X, y, weights


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize(("model", "n_classes", "options"), MODELS)
def test_a_sifted_search_finds_what_a_full_one_does(monkeypatch, seed, model, n_classes, options):
    X, y, weights = close_contest(seed, n_classes)
    task, sizes = "classification" if n_classes else "regression", []
    options = options | {"categorical_features": [6], "random_state": seed, "n_jobs": 1 + seed % 2}

    def noting_its_size(*arguments):
        made = sieve.make_sieve(*arguments)
        sizes.append(made.size)
        return made

    fits = []
    for make in noting_its_size, lambda *_: NO_SIEVE:
        monkeypatch.setattr(backend, "make_sieve", make)
        fits.append(gputree.fit(X, y, model=model, task=task, sample_weight=weights, **options))

    assert min(sizes) > 0
    (assert_same_bits if model == "cart" else assert_same_trees)(*fits)


def drifting_means(seed, n_classes):
    """Steps far larger than the noise, so that a node's mean leaves its parent's far behind."""
    rng = np.random.default_rng(seed)
    X = rng.random((4000, 9))
    X[:, 1], X[:, 2] = X[:, 0] + 0.003 * X[:, 1], X[:, 2].round(2)
    score = np.floor(-np.log(X[:, 0])) * [0.3, 3, 1e7][seed // 3] + np.sin(9 * X[:, 3])
    score += X[:, 2] + 0.3 * rng.normal(size=len(X))
    X[rng.random(len(X)) < 0.2, 3] = np.nan
    weights = [None, rng.integers(1, 9, len(X)), 10 ** (12 * X[:, 4])][seed % 3]
    return X, score > np.median(score) if n_classes else score, weights


@pytest.mark.parametrize("seed", range(9))
@pytest.mark.parametrize(
    ("model", "n_classes", "options"),
    [
        ("cart", 2, {}),
        ("cart", 0, {"max_depth": 9}),
        ("forest", 0, {"n_estimators": 2, "max_depth": 7, "max_features": 0.7}),
        ("boosting", 0, {"n_estimators": 8, "learning_rate": 0.5}),
        ("boosting", 2, {"n_estimators": 8, "learning_rate": 0.5, "l2_regularization": 2.0}),
    ],
)
def test_sums_found_by_subtraction_find_what_a_full_search_does(
    monkeypatch, seed, model, n_classes, options
):
    X, y, weights = drifting_means(seed, n_classes)
    options, stores = options | {"random_state": seed, "n_jobs": 1 + seed % 2, "model": model}, []

    def noting_it(*arguments):
        stores.append(memory.new_store(*arguments))
        return stores[-1]

    monkeypatch.setattr(memory, "STORED_ROWS_PER_MESH", 1)
    monkeypatch.setattr(stand, "new_store", noting_it)
    sifted = gputree.fit(X, y, sample_weight=weights, **options)
    assert all(store.is_meshed and len(store.cells) for store in stores)
    monkeypatch.setattr(backend, "make_sieve", lambda *_: NO_SIEVE)
    full = gputree.fit(X, y, sample_weight=weights, **options)

    (assert_same_bits if model == "cart" else assert_same_trees)(sifted, full)
