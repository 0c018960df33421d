"""Decision graphs."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import gputree
from tests.support import messy_table


def pairs_table(seed, n_rows):
    """(A and B) or (C and D) or (E and F) or (G and H), among noise."""
    rng = np.random.default_rng(seed)
    X = rng.integers(0, 2, (n_rows, 16))
    return X, (X[:, 0:8:2] & X[:, 1:8:2]).any(axis=1) ^ (rng.random(n_rows) < 0.05)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("n_rows", [1500, 20_000])
def test_a_repeated_subtree_is_learned_once(seed, n_rows):
    train, held = pairs_table(seed, n_rows), pairs_table(9, 20_000)

    graph, tree = gputree.fit(*train, model="graph"), gputree.fit(*train, prune="cv")

    assert 2 * graph.tree_.node_count < tree.tree_.node_count
    assert graph.score(*held) >= tree.score(*held)


@pytest.mark.parametrize("max_depth", [None, 3])
def test_every_node_has_the_rows_of_all_its_parents(max_depth):
    X, y, categorical = messy_table(0, 4000, 3)
    model = gputree.fit(X, y, model="graph", categorical_features=categorical, max_depth=max_depth)
    tree, paths = model.tree_, model.decision_path(X)

    assert len(tree.children) >= tree.node_count
    assert_allclose(tree.value[:, 0] * tree.n_node_samples[:, None], paths.T @ np.eye(3)[y])
    assert paths.sum(axis=1).max() - 1 <= model.get_depth() <= (max_depth or 99)


def test_a_shared_node_is_printed_once():
    model = gputree.fit(*pairs_table(0, 5000), model="graph")

    text = model.to_text(max_depth=None)

    n_splits, n_links = len(model.tree_.splits), model.tree_.n_children[model.tree_.children] > 0
    assert text.count("<=") == n_splits
    assert text.count("go to") == n_links.sum() - (n_splits - 1) > 0
    assert model.to_text(max_depth=1).count("\n") == 5
    with pytest.raises(ValueError, match="not a graph"):
        model.pruned(n_leaves=2)
