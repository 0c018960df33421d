"""How long a user waits outside the fit itself: for compiling, loading, Ctrl-C and one row."""

import os
import signal
import subprocess
import sys
import tempfile
import time

import gputree
from benchmarks.datasets import DATASETS
from benchmarks.measure import best_time

_FIRST_FIT = """
import time, numba, numpy as np, sklearn.tree
X = np.random.default_rng(0).random((300_000, 28), np.float32)
began = time.perf_counter()
import gputree
gputree.fit(X, X[:, 0] > 0.5, verbose=False).predict(X)
print(time.perf_counter() - began)
"""

_ENDLESS_FIT = """
import signal, numpy as np, gputree
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits it ignored
X = np.random.default_rng(0).random((2_000_000, 28), np.float32)
print(flush=True)
while True:
    gputree.fit(X, X[:, 0] * 1e6 % 1, verbose=False)
"""


def _time_to_stop(delay: float, environment: dict[str, str]) -> float:
    command = [sys.executable, "-c", _ENDLESS_FIT]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, env=environment, stdout=pipe, stderr=pipe) as process:
        process.stdout.readline()
        time.sleep(delay)
        process.send_signal(signal.SIGINT)
        began = time.perf_counter()
        _, errors = process.communicate()
        assert errors.rstrip().endswith(b"KeyboardInterrupt"), errors
    return time.perf_counter() - began


def one_row_seconds() -> dict[str, float]:
    """What `predict_one` takes for a list of 28 numbers, by model."""
    X, y, X_test, _ = DATASETS["100k x 28"]()
    rows = X_test[:10_000].tolist()

    def seconds(**options: object) -> float:
        model = gputree.fit(X, y, random_state=0, **options)
        model.predict_one(rows[0])  # loads or compiles its code
        return best_time(lambda: list(map(model.predict_one, rows))) / len(rows)

    return {
        "One tree of depth 12": seconds(max_depth=12),
        "100 trees of depth 12": seconds(model="forest", max_depth=12),
        "100 rounds of 31 leaves": seconds(model="boosting"),
    }


def waiting_times() -> dict[str, float]:
    """Seconds, by description."""
    with tempfile.TemporaryDirectory() as used, tempfile.TemporaryDirectory() as unused:
        warm, cold = (os.environ | {"NUMBA_CACHE_DIR": folder} for folder in (used, unused))
        first, *later = (
            float(subprocess.check_output([sys.executable, "-c", _FIRST_FIT], env=warm))
            for _ in range(4)
        )
        return {
            "First import, fit and prediction ever (300k x 28), with compilation": first,
            "The same in a later process, beyond importing scikit-learn and Numba": min(later),
            "From Ctrl-C to the end of the process, while compiling (worst of 3)": max(
                _time_to_stop(delay, cold) for delay in (1, 4, 8)
            ),
            "From Ctrl-C to the end of the process, while fitting (worst of 6)": max(
                _time_to_stop(delay, warm) for delay in (0.3, 0.5, 0.7, 1, 3, 6)
            ),
        }
