"""Fits and predictions from frames, files and sparse matrices, with any encoding that they need."""

import pickle
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
from scipy import sparse
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import accuracy_score

import gputree
from benchmarks.datasets import DATASETS
from benchmarks.learners import LEARNERS, Job
from benchmarks.measure import best_time
from examples.flights import UNKNOWN_AT_DEPARTURE, load_flights

DEPTH = 8
FORMS: dict[str, Callable[[pd.DataFrame], Any]] = {
    "pandas": lambda frame: frame,
    "polars": pl.from_pandas,
    "Arrow": partial(pa.Table.from_pandas, preserve_index=False),
}

type Seconds = dict[str, dict[str, float]]


def _with_categories(table: Any, levels: dict[str, Any]) -> pd.DataFrame:
    """A pandas frame with text as categoricals, numbered by the table's own library."""
    if isinstance(table, Path):
        table = pl.read_parquet(table) if table.suffix == ".parquet" else pl.read_csv(table)
    if not isinstance(table, pd.DataFrame):
        frame = nw.from_native(table)
        table = frame.with_columns(nw.selectors.string().cast(nw.Categorical)).to_pandas()
    columns = {}
    for name in table.select_dtypes(exclude="number"):
        column = table[name].astype("category")
        columns[name] = column.cat.set_categories(levels.setdefault(name, column.cat.categories))
    return table.assign(**columns)


class _Encoded:
    """A peer behind the encoding that it needs: categoricals if it takes them, or else codes."""

    def __init__(self, name: str, job: Job) -> None:
        self._name, self._model = name, LEARNERS["trees"][name](job)
        if name == "XGBoost":
            self._model.set_params(enable_categorical=True)

    def fit(self, table: Any, y: np.ndarray) -> "_Encoded":
        self._levels: dict[str, Any] = {}
        self._model.fit(self._encode(table), y)
        return self

    def predict(self, table: Any) -> np.ndarray:
        return self._model.predict(self._encode(table))

    def _encode(self, table: Any) -> Any:
        frame = _with_categories(table, self._levels)
        if self._name in ("LightGBM", "XGBoost"):
            return frame
        codes = {name: frame[name].cat.codes for name in self._levels}
        return frame.assign(**codes).fillna(-999).to_numpy(np.float32)


def flights_figures(n_threads: int) -> tuple[Seconds, Seconds, Seconds]:
    """Seconds to fit and to predict, and test accuracy: by form, then by learner."""
    flights = load_flights()
    y, X = (flights["arr_delay"] > 15).to_numpy(), flights.drop(columns=UNKNOWN_AT_DEPARTURE)
    job, is_test = Job(False, DEPTH, n_threads, "cpu", len(y)), np.arange(len(y)) % 5 == 0
    models = {
        name: make(job) if name == "gputree" else _Encoded(name, job)
        for name, make in LEARNERS["trees"].items()
    }
    scores = {
        name: accuracy_score(y[is_test], model.fit(X[~is_test], y[~is_test]).predict(X[is_test]))
        for name, model in models.items()
    }
    fits, predictions = {}, {}
    with tempfile.TemporaryDirectory() as folder:
        files = {"CSV file": Path(folder, "f.csv"), "Parquet file": Path(folder, "f.parquet")}
        X.to_csv(files["CSV file"], index=False)
        X.to_parquet(files["Parquet file"])
        for form, table in ({form: convert(X) for form, convert in FORMS.items()} | files).items():
            fits[form] = {n: best_time(partial(m.fit, table, y)) for n, m in models.items()}
            predictions[form] = {n: best_time(partial(m.predict, table)) for n, m in models.items()}
            print(form, fits[form], predictions[form], file=sys.stderr, flush=True)
    return fits, predictions, {"Every fifth flight held out": scores}


def numeric_figures(n_threads: int) -> tuple[Seconds, Seconds]:
    """gputree's seconds to fit and to predict the same numbers: by table, then by form."""
    fits, predictions = {}, {}
    for name in "1k x 28", "100k x 28", "1M x 28", "Fashion-MNIST":
        X, y, *_ = DATASETS[name]()
        frame = pd.DataFrame(X).add_prefix("c")
        forms = {"array": X} | {form: convert(frame) for form, convert in FORMS.items()}
        model = gputree.DecisionTreeClassifier(max_depth=DEPTH, n_jobs=n_threads)
        fits[name], predictions[name] = {}, {}
        for form, table in forms.items():
            fits[name][form] = best_time(partial(model.fit, table, y))
            predictions[name][form] = best_time(partial(model.predict, table))
    return fits, predictions


def sparse_figures(n_threads: int) -> tuple[Seconds, Seconds]:
    """Seconds to fit and to predict a CSR matrix: by its shape, then by learner."""
    fits, predictions = {}, {}
    for n_rows, n_columns, density in (200_000, 200, 0.1), (50_000, 5000, 0.002):
        rng, case = np.random.default_rng(0), f"{n_rows:,} x {n_columns:,}, {density:.1%} stored"
        X = sparse.random(n_rows, n_columns, density, "csr", np.float32, rng)
        y = (X @ (rng.normal(size=n_columns) / np.arange(1, n_columns + 1)) > 0).astype(int)
        job, names = Job(False, DEPTH, n_threads, "cpu", n_rows), LEARNERS["trees"].keys()
        models = {name: LEARNERS["trees"][name](job) for name in names if name != "oneDAL"}
        fits[case] = {n: best_time(partial(m.fit, X, y)) for n, m in models.items()}
        predictions[case] = {n: best_time(partial(m.predict, X)) for n, m in models.items()}
    return fits, predictions


def loading_seconds(n_threads: int) -> Seconds:
    """To open a forest of 100 trees from a file in the page cache: by table, then by library."""
    found = {}
    for name in "1k x 28", "10k x 28", "100k x 28":
        X, y, *_ = DATASETS[name]()
        with tempfile.TemporaryDirectory() as folder:
            ours, theirs = Path(folder, "forest.gputree"), Path(folder, "forest.pickle")
            gputree.RandomForestClassifier(n_jobs=n_threads, random_state=0).fit(X, y).save(ours)
            with theirs.open("wb") as file:
                pickle.dump(
                    RandomForestClassifier(n_jobs=n_threads, random_state=0).fit(X, y), file
                )

            def unpickle(path: Path = theirs) -> Any:
                with path.open("rb") as file:
                    return pickle.load(file)

            found[name] = {
                "gputree": best_time(partial(gputree.load, ours)),
                "scikit-learn": best_time(unpickle),
            }
    return found
