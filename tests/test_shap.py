"""SHAP values are the Shapley values of the game that the manual states."""

import math
from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import gputree
from gputree.model.nodes import Nodes
from gputree.model.ways import link_shares, ways_of
from tests import zoo

FEW_COLUMNS = "count", "kind", "day", "moment", "wait", "rank", "zone"  # these are ignored


def branch_taken(nodes, node, row):
    """Or "all" if the row is divided, and "none" if it stops."""
    found = []
    for question in nodes.questions(node):
        value = row[question.column]
        if question.is_linear:
            value = sum(
                row[c] * factor for c, factor in zip(question.places, question.values, strict=True)
            )
        if math.isnan(value):
            found.append("all")
        elif question.is_listing:
            found.append(
                dict(zip(question.values, question.places, strict=True)).get(value, "none")
            )
        else:
            found.append(int(value > question.threshold) ^ question.is_reversed)
    if nodes.kind == "rules":
        return int(set(found) != {0})
    if nodes.kind == "fractions":
        return found[0]
    return next((branch for branch in found if isinstance(branch, int)), nodes.fallback(node))


def player_of(nodes, node):
    asked = nodes.questions(node)
    if nodes.kind == "rules":
        return frozenset(question.column for question in asked)
    return frozenset(asked[0].places if asked[0].is_linear else [asked[0].column])


def brute_force(tree, is_hard, row):
    """(n_columns, outputs), from the worth of every coalition."""
    nodes, votes = Nodes(tree), tree.node_votes(is_hard).toarray()
    weights = tree.weighted_n_node_samples
    if tree.is_graph:
        flows = iter(link_shares(tree))
    steps = {
        node: (
            player_of(nodes, node),
            branch_taken(nodes, node, row),
            below := nodes.children(node),
            [next(flows) for _ in below]
            if tree.is_graph
            else weights[below] / weights[below].sum(),
        )
        for node in tree.splits.tolist()
    }

    def worth(known, node=0):
        player, taken, children, shares = steps.get(node, (None, "none", [], []))
        if not children or (player in known and taken == "none"):
            return votes[node]
        if player in known and taken != "all":
            return worth(known, children[taken])
        return sum(
            share * worth(known, child) for share, child in zip(shares, children, strict=True)
        )

    players = list({player for player, *_ in steps.values()})
    sizes, values = range(len(players) + 1), np.zeros((tree.n_features, votes.shape[1]))
    worths = {frozenset(known): worth(known) for n in sizes for known in combinations(players, n)}
    for known, before in worths.items():
        for player in set(players) - known:
            weight = 1 / (len(players) * math.comb(len(players) - 1, len(known)))
            values[list(player)] += weight * (worths[known | {player}] - before) / len(player)
    return values


def output_of(model, X):
    if hasattr(model, "decision_function"):
        return model.decision_function(X)
    if hasattr(model, "predict_proba"):
        return model.predict_proba(X)
    return np.log(model.predict(X)) if getattr(model, "loss", "") == "poisson" else model.predict(X)


@pytest.mark.parametrize("kind", zoo.KINDS)
def test_values_equal_brute_force(kind):
    model = (
        zoo.fitted(kind, FEW_COLUMNS + ("size", "flag") * (kind in ("rules", "oblique", "both")))
        if kind != "all as categories"
        else gputree.fit(
            zoo.table()[["count", "size", "zone"]],
            zoo.table()["label"],
            categorical_features=["count", "size", "zone"],
            max_depth=5,
        )
    )
    about, rows = model._fitted(), zoo.hard_rows(model, zoo.table()[:2], most=2)

    found = model.shap_values(rows)

    for row, values in zip(found.data, found.values, strict=True):
        parts = [brute_force(tree, about.is_hard, row) for tree in about.trees]
        count = len(about.baseline)
        expected = (
            np.hstack([sum(parts[k::count]) for k in range(count)])
            if about.is_boosted
            else np.mean(parts, axis=0)
        )
        assert_allclose(values.reshape(expected.shape), expected, rtol=1e-12, atol=1e-13)


@pytest.mark.parametrize("kind", zoo.KINDS)
def test_values_sum_to_the_output_on_hard_rows(kind):
    model = zoo.fitted(kind)
    rows = zoo.hard_rows(model, zoo.table()[:50], most=50)

    found = model.shap_values(rows)

    assert_allclose(
        found.values.sum(axis=1) + found.base_values, output_of(model, rows), rtol=1e-12, atol=1e-13
    )


@pytest.mark.parametrize("task", ["classification", "regression"])
def test_values_sum_to_the_output_at_any_depth_on_columns_that_are_mostly_zero(task):
    rng = np.random.default_rng(0)
    X = rng.random((4000, 600)) * (rng.random((4000, 600)) < 0.05)
    model = gputree.fit(X, rng.integers(0, 2, 4000), task=task)

    found = model.shap_values(X[:100])

    assert model.get_depth() > 100
    assert_allclose(
        found.values.sum(axis=1) + found.base_values, output_of(model, X[:100]), rtol=0, atol=1e-12
    )
    assert_array_equal(model.shap_values(sparse.csr_array(X[:100])), found)


@pytest.mark.parametrize("kind", ["cart", "forest of numbers", "graph", "c45"])
def test_the_base_value_is_the_training_mean(kind):
    model = zoo.fitted(kind)
    expected = np.mean([tree.value[0, 0] for tree in model._fitted().trees], axis=0)

    assert_allclose(model.shap_values(zoo.table()[:1]).base_values[0], expected, rtol=1e-6)


@pytest.mark.parametrize("seed", range(4))
def test_a_graph_with_light_links_has_the_training_mean_as_its_base(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(2000 * (1 + seed), 6))
    y = (X[:, :2] > 0).all(axis=1) | (X[:, 2:4] > 0.2).all(axis=1)
    y |= X[:, 4] + X[:, 5] + rng.normal(size=len(X)) / 2 > 1.5
    model = gputree.fit(X, y, model="graph")

    assert model.tree_.is_graph
    assert_allclose(model.shap_values(X[:1]).base_values[0, 1], y.mean(), rtol=1e-11)


def test_a_large_offset_costs_no_digits():
    X, y = np.random.default_rng(0).random((64, 3)), np.arange(64) / 4
    near, far = (gputree.fit(X, y + offset).shap_values(X).values for offset in (0, 2.0**40))

    assert_allclose(far, near, rtol=0, atol=1e-12)


def test_threads_batches_and_a_card_change_no_bit(cupy, monkeypatch):
    monkeypatch.setattr("gputree.backends.threads.WORK_PER_THREAD", 10)
    X = np.random.default_rng(0).random((101, 5))
    model = gputree.fit(X, X.sum(axis=1), model="forest", n_estimators=3, n_jobs=1)
    expected = model.shap_values(X).values

    assert_array_equal(model.shap_values(X[7:8]), expected[7:8])
    assert_array_equal(model.set_params(n_jobs=3).shap_values(cupy.asarray(X)), expected)


def test_the_ways_of_several_graphs_count_together(monkeypatch):
    X = np.random.default_rng(0).integers(0, 2, (2000, 8))
    graph = gputree.DecisionGraphClassifier()
    model = gputree.BaggingClassifier(graph, 6, random_state=0).fit(X, X[:, :6].sum(axis=1) > 2)
    most = max(len(ways_of(tree, "").nodes) for tree in model.ensemble_.trees)
    monkeypatch.setattr("gputree.model.ways.MOST_GRAPH_WAYS", most)

    with pytest.raises(ValueError, match="every way through a graph"):
        model.shap_values(X[:1])


def test_a_graph_with_too_many_ways_is_refused(monkeypatch):
    monkeypatch.setattr("gputree.model.ways.MOST_GRAPH_WAYS", 5)

    with pytest.raises(ValueError, match="to_rules follows every way through a graph"):
        zoo.fitted("graph").to_rules()


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning", "ignore:Glyph")  # shap's own
def test_the_shap_package_agrees_and_plots_them(figures):
    import shap

    X = np.random.default_rng(0).integers(0, 50, (500, 6)).astype(float)
    forest = gputree.fit(X, X[:, 0] * X[:, 1] + X[:, 2] / 3, model="forest", n_estimators=5)
    theirs = shap.TreeExplainer(forest.to_sklearn())(X[:20])
    assert_allclose(forest.shap_values(X[:20]), theirs.values, atol=1e-9)

    rows, labels = zoo.hostile_table()
    explanation = gputree.fit(rows, labels).shap_values(rows[:30]).to_shap()[:, :, 0]
    for plot, given in (shap.plots.beeswarm, explanation), (shap.plots.waterfall, explanation[0]):
        figures.figure()
        plot(given, show=False).figure.canvas.draw()
