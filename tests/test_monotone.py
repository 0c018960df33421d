"""`monotonic_cst`, for every kind of model."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import tree as exact

import gputree


def wavy_table(n_rows, is_regression):
    """The target rises with the first column and falls with the second, but not everywhere."""
    rng = np.random.default_rng(0)
    X = rng.random((n_rows, 3)).astype(np.float32)
    y = 3 * (X[:, 0] - X[:, 1]) + np.sin(14 * X).sum(axis=1) + rng.normal(scale=0.5, size=n_rows)
    return X, np.exp(y / 3) if is_regression else y > 0


def outputs(model, X):
    return model.predict_proba(X)[:, 1] if hasattr(model, "classes_") else model.predict(X)


@pytest.mark.parametrize(
    ("is_regression", "options"),
    [
        (True, {}),
        (False, {"criterion": "entropy", "max_leaf_nodes": 60}),
        (True, {"model": "forest", "n_estimators": 3}),
        (False, {"model": "forest", "n_estimators": 3, "class_weight": "balanced"}),
        (False, {"model": "boosting", "n_estimators": 12}),
        (True, {"model": "boosting", "n_estimators": 12, "loss": "poisson"}),
        (True, {"model": "boosting", "n_estimators": 12, "loss": "absolute_error"}),
        (True, {"model": "boosting", "n_estimators": 12, "loss": "quantile", "quantile": 0.8}),
    ],
)
def test_predictions_keep_the_order_exactly(low_tiers, backend, is_regression, options):
    X, y = wavy_table(1000, is_regression)
    X[::17, 0] = np.nan
    options = options | {"backend": backend, "max_bins": 64, "random_state": 0}

    model = gputree.fit(X, y, monotonic_cst=[1, -1, 0], **options)

    free = gputree.fit(X, y, **options)
    for column, sign in (0, 1), (1, -1):
        lines = X[:60].repeat(100, axis=0)
        lines[:, column] = np.tile(np.linspace(0, 1, 100), 60)
        held, loose = (sign * np.diff(outputs(m, lines).reshape(60, 100)) for m in (model, free))
        assert loose.min() < 0 == held.min() < held.max()


@pytest.mark.parametrize("name", ["DecisionTreeClassifier", "DecisionTreeRegressor"])
def test_a_tree_is_scikit_learns(backend, name):
    X, y = wavy_table(2000, name.endswith("Regressor"))
    options = {"monotonic_cst": [1, -1, 0], "max_depth": 5, "min_samples_leaf": 25}

    ours = getattr(gputree, name)(backend=backend, **options).fit(X, y)

    theirs = getattr(exact, name)(random_state=0, **options).fit(X, y)
    assert_allclose(outputs(ours, X), outputs(theirs, X), atol=1e-9)
    assert_array_equal(ours.predict(X) > 0.5, theirs.predict(X) > 0.5)


def test_signs_can_be_given_by_name_and_zeros_change_nothing():
    X, y = wavy_table(300, True)
    frame = pd.DataFrame(X, columns=["up", "down", "free"])

    def fitted(signs):
        return gputree.fit(frame, y, monotonic_cst=signs).predict(frame)

    assert_array_equal(fitted({"down": -1}), fitted(np.array([0, -1, 0])))
    assert_array_equal(fitted([0, 0, 0]), fitted(None))


@pytest.mark.parametrize("model", ["cart", "forest", "boosting"])
@pytest.mark.parametrize(
    ("options", "y", "message"),
    [
        ({"monotonic_cst": [1]}, "aab", "for each of the 3 columns"),
        ({"monotonic_cst": [2, 0, 0]}, "aab", "must give -1, 0 or 1"),
        ({"monotonic_cst": [0.5, 0, 0]}, "aab", "must give -1, 0 or 1"),
        ({"monotonic_cst": 1}, "aab", "monotonic_cst must be None"),
        ({"monotonic_cst": {"age": 1}}, "aab", "names 'age', which is not a column"),
        ({"monotonic_cst": [1, 0, 0]}, "abc", "two classes, but y has 3"),
        ({"monotonic_cst": [0, 1, 0], "categorical_features": [1]}, "aab", "column 1, but categ"),
    ],
)
def test_mistakes_are_named(model, options, y, message):
    with pytest.raises(ValueError, match=message):
        gputree.fit(np.eye(3), list(y), model=model, **options)
