"""ID3, C4.5 and C5.0, beside the originals' stored answers and worked cases."""

import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import gputree
from benchmarks import folds
from gputree import C45Classifier, C50Classifier, ID3Classifier
from gputree.backends import frontier
from gputree.model.lists import starts_of
from gputree.pruning import errors
from tests.support import assert_same_bits, messy_table, read_oracle, shared_file, shared_set

J48_SETS = [
    "weather_nominal",
    "weather_numeric",
    "iris",
    "kyphosis",
    "banknote",
    "house_votes_84",
    "soybean",
    "stagec",
    "titanic",
]
_LINE = re.compile(r"((?:\|\s+)*)(\S+) (=|<=|>) ([^:]+)(?:: .* \(([\d.]+).*\))?$")


def printed_leaves(text):
    """Weka's leaves that hold rows: the conditions on the way to each, and any weight."""
    leaves, path = {}, []
    for found in filter(
        None, map(_LINE.match, re.sub(r": (\w+)$", r": \1 (1)", text, flags=re.M).splitlines())
    ):
        indent, column, sign, value, weight = found.groups()
        path[indent.count("|") :] = [
            (column, sign, value if sign == "=" else round(float(value), 5))
        ]
        if weight and float(weight):
            leaves[tuple(path)] = float(weight)
    return leaves


def own_leaves(model):
    tree, paths = model.tree_, {0: ()}
    items, children = starts_of(tree.tests.tests["count"]), starts_of(tree.n_children)
    for split, node in enumerate(tree.splits):
        column, own = tree.feature[node], slice(*items[split : split + 2])
        conditions = [(sign, round(float(tree.threshold[node]), 5)) for sign in ("<=", ">")]
        if own.start < own.stop:
            levels = model._schema.meanings[column].levels
            conditions = [("=", levels[int(code)]) for code in tree.tests.values[own]]
        for child, condition in zip(
            tree.children[children[node] : children[node + 1]], conditions, strict=True
        ):
            paths[child] = (*paths[node], (model.feature_names_in_[column], *condition))
    return {paths[leaf]: tree.weighted_n_node_samples[leaf] for leaf in tree.leaves}


def test_id3_finds_quinlans_tree_and_gains(backend):
    (X, y), gains = shared_set("weather_nominal"), read_oracle("id3_weather")

    model = ID3Classifier(backend=backend).fit(X, y)

    assert (
        own_leaves(model).keys()
        == printed_leaves(shared_file("oracles/id3_weather.txt").read_text()).keys()
    )
    for node in "root", "outlook=sunny", "outlook=rainy":
        rows = X["outlook"].astype(str).radd("outlook=").eq(node).to_numpy() | (node == "root")
        for column in gains[node].keys() - {"entropy"}:
            stump = ID3Classifier(backend=backend).fit(X.loc[rows, [column]], y[rows]).tree_
            assert stump.impurity[0] == pytest.approx(gains[node]["entropy"])
            assert stump.split_gains[0] == pytest.approx(gains[node][column]["gain"])


@pytest.mark.parametrize("variant", ["pruned", "unpruned"])
@pytest.mark.parametrize("name", [*J48_SETS, "mushroom"])
def test_c45_grows_j48s_trees(name, variant):
    X, y = shared_set(name)

    model = C45Classifier(confidence=0.25 if variant == "pruned" else None).fit(X, y)

    expected = printed_leaves(shared_file(f"oracles/j48/{name}_{variant}.txt").read_text())
    assert own_leaves(model) == pytest.approx(expected, abs=0.0051)
    if name in J48_SETS:
        answers = read_oracle(f"j48/{name}_predictions")[variant]
        assert_array_equal(model.predict(X), answers["prediction"])
        shares = answers["proba_rows_with_missing"]
        found = model.predict_proba(X)[list(map(int, shares))]
        assert_allclose(found.ravel(), np.ravel(list(shares.values())), atol=1e-7)


def test_an_unseen_category_gets_its_nodes_shares_and_a_missing_one_every_branch():
    X = pd.DataFrame({"a": list("ppppqqqqqq"), "b": list("xxyyxxyyzz")})
    model = ID3Classifier().fit(X, [0, 0, 1, 1, 2, 2, 2, 2, 2, 2])
    rows = pd.DataFrame({"a": ["p", None], "b": ["z", "x"]})

    assert_allclose(model.predict_proba(rows), [[0.5, 0.5, 0], [0.4, 0, 0.6]])
    assert model.predict(rows).tolist() == [0, 2]
    assert model.apply(rows).tolist() == [1, 4]
    assert_allclose(model.predict_proba(rows.assign(a="new")), [[0.2, 0.2, 0.6]] * 2)
    assert model.predict_one({"a": None, "b": "x"}) == 2
    assert str(model).splitlines()[2:4] == [
        "|-- a is p: 0 (50.0% of 4 cases)",
        "|   |-- b is x: 0 (100.0% of 2 cases)",
    ]


def test_id3_learns_parity_and_uses_a_number_twice():
    bits = (np.arange(16)[:, None] >> np.arange(4)) & 1
    band = np.arange(9.0)[:, None]

    for X, y in (bits, bits.sum(axis=1) % 2), (band, band[:, 0] // 3 == 1):
        assert ID3Classifier().fit(X, y).score(X, y) == 1


@pytest.mark.parametrize("kind", [ID3Classifier, C45Classifier, C50Classifier])
def test_a_dear_column_gives_way_to_a_cheap_one(kind):
    y = np.arange(200) % 2
    X = pd.DataFrame({"scan": y, "pulse": y ^ (np.arange(200) % 19 == 0)})

    roots = [
        kind(feature_costs=c, max_depth=1).fit(X, y).tree_.feature[0]
        for c in (None, {"scan": 9}, [2, 2])
    ]

    assert roots == [0, 1, 0]


@pytest.mark.parametrize("kind", [C45Classifier, C50Classifier])
def test_a_column_of_names_is_passed_over(kind):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"name": rng.integers(0, 900, 2000).astype(str), "x": rng.normal(size=2000)})

    model = kind().fit(X, X["x"] + rng.normal(size=2000) > 0)

    assert model.feature_importances_.tolist() == [0, 1]


@pytest.mark.parametrize("n_levels", [12, 300])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_c50_groups_the_categories_that_behave_alike(n_levels, n_classes):
    rng = np.random.default_rng(0)
    codes = rng.integers(0, n_levels, 100 * n_levels)
    y = np.where(
        rng.random(len(codes)) < 0.1, rng.integers(0, n_classes, len(codes)), codes % n_classes
    )

    model = C50Classifier(categorical_features=[0]).fit(codes[:, None], y)

    assert model.get_n_leaves() == n_classes
    assert_array_equal(model.predict(np.arange(n_levels)[:, None]), np.arange(n_levels) % n_classes)


def test_c50_is_as_accurate_and_as_small_as_the_original_and_smaller_than_c45():
    shared_file("oracles/c50/scores.json")

    pairs = folds.score_pairs("C5.0")

    ours, theirs = np.array(list(pairs.values())).transpose(1, 2, 0)
    assert (ours[0] - theirs[0]).min() >= -0.015
    assert (ours[0] - theirs[0]).mean() >= -0.003
    c45_sizes = [folds.held_out(name, model="c45")[2] for name in pairs]
    assert (np.exp(np.log(ours[1] / [theirs[1], c45_sizes]).mean(axis=1)) < [1.15, 1]).all()


def test_costs_lower_the_mean_cost_as_the_originals_do():
    oracle = read_oracle("c50/titanic_costs")
    costs = np.array(oracle["loss_true_by_predicted"])

    for given, name in (None, "without_costs"), (costs, "with_costs"):
        y, found, _ = folds.held_out("titanic", model="c50", costs=given)
        assert costs[y, found].mean() == pytest.approx(oracle[name]["cv_mean_cost"], abs=0.01)


def curved_table(seed, n_rows):
    X = np.random.default_rng(seed).normal(size=(n_rows, 5))
    return X, (X**2).sum(axis=1) > 4.4


@pytest.mark.parametrize("rules", [False, True])
def test_trials_beat_one_tree_and_are_averaged(rules):
    (X, y), held = curved_table(0, 1500), curved_table(1, 4000)

    one, many = (C50Classifier(trials=n, rules=rules).fit(X, y) for n in (1, 10))

    assert many.score(*held) > one.score(*held) + 0.03
    assert_same_bits(one, many)
    assert len(many.estimators_) == 10
    assert_allclose(
        many.predict_proba(X), np.mean([t.predict_proba(X) for t in many.estimators_], 0)
    )
    assert len(many.fit(X, X[:, 0] > 0).estimators_) == 1  # which makes no error


def test_winnowing_leaves_out_noise():
    rng = np.random.default_rng(0)
    X = rng.integers(0, 2, (600, 40))
    y = (X[:, 0] & X[:, 1] | X[:, 2]) ^ (rng.random(600) < 0.15)

    plain, winnowed = (
        C50Classifier(winnow=w).fit(X, y).feature_importances_ > 0 for w in (False, True)
    )

    assert winnowed[:3].all()
    assert 2 * winnowed.sum() < plain.sum()


def test_a_bagged_tree_is_winnowed_on_its_own_rows():
    X, y = np.random.default_rng(0).normal(size=(10, 3)), np.arange(10) % 2

    model = gputree.BaggingClassifier(C50Classifier(winnow=True), 100, random_state=0).fit(X, y)

    plain = clone(model).set_params(estimator__winnow=False).fit(X, y)
    sizes = [[t.tree_.weighted_n_node_samples[0] for t in m.estimators_] for m in (model, plain)]
    assert sizes[0] == sizes[1]


def test_rules_drop_the_conditions_that_a_tree_repeats():
    X = pd.DataFrame(np.random.default_rng(0).random((2000, 4)) < 0.5, columns=list("abcd"))
    y = X["a"] & X["b"] | X["c"] & X["d"]

    model = C50Classifier(rules=True).fit(X, y)

    rules = {frozenset(re.findall(r"(\w) is true", line)) for line in str(model).splitlines()[1:-2]}
    assert rules == {frozenset("ab"), frozenset("cd")}
    assert len(model.tree_.tests.tests) == 4
    assert model.score(X, y) == 1
    assert [model.predict_one([True, None, True, d]) for d in (True, None)] == [
        True,
        False,
    ]


def test_rules_of_a_large_tree_are_drawn_from_its_top_and_a_sample(monkeypatch):
    monkeypatch.setattr("gputree.pruning.rules.MOST_NODES", 40)
    monkeypatch.setattr("gputree.pruning.rules.MOST_BITS", 40_000)
    X, y = curved_table(0, 4000)

    model = C50Classifier(rules=True).fit(X, y)

    assert 5 < model.get_n_leaves() < 40
    assert model.score(*curved_table(1, 4000)) > 0.8
    assert_array_equal(np.bincount(model.apply(X))[model.tree_.leaves], model.tree_.leaf_rows)


def test_missing_values_in_every_branch_stay_within_a_budget(monkeypatch):
    rng = np.random.default_rng(0)
    X = np.where(rng.random((3000, 4)) < 0.5, np.nan, rng.integers(0, 50, (3000, 4)))
    y = np.nansum(X % 2, axis=1) > 0

    exact = ID3Classifier(categorical_features=range(4), min_cases=0.1).fit(X, y)
    monkeypatch.setattr(frontier, "LEAST_PIECES", 1)

    model = clone(exact).fit(X, y)

    assert (
        model.tree_.leaf_rows.sum() <= frontier.PIECES_PER_ROW * 3000 < exact.tree_.leaf_rows.sum()
    )
    assert model.tree_.tally_weights.sum() == 3000
    assert model.score(X, y) == pytest.approx(exact.score(X, y), abs=0.05)
    assert model.set_params(confidence=0.25).fit(X, y).tree_.tally_weights.sum() == 3000


@pytest.mark.parametrize("seed", range(4))
def test_after_raising_every_node_has_the_rows_that_reach_it(seed):
    X, y, categorical = messy_table(seed, 2 * errors.EXACT_ENTRIES, 3)
    X = np.nan_to_num(X)

    model = C45Classifier(categorical_features=categorical).fit(X, y)

    reached = model.decision_path(X).T @ np.eye(3)[y]
    assert_allclose(model.tree_.value[:, 0] * model.tree_.n_node_samples[:, None], reached)
    assert not model.tree_.n_children[model.apply(X)].any()


def test_a_multiway_tree_is_pruned_without_a_refit():
    X, y = shared_set("soybean")
    model = C45Classifier().fit(X, y)

    smaller = [model.pruned(n_leaves=count) for count in (1, 10, 25, 99)]

    assert [m.get_n_leaves() for m in smaller][::3] == [1, model.get_n_leaves()]
    assert 1 < smaller[1].get_n_leaves() <= 10 < smaller[2].get_n_leaves() <= 25
    assert np.diff([m.score(X, y) for m in smaller]).min() > 0
    assert smaller[0].tree_.leaf_rows.tolist() == [len(y)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "c45", "confidence": 0.9}, "confidence must be"),
        ({"model": "c45", "min_cases": 0}, "min_cases must be"),
        ({"model": "c45", "task": "regression"}, "classes alone"),
        ({"model": "id3", "feature_costs": [1, 2]}, "each of the 4 columns"),
        ({"model": "id3", "feature_costs": [1, 2, 0, 1]}, "above 0"),
        ({"model": "id3", "feature_costs": {"nose": 2}}, "'nose', which is not a column"),
        ({"model": "c50", "trials": 0}, "trials must be"),
        ({"model": "c50", "rules": "yes"}, "rules must be"),
        ({"model": "bagging", "estimator": C50Classifier(trials=2)}, "trials=1"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        gputree.fit(np.eye(4), list("aabb"), **options)
