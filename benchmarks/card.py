"""Time a tree and boosting on a GPU beside XGBoost, and a forest. It fails if any used the CPU."""

import json
from importlib import import_module
from typing import Any

from benchmarks.datasets import DATASETS
from benchmarks.learners import LEARNERS, Job
from benchmarks.measure import best_time

# The targets are for an H100.
TREE_MS = {"CuPy": 40, "NumPy": 250}
TREE_LEAD = 5
BOOSTING_LEADS = {6: 1, 11: 2}  # by depth
FOREST_MS = 500


def time_fit(learner: str, job: Job, given: tuple[Any, Any], test: tuple[Any, Any]) -> float:
    """Print a learner's time and accuracy, and return the seconds."""
    model = LEARNERS[job.family][learner](job)

    def fit() -> None:
        model.fit(*given)
        import_module("cupy").cuda.Device().synchronize()

    LEARNERS[job.family][learner](job._replace(n_trees=min(job.n_trees, 4))).fit(*given)  # compiles
    seconds = best_time(fit)
    if learner == "gputree":
        device = model.backend_
    else:
        device = json.loads(model.get_booster().save_config())["learner"]["generic_param"]["device"]
    assert device.startswith("cuda"), f"{learner} ran on {device}"
    print(f"  {learner}: {seconds * 1e3:,.1f} ms, accuracy {model.score(*test):.4f}")
    return seconds


def compare(job: Job, given: tuple[Any, Any], test: tuple[Any, Any], target: float) -> None:
    """Print both learners' figures, and the lead."""
    own, peer = (time_fit(learner, job, given, test) for learner in ("gputree", "XGBoost"))
    print(f"  lead {peer / own:.1f}x (target {target})")


def main() -> None:
    cupy = import_module("cupy")
    print(cupy.cuda.runtime.getDeviceProperties(cupy.cuda.Device().id)["name"].decode())
    X, y, *test = DATASETS["10M x 28"]()
    job = Job(is_regression=False, max_depth=12, n_threads=-1, device="cuda", n_rows=len(X))
    sources = {"CuPy": (cupy.asarray(X), cupy.asarray(y)), "NumPy": (X, y)}
    for source, given in sources.items():
        print(f"One tree of depth 12 on 10M x 28, from {source} (target {TREE_MS[source]} ms)")
        compare(job, given, test, TREE_LEAD)
    for depth, target in BOOSTING_LEADS.items():
        print(f"100 rounds of depth {depth} on 10M x 28, from CuPy")
        boosting = job._replace(family="boosting", n_trees=100, max_depth=depth)
        compare(boosting, sources["CuPy"], test, target)

    X, y, *test = DATASETS["500k x 54, 7 classes"]()
    print(f"100 trees of depth 30 on 465k x 54, from CuPy (target {FOREST_MS} ms)")
    forest = job._replace(family="forests", n_trees=100, max_depth=30)
    time_fit("gputree", forest, (cupy.asarray(X[:465_000]), cupy.asarray(y[:465_000])), test)


if __name__ == "__main__":
    main()
