"""ONNX that runs in onnxruntime gives what predict gives."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gputree
from tests import zoo
from tests.support import installed


def run(graph, rows, missing_text=""):
    session = installed("onnxruntime").InferenceSession(graph.SerializeToString())
    if [own.name for own in session.get_inputs()] == ["X"]:
        return session.run(None, {"X": np.asarray(rows, float)})
    feed = {}
    for name, kind in ((own.name, own.type) for own in session.get_inputs()):
        if kind == "tensor(string)":
            feed[name] = rows[name].astype(object).fillna(missing_text).to_numpy(object)
        elif kind == "tensor(int64)":
            feed[name] = rows[name].dt.as_unit("us").array.asi8
        else:
            feed[name] = rows[name].to_numpy(float, na_value=np.nan)
    return session.run(None, feed)


def assert_agrees(model, rows, **options):
    import onnx

    onnx.checker.check_model(graph := model.to_onnx(**options), full_check=True)

    found, *shares = run(graph, rows, **options)

    if getattr(model, "loss", "") == "poisson":  # libraries differ in an exponential's last place
        assert_allclose(found, model.predict(rows), rtol=1e-15)
    else:
        assert_array_equal(found, model.predict(rows))
    for own in shares:
        assert_allclose(own, model.predict_proba(rows), rtol=0, atol=1e-13)


@pytest.mark.parametrize("kind", zoo.KINDS)
def test_every_kind_of_model_agrees_on_hard_rows(kind):
    assert_agrees(model := zoo.fitted(kind), zoo.hard_rows(model, zoo.table()))


@pytest.mark.parametrize("kind", zoo.KINDS)
def test_every_node_but_a_root_has_a_parent(kind):
    """Older releases of onnxruntime refuse a tree that has any other."""
    ensembles = [n for n in zoo.fitted(kind).to_onnx().graph.node if "Tree" in n.op_type]

    assert ensembles
    for ensemble in ensembles:
        own = {field.name.removeprefix("nodes_"): field.ints for field in ensemble.attribute}
        nodes, yes, no = (
            set(zip(own["treeids"], own[name], strict=True))
            for name in ("nodeids", "truenodeids", "falsenodeids")
        )
        assert nodes == yes | no  # a leaf's links are 0, which is the root


@pytest.mark.parametrize("key", zoo.REAL, ids="-".join)
def test_every_row_of_real_data_agrees(key):
    assert_agrees(*zoo.real_case(key))


@pytest.mark.parametrize("model", ["cart", "forest", "boosting"])
def test_every_flight_agrees_in_large_models(model):
    X, y = zoo.real_set("flights")
    fitted = gputree.fit(X, y, model=model, **{"n_estimators": 3} if model != "cart" else {})

    assert_agrees(fitted, zoo.hard_rows(fitted, X))


def test_neighbouring_and_extreme_numbers_are_compared_exactly():
    assert_agrees(*zoo.extreme_case())


def test_infinities_can_be_categories():
    X = np.array([-np.inf, -np.finfo(float).max, 0, 5e-324, 1, np.inf, np.nan, 7])[:, None]
    for y in [0, 1, 0, 1, 1, 0, 1], [1, 0, 0, 1, 0, 0, 0], [0, 1, 0, 0, 0, 1, 0]:
        assert_agrees(gputree.fit(X[:-1], y, categorical_features=[0]), X)


def test_hostile_names_categories_and_labels_stay_text():
    X, y = zoo.hostile_table()

    assert_agrees(gputree.fit(X, y), X)


def test_a_deep_chain_runs():
    X = np.arange(5000.0)[:, None]

    assert_agrees(gputree.fit(X, np.arange(5000) % 2), X)


def test_outputs_give_way_to_columns_of_their_names(tmp_path):
    import onnx

    model = gputree.fit(pd.DataFrame({"label": ["a", "b"], "v1": [1, 2]}), [3, 4])

    model.to_onnx(tmp_path / "model.onnx")

    graph = onnx.load(tmp_path / "model.onnx")
    assert [own.name for own in graph.graph.output] == ["label_", "probabilities"]
    assert_array_equal(run(graph, pd.DataFrame({"label": ["b"], "v1": [2]}))[0], [4])


def test_empty_text_cannot_be_both_a_category_and_missing():
    X = pd.DataFrame({"a": ["", "", "", "x", "x", "x", "x", None]})
    model = gputree.fit(X, [0, 0, 0, 1, 1, 1, 1, 0], model="c45")

    with pytest.raises(ValueError, match=r"'' is a category of column 'a'.*missing_text="):
        model.to_onnx()
    assert_agrees(model, X, missing_text="?")


def test_nanoseconds_are_refused_by_name():
    with pytest.raises(ValueError, match="'t' holds times finer than a microsecond, which ONNX"):
        gputree.fit({"t": pd.to_datetime([1, 2], unit="ns")}, [0, 1]).to_onnx()


def test_many_rules_make_no_deep_chain_and_a_deeper_one_is_refused(monkeypatch):
    monkeypatch.setattr("gputree.export.onnx.trees._RULES_IN_A_TREE", 3)
    monkeypatch.setattr("gputree.export.onnx.steps._MOST_DEPTH", 60)
    model = zoo.fitted("rules")

    assert_agrees(model, zoo.hard_rows(model, zoo.table()))
    with pytest.raises(ValueError, match="a chain of over 60 tests"):
        gputree.fit(np.arange(99.0)[:, None], np.arange(99) % 2).to_onnx()
