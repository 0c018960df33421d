"""Time gputree beside its peers on the CPU, and write the tables of docs/benchmarks.md."""

import argparse
import platform
import re
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

import joblib
import numpy as np

from benchmarks.datasets import DATASETS, FASHION_FOLDER
from benchmarks.learners import FORESTS, LEARNERS, Job
from benchmarks.measure import Figures, measure
from benchmarks.waiting import one_row_seconds, waiting_times

PAGE = Path(__file__).parents[1] / "docs" / "benchmarks.md"
PACKAGES = ["numba", "numpy", "scikit-learn", "scikit-learn-intelex", "lightgbm", "xgboost-cpu"]

# The depths at which each table is fitted beside the peers, and then by gputree alone.
CASES = {
    "1M x 28": [8, 16, None],
    "500k x 54, 7 classes": [12],
    "1M x 20, regression": [12],
    "Fashion-MNIST": [12],
    "1k x 28": [None],
}
FOREST_CASES = {
    "200k x 28": [12, None],
    "200k x 54, 7 classes": [12],
    "200k x 20, regression": [12],
    "Fashion-MNIST": [12],
}
FOREST_TREES = 50
SCALING = {"100k x 28": [12], "1M x 28": [12], "10M x 28": [12]}

Results = dict[str, dict[str, Figures]]


def run(
    cases: dict[str, list[int | None]], learners: list[str], n_threads: int, n_trees: int = 0
) -> Results:
    """Each learner's figures, by case."""
    results: Results = {}
    for name, depths in cases.items():
        data = DATASETS[name]()
        with tempfile.TemporaryDirectory() as folder:
            np.savez(path := Path(folder, "data.npz"), **data._asdict())
            for depth in depths:
                case = f"{name}, {f'depth {depth}' if depth else 'no limit'}"
                job = Job(data.y.dtype.kind == "f", depth, n_threads, "cpu", len(data.y), n_trees)
                results[case] = {learner: measure(learner, job, path) for learner in learners}
                print(case, results[case], file=sys.stderr, flush=True)
    return results


def table(title: str, header: list[str], rows: list[list[str]]) -> str:
    """A Markdown section."""
    lines = [header, ["---"] + ["---:"] * (len(header) - 1), *rows]
    return f"### {title}\n\n" + "".join(f"| {' | '.join(line)} |\n" for line in lines)


def figure(value: float) -> str:
    """Three digits or more."""
    return f"{value:,.0f}" if value >= 100 else f"{value:#.3g}"


def comparison(title: str, results: Results, field: str, unit: float) -> str:
    """One figure for every learner and, for a time, the fastest peer's over gputree's."""
    header, rows = ["", *next(iter(results.values()))], []
    is_time = field in ("fit", "predict") and len(header) > 2
    for case, by_learner in results.items():
        own, *peers = values = [getattr(found, field) for found in by_learner.values()]
        cells = [f"{value:.4f}" if field == "score" else figure(value / unit) for value in values]
        rows.append([case, *cells, *([f"**{min(peers) / own:.1f}x**"] if is_time else [])])
    return table(title, header + ["lead"] * is_time, rows)


def comparisons(subject: str, results: Results) -> list[str]:
    """A section for each figure, if there are any results."""
    figures = [
        ("fit, ms", "fit", 1e-3),
        ("test accuracy, or R²", "score", 1),
        ("predicting the training rows, ms", "predict", 1e-3),
        ("peak memory of a fit beyond its input, model included, MB", "peak", 1e6),
        ("pickled model, MB", "model", 1e6),
    ]
    return [comparison(f"{subject}: {title}", results, *how) for title, *how in figures if results]


def main() -> None:
    parser = argparse.ArgumentParser(prog="benchmarks", description=__doc__)
    parser.add_argument("--threads", type=int, default=joblib.cpu_count())
    parser.add_argument("--only", help="print the cases whose name holds this, and write nothing")
    parser.add_argument(
        "--peers", nargs="*", choices=list(LEARNERS)[1:], default=list(LEARNERS)[1:]
    )
    options = parser.parse_args()
    trees, forests = (
        {name: depths for name, depths in cases.items() if (options.only or "") in name}
        for cases in (CASES, FOREST_CASES)
    )
    if not trees | forests:
        parser.error(f"no case is named like that; there are {list(CASES | FOREST_CASES)}")
    if "Fashion-MNIST" in trees and not FASHION_FOLDER.exists():
        parser.error("install Debian's dataset-fashion-mnist, or choose other cases with --only")

    learners = ["gputree", *options.peers]
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    versions = ", ".join(f"{name} {version(name)}" for name in PACKAGES)
    sections = [
        f"{options.threads} threads of {processor[1] if processor else platform.machine()}; Python "
        f"{platform.python_version()}, {versions}.\n",
        *comparisons("One tree", run(trees, learners, options.threads)),
        *comparisons(
            f"{FOREST_TREES} trees",
            run(
                forests,
                [name for name in learners if name in FORESTS],
                options.threads,
                FOREST_TREES,
            ),
        ),
    ]
    if not options.only:
        scaling = run(SCALING, ["gputree"], options.threads)
        sections.append(comparison("One tree: fit as the rows grow, ms", scaling, "fit", 1e-3))
        waits = [[what, f"{seconds:.2f}"] for what, seconds in waiting_times().items()]
        sections.append(table("Waiting", ["", "seconds"], waits))
        micros = one_row_seconds() * 1e6
        sections.append(
            f"`predict_one` takes {micros:.1f} µs for a list of 28 numbers at depth 12.\n"
        )
        method, heading, _ = PAGE.read_text().partition("## Figures\n")
        PAGE.write_text(f"{method}{heading}\n" + "\n".join(sections))
    print("\n".join(sections))


if __name__ == "__main__":
    main()
