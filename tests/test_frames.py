"""Data frames and dicts of columns, as they are."""

import datetime as dt
from decimal import Decimal
from zoneinfo import ZoneInfo

import narwhals as nw
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

import gputree
from tests.support import assert_same_bits, assert_same_trees, mixed_frame, polars

MODELS = ["cart", "forest", "bagging", "boosting"]


def in_chunks(frame):
    """Each chunk of a categorical has a dictionary of its own."""
    table = pa.Table.from_pandas(frame)
    table = pa.concat_tables([table[:0], table[:70], table[70:]])
    if "kind" not in table.column_names:
        return table
    chunks = [chunk.cast(pa.string()).dictionary_encode() for chunk in table["kind"].chunks]
    return table.set_column(table.column_names.index("kind"), "kind", pa.chunked_array(chunks))


def as_polars(frame):
    pl = polars()
    ranks = {"size": pl.Enum(frame["size"].cat.categories)} if "size" in frame else {}
    return pl.from_pandas(frame).cast(ranks)


def as_objects(frame):
    kept = {"size": frame["size"]} if "size" in frame else {}
    return frame.astype(object).assign(**kept)


FORMS = {
    "pandas": lambda frame: frame,
    "nullable": lambda frame: frame.convert_dtypes(),
    "pandas on Arrow": lambda frame: pa.Table.from_pandas(frame).to_pandas(
        types_mapper=pd.ArrowDtype
    ),
    "objects": as_objects,
    "polars": as_polars,
    "narwhals": lambda frame: nw.from_native(as_polars(frame)),
    "Arrow": pa.Table.from_pandas,
    "Arrow batch": pa.RecordBatch.from_pandas,
    "Arrow in chunks": in_chunks,
    "dict of series": lambda frame: dict(frame.items()),
    "dict of lists": lambda frame: {
        name: column.array if name == "size" else column.tolist() for name, column in frame.items()
    },
}


@pytest.fixture(params=FORMS)
def convert(request):
    return FORMS[request.param]


def by_hand(frame):
    """The encoding that a user of another library would write."""
    epoch, tick = pd.Timestamp(0), pd.Timedelta(1, "us")
    codes = {name: frame[name].astype("category").cat.codes for name in ("city", "kind", "size")}
    numbers = frame.drop(columns="label").assign(
        **{name: values.where(values >= 0) for name, values in codes.items()},
        day=(frame["day"] - epoch) / tick,
        moment=(frame["moment"].dt.tz_convert(None) - epoch) / tick,
        wait=frame["wait"] / tick,
    )
    categorical = [numbers.columns.get_loc(name) for name in ("city", "kind")]
    return numbers.astype(float).to_numpy(), categorical


def test_every_form_gives_the_tree_of_the_encoded_array(convert):
    frame = mixed_frame(0, 400)
    X, categorical = by_hand(frame)
    expected = gputree.fit(X, frame["label"].tolist(), categorical_features=categorical)

    model = gputree.fit(convert(frame), "label")

    assert_same_bits(model, expected)
    assert len(set(model.tree_.split_features)) == X.shape[1]
    assert model.feature_names_in_.tolist() == frame.columns[:-1].tolist()
    assert model.score(convert(frame), "label") == 1


@pytest.mark.parametrize("model", MODELS)
def test_frames_fit_alike_on_every_backend(backend, model):
    frame = mixed_frame(0, 300)
    X, categorical = by_hand(frame)
    options = {"model": model, "random_state": 0}
    options |= {} if model == "cart" else {"n_estimators": 2}

    fitted = gputree.fit(frame, "label", backend=backend, **options)

    expected = gputree.fit(X, frame["label"], categorical_features=categorical, **options)
    (assert_same_bits if model == "cart" else assert_same_trees)(fitted, expected)
    assert fitted.backend_ == backend
    assert_array_equal(fitted.predict_proba(frame), expected.predict_proba(X))


def test_columns_are_matched_by_name_and_value_in_any_form(convert):
    model, fresh = gputree.fit(mixed_frame(0, 400), "label"), mixed_frame(1, 200)
    expected = model.predict(fresh)
    shuffled = fresh.iloc[:, ::-1].assign(
        extra="x",
        city=fresh["city"].astype(pd.CategoricalDtype(["Rome", "unused", "Oslo", "Lima", "Kyiv"])),
        kind=fresh["kind"].astype(object),
        size=fresh["size"].cat.reorder_categories(["large", "small", "medium"]),
        count=fresh["count"].astype("Float64"),
        day=fresh["day"].dt.as_unit("ns"),
        moment=fresh["moment"].dt.tz_convert("Asia/Tokyo").dt.as_unit("ms"),
        wait=fresh["wait"].dt.as_unit("ms"),
    )

    assert_array_equal(model.predict(convert(shuffled)), expected)
    assert_array_equal(model.predict(convert(shuffled[:1])), expected[:1])


@pytest.mark.parametrize("model", MODELS)
def test_one_row_agrees_with_its_frame(model):
    fitted, fresh = gputree.fit(mixed_frame(0, 300), "label", model=model), mixed_frame(1, 40)

    found = [fitted.predict_one(row) for row in fresh.to_dict("records")]

    assert found == fitted.predict(fresh).tolist()


@pytest.mark.parametrize("n_rows", [50, 5000])
@pytest.mark.parametrize("form", ["pandas", "polars", "Arrow"])
@pytest.mark.parametrize("is_one_block", [False, True])
def test_a_frame_of_numbers_gives_the_arrays_tree(form, n_rows, is_one_block):
    X = np.random.default_rng(0).normal(size=(n_rows, 8)).astype(np.float32)
    X[::7, 2], y = np.nan, X[:, 0] > X[:, 6]
    frame = pd.DataFrame(X).add_prefix("c")
    if not is_one_block:
        frame = pd.concat([column.copy() for _, column in frame.items()], axis=1)
    frame.insert(4, "y", y)

    model = gputree.fit(FORMS[form](frame), "y")

    assert_same_bits(model, gputree.fit(X, y))
    assert_array_equal(model.predict(FORMS[form](frame.iloc[:, ::-1])), y)


def test_text_is_read_without_arrow(monkeypatch):
    frame = mixed_frame(0, 200)[["city", "kind", "label"]]
    expected = gputree.fit(frame, "label")
    tables = polars().from_pandas(frame), frame.astype({"city": "string[python]"})
    monkeypatch.setattr("narwhals.dependencies.get_pyarrow", lambda: None)

    for table in tables:
        assert_same_bits(gputree.fit(table, "label"), expected)


def test_text_read_by_several_threads_gives_the_same_tree(convert, monkeypatch):
    frame = mixed_frame(0, 300)
    expected = gputree.fit(frame, "label")
    monkeypatch.setattr("gputree.data.frames._THREADED_ROWS", 0)

    assert_same_bits(
        gputree.fit(convert(frame.astype({"kind": "string"})), "label", n_jobs=2), expected
    )


def test_nan_and_null_are_both_missing_in_polars():
    frame = polars().DataFrame({"x": [1.0, 2.0, None, float("nan")], "y": [0, 0, 1, 1]})

    assert "x is missing: 1 (100.0% of 2 rows)" in str(gputree.fit(frame, "y"))


def test_an_ordered_categorical_splits_in_its_order_unless_it_is_listed():
    sizes = pd.Categorical(["S", "L", "XL", "L"], ["XS", "S", "M", "L", "XL"], ordered=True)

    ordered = gputree.fit({"size": sizes}, [0, 1, 1, 1])
    listed = gputree.fit({"size": sizes}, [0, 1, 0, 1], categorical_features=["size"])

    assert "size <= M: 0" in str(ordered)
    assert ordered.predict({"size": ["XS", "M", "XL", "huge"]}).tolist() == [0, 0, 1, 1]
    assert (listed.get_n_leaves(), "size in {S, XL}" in str(listed)) == (2, True)


def test_ordered_numbers_and_intervals_keep_their_order():
    ranks = pd.Categorical([3, 1, 2], [3, 1, 2], ordered=True)
    bands = pd.cut([1, 5, 15], [0, 2, 10, 20])

    by_rank, by_band = (gputree.fit({"x": x}, [0, 0, 1]) for x in (ranks, bands))

    assert by_rank.predict({"x": [1.0, 2.0, 3.0]}).tolist() == [0, 1, 0]
    assert [by_rank.predict_one([value]) for value in (1, 2, 3)] == [0, 1, 0]
    assert "x ranks after 1: 1" in str(by_rank)
    assert by_band.predict_one([bands[2]]) == 1
    assert "x > (2, 10]: 1" in str(by_band)
    assert by_band.predict({"x": pd.cut([12, 3], [0, 2, 10, 20])}).tolist() == [1, 0]


def test_a_categorical_of_numbers_splits_into_subsets():
    frame = pd.DataFrame({"zone": pd.Categorical([1, 2, 3, 3]), "y": [0, 1, 0, 0]})

    model = gputree.fit(frame, "y")

    assert "zone is 2: 1" in str(model)
    assert model.predict({"zone": [2.0, 1.0]}).tolist() == [1, 0]
    assert gputree.fit(frame, "y", categorical_features=None).get_n_leaves() == 3


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ([False, True], "x is true"),
        ([dt.date(2024, 2, 28), dt.date(2024, 2, 29)], "x > 2024-02-28:"),
        ([dt.date(1024, 3, 1), dt.date(1024, 3, 5)], "x > 1024-03-03:"),
        (pd.to_datetime(["2024-01-01 09:00", "2024-01-01 09:10"]), "x > 2024-01-01 09:05:"),
        (pd.to_datetime(["2024-01-01 09:00+02:00", "2024-01-01 11:00+02:00"]), "01 08:00 UTC:"),
        (np.array([1_700_000_000_000_000_001 + i for i in (0, 2)], "M8[ns]"), "20.000000002:"),
        (pd.to_timedelta(["25h", "28h"]), "x > 1 day 2 h:"),
        (pd.to_timedelta(["-3s", "-2s"]), "x > -2.5 s:"),
        ([dt.time(8), dt.time(9)], "x > 8 h 30 min:"),
        (pa.array([dt.time(8), dt.time(9)]), "x > 8 h 30 min:"),
        (pa.array([dt.date(2024, 2, 28), dt.date(2024, 2, 29)]), "x > 2024-02-28:"),
        (pa.array([Decimal("0.10"), Decimal("0.30")]), "x > 0.2:"),
        (pa.array([Decimal("0.1"), Decimal("0.3")], pa.decimal128(38, 9)), "x > 0.2:"),
        (pd.period_range("2024-01", periods=2, freq="M"), "x > 2024-01-16:"),
        (["a", "a, b"], "is 'a, b'"),
        (pa.array([1, 3], pa.time64("ns")), "x > 0.000000002 s:"),
        (
            [dt.time(12, tzinfo=dt.timezone(dt.timedelta(hours=2))), dt.time(12, tzinfo=dt.UTC)],
            "11 h",
        ),
        (
            [
                dt.datetime(2024, 11, 3, 1, fold=f, tzinfo=ZoneInfo("America/New_York"))
                for f in (0, 1)
            ],
            "05:30 UTC",
        ),
        (pd.Series([pd.Timestamp.min, pd.Timestamp.max]), "x > 1970-01-01"),
        ([pd.Timestamp("2020").as_unit("ns"), dt.date(9999, 1, 1)], "x > 6009-07-0"),
        (pd.arrays.SparseArray([0.0, 1.0]), "x > 0.5:"),
        (pa.array(["a", "b"], pa.string_view()), "is b:"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_each_type_is_separated_and_prints_as_itself(values, words):
    model = gputree.fit({"x": values}, ["low", "high"])

    assert words in str(model)
    assert model.predict({"x": values}).tolist() == ["low", "high"]


def test_the_same_instant_gives_the_same_answer():
    instants = pd.date_range("2024-03-31", periods=6, freq="h", tz="Europe/Paris")
    model = gputree.fit({"t": instants}, list("abcdef"))
    naive = instants.tz_convert(None)

    for given in (
        naive,
        naive.to_numpy().astype("M8[h]"),
        instants.tz_convert("America/Lima").to_pydatetime().tolist(),
        polars().Series(instants.as_unit("ns")),
        pa.array(instants.as_unit("s")),
    ):
        assert model.predict({"t": given}).tolist() == list("abcdef")


def test_nanoseconds_are_separated_or_refused():
    ticks = 1_700_000_000_000_000_000 + np.arange(4)

    assert gputree.fit({"t": ticks.view("M8[ns]")}, [0, 1, 0, 1]).get_n_leaves() == 4
    with pytest.raises(ValueError, match=r"Column 't' holds 2023-11-14T.* float64 cannot hold"):
        gputree.fit({"t": np.append(ticks, 0).view("M8[ns]")}, [0, 1, 0, 1, 0])


def test_arrows_chunks_may_have_any_levels():
    parts = [pa.array(pd.Categorical([f"{c}{i}" for i in range(100)])) for c in "ab"]
    with_null = pa.DictionaryArray.from_arrays(pa.array([0, 1], "int8"), ["a", None])

    for chunks in parts, [with_null, with_null[:1]], [with_null]:
        column = pa.chunked_array(chunks)
        y = [str(level) < "b" and level is not None for level in column.to_pylist()]

        assert_same_bits(*(gputree.fit({"x": x}, y) for x in (column, column.to_pylist())))


def test_levels_of_mixed_types_are_their_text():
    frame = pd.DataFrame({"x": pd.Categorical([1, 2, "1", "x"]), "y": pd.cut([0, 9, 0, 9], 2)})

    model = gputree.fit(frame, "y")

    assert model.score(frame, "y") == model.score(frame[:2], "y") == 1


def test_a_dropped_row_needs_no_weight_and_one_number_is_no_column():
    frame = pd.DataFrame({"a": [1, 2, 3], "w": pd.array([1, None, 2]), "y": [1, None, 0]})
    options = {"drop_missing_target": True, "verbose": False}

    assert gputree.fit(frame, "y", sample_weight="w", **options).n_features_in_ == 1
    assert gputree.fit(frame, "y", sample_weight=1, **options).n_features_in_ == 2


def test_integer_names_are_names():
    frame = pd.DataFrame([[0, 5.0, 1], [1, 5.0, 2], [1, 5.0, 3]])

    model = gputree.fit(frame, 0)

    assert "x[2] <= 1.5" in str(model)
    assert not hasattr(model, "feature_names_in_")
    assert model.predict(frame[[2, 1]]).tolist() == [0, 1, 1]
    assert model.predict_one({2: 1, 1: 5}) == 0


def test_weights_and_ignored_columns_are_named(convert):
    frame = mixed_frame(0, 200).assign(weight=np.arange(200) % 3)
    X = frame.drop(columns=["label", "weight", "city", "day"])

    model = gputree.fit(convert(frame), "label", sample_weight="weight", ignore=["city", "day"])

    assert_same_bits(model, gputree.fit(X, frame["label"], sample_weight=frame["weight"]))
    assert model.score(convert(frame), "label", "weight") == 1


def test_an_array_can_hold_its_own_target():
    table = np.array([[7, 0, 1.5], [8, 1, 2.5]])

    model = gputree.fit(table, 1, ignore=0)

    assert model.predict(table).tolist() == model.predict(table[:, 2:]).tolist() == [0, 1]


@pytest.mark.parametrize("target", ["label", "count", "amount", "flag"])
def test_rows_without_a_target_are_refused_or_dropped_and_counted(convert, target, capsys):
    frame = mixed_frame(0, 200).assign(weight=np.arange(200) % 3)
    frame.loc[[5, 9], "label"] = None
    is_missing, options = frame[target].isna(), {"sample_weight": "weight", "max_depth": 4}
    options["task"] = "regression" if target in ("count", "amount") else "classification"

    with pytest.raises(ValueError, match=rf"row {is_missing.argmax()},.*drop_missing_target=True"):
        gputree.fit(convert(frame), target, **options)
    model = gputree.fit(convert(frame), target, drop_missing_target=True, **options)

    assert_same_bits(model, gputree.fit(frame[~is_missing], target, **options))
    assert model.n_dropped_rows_ == is_missing.sum()
    assert f"dropped {is_missing.sum()} of 200 rows" in capsys.readouterr().err


@pytest.mark.parametrize("blank", [None, np.nan, pd.NaT])
def test_a_column_that_was_empty_takes_anything_later(convert, blank):
    frame = pd.DataFrame({"note": blank, "x": [0.0, 1.0], "z": 0.0})

    model = gputree.fit(convert(frame), [0, 1])

    assert model.predict(frame.assign(note=["hello", "there"])).tolist() == [0, 1]


@pytest.mark.parametrize("model", ["cart", "forest", "boosting"])
@pytest.mark.parametrize("spacing", [1, 10**6, 0.5, -1, 2**31], ids=str)
def test_many_rows_are_routed_as_single_ones_are(model, spacing):
    """In a tile, lists of small whole numbers are read as bits."""
    rng = np.random.default_rng(0)
    codes, x = rng.integers(0, 20, 1500), rng.normal(size=1500).astype(np.float32)
    frame = pd.DataFrame({"x": x, "code": codes * spacing, "n": codes % 3})
    y = (codes % 4 == 1) ^ (x > 0.5) ^ (rng.random(1500) < 0.1)
    fitted = gputree.fit(frame, y, model=model, categorical_features=["code"])
    odd = [np.nan, -0.0, 1.5, -1, 20, 21, 2**31, 2**32 + 1, np.inf]
    fresh = frame.assign(code=np.where(np.arange(1500) % 5, frame["code"], np.resize(odd, 1500)))

    assert fitted.predict(fresh).tolist() == list(map(fitted.predict_one, fresh.to_numpy()))


def test_an_empty_column_is_missing_whatever_its_type():
    frame = mixed_frame(0, 200)
    model = gputree.fit(frame, "label")

    found = [model.predict(frame.assign(city=x, day=x, amount=x)) for x in (None, np.nan, pd.NaT)]

    assert found[0].tolist() == found[1].tolist() == found[2].tolist()


def test_labels_come_back_as_given(convert):
    frame = pd.DataFrame({"x": [0, 1, 2], "text": list("bab"), "whole": [-5, 10**12, -5]})
    frame["unused"] = pd.Categorical(["z", "y", "z"], ["z", "x", "y"], ordered=True)

    for target in "text", "whole", "unused":
        model = gputree.fit(frame[["x"]], convert(frame)[target])

        assert model.classes_.tolist() == sorted(set(frame[target]))
        assert model.predict(frame).tolist() == frame[target].tolist()


TWICE = pd.DataFrame([[1, 2, 3]], columns=["age", "age", "town"])


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"age": [1]}, "needs the column 'town', but X has no such column. It has 'age'"),
        ({"age": [1], "towns": ["a"]}, "Did you mean 'towns'"),
        (TWICE, "more than one column named 'age'"),
        (pa.table([[1], [2], ["a"]], names=list(TWICE)), "more than one column named 'age'"),
        ({"age": [None, "old"], "town": ["a", "b"]}, "'age' held numbers .* row 1 holds 'old'"),
        ({"age": [1], "town": [7]}, "'town' held text .* row 0 holds 7"),
        ({"age": [dt.date.today()], "town": ["a"]}, "'age' held numbers"),
        ({"age": [1, 2], "town": ["a"]}, "'town' has 1 rows, but 'age' has 2"),
        ({"age": 1, "town": "a"}, "predict_one takes a single row"),
        ({"age": pd.array([None, 2**53 + 1]), "town": ["a", "b"]}, "'age' holds .* in row 1"),
        (pd.DataFrame({"age": [], "town": []}), "no rows"),
    ],
)
def test_a_table_that_does_not_match_is_named(given, message):
    model = gputree.fit({"age": [1, 2], "town": ["a", "b"]}, [0, 1])

    with pytest.raises(ValueError, match=message):
        model.predict(given)


@pytest.mark.parametrize(
    ("X", "options", "message"),
    [
        ({"a": [1], "label": [1]}, {"y": "lable"}, "y names the column 'lable'.* mean 'label'"),
        ({"a": [1], "y": [1]}, {"ignore": ["b"]}, "ignore names the column 'b'"),
        ({"a": [1], "y": [1]}, {"sample_weight": "w"}, "sample_weight names the column 'w'"),
        ({"a": [1], "y": [1], "w": ["x"]}, {"sample_weight": "w"}, "must hold numbers"),
        ({"y": [1]}, {}, "0 feature"),
        ({"a": [1], "y": [None]}, {"drop_missing_target": True}, "missing in every row"),
        ({"a": [1], "y": [dt.date.today()]}, {"task": "regression"}, "y must hold numbers"),
        (TWICE, {"y": "town"}, "more than one column named 'age'"),
        (np.eye(2), {}, "X has no column names"),
        ({"a": ["x", 2.5], "y": [0, 1]}, {}, "'a' mixes text and numbers: .* row 1 holds 2.5"),
        ({"a": pd.Series(["x"] * 200 + [[1]]), "y": [0] * 201}, {}, r"\[1\] in row 200"),
        ({"a": pd.Series(["x"] * 200 + [1]), "y": [0] * 201}, {}, "row 200 holds 1"),
        ({"a": pa.array([[1], [2]]), "y": [0, 1]}, {}, "'a' has the type List"),
        ({"a": [dt.timedelta(213503982)], "y": [0]}, {}, "'a' holds 213503982 days"),
        ({"a": np.array([1, 2], "m8[M]"), "y": [0, 1]}, {}, "months or years"),
        ({"a": np.array([1, 10**15], "M8[D]"), "y": [0, 1]}, {}, "row 1; the limit is"),
    ],
)
def test_a_table_that_cannot_be_fitted_is_named(X, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        gputree.fit(X, **{"y": "y"} | options)


def test_a_lazy_frame_is_not_collected_silently():
    with pytest.raises(TypeError, match="lazy frame"):
        gputree.fit(polars().LazyFrame({"x": [0, 1], "y": [0, 1]}), "y")


def test_names_on_one_side_only_warn_and_match_in_order():
    frame = pd.DataFrame({"a": [0, 1], "b": [0, 0]})

    with pytest.warns(UserWarning, match="does not have valid feature names") as caught:
        assert gputree.fit(frame, [0, 1]).predict(frame.to_numpy()).tolist() == [0, 1]
    with pytest.warns(UserWarning, match="fitted without feature names"):
        assert gputree.fit(frame.to_numpy(), [0, 1]).predict(frame).tolist() == [0, 1]
    assert caught[0].filename == __file__


def test_validation_rows_are_matched_by_name():
    frame, held = mixed_frame(0, 300), mixed_frame(1, 100)

    plain, shuffled = (
        gputree.GradientBoostingClassifier(n_estimators=5).fit(
            frame, "label", X_val=rows, y_val="label"
        )
        for rows in (held, as_polars(held.iloc[:, ::-1]))
    )

    assert_array_equal(plain.validation_score_, shuffled.validation_score_)
    assert len(plain.validation_score_) == 6
