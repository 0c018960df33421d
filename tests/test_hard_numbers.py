"""Extreme values, targets and weights, and arrays of every type and layout."""

import tracemalloc
from decimal import Decimal

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gputree
from tests.support import CRITERIA, assert_same_bits, fit_tree, messy_table

LARGEST = np.finfo(float).max
NEIGHBOURS = {
    "epoch seconds": 1.7e9 + np.arange(40),
    "epoch seconds as integers": 1_700_000_000 + np.arange(40),
    "adjacent doubles": 1 + np.arange(40) * np.finfo(float).eps,
    "near 1e-30": 1e-30 * (1 + np.arange(40) / 1e6),
    "near 1e300": 1e300 * (1 + np.arange(40) / 1e6),
    "subnormal doubles": np.arange(-20, 20) * 5e-324,
    "subnormal floats": np.arange(-20, 20, dtype=np.float32) * np.float32(1.4e-45),
    "subnormal halves": np.arange(-20, 20, dtype=np.float16) * np.float16(6e-8),
    "the ends": np.array([-np.inf, -LARGEST, -1e308, -1, 0, 1, 1e308, LARGEST, np.inf]),
    "only infinities": np.array([-np.inf, np.inf]),
    "integers that float64 holds": 2**60 + 256 * np.arange(40),
}


@pytest.mark.parametrize("name", NEIGHBOURS)
@pytest.mark.parametrize("max_bins", ["auto", 4])
def test_neighbouring_values_are_separated(backend, binning_small_tables, name, max_bins):
    X = np.repeat(NEIGHBOURS[name], 3)[:, None]
    y = np.arange(len(X)) // 3 % 2

    model = fit_tree(X, y, backend=backend, max_bins=max_bins)

    assert_array_equal(model.predict(X), y)
    assert "nan" not in model.to_text(max_depth=None)


def test_the_two_zeros_are_one_value(backend):
    assert fit_tree([[0.0], [-0.0]], [0, 1], backend=backend).get_n_leaves() == 1


@pytest.mark.parametrize(
    "X",
    [
        np.array([[0, 2**53], [0, 2**53 + 1]]),
        np.array([[0, 0], [0, 2**64 - 1]], np.uint64),
        np.array([[0, 0], [0, 2**63 - 1]]),
        np.array([[0, 0], [0, 1_700_000_000_000_000_001]]),
        [[0.5, 2**53], [0.5, 2**53 + 1]],
        [["a", 2**53], ["b", 2**53 + 1]],
        [[0, 0], [0, 10**400]],
        [[0, Decimal(2**60)], [0, Decimal(2**60 + 1)]],
    ],
)
def test_integers_that_would_merge_are_refused_by_name(X):
    with pytest.raises(ValueError, match=r"Column 1 holds \d+ in row 1, which float64 cannot hold"):
        fit_tree(X, [0, 1])


def test_an_array_of_nanoseconds_is_separated():
    X = np.array([[2**60], [2**60 + 1]], "datetime64[ns]")

    assert fit_tree(X, [0, 1]).predict(X).tolist() == [0, 1]


def plain_regression(n_rows=600):
    rng = np.random.default_rng(0)
    X = rng.random((n_rows, 3))
    return X, np.sin(6 * X[:, 0]) + X[:, 1] + rng.normal(scale=0.1, size=n_rows)


def assert_leaves_hold_their_means(model, X, y, tolerance):
    leaves, predictions = model.apply(X), model.predict(X)
    for leaf in np.unique(leaves):
        own = y[leaves == leaf]
        exact = own[0] + np.mean(own - own[0])
        assert_allclose(predictions[leaves == leaf], exact, rtol=2e-16, atol=tolerance)


@pytest.mark.parametrize(("scale", "shift"), [(1e-12, 0), (1, 1e9), (1e300, 0), (1e-280, 0)])
def test_scaled_or_shifted_target_fits_as_the_plain_one(backend, scale, shift):
    X, y = plain_regression()
    options = {"criterion": "squared_error", "max_depth": 4, "backend": backend}

    model, plain = fit_tree(X, y * scale + shift, **options), fit_tree(X, y, **options)

    assert_array_equal(model.apply(X), plain.apply(X))
    assert_allclose(model.feature_importances_, plain.feature_importances_, rtol=1e-6)
    assert_leaves_hold_their_means(model, X, y * scale + shift, 1e-9 * np.ptp(y) * scale)


def test_one_huge_target_does_not_blur_the_rest(backend):
    X, y = plain_regression()
    X[0, 2], y[0] = 2, 1e12
    options = {"criterion": "squared_error", "backend": backend}

    model = fit_tree(X, y, max_depth=6, **options)

    assert_array_equal(
        model.predict(X[1:]), fit_tree(X[1:], y[1:], max_depth=5, **options).predict(X[1:])
    )
    assert_leaves_hold_their_means(model, X, y, 1e-9 * np.ptp(y[1:]))


@pytest.fixture(params=CRITERIA)
def fit_weighted(request, backend):
    """Fits 200 messy rows, or those at `rows`, with some weights."""
    criterion = request.param
    X, y, categorical = messy_table(0, 200, 0 if criterion == "squared_error" else 3)

    def fit(weights, rows=slice(None)):
        # Only column 6: the allowance for chance in the others counts rows.
        options = {"criterion": criterion, "categorical_features": categorical[:1], "max_depth": 6}
        return fit_tree(X[rows], y[rows], weights, backend=backend, **options)

    return fit


@pytest.mark.parametrize("weight", [1e-12, 3, 2.0**24, 2.0**53, 1e300])
def test_equal_weights_equal_none(fit_weighted, weight):
    model = fit_weighted(np.full(200, weight))

    assert_same_bits(model, fit_weighted(None), but=["weight_unit"])
    assert model.tree_.weighted_n_node_samples[0] == 200 * weight


@pytest.mark.parametrize("factor", [2.0**-600, 2.0**24, 2.0**53])
@pytest.mark.parametrize("is_whole", [True, False])
def test_a_power_of_two_in_the_weights_changes_nothing(fit_weighted, factor, is_whole):
    weights = np.random.default_rng(0).uniform(1, 9, 200)
    weights = np.floor(weights) if is_whole else weights

    assert_same_bits(fit_weighted(weights * factor), fit_weighted(weights), but=["weight_unit"])


def test_whole_weights_equal_copies(fit_weighted):
    weights = np.random.default_rng(0).integers(0, 5, 200)

    copied = fit_weighted(None, np.repeat(np.arange(200), weights))

    assert_same_bits(fit_weighted(weights), copied, but=["leaf_rows"])


def test_rows_of_no_weight_are_as_if_absent(fit_weighted, binning_small_tables):
    weights = np.random.default_rng(0).choice([0, 0.3, 1.7], 200)

    assert_same_bits(fit_weighted(weights), fit_weighted(weights[weights > 0], weights > 0))


def test_rows_of_no_weight_do_not_touch_the_bins(backend):
    X, y, _ = messy_table(0, 30_000)
    is_kept = np.arange(30_000) % 3 > 0
    X[~is_kept], y[~is_kept] = X[~is_kept] * 1.5 + 0.25, 1e30
    options = {"criterion": "squared_error", "max_depth": 4, "backend": backend}

    assert_same_bits(
        fit_tree(X, y, is_kept, **options), fit_tree(X[is_kept], y[is_kept], **options)
    )


@pytest.mark.parametrize("criterion", ["gini", "entropy", "squared_error"])
@pytest.mark.parametrize("orders", [6, 300])
def test_a_one_row_leaf_predicts_its_row_whatever_its_weight(backend, criterion, orders):
    X, y = plain_regression(150)
    y = y if criterion == "squared_error" else np.arange(150) % 5
    weights = 10 ** np.random.default_rng(0).uniform(-orders, orders, 150)

    assert_array_equal(fit_tree(X, y, weights, criterion=criterion, backend=backend).predict(X), y)


@pytest.mark.parametrize(("criterion", "step"), [("squared_error", 0.001), ("gini", 2)])
@pytest.mark.parametrize("ratio", [1e12, 1e16, 1e40])
def test_light_rows_beside_very_heavy_ones_are_still_learned(backend, criterion, step, ratio):
    X = np.random.default_rng(0).normal(size=(10_000, 4))
    y, weights = (X[:, 0] > 0) + step * (X[:, 3] > 0.3), np.full(10_000, 1e-6)
    weights[[np.argmax(X[:, 0] > 0), np.argmax(X[:, 0] < 0)]] *= ratio

    model = fit_tree(X, y, weights, criterion=criterion, backend=backend, max_depth=8)

    assert_array_equal(model.predict(X), y)


def test_min_impurity_decrease_holds_beside_a_vast_target(backend):
    y = [0, 0.1, 10, 10.1, 1e170]

    model = fit_tree(
        np.arange(5)[:, None], y, None, "squared_error", backend=backend, min_impurity_decrease=1
    )

    assert model.tree_.threshold[model.tree_.feature >= 0].tolist() == [3.5, 1.5]


@pytest.mark.parametrize("kind", [gputree.DecisionTreeClassifier, gputree.DecisionTreeRegressor])
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"sample_weight": [1, 1, -2, -3]}, "sample_weight is negative in row 2"),
        ({"sample_weight": [1, np.nan, 1, 1]}, "sample_weight contains NaN in row 1"),
        ({"sample_weight": [1, 1, 1, np.inf]}, "sample_weight contains infinity in row 3"),
        ({"sample_weight": [0, 0, 0, 0]}, "Every weight is zero"),
        ({"sample_weight": [1, 1, 1]}, "X has 4 rows but sample_weight has 3: row 3"),
        ({"sample_weight": [1, "2", 1, 1]}, "sample_weight must hold numbers, but row 1 holds '2'"),
        ({"y": [0, 1, np.nan, np.nan]}, "y is missing .* in row 2, and in 2 of the 4"),
        ({"y": [0, -np.inf, 0, 1]}, "y contains infinity in row 1"),
        ({"y": [0, 1, 0, None]}, "y .* row 3"),
        ({"y": np.ma.array([0, 1, 0, 1], mask=[0, 0, 1, 0])}, "y is missing .* in row 2"),
        ({"y": [0, 1, 0, 1, 1]}, "X has 4 rows but y has 5: row 4"),
        ({"y": np.array([1, 2, "NaT", 4], "m8[s]")}, "timedelta64"),
        ({"y": np.eye(4)}, r"y must have one value for each row, but its shape is \(4, 4\)"),
        ({"X": np.empty((0, 2)), "y": []}, "X has no rows"),
        ({"X": np.empty((4, 0))}, "X has 0 feature"),
        ({"X": [1, 2, 3, 4]}, "X must be a table"),
        ({"X": [[1, 2], [1], [1, 2], [1, 2]]}, "rows of X are not all of one length"),
        ({"X": np.eye(4) * 1j}, "Complex"),
        ({"X": np.broadcast_to(0.0, (2**30 + 1, 1))}, "the limits are 1,073,741,824 rows"),
    ],
)
def test_bad_input_is_named(kind, change, message):
    with pytest.raises(ValueError, match=message):
        kind().fit(**{"X": np.eye(4), "y": [0, 1, 0, 1]} | change)


def read_only(X, _):
    X.flags.writeable = False
    return X


def memory_mapped(X, folder):
    np.save(folder / "X.npy", X)
    return np.load(folder / "X.npy", mmap_mode="r")


def unaligned(X, _):
    records = np.zeros(len(X), [("flag", "u1"), ("values", X.dtype, X.shape[1])])
    records["values"] = X
    return records["values"]


LAYOUTS = {
    "Fortran": lambda X, _: np.asfortranarray(X),
    "strided": lambda X, _: np.repeat(np.repeat(X, 2, 0), 2, 1)[::2, ::2],
    "reversed": lambda X, _: X[::-1, ::-1].copy()[::-1, ::-1],
    "unaligned": unaligned,
    "read-only": read_only,
    "memory-mapped": memory_mapped,
    "masked": lambda X, _: np.ma.array(X, mask=np.zeros(X.shape, bool)),
} | {
    kind: lambda X, _, kind=kind: X.astype(kind)
    for kind in ["f2", "f8", "i1", "i2", "i4", "i8", ">f2", ">f4", ">f8", ">i2", ">i8"]
}
CONVERTED = {"lists": lambda X, _: X.tolist(), "long doubles": lambda X, _: X.astype(np.longdouble)}


def small_integers(n_rows, n_columns):
    rng = np.random.default_rng(0)
    X = rng.integers(-100, 100, (n_rows, n_columns)).astype(np.float32)
    return X, X[:, 0] + X[:, 1] + rng.normal(scale=20, size=n_rows) > 0


@pytest.mark.parametrize("name", LAYOUTS | CONVERTED)
def test_any_layout_gives_the_same_tree(backend, binning_small_tables, tmp_path, name):
    X, y = small_integers(300, 3)
    given = (LAYOUTS | CONVERTED)[name](X.copy(), tmp_path)
    options = {"backend": backend, "max_bins": 16, "max_depth": 4}

    model, plain = fit_tree(given, y, **options), fit_tree(X, y, **options)

    assert_same_bits(model, plain)
    assert_array_equal(model.apply(given), plain.apply(X))
    assert_array_equal(given, X)


@pytest.mark.parametrize("kind", [bool, "u1", "u2", ">u4", "u8"])
def test_unsigned_and_boolean_columns_give_the_same_tree(backend, kind):
    X, y = small_integers(300, 3)
    given = (X > 0) if kind is bool else (X + 100).astype(kind)

    model = fit_tree(given, y, backend=backend, max_depth=4)

    assert_same_bits(model, fit_tree(given.astype(float), y, max_depth=4))
    assert_array_equal(model.apply(given), model.apply(given.astype(float)))


def test_masked_values_are_missing(backend):
    X, y = small_integers(300, 3)
    masked = np.ma.array(X.astype(int), mask=X > 60)

    model = fit_tree(masked, y, backend=backend, max_depth=4)

    assert_same_bits(model, fit_tree(np.where(X > 60, np.nan, X), y, max_depth=4))
    assert_array_equal(model.apply(masked), model.apply(np.where(X > 60, np.nan, X)))


@pytest.mark.parametrize("name", LAYOUTS)
def test_no_layout_is_copied_to_float64(tmp_path, name):
    X, y = small_integers(60_000, 100)
    given = LAYOUTS[name](X, tmp_path)
    fit_tree(X[:99], y[:99]).predict(X[:99])  # so that compilation is not traced

    tracemalloc.start()
    fit_tree(given, y, max_depth=2, n_jobs=1).predict(given)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert peak < 8 * X.size * 0.75
