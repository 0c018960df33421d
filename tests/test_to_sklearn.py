"""Numeric trees and forests become scikit-learn's own."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_digits, load_iris
from sklearn.tree import export_text

import gputree
from tests import zoo


@pytest.mark.parametrize("model", ["cart", "forest", "bagging"])
@pytest.mark.parametrize("task", ["classification", "regression"])
def test_it_predicts_alike_with_missing_values(model, task):
    X, y = load_digits(return_X_y=True, as_frame=True)
    X = X.mask(np.random.default_rng(0).random(X.shape) < 0.1)
    few = {} if model == "cart" else {"n_estimators": 4, "n_jobs": 1}
    ours = gputree.fit(X[:900], y[:900] * 3, model=model, task=task, **few)

    theirs = pickle.loads(pickle.dumps(ours.to_sklearn()))

    assert type(theirs).__module__.startswith("sklearn.")
    assert_array_equal(theirs.predict(X), ours.predict(X))
    assert_array_equal(theirs.apply(X), ours.apply(X))
    assert_allclose(theirs.feature_importances_, ours.feature_importances_, atol=1e-9)
    if task == "classification":
        assert_allclose(theirs.predict_proba(X), ours.predict_proba(X), atol=1e-15)


def test_scikit_learn_prints_it():
    model = gputree.fit(pd.DataFrame({"age": [1, 2, 9]}), ["young", "young", "old"])

    assert "age >  5.50\n|   |--- class: old" in export_text(
        model.to_sklearn(), feature_names=["age"]
    )


@pytest.mark.parametrize(
    ("kind", "what"),
    [
        ("cart", "column 'city', which holds text"),
        ("costs", "costs"),
        ("oblique", "surrogate or oblique splits"),
        ("c45", "multiway splits"),
        ("rules", "rules"),
        ("graph", "decision graphs"),
        ("hard votes", "hard voting"),
        ("boosting", "boosting"),
    ],
)
def test_what_it_cannot_express_is_refused_by_name(kind, what):
    with pytest.raises(ValueError, match=f"cannot express {what}"):
        zoo.fitted(kind).to_sklearn()


def test_numbers_that_are_categories_or_too_close_for_float32_are_refused():
    with pytest.raises(ValueError, match=r"the categories of column 'x\[0\]'"):
        gputree.fit([[0], [1]], [0, 1], categorical_features=[0]).to_sklearn()
    with pytest.raises(ValueError, match=r"float32.*column 'x\[0\]' around 1700000000.5"):
        gputree.fit([[1.7e9], [1.7e9 + 1]], [0, 1]).to_sklearn()


def test_neighbouring_float32_values_are_not_refused():
    values = np.float32([1e-25, 1e-3, 1, 1e30])
    X = np.append(values, np.nextafter(values, np.float32(np.inf)))[:, None]

    assert_array_equal(gputree.fit(X, np.arange(8) / 2).to_sklearn().predict(X), np.arange(8) / 2)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_decimals_that_lie_on_a_midpoint_keep_their_side(dtype):
    X, y = load_iris(return_X_y=True)
    forest = gputree.fit(X := X.astype(dtype), y, model="forest", task="regression", random_state=0)

    assert_allclose(forest.to_sklearn().predict(X), forest.predict(X), atol=1e-12)
