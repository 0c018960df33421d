"""Helpers that several test files share."""

import os
from dataclasses import fields

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gputree

ON_CARD = bool(os.environ.get("GPUTREE_CARD"))
CRITERIA = ["gini", "entropy", "misclassification", "squared_error"]


def fit_tree(X, y, weights=None, criterion="gini", **parameters):
    """A classifier or a regressor, as the criterion implies."""
    task = "regression" if criterion == "squared_error" else "classification"
    model = gputree.fit(X, y, task=task, sample_weight=weights, criterion=criterion, **parameters)
    assert model.backend_ == parameters.get("backend", model.backend_)
    return model


def assert_same_bits(model, other, but=()):
    for field in fields(model.tree_):
        if field.name not in but:
            ours, theirs = (np.asarray(getattr(m.tree_, field.name)) for m in (model, other))
            assert_array_equal(ours, theirs, err_msg=field.name, strict=True)
            assert ours.tobytes() == theirs.tobytes(), field.name


def require(is_present, reason):
    """Skip without something from outside the project, or fail where all of it must be there."""
    if not is_present:
        (pytest.fail if os.environ.get("GPUTREE_NO_SKIPS") else pytest.skip)(reason)
