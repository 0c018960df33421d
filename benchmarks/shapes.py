"""The survey's tables: one generator, varied in one way at a time."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import polars as pl
from scipy import sparse

TEST_ROWS = 20_000
_INFORMATIVE = 12


class Shape(NamedTuple):
    """Training and test rows, in the form that every library is given."""

    X: Any
    y: np.ndarray
    X_test: Any
    y_test: np.ndarray
    weights: np.ndarray | None = None


def _target(signal: np.ndarray, n_classes: int, rng: np.random.Generator) -> np.ndarray:
    """A noisy function of the first columns: a number if there are no classes."""
    signal = signal[:, :_INFORMATIVE]
    n_scores = 1 if n_classes <= 2 else int(np.ceil(np.log(n_classes) / np.log(10)))
    hidden = np.tanh(signal @ rng.normal(size=(signal.shape[1], 8)).astype(np.float32) / 2)
    scores = hidden @ rng.normal(size=(8, n_scores)).astype(np.float32)
    scores += 0.2 * scores.std() * rng.standard_normal(scores.shape, np.float32)
    if not n_classes:
        return scores[:, 0].astype(np.float64)
    steps = round(n_classes ** (1 / n_scores))
    cuts = np.quantile(scores[:100_000], np.arange(1, steps) / steps, axis=0)
    digits = [np.searchsorted(cuts[:, j], scores[:, j]) * steps**j for j in range(n_scores)]
    return np.sum(digits, axis=0)


def _held_out(X: Any, y: np.ndarray, n_rows: int) -> Shape:
    if y.dtype.kind != "f":  # XGBoost takes only labels that run from 0 without a gap
        labels = np.unique(y[:n_rows])
        y = np.where(np.isin(y, labels), np.searchsorted(labels, y), 0)
    return Shape(X[:n_rows], y[:n_rows], X[n_rows:], y[n_rows:])


def plain(n_rows: int = 100_000, n_columns: int = 20, n_classes: int = 2) -> Shape:
    """Normal columns, of which up to 12 matter."""
    rng = np.random.default_rng(8)
    X = rng.standard_normal((n_rows + min(n_rows + 2000, TEST_ROWS), n_columns), np.float32)
    return _held_out(X, _target(X, n_classes, rng), n_rows)


def converted(convert: Callable[[np.ndarray], Any], **sizes: int) -> Shape:
    """The plain table in another form."""
    X, y, X_test, y_test, _ = plain(**sizes)
    return Shape(convert(X), y, convert(X_test), y_test)


def categories(n_levels: list[int], n_classes: int = 2, n_rows: int = 100_000) -> Shape:
    """A frame of categories, common and rare, beside four numbers."""
    rng, n_all = np.random.default_rng(8), n_rows + TEST_ROWS
    numbers = rng.standard_normal((n_all, 4), np.float32)
    codes = [(n * rng.random(n_all) ** 2).astype(int) for n in n_levels]
    effects = [rng.normal(size=n)[drawn] for n, drawn in zip(n_levels, codes, strict=True)]
    frame = pd.DataFrame(numbers).add_prefix("x")
    for j, (n, drawn) in enumerate(zip(n_levels, codes, strict=True)):
        frame[f"c{j}"] = pd.Categorical.from_codes(drawn, [f"level {k}" for k in range(n)])
    return _held_out(frame, _target(np.column_stack([numbers, *effects]), n_classes, rng), n_rows)


def stored(n_rows: int, n_columns: int, density: float) -> Shape:
    """A CSR matrix whose first columns matter most."""
    rng = np.random.default_rng(8)
    X = sparse.random(n_rows + TEST_ROWS, n_columns, density, "csr", np.float32, rng)
    score = X @ (rng.normal(size=n_columns) / np.sqrt(np.arange(1, n_columns + 1)))
    return _held_out(X, (score + 0.2 * score.std() * rng.normal(size=len(score)) > 0) * 1, n_rows)


def weighted(n_classes: int) -> Shape:
    """Fractional weights that vary a hundredfold."""
    shape = plain(n_classes=n_classes)
    return shape._replace(weights=np.random.default_rng(8).lognormal(size=len(shape.y)))


def in_order() -> Shape:
    """Sorted by label, then by the first column."""
    shape = plain()
    order = np.lexsort((shape.X[:, 0], shape.y))
    return shape._replace(X=shape.X[order], y=shape.y[order])


def skewed(is_regression: bool) -> Shape:
    """Columns with long tails; and a target with one, or a class of one row in a hundred."""
    shape = converted(lambda X: np.exp(3 * X), n_classes=0)
    top, spread = np.quantile(shape.y, 0.99), shape.y.std()
    y, y_test = (
        np.exp(score / spread) if is_regression else (score > top) * 1
        for score in (shape.y, shape.y_test)
    )
    return shape._replace(y=y, y_test=y_test)


def _half_missing(X: np.ndarray) -> np.ndarray:
    return np.where(np.random.default_rng(len(X)).random(X.shape) < 0.5, np.float32("nan"), X)


def _mostly_zero(X: np.ndarray) -> np.ndarray:
    return np.where(np.random.default_rng(len(X)).random(X.shape) < 0.95, np.float32(0), X)


def repeated(n_distinct: int) -> Shape:
    """Few distinct rows, each drawn many times, with a tenth of the labels flipped."""
    shape, rng = plain(), np.random.default_rng(8)
    rows = rng.integers(0, n_distinct, len(shape.y))
    return shape._replace(X=shape.X[rows], y=shape.y[rows] ^ (rng.random(len(rows)) < 0.1))


def _frame(X: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame(X.astype(np.float64)).add_prefix("x")


class Case(NamedTuple):
    """A table, with fewer trees and rounds where the peers would take minutes."""

    make: Callable[[], Shape]
    n_trees: int = 10
    n_rounds: int = 50


_LEVELS = [3, 5, 8, 12, 20, 30, 50, 100]
SHAPES = {
    "100 x 20": Case(partial(plain, 100), 100, 100),
    "1k x 20": Case(partial(plain, 1_000), 100, 100),
    "10k x 20": Case(partial(plain, 10_000), 100, 100),
    "30k x 20": Case(partial(plain, 30_000), 50, 100),
    "100k x 20": Case(plain),
    "10M x 10": Case(partial(plain, 10_000_000, 10), 2, 10),
    "500k x 2": Case(partial(plain, 500_000, 2)),
    "100k x 300": Case(partial(plain, 100_000, 300), 10, 10),
    "5k x 2,000": Case(partial(plain, 5_000, 2_000), 50, 10),
    "500 x 20,000": Case(partial(plain, 500, 20_000), 100, 10),
    "10 classes": Case(partial(plain, n_classes=10), 10, 10),
    "100 classes": Case(partial(plain, n_classes=100), 4, 3),
    "1,000 classes": Case(partial(plain, n_classes=1000), 2, 1),
    "Regression, 1k": Case(partial(plain, 1_000, n_classes=0), 100, 100),
    "Regression": Case(partial(plain, n_classes=0), 4),
    "Categories of 3 to 100 levels": Case(partial(categories, _LEVELS)),
    "The same, 10 classes": Case(partial(categories, _LEVELS, 10), 10, 10),
    "Categories of up to 20,000 levels": Case(partial(categories, [300, 2_000, 20_000])),
    "Half missing": Case(partial(converted, _half_missing)),
    "95% zeros, dense": Case(partial(converted, _mostly_zero), 4),
    "2,000 distinct rows": Case(partial(repeated, 2_000)),
    "Weighted": Case(partial(weighted, 2)),
    "Weighted regression": Case(partial(weighted, 0), 4),
    "Sorted": Case(in_order),
    "Skewed, 1% positive": Case(partial(skewed, False)),
    "Skewed regression": Case(partial(skewed, True), 4),
    "float64, Fortran order": Case(partial(converted, partial(np.array, dtype=float, order="F"))),
    "int64": Case(partial(converted, lambda X: (X * 300).astype(np.int64))),
    "uint8": Case(partial(converted, lambda X: (X * 4 + 128).astype(np.uint8))),
    "bool, 100 columns": Case(partial(converted, lambda X: X > 0.5, n_columns=100)),
    "pandas": Case(partial(converted, _frame)),
    "polars": Case(partial(converted, lambda X: pl.from_pandas(_frame(X)))),
    "CSR, 200 columns, 10% stored": Case(partial(stored, 100_000, 200, 0.1), 2, 20),
    "CSR, 50k x 5,000, 0.2% stored": Case(partial(stored, 50_000, 5_000, 0.002), 2, 20),
}
