"""Time one learner on one table, in a process of its own so that its peak memory is its own."""

import pickle
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks.datasets import Dataset
from benchmarks.learners import LEARNERS, Job

_REPEAT_SECONDS = 2
_REPEATED_SECONDS = 10  # a longer fit is timed once
_MOST_REPEATS = 200


class Figures(NamedTuple):
    """Times are in seconds and sizes in bytes."""

    fit: float
    predict: float
    score: float
    peak: int
    model: int


def best_time(work: Callable[[], Any]) -> float:
    """The shortest of as many runs as start within a few seconds."""
    times: list[float] = []
    while sum(times) < _REPEAT_SECONDS and len(times) < _MOST_REPEATS:
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return min(times)


def _memory(field: str) -> int:
    return 1024 * int(Path("/proc/self/status").read_text().split(f"{field}:")[1].split()[0])


def _measure(learner: str, job: Job, path: Path) -> Figures:
    with np.load(path) as arrays:
        X, y, X_test, y_test = (arrays[name] for name in Dataset._fields)
    make = LEARNERS[job.family][learner]
    make(job).fit(X[:500], y[:500]).predict(X[:500])  # loads or compiles its code
    model = make(job)

    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before, began = _memory("VmRSS"), time.perf_counter()
    model.fit(X, y)
    fit, peak = time.perf_counter() - began, _memory("VmHWM") - before
    if fit < _REPEATED_SECONDS:
        fit = min(fit, best_time(lambda: model.fit(X, y)))
    size = len(pickle.dumps(model))
    return Figures(
        fit, best_time(lambda: model.predict(X)), model.score(X_test, y_test), peak, size
    )


def measure(learner: str, job: Job, path: Path) -> Figures:
    """Fit and predict the table that is saved at `path`."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(_measure, learner, job, path).result()
