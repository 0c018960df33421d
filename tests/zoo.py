"""A model of every kind, and rows that try their every test, for those who explain or export."""

from functools import cache

import numpy as np
import pandas as pd

import gputree
from examples.flights import UNKNOWN_AT_DEPARTURE, load_flights
from tests.support import mixed_frame, shared_file

COSTS = {"high": {"low": 3.0, "mid": 0.7}}
SINGLE = {
    "cart": {},
    "cart of numbers": {"y": "level", "max_leaf_nodes": 60},
    "cart of booleans": {"y": "is_high", "max_depth": 6},
    "costs": {"costs": COSTS, "min_samples_leaf": 9},
    "stump": {"min_samples_split": 10**6},
    "all as categories": {"categorical_features": ["count", "size", "day", "rank"], "max_depth": 7},
    "surrogates": {"missing": "surrogate", "max_depth": 6},
    "oblique": {"oblique": True, "y": "is_high", "max_depth": 5},
    "both": {"oblique": True, "missing": "surrogate", "y": "level", "max_depth": 4},
    "id3": {"model": "id3", "max_depth": 5},
    "c45": {"model": "c45"},
    "c45 of booleans": {"model": "c45", "y": "is_high", "confidence": None},
    "c50": {"model": "c50", "costs": COSTS},
    "rules": {"model": "c50", "rules": True},
    "graph": {"model": "graph", "y": "pattern", "n_rows": 6000},
}
_FEW = {"n_estimators": 5}
MANY = {
    "forest": {"model": "forest", "min_samples_leaf": 3, **_FEW},
    "forest of booleans": {"model": "forest", "y": "is_high", "n_estimators": 4},
    "forest of numbers": {"model": "forest", "y": "level", "max_depth": 5, **_FEW},
    "hard votes": {"model": "forest", "voting": "hard", "max_depth": 5, **_FEW},
    "bagged costs": {"model": "bagging", "estimator": ("DecisionTree", {"costs": COSTS}), **_FEW},
    "bagged c45": {
        "model": "bagging",
        "estimator": ("C45", {}),
        "voting": "hard",
        "n_estimators": 3,
    },
    "trials": {"model": "c50", "trials": 3},
    "boosting": {"model": "boosting", **_FEW},
    "boosting of booleans": {"model": "boosting", "y": "is_high", **_FEW},
    "boosting of numbers": {"model": "boosting", "y": "level", **_FEW},
    "poisson": {"model": "boosting", "y": "level", "loss": "poisson", **_FEW},
}
KINDS = SINGLE | MANY
TARGETS = ["label", "is_high", "level", "pattern"]
HOSTILE = [
    'a "quoted" one',
    "it's `here`",
    "back\\slash\\",
    "two\nlines",
    "</div><script>document.title='run'</script><img src=x>",
    "$x^{$ and $\\frac$",
    "名前 имя",
    "&amp; %s {0} -- ;",
    "\x1b[2J\x07",
    "\\N \\l \\(x\\)",
]


@cache
def table(n_rows=1200, seed=0):
    """Columns of every type, with missing values, and a target of each kind."""
    frame, rng = mixed_frame(seed, n_rows), np.random.default_rng(seed + 1)
    frame["other"] = np.where(rng.random(n_rows) < 0.05, np.nan, rng.normal(size=n_rows))
    frame["rank"] = pd.Categorical(rng.choice([7, -1, 3.5], n_rows), [7, -1, 3.5], ordered=True)
    frame["zone"] = pd.Categorical(rng.choice([0, 1, 2.5, -3, 40, 41, 42, 43, 44, np.nan], n_rows))
    score = sum(
        frame[name].rank(pct=True).fillna(0.5).to_numpy(float)
        for name in frame.drop(columns="label")
    )
    score += (frame["amount"] / 1000 + frame["other"]).fillna(0).to_numpy() + frame[
        "zone"
    ].cat.codes % 2
    score += rng.normal(scale=0.4, size=n_rows)
    halves = {
        name: (frame[name].rank(pct=True) > 0.5).fillna(False).to_numpy(bool) for name in frame
    }
    pairs = [("amount", "count"), ("flag", "city"), ("day", "size"), ("other", "kind")]
    return frame.assign(
        label=pd.qcut(score, 3, ["low", "mid", "high"]).astype(str),
        is_high=score > np.median(score),
        level=np.exp(score / 3),
        pattern=np.any([halves[a] & halves[b] for a, b in pairs], axis=0).astype(int),
    )


@cache
def fitted(kind, ignore=()):
    """A model that no test may change."""
    options = dict(KINDS[kind])
    y, rows = options.pop("y", "label"), table(options.pop("n_rows", 1200))
    if "estimator" in options:
        name, own = options["estimator"]
        options["estimator"] = getattr(gputree, f"{name}Classifier")(**own)
    others = [name for name in TARGETS if name != y]
    return gputree.fit(rows, y, ignore=[*others, *ignore], random_state=0, **options)


def hard_rows(model, rows, most=400, seed=0):
    """The rows, then copies with values on or beside thresholds, missing, infinite or new."""
    rng, about = np.random.default_rng(seed), model._fitted()
    rows = rows[about.names].reset_index(drop=True)
    tests = np.concatenate([tree.tests.tests for tree in about.trees])
    odd = rows.sample(3 * most, replace=True, random_state=seed).reset_index(drop=True)
    for column, name in enumerate(about.names):
        own = tests["threshold"][(tests["column"] == column) & (tests["count"] == 0)]
        own, meaning = np.append(own[np.isfinite(own)], 1), about.meaning(column)
        if meaning.kind == "booleans":
            choices = pd.array([None, True, False], "boolean")
        elif meaning.kind in ("dates", "durations"):
            near = np.concatenate([np.floor(own) + step for step in (-1, 0, 1)]).astype(np.int64)
            choices = pd.array(
                np.append(near, [-(2**63)] * len(own)).view(f"{rows[name].dtype.kind}8[us]")
            )
            choices = choices.tz_localize("UTC") if meaning.is_zoned else choices
        elif meaning.kind == "text":
            choices = np.array([None, "never seen", *meaning.levels[:3]], object)
        else:
            own = own[abs(own) < np.finfo(float).max]
            near = [own, np.nextafter(own, np.inf), np.nextafter(own, -np.inf)]
            choices = np.concatenate(
                [*near, np.resize([np.nan, np.inf, np.nan, -np.inf, 12345], len(own) + 5)]
            )
        if isinstance(choices, np.ndarray):
            rows[name], odd[name] = (
                part[name].astype(object).astype(choices.dtype)
                if choices.dtype == object
                else part[name].to_numpy(float, na_value=np.nan)
                for part in (rows, odd)
            )
        changed = pd.Series(choices.take(rng.integers(0, len(choices), len(odd))))
        odd[name] = changed.where(
            rng.random(len(odd)) < np.repeat([0.1, 0.3, 0.8], most), odd[name]
        )
    return pd.concat([rows, odd], ignore_index=True)


@cache
def hostile_table():
    """Each column decides some rows, and every name, category and label is hard to quote."""
    rng, words = np.random.default_rng(0), np.array(HOSTILE, object)
    picks = rng.integers(0, len(words), (600, len(words)))
    columns = {
        name: words[own] if i % 2 else own / 4
        for i, (name, own) in enumerate(zip(words, picks.T, strict=True))
    }
    return pd.DataFrame(columns), words[picks[np.arange(600), picks[:, 1]]]


@cache
def real_set(name):
    """All the rows, and their classes."""
    if name == "adult":
        parts = [pd.read_csv(shared_file(f"data/adult_{part}.csv")) for part in ("train", "test")]
        rows = pd.concat(parts, ignore_index=True)
        return rows.drop(columns="income"), rows["income"].to_numpy(object)
    flights = load_flights()
    rows = flights.drop(columns=UNKNOWN_AT_DEPARTURE).assign(
        time_hour=pd.to_datetime(flights["time_hour"])
    )
    return rows, (flights["arr_delay"] > 15).to_numpy()


REAL = {
    ("adult", "cart"): {},
    ("adult", "surrogates"): {"missing": "surrogate", "cp": 0.0005},
    ("adult", "c50"): {"model": "c50"},
    ("adult", "forest"): {"model": "forest", "n_estimators": 4, "max_depth": 9},
    ("adult", "boosting"): {"model": "boosting", "n_estimators": 15},
    ("flights", "cart"): {"max_leaf_nodes": 200},
}


@cache
def real_case(key):
    """A model, and all the rows of its table followed by hard ones."""
    X, y = real_set(key[0])
    model = gputree.fit(X, y, random_state=0, **REAL[key])
    return model, hard_rows(model, X)


def extreme_case():
    """Neighbouring, tiny, huge and infinite values, and a tree that parts them all."""
    rng = np.random.default_rng(0)
    values = rng.normal(size=300) * 10.0 ** rng.integers(-25, 25, 300)
    values = np.append(values, [0, 5e-324, 1e-310, 1e-200, 0.1, 2.0**53, 1e300, np.inf, -np.inf])
    values = np.unique([values, np.nextafter(values, 0), -values])
    X = pd.DataFrame({"x": np.append(values, np.nan)})
    model = gputree.fit(X, np.arange(len(X)) * 0.1)
    assert model.get_n_leaves() == len(X)
    return model, hard_rows(model, X)
