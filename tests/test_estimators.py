"""`gputree.fit`, parameters, random draws and printing."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.exceptions import NotFittedError

import gputree
from gputree import DecisionTreeClassifier, DecisionTreeRegressor
from tests.support import assert_same_bits, fit_tree, messy_table

COLUMN = np.arange(40.0)[:, None]


@pytest.mark.parametrize(
    ("y", "kind"),
    [
        (["a", "b", "c", "d"] * 10, DecisionTreeClassifier),
        ([True, False] * 20, DecisionTreeClassifier),
        ([0.0, 1.0] * 20, DecisionTreeClassifier),
        ([-1, 10**12] * 20, DecisionTreeClassifier),
        (pd.Series(np.arange(40), dtype="category"), DecisionTreeClassifier),
        (pd.cut(pd.Series(np.arange(40)), 3), DecisionTreeClassifier),
        (pd.Series([b"a", b"b"] * 20), DecisionTreeClassifier),
        ([Decimal(0), Decimal(1)] * 20, DecisionTreeClassifier),
        ([0.5, 1.0] * 20, DecisionTreeRegressor),
        (np.arange(40) * 3, DecisionTreeRegressor),
        (np.arange(40) + 2, DecisionTreeRegressor),
        (np.arange(40, dtype=object) / 3, DecisionTreeRegressor),
    ],
)
def test_the_task_follows_the_target(y, kind):
    model = gputree.fit(COLUMN, y)

    assert type(model) is kind
    assert model.predict(COLUMN).tolist() == list(y)


def test_a_few_whole_numbers_are_classes_and_it_says_so():
    with pytest.warns(UserWarning, match="32 whole numbers.*task='regression'"):
        assert gputree.fit(COLUMN, np.arange(40) % 32).n_classes_ == 32


@pytest.mark.parametrize("first", [0, 1])
def test_many_consecutive_numbers_ask_for_the_task(first):
    with pytest.raises(ValueError, match="task='classification' or task='regression'"):
        gputree.fit(COLUMN, np.arange(40) % 33 + first)


@pytest.mark.parametrize(
    "parameters",
    [
        {"model": "oak"},
        {"task": "ranking"},
        {"criterion": "squared_error"},
        {"max_depth": 0},
        {"max_depth": 2.5},
        {"min_samples_split": 1},
        {"min_samples_leaf": 1.0},
        {"min_weight_fraction_leaf": 0.6},
        {"min_impurity_decrease": np.nan},
        {"max_features": "all"},
        {"max_leaf_nodes": 1},
        {"max_bins": 3},
        {"class_weight": "even"},
        {"class_weight": {0: -1}},
        {"class_weight": {0: "heavy"}},
        {"class_weight": {"0": 2}},
        {"categorical_features": [1]},
        {"categorical_features": ["carrier"]},
        {"categorical_features": [True, False]},
        {"backend": "gpu"},
        {"n_jobs": 0},
        {"random_state": -1},
        {"verbose": "loud"},
    ],
    ids=str,
)
def test_a_bad_parameter_is_named(parameters):
    with pytest.raises(ValueError, match=f"^{next(iter(parameters))} "):
        gputree.fit(COLUMN, [0, 1] * 20, **parameters)


def test_huge_limits_are_harmless():
    huge = dict.fromkeys(["max_depth", "max_leaf_nodes", "max_features", "n_jobs"], 10**30)

    assert gputree.fit(COLUMN, [0, 1] * 20, **huge).get_n_leaves() == 40
    assert gputree.fit(COLUMN, [0, 1] * 20, min_samples_leaf=10**30).get_n_leaves() == 1


def test_what_is_not_implemented_is_not_accepted():
    with pytest.raises(TypeError, match="splitter"):
        gputree.fit(COLUMN, [0, 1] * 20, splitter="random")


@pytest.mark.parametrize(
    ("y", "message"),
    [
        ([0, 0.5], "continuous.*row 1"),
        ([1, "a"], "mixes types.*row 1"),
        (["a", np.nan], "missing .* in row 1"),
    ],
)
def test_bad_labels_are_named(y, message):
    with pytest.raises(ValueError, match=message):
        DecisionTreeClassifier().fit(np.eye(2), y)


def test_a_failed_refit_leaves_the_model_as_it_was():
    model = DecisionTreeClassifier().fit(np.eye(2), ["a", "b"])

    with pytest.raises(ValueError, match="negative"):
        model.fit(np.eye(3), [1, 2, 3], [1, 1, -1])

    assert model.predict(np.eye(2)).tolist() == ["a", "b"]


@pytest.mark.parametrize(
    "method", ["predict", "predict_one", "predict_proba", "apply", "decision_path"]
)
def test_an_unfitted_model_says_so(method):
    with pytest.raises(NotFittedError):
        getattr(DecisionTreeClassifier(), method)(COLUMN)


@pytest.mark.parametrize("model", ["cart", "forest"])
@pytest.mark.parametrize("n_classes", [0, 3])
def test_predict_one_agrees_with_predict(model, n_classes):
    X, y, categorical = messy_table(0, 300, n_classes)
    table = pd.DataFrame(X).add_prefix("c").assign(c4=[f"level {code % 5}" for code in X[:, 4]])
    task = "classification" if n_classes else "regression"
    fitted = gputree.fit(
        table[:150], y[:150], model=model, task=task, categorical_features=[4, *categorical]
    )
    table = table.astype(object)
    table.iloc[:3, 4], table.iloc[3, 0] = ["unseen", None, np.nan], None
    expected = fitted.predict(table).tolist()

    for rows in table.to_dict("records"), table.to_numpy(), table.to_numpy().tolist():
        assert [fitted.predict_one(row) for row in rows] == expected
    assert fitted.predict_one(table.iloc[9][::-1]) == expected[9]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ([1, "a", 2], "has 3 values, but the model has 2"),
        (["1", "a"], "Column 'size' held numbers"),
        ([1, 2], "Column 'kind' held text"),
        ([2**53 + 1, "a"], "float64 cannot hold"),
        ([10**400, "a"], "float64 cannot hold"),
        ({"size": 1}, "needs the column 'kind', but the row has no"),
        (np.array([1, 2], "M8[ns]"), "held numbers .*datetime64"),
        ("1a", "A row is a list"),
    ],
)
def test_predict_one_names_a_bad_row(row, message):
    model = gputree.fit(pd.DataFrame({"size": [1, 2], "kind": ["a", "b"]}), [0, 1])

    with pytest.raises((ValueError, TypeError), match=message):
        model.predict_one(row)


@pytest.mark.parametrize("name", ["threshold", "value", "children_left", "split_thresholds"])
def test_a_trees_arrays_cannot_be_changed(name):
    with pytest.raises(ValueError, match="read-only"):
        getattr(gputree.fit(COLUMN, [0, 1] * 20).tree_, name)[0] = 1


def test_the_seed_alone_decides_the_draws():
    X, y, _ = messy_table(0, 300, 2)

    first, again, other = (fit_tree(X, y, max_features=2, random_state=seed) for seed in (1, 1, 2))

    assert_same_bits(first, again)
    assert first.tree_.feature.tolist() != other.tree_.feature.tolist()


@pytest.mark.parametrize("n_columns", [2, 3, 5, 17])
def test_columns_are_drawn_evenly(n_columns):
    X = np.repeat(np.arange(2048.0)[:, None], n_columns, axis=1)

    tree = fit_tree(X, X[:, 0], criterion="squared_error", max_features=1, random_state=0).tree_

    counts = np.bincount(tree.feature[tree.feature >= 0], minlength=n_columns)
    assert stats.chisquare(counts).pvalue > 0.001


FALLBACKS = (
    'A missing value takes the branch that says "missing" or "not", or else the larger (in a tie, '
    "the second)."
)


def test_a_classifier_prints_its_tests_and_shares():
    X = pd.DataFrame(
        {"age": [1.25, 2.5, 3.75, None, 9, 9], "colour": ["red"] * 4 + ["red", "blue"]}
    )

    model = gputree.fit(X, ["young", "young", "old", "old", "old", "odd"], criterion="entropy")

    assert str(model).splitlines() == [
        "DecisionTreeClassifier: 3 leaves, depth 2",
        "all: old (50.0% of 6 rows)",
        "|-- age <= 3: young (100.0% of 2 rows)",
        "`-- age > 3 or missing: old (75.0% of 4 rows)",
        "    |-- colour is blue: odd (100.0% of 1 row)",
        "    `-- colour is not blue: old (100.0% of 3 rows)",
        FALLBACKS,
    ]


def test_a_regressor_prints_enough_digits_and_says_where_it_is_cut():
    model = gputree.fit(1.7e9 + COLUMN[:4], 1e9 + np.array([0.5, 1.5, 10.5, 11.5]))

    assert model.to_text(["time"], max_depth=1).splitlines() == [
        "DecisionTreeRegressor: 4 leaves, depth 2",
        "all: 1000000006 (4 rows)",
        "|-- time <= 1700000001.5: 1000000001 (2 rows) ...",
        "`-- time > 1700000001.5: 1000000011 (2 rows) ...",
        FALLBACKS,
        "Cut at depth 1; to_text(max_depth=None) shows it all.",
    ]


def test_control_characters_do_not_reach_the_terminal():
    model = gputree.fit([["\x1b[2J"], ["b"], ["b"]], ["é\n", "ü\a", "ü\a"])

    text = model.to_text(["名\r"])

    assert all(line.isprintable() for line in text.split("\n"))
    assert "名\\r is \\x1b[2J: é\\n" in text
