"""Time fits from NumPy on every core and on a GPU, to show where `backend="auto"` should switch."""

from functools import partial
from timeit import repeat

from benchmarks.datasets import two_classes
from benchmarks.learners import LEARNERS, Job

ROWS = 10_000, 30_000, 100_000, 300_000, 1_000_000, 3_000_000
_TREE = Job(is_regression=False, max_depth=12, n_threads=-1, device="cpu", n_rows=max(ROWS))
JOBS = {
    "A tree of depth 12": _TREE,
    "20 trees of depth 12": _TREE._replace(family="forests", n_trees=20),
    "20 rounds of depth 6": _TREE._replace(family="boosting", n_trees=20, max_depth=6),
    "20 rounds of 31 leaves": _TREE._replace(family="boosting", n_trees=20, max_depth=None),
}


def main() -> None:
    X, y, *_ = two_classes(max(ROWS))
    for title, job in JOBS.items():
        print(f"{title}: rows x columns x trees, then ms on the CPU and on the card")
        for n_rows in ROWS:
            line = f"{X[:n_rows].size * job.n_trees:15,}"
            for device in "cpu", "cuda":
                model = LEARNERS[job.family]["gputree"](job._replace(device=device))
                seconds = min(
                    repeat(partial(model.fit, X[:n_rows], y[:n_rows]), number=1, repeat=3)
                )
                assert model.backend_ == device, f"it ran on {model.backend_}"
                line += f"{seconds * 1e3:12,.1f}"
            print(line)


if __name__ == "__main__":
    main()
