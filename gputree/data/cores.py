"""How many cores `n_jobs` stands for."""

import os

import joblib
from joblib.parallel import get_active_backend


def usable_cores(n_jobs: int | None) -> int:
    """None is every core that the process may use or, in a joblib worker, its share of them."""
    if n_jobs is not None and n_jobs > 0:
        return min(n_jobs, 1024)
    count, limit = joblib.cpu_count(), os.environ.get("NUMBA_NUM_THREADS", "")
    if limit.isdecimal():  # joblib sets it in the processes that it starts
        count = min(count, int(limit))
    elif get_active_backend()[0].nesting_level:  # its threads are told nothing of each other
        count = 1
    return max(count + 1 + (n_jobs or -1), 1)
