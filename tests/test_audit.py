"""An audit shows the search that chose a split."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gputree
from tests import zoo
from tests.support import CRITERIA, fit_tree, shared_set


def impurity(y, weights, criterion):
    """Times the weight."""
    if criterion == "squared_error":
        return weights @ (y - np.average(y, weights=weights)) ** 2
    shares = np.bincount(y, weights) / weights.sum()
    shares = shares[shares > 0]
    own = {"gini": 1 - shares @ shares, "entropy": -shares @ np.log2(shares)}
    return own.get(criterion, 1 - shares.max()) * weights.sum()


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("is_weighted", [False, True])
def test_every_threshold_has_the_impurity_of_its_two_sides(criterion, is_weighted):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 3)).round(1)
    y = (X.sum(axis=1) + rng.normal(size=300)).clip(0, 2.9).astype(int)
    X[rng.random(300) < 0.2, 1] = np.nan
    weights = rng.random(300) * (rng.random(300) < 0.9) if is_weighted else np.ones(300)
    model = fit_tree(X, y, weights, criterion, max_depth=2)
    is_in = (model.decision_path(X)[:, 1].toarray()[:, 0] > 0) & (weights > 0)

    audit = model.audit(X, y, weights, node=1)

    X, y, weights = X[is_in], y[is_in], weights[is_in]
    assert audit.n_rows == len(y)
    assert audit.impurity == pytest.approx(model.tree_.impurity[1])
    for candidate in audit.candidates:
        x = X[:, int(candidate.column[2])]
        distinct, cuts = np.unique(x[~np.isnan(x)]), audit.cuts(candidate.column)
        expected = [
            min(
                sum(impurity(y[s], weights[s], criterion) for s in (side, ~side))
                for side in (x <= t, x > t)
            )
            for t in cuts.thresholds
        ]
        assert_array_equal(cuts.thresholds, (distinct[1:] + distinct[:-1]) / 2)
        assert_allclose(cuts.impurities * weights.sum(), expected, rtol=1e-9)
        assert candidate.gain == pytest.approx(audit.impurity - cuts.impurities.min())


@pytest.mark.parametrize(
    "kind", ["cart", "cart of numbers", "costs", "surrogates", "id3", "c45 of booleans", "graph"]
)
def test_the_winner_is_the_split_that_growth_made(kind):
    model = zoo.fitted(kind)
    tree, rows = model.tree_, zoo.table(zoo.KINDS[kind].get("n_rows", 1200))

    for node in tree.splits[:: len(tree.splits) // 8 + 1].tolist():
        audit = model.audit(rows, node=node)

        assert audit.n_rows == tree.n_node_samples[node]
        assert audit.impurity == pytest.approx(tree.impurity[node])
        assert audit.candidates[0].column == model.feature_names_in_[tree.feature[node]]


def test_a_large_node_is_searched_on_the_same_bins_and_its_curve_on_every_value():
    X = np.random.default_rng(0).random((30_000, 9))
    model = gputree.fit(X, y := X[:, 4] > 0.3137, max_features=2, random_state=0, max_depth=30)

    audit = model.audit(X, y)

    assert len(audit.candidates) == 9
    thresholds, impurities = audit.cuts(4)
    assert len(thresholds) == 29_999
    assert audit.candidates[0].threshold == thresholds[impurities.argmin()]


def test_the_weather_has_the_textbooks_gains():
    X, y = shared_set("weather_nominal")

    audit = gputree.fit(X, y, model="id3").audit(X, y)

    assert [(c.column, round(c.gain, 3)) for c in audit.candidates] == [
        ("outlook", 0.247),
        ("humidity", 0.152),
        ("windy", 0.048),
        ("temperature", 0.029),
    ]


def test_it_prints_a_table():
    rows = {"a": [1, 2, 3, 4], "b": list("xyxx"), "c": [0] * 4}

    assert str(gputree.fit(rows, [0, 0, 1, 1]).audit(rows, [0, 0, 1, 1])).splitlines() == [
        "Node 0: 4 rows, gini 0.5. The model's split: a <= 2.5.",
        "column  best split    gain",
        "a       a <= 2.5    0.5000",
        "b       b is y      0.1667",
        "1 column has no allowed split.",
    ]


def test_what_cannot_be_audited_is_refused():
    model, rows = zoo.fitted("cart"), zoo.table()
    elsewhere = rows[model.apply(rows) == model.tree_.node_count - 1]

    with pytest.raises(ValueError, match="node must be a whole number from 0 to"):
        model.audit(rows, node=-1)
    with pytest.raises(ValueError, match="None of these rows reaches node 1"):
        model.audit(elsewhere, node=1)
    with pytest.raises(ValueError, match="'city' holds categories"):
        model.audit(rows).cuts("city")
    with pytest.raises(ValueError, match="Rules have no splits"):
        zoo.fitted("rules").audit(rows)


def test_results_do_not_follow_later_changes_to_the_rows():
    X, y = np.arange(6.0)[:, None], [0, 0, 0, 1, 1, 1]
    model = gputree.fit(X, y)
    audit, shap = model.audit(X, y), model.shap_values(X)

    X[:] = 0

    assert_array_equal(audit.cuts(0).thresholds, np.arange(5) + 0.5)
    assert_array_equal(shap.data[:, 0], range(6))
