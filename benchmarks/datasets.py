"""The tables that the benchmarks fit. All but Fashion-MNIST are generated from a fixed seed."""

import gzip
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from sklearn.datasets import make_classification, make_friedman1

FASHION_FOLDER = Path("/usr/share/datasets/fashion-mnist")
TEST_ROWS = 200_000


class Dataset(NamedTuple):
    """Training and test rows. A floating-point target means regression."""

    X: np.ndarray
    y: np.ndarray
    X_test: np.ndarray
    y_test: np.ndarray


def _hold_out(X: np.ndarray, y: np.ndarray) -> Dataset:
    X = np.ascontiguousarray(X, dtype=np.float32)
    return Dataset(X[TEST_ROWS:], y[TEST_ROWS:], X[:TEST_ROWS], y[:TEST_ROWS])


def two_classes(n_rows: int) -> Dataset:
    """28 continuous columns, half of them informative, with 5% of the labels drawn at random."""
    X, y = make_classification(
        n_rows + TEST_ROWS,
        n_features=28,
        n_informative=14,
        n_redundant=4,
        n_clusters_per_class=4,
        flip_y=0.05,
        random_state=0,
    )
    return _hold_out(X, y)


def seven_classes(n_rows: int) -> Dataset:
    """Shaped like Covertype: 10 measurements, then two categories as 4 and 40 columns of 0/1."""
    rng = np.random.default_rng(0)
    n_rows += TEST_ROWS
    measurements = rng.normal(size=(n_rows, 10))
    area = rng.choice(4, n_rows, p=[0.45, 0.05, 0.44, 0.06])
    soil = rng.choice(40, n_rows, p=rng.dirichlet(np.ones(40)))
    logits = np.tanh(measurements @ rng.normal(size=(10, 12)) / 2) @ rng.normal(size=(12, 7))
    logits += rng.normal(size=(4, 7))[area] + rng.normal(size=(40, 7))[soil]
    y = np.argmax(logits + rng.gumbel(scale=0.5, size=logits.shape), axis=1)
    X = np.hstack([measurements, np.eye(4)[area], np.eye(40)[soil]], dtype=np.float32)
    return _hold_out(X, y)


def regression(n_rows: int) -> Dataset:
    """Friedman's first function of 5 columns, among 15 of noise."""
    return _hold_out(*make_friedman1(n_rows + TEST_ROWS, n_features=20, noise=1, random_state=0))


def fashion_mnist() -> Dataset:
    """Zalando Research's 60,000 + 10,000 images, from Debian's dataset-fashion-mnist."""

    def read(name: str, header_bytes: int) -> np.ndarray:
        content = gzip.decompress((FASHION_FOLDER / f"{name}-ubyte.gz").read_bytes())
        return np.frombuffer(content, np.uint8, offset=header_bytes)

    arrays = []
    for part in ("train", "t10k"):
        arrays.append(read(f"{part}-images-idx3", 16).reshape(-1, 784).astype(np.float32))
        arrays.append(read(f"{part}-labels-idx1", 8).astype(np.int64))
    return Dataset(*arrays)


DATASETS: dict[str, Callable[[], Dataset]] = {
    "1k x 28": partial(two_classes, 1_000),
    "10k x 28": partial(two_classes, 10_000),
    "100k x 28": partial(two_classes, 100_000),
    "200k x 28": partial(two_classes, 200_000),
    "200k x 54, 7 classes": partial(seven_classes, 200_000),
    "200k x 20, regression": partial(regression, 200_000),
    "1M x 28": partial(two_classes, 1_000_000),
    "10M x 28": partial(two_classes, 10_000_000),
    "500k x 54, 7 classes": partial(seven_classes, 500_000),
    "1M x 20, regression": partial(regression, 1_000_000),
    "Fashion-MNIST": fashion_mnist,
}
