"""The headline cases: trees, forests and boosting, beside every peer."""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.datasets import DATASETS
from benchmarks.learners import BEST_FIRST_LEAVES, LEARNERS, Job
from benchmarks.measure import Figures, measure
from benchmarks.report import side_by_side

# By family: its trees or rounds, and the depths at which each table is fitted.
type Cases = dict[str, list[int | None]]
FAMILIES: dict[str, tuple[int, Cases]] = {
    "trees": (
        1,
        {
            "1M x 28": [8, 16, None],
            "500k x 54, 7 classes": [12],
            "1M x 20, regression": [12],
            "Fashion-MNIST": [12],
            "1k x 28": [None],
        },
    ),
    "forests": (
        50,
        {
            "200k x 28": [12, None],
            "200k x 54, 7 classes": [12],
            "200k x 20, regression": [12],
            "Fashion-MNIST": [12],
        },
    ),
    "boosting": (
        100,
        {
            "1M x 28": [6, None],
            "1M x 20, regression": [6, None],
            "200k x 54, 7 classes": [6, None],
            "10k x 28": [None],
        },
    ),
}
SCALING: Cases = {"100k x 28": [12], "1M x 28": [12], "10M x 28": [12]}
# These columns are left out of a lead: they are not the same work.
UNLIKE = {("boosting", "fit"): "oneDAL", ("boosting", "predict"): "CatBoost"}

type Results = dict[str, dict[str, Figures]]


def run(family: str, cases: Cases, learners: list[str], n_threads: int) -> Results:
    """Each learner's figures, by case."""
    results: Results = {}
    unlimited = f"{BEST_FIRST_LEAVES} leaves" if family == "boosting" else "no limit"
    for name, depths in cases.items():
        data = DATASETS[name]()
        shape = "cpu", len(data.y), FAMILIES[family][0], family
        with tempfile.TemporaryDirectory() as folder:
            np.savez(path := Path(folder, "data.npz"), **data._asdict())
            for depth in depths:
                case = f"{name}, {f'depth {depth}' if depth else unlimited}"
                job = Job(data.y.dtype.kind == "f", depth, n_threads, *shape)
                results[case] = {learner: measure(learner, job, path) for learner in learners}
                print(case, results[case], file=sys.stderr, flush=True)
    return results


def comparison(family: str, results: Results, title: str, field: str, unit: float | None) -> str:
    """One figure for every learner."""
    figures = {
        case: {name: getattr(found, field) for name, found in by_learner.items()}
        for case, by_learner in results.items()
    }
    names = list(next(iter(results.values())))[1:] if field in ("fit", "predict") else []
    return side_by_side(
        title, figures, unit, [n for n in names if n != UNLIKE.get((family, field))]
    )


def family_tables(family: str, options: argparse.Namespace) -> list[str]:
    """A table for each figure, if any case is wanted."""
    cases = {name: depths for name, depths in FAMILIES[family][1].items() if options.only in name}
    wanted = LEARNERS[family] if options.peers is None else ["gputree", *options.peers]
    results = run(
        family, cases, [name for name in LEARNERS[family] if name in wanted], options.threads
    )
    figures = [
        ("Fit, ms", "fit", 1e-3),
        ("Test accuracy, or R²", "score", None),
        ("Predicting the training rows, ms", "predict", 1e-3),
        ("Peak memory of a fit beyond its input, model included, MB", "peak", 1e6),
        ("Pickled model, MB", "model", 1e6),
    ]
    tables = [comparison(family, results, *how) for how in figures if results]
    if family == "trees" and not options.only:
        scaling = run(family, SCALING, ["gputree"], options.threads)
        tables.append(comparison(family, scaling, "Fit as the rows grow, ms", "fit", 1e-3))
    return tables
