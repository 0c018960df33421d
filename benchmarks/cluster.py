"""Fits on a Dask cluster of one-thread workers on this machine: time, traffic and memory."""

import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import dask
import dask.array as da
import numpy as np
import pandas as pd
from distributed import Client, LocalCluster, wait

import gputree
from benchmarks.datasets import DATASETS

type Figures = dict[str, dict[str, float]]

PARTITION_ROWS = 1_250_000
_ROUNDS: dict[str, Any] = {"model": "boosting", "early_stopping": False}
FITS: dict[str, dict[str, Any]] = {
    "A tree of depth 12": {"max_depth": 12},
    "A tree with no limit": {},
    "10 trees of depth 12": {"model": "forest", "n_estimators": 10, "max_depth": 12},
    "100 rounds, depth 6": _ROUNDS | {"max_depth": 6, "max_leaf_nodes": None},
    "100 rounds, 31 leaves": _ROUNDS,
}
XGBOOST: dict[str, dict[str, Any]] = {
    "100 rounds, depth 6": {"max_depth": 6},
    "100 rounds, 31 leaves": {"max_depth": 0, "max_leaves": 31, "grow_policy": "lossguide"},
}
LIMIT_BYTES = 1 << 30  # of each worker, where memory is to be short


@contextmanager
def started(n_workers: int, **options: Any) -> Iterator[Client]:
    """Once its workers have loaded the kernels."""
    options |= {"dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
    with (
        LocalCluster(host="127.0.0.1", n_workers=n_workers, threads_per_worker=1, **options) as own,
        Client(own) as client,
    ):
        X, y = DATASETS["100k x 28"]()[:2]
        for fit in FITS.values():
            gputree.fit(
                *persisted(client, X, y), **fit | {"n_estimators": 2} if "model" in fit else fit
            )
        yield client


def persisted(client: Client, *arrays: np.ndarray) -> list[Any]:
    """With as many partitions on each worker, and each target beside its rows."""
    workers, n_rows = list(client.nthreads()), len(arrays[0])
    count = len(workers) * -(-n_rows // (PARTITION_ROWS * len(workers)))
    found = []
    for array in arrays:
        parts = np.array_split(array, count)
        futures = [
            client.scatter(part, workers[i % len(workers)], hash=False)
            for i, part in enumerate(parts)
        ]
        found.append(
            da.concatenate(
                [
                    da.from_delayed(dask.delayed(f), p.shape, p.dtype)
                    for f, p in zip(futures, parts, strict=True)
                ]
            ).persist()
        )
    wait(found)
    return found


def _loopback_bytes() -> int:
    return int(Path("/proc/net/dev").read_text().partition("lo:")[2].split()[0])


def _measured(work: Callable[[], Any]) -> tuple[float, int, Any]:
    """The quicker of two runs, unless one is long; the bytes that it sent; and its result."""
    times: list[float] = []
    while len(times) < 2 and sum(times) < 10:
        began, sent = time.perf_counter(), _loopback_bytes()
        found = work()
        times.append(time.perf_counter() - began)
    return min(times), _loopback_bytes() - sent, found


def fit_figures(n_workers: int, only: str = "") -> tuple[Figures, Figures]:
    """Seconds at 10M x 28 beside a local fit on as many threads; and boosting beside XGBoost's."""
    from xgboost import dask as xgboost

    X, y, X_test, y_test = DATASETS["10M x 28"]()
    fits, boosting = {}, {}
    with started(n_workers) as client:
        lazy = persisted(client, X, y)
        for name, options in {name: own for name, own in FITS.items() if only in name}.items():
            fit = partial(gputree.fit, random_state=0, verbose=False, **options)
            alone, _, expected = _measured(partial(fit, X, y, n_jobs=n_workers))
            seconds, sent, model = _measured(partial(fit, *lazy))
            np.testing.assert_array_equal(
                model.predict_proba(X_test), expected.predict_proba(X_test)
            )
            fits[name] = {
                "Dask, s": seconds,
                "local, s": alone,
                "ratio": seconds / alone,
                "sent, MB": sent / 1e6,
            }
            print(name, fits[name], file=sys.stderr, flush=True)
            if name in XGBOOST:
                peer = xgboost.DaskXGBClassifier(
                    n_estimators=100, learning_rate=0.1, **XGBOOST[name]
                )
                theirs = _measured(partial(peer.fit, *lazy))[0]
                right = (peer.get_booster().inplace_predict(X_test) > 0.5) == y_test
                boosting[name] = {
                    "gputree, s": seconds,
                    "xgboost.dask, s": theirs,
                    "lead": theirs / seconds,
                }
                boosting[name] |= {
                    "gputree, % right": 100 * model.score(X_test, y_test),
                    "XGBoost, % right": 100 * right.mean(),
                }
                print(name, boosting[name], file=sys.stderr, flush=True)
    return fits, boosting


def traffic_figures() -> Figures:
    """Megabytes sent for a tree of depth 12 and for a round of depth 6, by rows and workers."""
    figures: Figures = {}
    X, y = DATASETS["10M x 28"]()[:2]
    boost = partial(gputree.fit, **FITS["100 rounds, depth 6"])
    for n_workers in 2, 4:
        with started(n_workers) as client:
            for n_rows in 2_500_000, 10_000_000:
                lazy = persisted(client, X[:n_rows], y[:n_rows])
                tree = _measured(partial(gputree.fit, *lazy, max_depth=12))[1]
                few, more = (_measured(partial(boost, *lazy, n_estimators=n))[1] for n in (1, 6))
                sent = {"a tree of depth 12": tree / 1e6, "a round of depth 6": (more - few) / 5e6}
                figures[f"{n_rows:,} rows, {n_workers} workers"] = sent
    return figures


def _write_part(folder: str, number: int) -> None:
    rng = np.random.default_rng(number)
    values = rng.standard_normal((500_000, 28), np.float32)
    label = values[:, 0] * values[:, 1] + values[:, 2] + rng.normal(size=len(values)) > 0
    rows = pd.DataFrame(values).add_prefix("x").assign(label=label)
    rows.to_parquet(f"{folder}/part.{number}.parquet", compression=None, use_dictionary=False)


def _peak_bytes() -> int:
    return 1024 * int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])


def short_memory_figures() -> Figures:
    """Two workers, and Parquet files whose float32 columns are over twice their limits together."""
    import dask.dataframe as dd

    figures, n_parts = {}, 4 * LIMIT_BYTES // (500_000 * 28 * 4) + 1
    with tempfile.TemporaryDirectory() as folder, started(2, memory_limit=LIMIT_BYTES) as client:
        for number in range(n_parts):
            _write_part(folder, number)
        workers, rows = set(client.nthreads()), dd.read_parquet(folder)
        fits = {
            "A tree of depth 12": {"max_depth": 12},
            "10 rounds": {"model": "boosting", "n_estimators": 10},
        }
        for name, options in fits.items():
            seconds = _measured(partial(gputree.fit, rows, "label", verbose=False, **options))[0]
            assert set(client.nthreads()) == workers, "a worker was restarted"
            sizes = {"X, GB": n_parts * 500_000 * 28 * 4, "limits, GB": 2 * LIMIT_BYTES}
            sizes["a worker's peak, GB"] = max(client.run(_peak_bytes).values())
            figures[name] = {"seconds": seconds} | {key: size / 1e9 for key, size in sizes.items()}
    return figures
