"""Tables and trees of unusual shape."""

import pickle
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.support import CRITERIA, ON_CARD, assert_same_bits, fit_tree


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("n_rows", [1, 50])
def test_one_row_or_one_class_gives_a_leaf(backend, criterion, n_rows):
    X = np.arange(2.0 * n_rows).reshape(-1, 2)

    model = fit_tree(X, np.full(n_rows, 7), criterion=criterion, backend=backend)

    assert (model.get_n_leaves(), model.get_depth()) == (1, 0)
    assert model.predict([[0, np.nan]]).tolist() == [7]
    assert model.feature_importances_.tolist() == [0, 0]
    assert "1 leaf" in str(model)


def test_50000_columns_by_100_rows(backend):
    X = np.random.default_rng(0).normal(size=(100, 50_000)).astype(np.float32)

    model = fit_tree(X, X[:, 43_210] > 0, backend=backend)

    assert model.tree_.feature.tolist() == [43_210, -2, -2]


@pytest.mark.parametrize(
    "labels",
    [
        [-5, 3, 10**12],
        [1, 2**70, -1],
        ["yes", "no", "NA"],
        [True, False, True],
        np.array([-128, 127, 3], np.int8),
        np.array([2**64 - 1, 0, 2**64 - 2], np.uint64),
        np.array([2.0, -1.0, 7.0], np.float32),
        np.array([b"b", b"a", b"c"]),
        np.array([4, 2, 9], ">i8"),
    ],
)
def test_labels_come_back_as_given(backend, labels):
    model = fit_tree(np.eye(3), labels, backend=backend)

    predictions = model.predict(np.eye(3)).tolist()

    expected = labels if isinstance(labels, list) else labels.tolist()
    assert [(type(label), label) for label in predictions] == [(type(x), x) for x in expected]


def test_2000_classes_cost_memory_only_where_they_are_present():
    rng = np.random.default_rng(0)
    y = np.repeat(np.arange(2000), 10)
    X = rng.normal(size=(2000, 10))[y] + rng.normal(scale=0.01, size=(len(y), 10))
    fit_tree(X[:99], y[:99]).predict(X[:99])  # so that compilation is not traced

    tracemalloc.start()
    model = fit_tree(X, y, criterion="entropy", n_jobs=1)
    accuracy, peak = model.score(X, y), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    dense = model.tree_.node_count * 2000 * 8
    assert accuracy == 1
    assert peak < dense / 4
    assert len(pickle.dumps(model)) < dense / 100


def test_many_classes_give_the_same_bits_on_the_card(cupy):
    X, y = np.random.default_rng(0).normal(size=(2400, 1)), np.arange(2400) % 2000

    assert_same_bits(fit_tree(X, y, max_depth=2, backend="cuda"), fit_tree(X, y, max_depth=2))


def test_a_chain_thousands_of_levels_deep(backend):
    depth = 5000 if backend == "cpu" or ON_CARD else 1500  # emulating it takes depth squared
    X, y = np.arange(depth + 1.0)[:, None], np.arange(depth + 1) % 2

    model = pickle.loads(pickle.dumps(fit_tree(X, y, backend=backend)))

    assert model.get_depth() == depth
    assert_array_equal(model.predict(X), y)
    assert model.decision_path(X[-1:]).sum() == depth + 1
    assert model.tree_.weighted_n_node_samples[0] == depth + 1
    assert len(str(model).splitlines()) < 20
    assert len(model.to_text(max_depth=None).splitlines()) == 2 + 2 * depth + 1


def test_duplicate_columns_give_way_to_the_first(backend):
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=200), rng.integers(0, 3, 200)

    model = fit_tree(np.column_stack([x, x, -x]), y, backend=backend)

    assert set(model.tree_.feature) == {-2, 0}


@pytest.mark.parametrize("n_rows", [40, 12_000])
def test_growth_ends_on_equal_rows_with_different_labels(backend, n_rows):
    X = np.arange(n_rows)[:, None] % 2 * np.ones(3)

    model = fit_tree(X, np.arange(n_rows) // 2 % 2, backend=backend)

    assert model.get_n_leaves() == 2
    assert model.predict_proba(X[:2]).tolist() == [[0.5, 0.5]] * 2
    assert model.predict(X[:2]).tolist() == [0, 0]


def test_xor_is_split_at_no_gain(backend):
    X = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])

    assert fit_tree(X, [0, 1, 1, 0], backend=backend).predict(X).tolist() == [0, 1, 1, 0]


@pytest.mark.parametrize("n_rows", [20, 300, 12_000])
def test_max_features_draws_until_a_column_can_split(backend, n_rows):
    X = np.ones((n_rows, 100))
    X[:, 61] = np.arange(n_rows) % 8

    model = fit_tree(X, X[:, 61] % 2, backend=backend, max_features=1, random_state=0)

    assert model.score(X, X[:, 61] % 2) == 1
