"""The same trees as an exhaustive search."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from tests.reference import Reference
from tests.support import CRITERIA, fit_tree


def random_table(seed, criterion):
    """Few distinct values, so that ties abound."""
    rng = np.random.default_rng(seed)
    n_rows, n_columns = rng.integers(1, 45), rng.integers(1, 5)
    X = rng.integers(-2, rng.choice([0, 3, 50], n_columns), (n_rows, n_columns)) / 4
    X[rng.random(X.shape) < rng.choice([0, 0, 0.3], n_columns)] = np.nan
    y = rng.integers(0, 9 if criterion == "squared_error" else rng.integers(2, 5), n_rows)
    weights = rng.integers(0, 4, n_rows) if rng.random() < 0.5 else np.ones(n_rows)
    weights[0] = 1
    return X, y, weights


def assert_equals_reference(model, reference):
    tree, nodes = model.tree_, reference.grow()
    found = zip(
        tree.feature, tree.threshold, tree.missing_go_to_left, tree.n_node_samples, strict=True
    )
    assert list(found) == [(n.column, n.threshold, n.missing_left, len(n.rows)) for n in nodes]
    weights = np.array([float(reference.weight(node.rows)) for node in nodes])
    assert_allclose(tree.weighted_n_node_samples, weights, rtol=1e-14)
    impurities = [float(reference.impurity(node.rows)) for node in nodes] / weights
    assert_allclose(tree.impurity, impurities, rtol=1e-9, atol=1e-11)
    if reference.criterion == "squared_error":
        means = [float(reference.mean(node.rows)) for node in nodes]
        assert_allclose(tree.value[:, 0, 0], means, rtol=1e-14, atol=1e-14)
    leaves = model.apply(reference.X)
    for number, node in enumerate(nodes):
        assert node.children or (leaves[node.rows] == number).all()


limits = st.fixed_dictionaries(
    {},
    optional={
        "max_depth": st.integers(1, 4),
        "min_samples_split": st.integers(2, 9),
        "min_samples_leaf": st.integers(1, 4),
        "min_weight_fraction_leaf": st.sampled_from([0.05, 0.25]),
        "min_impurity_decrease": st.sampled_from([0.004, 0.03125]),
    },
)


@pytest.mark.parametrize("criterion", CRITERIA)
@given(seed=st.integers(0, 2**32), limits=limits)
def test_tree_equals_exhaustive_search(backend, criterion, seed, limits):
    X, y, weights = random_table(seed, criterion)

    model = fit_tree(X, y, weights, criterion=criterion, backend=backend, **limits)

    assert_equals_reference(model, Reference(X, y, weights, criterion, **limits))


@pytest.mark.parametrize("criterion", ["gini", "squared_error"])
@pytest.mark.parametrize("max_leaf_nodes", [2, 5, 12, 1000])
def test_best_first_and_fractional_weights_equal_exhaustive_search(
    backend, criterion, max_leaf_nodes
):
    rng = np.random.default_rng(max_leaf_nodes)
    X, y, weights = rng.normal(size=(50, 1)), rng.integers(0, 3, 50), rng.uniform(0.1, 5, 50)
    limits = {"max_leaf_nodes": max_leaf_nodes}

    model = fit_tree(X, y, weights, criterion=criterion, backend=backend, **limits)

    assert_equals_reference(model, Reference(X, y, weights, criterion, **limits))


@pytest.mark.parametrize("criterion", CRITERIA)
@given(seed=st.integers(0, 2**32))
def test_category_split_is_the_best_of_all_subsets(backend, criterion, seed):
    rng = np.random.default_rng(seed)
    X = rng.choice([np.nan, -3, 0, 0.5, 7, 8, 1e9], (40, 1))
    y, weights = rng.integers(0, rng.integers(2, 5), 40), rng.integers(1, 4, 40)
    reference = Reference(X, y, weights, criterion)

    model = fit_tree(
        X, y, weights, criterion=criterion, backend=backend, categorical_features=[0], max_depth=1
    )

    left, right = (np.flatnonzero(model.apply(X) == leaf).tolist() for leaf in (1, 2))
    assert [len(left), len(right)] == model.tree_.n_node_samples[1:].tolist()
    best = reference.best_subset_gain(range(40), 0)
    assert reference.gain(left, right) == pytest.approx(best, abs=1e-10)


@pytest.mark.parametrize("criterion", CRITERIA)
@given(seed=st.integers(0, 2**32))
def test_search_is_exhaustive_within_eight_bins(backend, binning_small_tables, criterion, seed):
    X, y, weights = random_table(seed, criterion)

    model = fit_tree(X, y, weights, criterion=criterion, backend=backend, max_bins=8)

    assert_equals_reference(model, Reference(X, y, weights, criterion))
