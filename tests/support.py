"""Helpers that several test files share."""

import os
from dataclasses import fields
from functools import partial
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import gputree
from benchmarks import folds
from gputree.model.branching import Census

ON_CARD = bool(os.environ.get("GPUTREE_CARD"))
CRITERIA = ["gini", "entropy", "misclassification", "squared_error"]


def fit_tree(X, y, weights=None, criterion="gini", **parameters):
    """A classifier or a regressor, as the criterion implies."""
    task = "regression" if criterion == "squared_error" else "classification"
    model = gputree.fit(X, y, task=task, sample_weight=weights, criterion=criterion, **parameters)
    assert model.backend_ == parameters.get("backend", model.backend_)
    return model


def arrays_of(tree):
    """Every field by name, those of any branching included."""
    found = {field.name: getattr(tree, field.name) for field in fields(tree)}
    if branching := found.pop("branching"):
        found |= vars(branching)
        tests, census = found.pop("tests"), found.pop("census")
        found |= {f"test_{name}": tests[name] for name in tests.dtype.names}
        found |= {
            f"split_tally_{name}": part
            for name, part in zip(Census._fields, census or (), strict=False)
        }
    return {name: np.asarray(value) for name, value in found.items()}


def assert_same_bits(model, other, but=()):
    ours, theirs = arrays_of(model.tree_), arrays_of(other.tree_)
    assert ours.keys() == theirs.keys()
    for name in ours.keys() - set(but):
        assert_array_equal(ours[name], theirs[name], err_msg=name, strict=True)
        assert ours[name].tobytes() == theirs[name].tobytes(), name


def require(is_present, reason):
    """Skip without something from outside the project, or fail where all of it must be there."""
    if not is_present:
        (pytest.fail if os.environ.get("GPUTREE_NO_SKIPS") else pytest.skip)(reason)


def installed(name):
    """A library that some machines cannot have."""
    try:
        return import_module(name)
    except ModuleNotFoundError:
        require(False, f"{name} is not installed")


polars = partial(installed, "polars")


def shared_file(name):
    """Real data or another program's answer, from the `shared` folder beside the checkout."""
    path = Path(__file__).parents[2] / "shared" / name
    require(path.exists(), f"shared/{name} is absent")
    return path


def messy_table(seed, n_rows, n_classes=0):
    """Every kind of column at once, with a noisy target that depends on most of them.

    Returns X, y and the categorical columns.
    """
    rng = np.random.default_rng(seed)
    few, many = rng.integers(0, 9, n_rows), rng.integers(0, 400, n_rows)
    some = rng.integers(0, 40, n_rows)
    X = np.column_stack(
        [
            rng.normal(size=n_rows),
            rng.lognormal(sigma=3, size=n_rows),
            np.where(rng.random(n_rows) < 0.8, 0, rng.normal(size=n_rows)),
            rng.integers(0, 2, n_rows),
            rng.integers(0, 30, n_rows),
            np.where(rng.random(n_rows) < 0.3, np.nan, rng.random(n_rows)),
            np.where(rng.random(n_rows) < 0.1, np.nan, few),
            some,
            many,
            np.full(n_rows, 7),
        ]
    )
    X[rng.integers(0, n_rows, 6), 0] = [np.inf, -np.inf, 5e-324, -0.0, 1e300, np.nan]
    y = np.tanh(np.nan_to_num(X[:, 0])) + (X[:, 1] > 2) + X[:, 2] + np.isnan(X[:, 5])
    y += few % 3 / 2 + some % 2 + many % 2 + rng.normal(scale=0.5, size=n_rows)
    if n_classes:
        y = np.argsort(np.argsort(y)) * n_classes // n_rows
    return X, y, [6, 7, 8]


def mixed_frame(seed, n_rows):
    """A column of each type, each with missing values, and a noisy `label` that follows them."""
    rng = np.random.default_rng(seed)
    sizes = pd.CategoricalDtype(["small", "medium", "large"], ordered=True)
    frame = pd.DataFrame(
        {
            "amount": rng.normal(size=n_rows).round(3) * 1000,
            "count": pd.array(rng.integers(0, 50, n_rows), "Int64"),
            "flag": pd.array(rng.random(n_rows) < 0.5, "boolean"),
            "city": rng.choice(["Oslo", "Lima", "Kyiv", "Rome"], n_rows),
            "kind": pd.Categorical(rng.choice(list("abcde"), n_rows)),
            "size": pd.Categorical(rng.choice(sizes.categories, n_rows), dtype=sizes),
            "day": pd.to_datetime(rng.integers(19_000, 20_000, n_rows), unit="D"),
            "moment": pd.to_datetime(rng.integers(0, 10**9, n_rows), unit="s", utc=True),
            "wait": pd.to_timedelta(rng.integers(0, 5000, n_rows), unit="min"),
        }
    )
    score = sum(frame[name].rank(pct=True).to_numpy(float) for name in frame)
    frame = frame.mask(rng.random(frame.shape) < 0.05)
    return frame.assign(label=np.where(score + rng.normal(size=n_rows) > 4.8, "yes", "no"))


def assert_same_trees(model, other):
    for ours, theirs in zip(np.ravel(model.estimators_), np.ravel(other.estimators_), strict=True):
        assert_same_bits(ours, theirs)


def read_oracle(name):
    shared_file(f"oracles/{name}.json")
    return folds.read_oracle(name)


def shared_set(name):
    shared_file("data/schema.json")
    return folds.read_set(name)
