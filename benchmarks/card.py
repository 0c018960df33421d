"""Time a tree on a GPU beside XGBoost's, and a forest. This fails if any used the CPU."""

import json
from importlib import import_module

from benchmarks.datasets import DATASETS
from benchmarks.learners import FORESTS, LEARNERS, Job
from benchmarks.measure import best_time

TARGET_MS = {"CuPy": 40, "NumPy": 250}  # on an H100
TARGET_LEAD = 5
TARGET_FOREST_SECONDS = 0.5


def main() -> None:
    cupy = import_module("cupy")
    X, y, X_test, y_test = DATASETS["10M x 28"]()
    job = Job(is_regression=False, max_depth=12, n_threads=-1, device="cuda", n_rows=len(X))
    print(cupy.cuda.runtime.getDeviceProperties(0)["name"].decode(), "- 10M x 28, depth 12")

    def timed(model, given) -> float:
        def fit() -> None:
            model.fit(*given)
            cupy.cuda.Device().synchronize()

        fit()  # compiles
        return best_time(fit)

    for source, given in {"CuPy": (cupy.asarray(X), cupy.asarray(y)), "NumPy": (X, y)}.items():
        ours = LEARNERS["gputree"](job)
        own = timed(ours, given)
        assert ours.backend_ == "cuda"
        print(
            f"gputree from {source}: {own * 1e3:.1f} ms (target {TARGET_MS[source]}), "
            f"accuracy {ours.score(X_test, y_test):.4f}"
        )
        peer = LEARNERS["XGBoost"](job)
        other = timed(peer, given)
        settings = json.loads(peer.get_booster().save_config())["learner"]["generic_param"]
        assert settings["device"].startswith("cuda"), settings
        print(
            f"XGBoost from {source}: {other * 1e3:.1f} ms, "
            f"accuracy {peer.score(X_test, y_test):.4f}; "
            f"lead {other / own:.1f}x (target {TARGET_LEAD})"
        )

    X, y, X_test, y_test = DATASETS["500k x 54, 7 classes"]()
    X, y = X[:465_000], y[:465_000]
    forest = FORESTS["gputree"](job._replace(max_depth=30, n_trees=100))
    seconds = timed(forest, (cupy.asarray(X), cupy.asarray(y)))
    assert forest.backend_ == "cuda"
    print(f"100 trees of depth 30 on 465k x 54: {seconds:.2f} s (target {TARGET_FOREST_SECONDS})")
    print(f"Their accuracy: {forest.score(X_test, y_test):.4f}")


if __name__ == "__main__":
    main()
