"""What docs/limits.md says: a refusal past each limit, at once, and fits that leave nothing."""

import gc
import os
import sys
import threading
import tracemalloc
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

import gputree
from gputree.backends.layouts import lay_out
from gputree.data.tables import MAX_COLUMNS, MAX_ROWS
from gputree.estimators.front import ESTIMATORS
from tests.cases import EFFORT, FAMILIES, family
from tests.support import messy_table, require


def zeros(*shape):
    """They take no memory."""
    return np.broadcast_to(np.int8(0), shape)


TOO_LARGE = {
    "rows": lambda: zeros(MAX_ROWS + 1, 1),
    "columns": lambda: zeros(2, MAX_COLUMNS + 1),
    "sparse rows": lambda: sparse.coo_array((2**40, 1)),
    "sparse columns": lambda: sparse.coo_array((2, 2**40)),
    "frame": lambda: pd.DataFrame(zeros(MAX_ROWS + 1, 1), copy=False),
    "dict": lambda: {"x": range(2**40)},
}
LIMITS = "the limits are 1,073,741,824 rows and 16,777,216 columns"


@pytest.mark.parametrize("form", TOO_LARGE)
def test_too_many_rows_or_columns_are_refused(form):
    X, fitted = TOO_LARGE[form](), gputree.fit([[0], [1]], [0, 1])

    for model in ESTIMATORS:
        with pytest.raises(ValueError, match=LIMITS):
            gputree.fit(X, zeros(2), model=model)
    with pytest.raises(ValueError, match=LIMITS):
        fitted.predict(X)


def test_too_many_stored_values_are_refused():
    X = sparse.csr_array((2, 2))
    X.data, X.indices, X.indptr = zeros(2**31), zeros(2**31), np.array([0, 0, 2**31])

    with pytest.raises(ValueError, match="stores 2,147,483,648 values, but the limit"):
        gputree.fit(X, [0, 1])


def test_too_large_a_dask_array_is_refused_before_any_of_it_is_computed():
    import dask.array as da

    X = da.empty((2**40, 2), chunks=(2**36, 2))

    with pytest.raises(ValueError, match=LIMITS):
        gputree.fit(X, X[:, 0], task="classification")


@pytest.mark.parametrize("model", ESTIMATORS)
def test_a_table_whose_bins_no_memory_holds_is_refused(model):
    require(hasattr(os, "sysconf"), "the size of memory is unknown")

    with pytest.raises(MemoryError, match=r"10,000,000 columns .* 100,000.0 GB, and this machine"):
        gputree.fit(zeros(10**7, 10**7), zeros(10**7), model=model)


def test_a_tree_takes_a_class_for_each_row_but_boosting_refuses_their_scores():
    require(hasattr(os, "sysconf"), "the size of memory is unknown")
    X, y = np.arange(2e6)[:, None] // 1e6, np.arange(2_000_000)

    assert gputree.DecisionTreeClassifier().fit(X, y).predict([[0], [1]]).tolist() == [0, 10**6]
    with pytest.raises(MemoryError, match="each of 2,000,000 rows and 2,000,000 classes"):
        gputree.GradientBoostingClassifier().fit(X, y)


@pytest.mark.parametrize(
    ("model", "name", "most"),
    [
        ("forest", "n_estimators", 10**6),
        ("bagging", "n_estimators", 10**6),
        ("boosting", "n_estimators", 10**6),
        ("c50", "trials", 1000),
        ("cart", "max_bins", 65_536),
    ],
)
def test_too_large_a_parameter_is_refused(model, name, most):
    with pytest.raises(ValueError, match=rf"{name} must be .* to ({most}|{most:,}), not"):
        gputree.fit([[0], [1]], [0, 1], model=model, **{name: most + 1})


@pytest.mark.parametrize(
    ("name", "given"),
    [("class_weight", {0: 10**400}), ("priors", [1, 10**400]), ("costs", {0: {1: 10**400}})],
    ids=["class_weight", "priors", "costs"],
)
def test_a_weight_that_no_float_holds_is_refused(name, given):
    with pytest.raises(ValueError, match=name):
        gputree.fit([[0], [1]], [0, 1], **{name: given})


def test_more_nodes_than_prediction_can_number_are_refused():
    tree = gputree.fit(np.arange(2**14)[:, None], np.arange(2**14) / 2).tree_

    with pytest.raises(ValueError, match="2,293,690,000 nodes"):
        lay_out([tree] * 70_000)


@pytest.mark.parametrize("kind", FAMILIES)
def test_fits_and_predictions_leave_no_object_thread_or_file_behind(kind, monkeypatch, tmp_path):
    require(sys.platform != "win32", "open files are listed in /dev/fd")
    monkeypatch.setattr("gputree.backends.threads.WORK_PER_THREAD", 10)
    X, y, categorical = messy_table(0, 100, 3)
    model, n_fits = family(kind, categorical_features=categorical, n_jobs=2), 5 * EFFORT
    others = set(threading.enumerate())

    def census_after(count):
        for _ in range(count):
            model.fit(X, y).save(tmp_path / "model")
            loaded = gputree.load(tmp_path / "model")
            loaded.predict_proba(X), loaded.predict_one(X[0]), loaded.shap_values(X[:2])
        for thread in set(threading.enumerate()) - others:
            thread.join(timeout=60)
        gc.collect()
        found = Counter(map(type, gc.get_objects()))
        return found + Counter(threads=threading.active_count(), files=len(os.listdir("/dev/fd")))

    first, second, third = census_after(1), census_after(n_fits), census_after(n_fits)

    growth = (second - first) & (third - second)  # a cache grows only once
    assert {what: count for what, count in growth.items() if count >= n_fits} == {}


@pytest.mark.parametrize("form", [np.asarray, pd.DataFrame, sparse.csr_array, sparse.csc_array])
@pytest.mark.parametrize(
    "options",
    [
        {"model": "forest", "n_estimators": 3},
        {"model": "boosting", "n_estimators": 1},
        {"model": "c50", "trials": 2},
    ],
    ids=lambda options: options["model"],
)
def test_labels_of_many_classes_take_no_room_for_every_row_and_class(form, options, monkeypatch):
    monkeypatch.setattr("gputree.backends.runs.HELD_SUMS", 20_000)
    X = np.random.default_rng(0).random((20_000, 2)).round(2)
    y = (X[:, 0] * 99 + X[:, 1]).astype(int)
    model, rows = (
        gputree.fit(X[:2000], y[:2000], task="classification", n_jobs=2, **options),
        form(X),
    )
    shares = model.predict_proba(rows)
    model.predict(rows)  # which loads its code

    tracemalloc.start()
    labels = model.predict(rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert hasattr(model, "ensemble_")
    assert_array_equal(labels, model.classes_[shares.argmax(axis=1)])
    assert peak < shares.nbytes / 4


@pytest.mark.parametrize("kind", ["cart", "c45", "forest"])
@pytest.mark.parametrize("n_present", [5, 100])
def test_many_classes_are_evaluated_and_divided_in_runs(kind, n_present, monkeypatch):
    X = np.random.default_rng(0).random((40_000, 2)).round(2)
    y = (X[:, 0] * 99 + X[:, 1]).astype(int)
    options = {"n_estimators": 3} if kind == "forest" else {}
    model = gputree.fit(X[:2000], y[:2000], model=kind, task="classification", **options)
    X[::2, 0], y = np.nan, y % n_present
    monkeypatch.setattr("gputree.backends.runs.HELD_SUMS", 1 << 30)
    whole = model.predict(X), model.evaluate(X, y).to_dict()
    monkeypatch.setattr("gputree.backends.runs.HELD_SUMS", 20_000)

    tracemalloc.start()
    labels, evaluation = model.predict(X), model.evaluate(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    np.testing.assert_equal((labels, evaluation.to_dict()), whole)
    assert ("roc_auc" in evaluation.metrics) == (n_present == 5)
    assert peak < len(X) * model.n_classes_ * 8 / 3


def test_labels_of_many_classes_are_found_in_runs_on_a_card(cupy, monkeypatch):
    X = np.random.default_rng(0).random((300, 2))
    model = gputree.fit(X, (X[:, 0] * 5).astype(str).astype("U1"), model="forest", n_estimators=2)
    numbered = gputree.RandomForestClassifier(2).fit(X, (X[:, 0] * 5).astype(int))
    expected = model.predict(X), numbered.predict(X)
    monkeypatch.setattr("gputree.backends.runs.HELD_SUMS", 2)

    assert_array_equal(model.predict(cupy.asarray(X)), expected[0])
    assert_array_equal(numbered.predict(cupy.asarray(X)).get(), expected[1])
