"""Missing values and categories."""

import enum

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.model_selection import KFold

from tests.support import CRITERIA, fit_tree, require, shared_file


@pytest.mark.parametrize("filling", [np.nan, 3.0])
@pytest.mark.parametrize("categorical", [None, [0]])
@pytest.mark.parametrize("n_rows", [50, 12_000])
def test_an_empty_or_constant_column_is_ignored(backend, filling, categorical, n_rows):
    x = np.arange(n_rows) % 10
    X = np.column_stack([np.full(n_rows, filling), x])

    model = fit_tree(X, x % 2, backend=backend, categorical_features=categorical)

    assert model.feature_importances_.tolist() == [0, 1]
    assert model.score(X, x % 2) == 1


@pytest.mark.parametrize("categorical", [None, [1]])
@pytest.mark.parametrize("n_rows", [50, 12_000])
@pytest.mark.parametrize("n_values", [1, 5000])
def test_being_missing_is_found_as_the_only_signal(backend, categorical, n_rows, n_values):
    rng = np.random.default_rng(0)
    X, y = (
        rng.integers(0, 9 if categorical else n_values, (n_rows, 2)) / 3,
        rng.random(n_rows) < 0.3,
    )
    X[y, 1] = np.nan

    model = fit_tree(X, y, backend=backend, categorical_features=categorical)

    assert (model.get_n_leaves(), model.score(X, y)) == (2, 1)
    assert categorical or model.predict([[0, np.inf], [0, -np.inf]]).tolist() == [False, False]


@pytest.mark.parametrize("heavier", [0, 1])
@pytest.mark.parametrize("categorical", [None, [0]])
def test_a_first_missing_value_goes_to_the_heavier_child(backend, heavier, categorical):
    y = np.array([heavier, 1 - heavier, 1 - heavier])

    model = fit_tree(y[:, None], y, [5, 1, 1], backend=backend, categorical_features=categorical)

    assert model.predict([[np.nan], [None]]).tolist() == [heavier] * 2


@pytest.mark.parametrize("missing", [None, np.nan, pd.NA, pd.NaT])
def test_a_new_category_goes_the_way_of_missing_values(backend, missing):
    X = np.array(["red"] * 5 + ["green", missing], object)[:, None]

    model = fit_tree(X, [0] * 5 + [1, 1], backend=backend)

    assert model.predict([["red"], ["blue"], [missing]]).tolist() == [0, 1, 1]


def test_a_category_that_the_node_never_saw_goes_the_way_of_missing_values(backend):
    X = [[0, "a"]] * 3 + [[0, "b"]] + [[1, "c"]] * 9 + [[1, "a"], [1, "b"]] * 9

    model = fit_tree(X, [0, 0, 0, 1] + [2] * 27, backend=backend)

    assert model.predict([[0, "b"], [0, "c"], [0, None]]).tolist() == [1, 0, 0]


def test_categories_are_matched_by_value(backend):
    texts = fit_tree([["b"], ["a"], ["c"]], [1, 0, 2], backend=backend)
    numbers = fit_tree(
        np.array([[30], [-1], [1]]), [2, 0, 1], backend=backend, categorical_features=[0]
    )

    assert texts.predict(np.array([["c"], ["b"]])).tolist() == [2, 1]
    assert texts.predict(pd.DataFrame(pd.Categorical(["c", "a"], ["c", "z", "a"]))).tolist() == [
        2,
        0,
    ]
    assert numbers.predict(np.array([[1.0], [30.0], [-1.0]], np.float32)).tolist() == [1, 2, 0]


@pytest.mark.parametrize(
    ("fitted", "given", "message"),
    [
        ([[0, 1], [0, 2]], [[0, None], [0, "n/a"]], "Column 1 held numbers .* row 1 holds 'n/a'"),
        (
            [[0, "a"], [0, "b"]],
            [[0, None], [0, 2]],
            "Column 1 held text .* row 1 holds 2",
        ),
        ([[0, 1], [0, 2]], [[0, 1, 2]], "X has 3 features, but .* is expecting 2"),
    ],
)
def test_other_columns_at_prediction_are_named(fitted, given, message):
    model = fit_tree(fitted, [0, 1])

    with pytest.raises(ValueError, match=message):
        model.predict(given)


def test_members_of_a_text_enum_are_their_text():
    red, blue = enum.Enum("Colour", {"RED": "r", "BLUE": "b"}, type=str)

    model = fit_tree(np.array([[red], [blue]], object), [0, 1])

    assert model.predict(np.array([[blue], ["r"]], object)).tolist() == [1, 0]


def test_a_cell_that_is_neither_text_nor_a_number_is_named():
    with pytest.raises(TypeError, match=r"Column 'tags' holds \['b'\] in row 1"):
        fit_tree(pd.DataFrame({"tags": ["a", ["b"]]}), [0, 1])


def test_a_column_of_text_and_numbers_is_named():
    with pytest.raises(ValueError, match=r"Column 0 mixes text and numbers: .* row 1 holds 2\.5"):
        fit_tree([["?"], [2.5]], [0, 1])


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize(("n_levels", "n_rows"), [(300, 2000), (20_000, 100_000)])
def test_many_informative_levels_are_learned(backend, criterion, n_levels, n_rows):
    rng = np.random.default_rng(0)
    labels, codes = rng.integers(0, 2, n_levels), rng.integers(0, n_levels, n_rows)
    X = np.column_stack([rng.normal(size=n_rows), codes])

    model = fit_tree(
        X, labels[codes], criterion=criterion, backend=backend, categorical_features=[1]
    )

    assert model.get_n_leaves() == 2
    assert_array_equal(model.predict(X), labels[codes])


def test_many_levels_and_many_classes_are_learned(backend):
    codes = np.arange(3000) % 100

    model = fit_tree(codes[:, None], codes % 10, backend=backend, categorical_features=[0])

    assert (model.get_n_leaves(), model.score(codes[:, None], codes % 10)) == (10, 1)


@pytest.mark.parametrize("criterion", CRITERIA)
def test_a_column_of_names_is_never_used(backend, criterion):
    rng = np.random.default_rng(0)
    X = np.array([[f"name {row}", value] for row, value in enumerate(rng.random(100))], object)

    model = fit_tree(X, rng.integers(0, 2, 100), criterion=criterion, backend=backend)

    assert model.feature_importances_[0] == 0


def test_names_are_not_used_where_targets_are_coarsely_rounded(backend):
    rng = np.random.default_rng(0)
    X, y = np.column_stack([np.arange(400), rng.random(400)]), rng.random(400) ** 8

    model = fit_tree(X, y, criterion="squared_error", backend=backend, categorical_features=[0])

    assert 0 not in model.tree_.feature


def titanic():
    table = pd.read_csv(shared_file("data/titanic.csv"))
    return table.drop(columns="survived"), table["survived"], ["name", "ticket"]


def adult_with_noise():
    table = pd.read_csv(shared_file("data/adult_train.csv"))
    table["noise"] = np.random.default_rng(0).integers(0, 2000, len(table)).astype(str)
    return table.drop(columns="income"), table["income"], ["noise"]


def flights():
    from examples.flights import load_flights

    try:
        table = load_flights()
    except ModuleNotFoundError as error:
        require(False, str(error))
    columns = ["month", "day", "sched_dep_time", "distance", "carrier", "origin", "dest", "tailnum"]
    return table[columns], table["arr_delay"] > 15, ["tailnum"]


@pytest.mark.parametrize("load", [titanic, adult_with_noise, flights])
@pytest.mark.parametrize("criterion", ["gini", "entropy"])
@pytest.mark.parametrize("max_depth", [None, 6])
def test_an_identifier_costs_little_accuracy(load, criterion, max_depth):
    X, y, identifiers = load()

    def accuracy(table):
        folds = KFold(10 if len(X) < 10_000 else 3, shuffle=True, random_state=0).split(X)
        options = {"criterion": criterion, "max_depth": max_depth}
        return np.mean(
            [
                fit_tree(table.iloc[train], y.iloc[train], **options).score(
                    table.iloc[test], y.iloc[test]
                )
                for train, test in folds
            ]
        )

    assert accuracy(X) >= accuracy(X.drop(columns=identifiers)) - 0.015
