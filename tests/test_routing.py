"""Many rows are copied to tiles, or spread from a CSR matrix. They must arrive as few rows do."""

import gc

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import gputree
from gputree.backends import routing
from gputree.backends.cpu import sending, tiles
from gputree.data import series, sparse_rows, tables

MODELS = {
    "cart": {},
    "forest": {"n_estimators": 4},
    "boosting": {"n_estimators": 3, "max_leaf_nodes": 400, "min_samples_leaf": 1},
}


@pytest.fixture
def tilings(monkeypatch):
    """Those that predictions have used."""
    used, new_tile = [], sending.new_tile

    def record(tiling, n_rows):
        used.extend([tiling] * (tiling is not tiles.NO_TILING))
        return new_tile(tiling, n_rows)

    monkeypatch.setattr(sending, "new_tile", record)
    return used


def few_at_a_time(model, X):
    return np.concatenate([model.predict(X[i : i + 31]) for i in range(0, len(X), 31)])


def thresholds_of(model, column):
    trees = [model.tree_] if hasattr(model, "tree_") else model.ensemble_.trees
    return np.concatenate([t.split_thresholds[t.split_features == column] for t in trees])


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("origin", "unit"), [(0, 1), (1e9, 1e-3), (0, 1e-42), (0, 1e-310), (0, 1e37), (0, 1e300)]
)
def test_values_beside_a_threshold_take_its_right_side(tilings, model, dtype, origin, unit):
    rng = np.random.default_rng(0)
    X = origin + unit * rng.integers(-40, 40, (1200, 2)).astype(float)
    X[rng.random(X.shape) < 0.1] = np.nan
    fitted = gputree.fit(X, rng.normal(size=1200), model=model, **MODELS[model])
    columns = []
    for column in range(2):
        with np.errstate(over="ignore"):
            cuts = np.append(thresholds_of(fitted, column), [0, -0.0, -np.inf, np.nan]).astype(
                dtype
            )
            near = [cuts, *(np.nextafter(cuts, dtype(end)) for end in (-np.inf, np.inf))]
        columns.append(rng.choice(np.concatenate(near), 2000))
    fresh = np.column_stack(columns)

    found = fitted.predict(np.ma.array(fresh, mask=np.isnan(fresh)))

    assert tilings
    np.testing.assert_array_equal(found, few_at_a_time(fitted, fresh))


@pytest.mark.parametrize("bits_per_item", [256, 2, 0])
def test_lists_without_room_for_bits_are_searched(tilings, monkeypatch, bits_per_item):
    monkeypatch.setattr(tiles, "_BITS_PER_ITEM", bits_per_item)
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.integers(0, 30, 3000) * 3, rng.normal(size=3000)])
    fitted = gputree.fit(X, rng.normal(size=3000), categorical_features=[0])
    X[::7, 0] = np.resize([1, 88, 89, 90, -3, np.nan], len(X[::7]))

    np.testing.assert_array_equal(fitted.predict(X), few_at_a_time(fitted, X))
    assert tilings


def test_a_tree_too_large_for_hops_is_stepped(monkeypatch):
    monkeypatch.setattr(tiles, "WORD_BITS", 25)
    rng = np.random.default_rng(0)
    X = rng.normal(size=(500, 2))
    fitted = gputree.fit(X, rng.normal(size=500), model="forest", n_estimators=3)

    np.testing.assert_array_equal(fitted.predict(X), few_at_a_time(fitted, X))
    assert tiles.tiling_of(routing._router(fitted.ensemble_)) is tiles.NO_TILING


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("categorical", [[], [1]])
def test_stored_rows_are_routed_without_becoming_columns(monkeypatch, model, dtype, categorical):
    rng = np.random.default_rng(0)
    X = (rng.integers(0, 9, (9000, 6)) * (rng.random((9000, 6)) < 0.4)).astype(dtype)
    X[:, 0] /= 7
    options = MODELS[model] | {"categorical_features": categorical}
    fitted = gputree.fit(X, rng.normal(size=9000), model=model, **options)
    monkeypatch.delattr(sparse_rows, "compressed")

    np.testing.assert_array_equal(fitted.predict(sparse.csr_array(X)), fitted.predict(X))


def test_stored_rows_past_the_limit_are_refused(monkeypatch):
    X = sparse.csr_array(np.eye(9))
    fitted = gputree.fit(X, np.arange(9) % 2)
    for module in sparse_rows, tables:
        monkeypatch.setattr(module, "MAX_ROWS", 8)

    with pytest.raises(ValueError, match="the limits are 8 rows"):
        fitted.predict(X)


def test_one_categorical_type_serves_models_with_other_levels():
    frame = pd.DataFrame({"c": pd.Categorical(list("abcd"), list("dcbaz"))})
    first, second = gputree.fit(frame[:3], [1.5, 2, 3]), gputree.fit(frame[1:], [4.5, 5, 6])

    for _ in range(2):
        assert first.predict(frame)[:3].tolist() == [1.5, 2, 3]
        assert second.predict(frame)[1:].tolist() == [4.5, 5, 6]


def test_a_label_of_no_row_is_not_scored():
    frame = pd.DataFrame({"x": [0, 1], "y": pd.Categorical(["a", "b"], ["unused", "a", "b"])})
    fitted = gputree.fit(frame, "y")

    assert str(fitted.evaluate(frame, "y")) == str(fitted.evaluate(frame[["x"]], ["a", "b"]))


def test_levels_are_forgotten_with_their_frame():
    frame = pd.DataFrame({"c": pd.Categorical(["only here", "b"])})
    gputree.fit(frame, [0, 1]).predict(frame)
    assert any("only here" in words for words in series._WORDS.values())

    del frame
    gc.collect()

    assert not any("only here" in words for words in series._WORDS.values())
