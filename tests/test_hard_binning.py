"""Rules that binning would blur: 200,000 rows, a few noise columns, no label noise."""

from functools import cache

import numpy as np
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.tree import DecisionTreeClassifier as ExactTree
from threadpoolctl import threadpool_limits

import gputree
from tests.support import ON_CARD, assert_same_bits, fit_tree

N_ROWS = 200_000


def sharp_rule(rng, n):
    X = rng.random((n, 2))
    return X, (X[:, 0] > 0.3137) & (X[:, 1] <= 0.771)


def rare_tail(rng, n):
    x = rng.normal(size=n)
    return x, x > 3.09


def narrow_band(rng, n):
    x = rng.random(n)
    return x, abs(x - 0.6123) < 0.001


def mostly_zero(rng, n):
    x = rng.lognormal(size=n) * (rng.random(n) < 0.005)
    return x, (x > 0.8) & (x < 2.5)


def checkerboard(rng, n):
    X = rng.random((n, 2))
    return X, (X * 40).astype(int).sum(axis=1) % 2


def tight_clusters(rng, n):
    offsets = rng.normal(scale=1e-4, size=(n, 2))
    return rng.random((500, 2))[rng.integers(0, 500, n)] + offsets, offsets[:, 0] > 0


def change_points(count):
    def make(rng, n):
        time = rng.random(n)
        return time, np.searchsorted(np.sort(rng.random(count)), time) % 2

    return make


def short_bursts(rng, n):
    time, starts = rng.random(n), rng.random(50)
    return time, np.searchsorted(np.sort(np.concatenate([starts, starts + 2e-4])), time) % 2


def two_events_in_a_tail_bin(rng, n):
    x = rng.random(n)
    return x, (abs(x - 0.9992) < 1e-4) | (abs(x - 0.9997) < 1e-4)


def segment_with_its_own_scale(rng, n):
    is_inside, x = rng.random(n) < 0.002, rng.random(n)
    y = np.where(is_inside, (x * 6).astype(int) % 2, x > 0.5)
    return np.column_stack([is_inside, np.where(is_inside, 0.3 + x * 1e-3, x)]), y


WITH_NOISE = {
    make.__name__: make
    for make in (
        sharp_rule,
        rare_tail,
        narrow_band,
        mostly_zero,
        short_bursts,
        two_events_in_a_tail_bin,
        segment_with_its_own_scale,
    )
} | {"100 changes": change_points(100), "1000 changes": change_points(1000)}
ALONE = {"checkerboard": checkerboard, "tight_clusters": tight_clusters}


@cache
def problem(name, n_noise):
    """Training rows and test rows."""
    rng = np.random.default_rng(0)
    signal, y = (WITH_NOISE | ALONE)[name](rng, 2 * N_ROWS)
    X = np.column_stack([rng.normal(size=(2 * N_ROWS, n_noise)), signal]).astype(np.float32)
    return (X[:N_ROWS], y[:N_ROWS]), (X[N_ROWS:], y[N_ROWS:])


def errors(model, test):
    return np.count_nonzero(model.predict(test[0]) != test[1])


# Three noise columns leave "auto" its extra bins; eight do not.
every_problem = pytest.mark.parametrize(
    ("name", "n_noise"),
    [(name, n) for name in WITH_NOISE for n in (3, 8)] + [(name, 0) for name in ALONE],
)


@every_problem
def test_as_good_as_exact(name, n_noise):
    train, test = problem(name, n_noise)
    exact = ExactTree(random_state=0).fit(*train)

    model = fit_tree(*train)

    assert errors(model, test) <= 1.2 * errors(exact, test) + 5
    if name == "sharp_rule":
        assert model.get_n_leaves() == exact.get_n_leaves() == 3


@every_problem
def test_a_card_grows_the_same_tree(cupy, name, n_noise):
    (X, y), _ = problem(name, n_noise)
    depth = None if ON_CARD else 60  # emulating tight clusters' 870 levels takes a minute

    model = fit_tree(X, y, max_depth=depth, backend="cuda")

    assert_same_bits(model, fit_tree(X, y, max_depth=depth, backend="cpu"))


@pytest.mark.parametrize(
    ("name", "n_noise"), [(name, 8) for name in WITH_NOISE] + [(name, 0) for name in ALONE]
)
def test_boosting_is_as_good_as_its_peer(name, n_noise):
    train, test = problem(name, n_noise)

    model = gputree.fit(*train, model="boosting", random_state=0)

    with threadpool_limits(1):  # its threads spin while other tests hold the cores
        peer = HistGradientBoostingClassifier(random_state=0).fit(*train)
        assert errors(model, test) <= errors(peer, test)


@pytest.mark.parametrize("others", ["zero", "few values", "continuous"])
def test_a_value_in_20_rows_is_found(backend, others):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(N_ROWS, 9)), np.zeros(N_ROWS, bool)
    y[rng.choice(N_ROWS, 20, replace=False)] = True
    usual = {"zero": 0, "few values": rng.integers(0, 50, N_ROWS), "continuous": X[:, 4]}[others]
    X[:, 4] = np.where(y, 0.5, usual)

    model = fit_tree(X, y, backend=backend)

    assert model.score(X, y) == 1
    assert model.tree_.feature[model.tree_.feature >= 0].tolist() == [4] * (
        1 if others == "zero" else 2
    )


def test_values_that_the_sample_missed_are_all_told_apart(backend):
    X = np.zeros((N_ROWS, 9))
    X[:250, 0] = np.arange(1, 251) / 7
    y = np.rint(X[:, 0] * 7) % 2

    model = fit_tree(X[:20_000], y[:20_000], backend=backend)

    exact = ExactTree().fit(X[:20_000], y[:20_000])
    assert (model.score(X, y), model.get_n_leaves()) == (1, exact.get_n_leaves())


def test_a_missing_value_beside_256_others_gets_a_code(backend):
    X = np.tile(np.arange(256.0), (9, 200)).T.copy()
    X[777, 0] = np.nan
    y = np.isnan(X[:, 0])

    model = fit_tree(X, y, backend=backend)

    assert (model.score(X, y), model.get_n_leaves()) == (1, 2)


@pytest.mark.parametrize("key", ["column", "label"])
def test_sorted_rows_are_as_accurate_as_shuffled(backend, key):
    (X, y), test = problem("sharp_rule", 8)
    order = np.argsort(X[:, -1] if key == "column" else y, kind="stable")

    model = fit_tree(X[order], y[order], backend=backend)

    assert errors(model, test) == errors(fit_tree(X, y), test)


@pytest.mark.parametrize("kind", [float, int])
def test_threshold_lies_midway_across_a_gap(backend, kind):
    rng = np.random.default_rng(0)
    y = np.arange(N_ROWS) % 2
    x = rng.uniform(0, 10, N_ROWS).astype(kind) + 90 * y
    x[:2] = 10, 90

    model = fit_tree(np.column_stack([x, rng.normal(size=(N_ROWS, 8))]), y, backend=backend)

    assert model.tree_.threshold[0] == 50
