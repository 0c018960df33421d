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

from benchmarks import explaining, folds
from benchmarks.accuracy import default_accuracies
from benchmarks.datasets import DATASETS, FASHION_FOLDER
from benchmarks.learners import BEST_FIRST_LEAVES, LEARNERS, Job
from benchmarks.measure import Figures, measure
from benchmarks.originals import comparisons, installed_versions
from benchmarks.pruning import pruning_seconds
from benchmarks.waiting import one_row_seconds, waiting_times

PAGE = Path(__file__).parents[1] / "docs" / "benchmarks.md"
PACKAGES = "numba numpy scikit-learn scikit-learn-intelex lightgbm xgboost-cpu catboost ydf"
INPUT_PACKAGES = "pandas polars pyarrow duckdb"

# By family: its trees or rounds, and the depths at which each table is fitted.
Cases = dict[str, list[int | None]]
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
SECTIONS = [
    *FAMILIES,
    "inputs",
    "pruning",
    "originals",
    "folds",
    "accuracy",
    "explaining",
    "cluster",
    "waiting",
]
# These columns are left out of a lead: they are not the same work.
UNLIKE = {("boosting", "fit"): "oneDAL", ("boosting", "predict"): "CatBoost"}

Results = dict[str, dict[str, Figures]]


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


def table(title: str, header: list[str], rows: list[list[str]]) -> str:
    """A Markdown section."""
    lines = [header, ["---"] + ["---:"] * (len(header) - 1), *rows]
    return f"### {title}\n\n" + "".join(f"| {' | '.join(line)} |\n" for line in lines)


def figure(value: float) -> str:
    """Three digits or more."""
    return f"{value:,.0f}" if value >= 100 else f"{value:#.3g}"


def side_by_side(
    title: str, figures: dict[str, dict[str, float]], unit: float | None, peers: list[str]
) -> str:
    """Scores if there is no `unit`. Given `peers`, also the fastest one's time over gputree's."""
    rows = []
    for case, values in figures.items():
        cells = [figure(v / unit) if unit else f"{v:.4f}" for v in values.values()]
        if peers:
            cells.append(f"**{min(map(values.__getitem__, peers)) / values['gputree']:.1f}x**")
        rows.append([case, *cells])
    return table(title, ["", *next(iter(figures.values()))] + ["lead"] * bool(peers), rows)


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


def input_tables(n_threads: int) -> list[str]:
    """Frames, files, sparse matrices and saved models."""
    from benchmarks import tables  # whose libraries would slow every process that is spawned

    def leads(title: str, seconds: tables.Seconds) -> str:
        return side_by_side(f"{title}, ms", seconds, 1e-3, list(next(iter(seconds.values())))[1:])

    fits, predictions, scores = tables.flights_figures(n_threads)
    numeric, sparse = tables.numeric_figures(n_threads), tables.sparse_figures(n_threads)
    return [
        leads("Fitting the flights, with reading and encoding", fits),
        leads("Predicting the flights, with reading and encoding", predictions),
        side_by_side("Accuracy on the flights", scores, None, []),
        side_by_side("gputree's fit of the same numbers in each form, ms", numeric[0], 1e-3, []),
        side_by_side("gputree's prediction of them, ms", numeric[1], 1e-3, []),
        leads("Fitting a CSR matrix", sparse[0]),
        leads("Predicting a CSR matrix", sparse[1]),
        leads("Opening a saved forest of 100 trees", tables.loading_seconds(n_threads)),
    ]


def original_tables(n_threads: int) -> list[str]:
    """The classic algorithms beside their original programs, if any of those is installed."""
    if not (versions := installed_versions()):
        return []
    times, models = [], []
    for case, (theirs, *ours) in comparisons(list(versions), n_threads).items():
        leads = [f"**{theirs.seconds / outcome.seconds:.1f}x**" for outcome in ours]
        times.append([case, *(figure(outcome.seconds) for outcome in (theirs, *ours)), *leads])
        both = theirs, ours[-1]
        models.append([case, *(f"{o.accuracy:.4f}" for o in both), *(f"{o.size:,}" for o in both)])
    threads = "one thread", "all threads"
    timed = [f"{what}, {on}" for what in ("gputree", "lead") for on in threads]
    scored = [f"{who}'s {what}" for what in ("accuracy", "size") for who in ("original", "gputree")]
    programs = ", ".join(f"{name} {release}" for name, release in versions.items())
    return [
        f"The originals use one thread: {programs}.\n",
        table("Fit, seconds", ["", "original", *timed], times),
        table("Test accuracy, and leaves or rules", ["", *scored], models),
    ]


def fold_tables() -> list[str]:
    """The classic algorithms' accuracy beside the originals', where the stored answers are."""
    rows = []
    for title in folds.MODELS if folds.SHARED.exists() else ():
        pairs = folds.score_pairs(title)
        ours, theirs = np.array(list(pairs.values())).transpose(1, 2, 0)
        gaps = (100 * (ours[0] - theirs[0])).round(4) + 0.0
        size = np.exp(np.log(ours[1] / theirs[1]).mean())
        worst = f"{gaps.min():+.2f} ({list(pairs)[gaps.argmin()]})" if gaps.min() else "0"
        rows.append([title, str(len(pairs)), f"{gaps.mean():+.2f}", worst, f"{size:.2f}"])
    heads = ["", "tables", "mean gap, points", "lowest gap", "size ratio, geometric mean"]
    return [table("gputree less the original", heads, rows)] if rows else []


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


def cluster_tables(n_workers: int) -> list[str]:
    """On Dask."""
    from benchmarks import cluster

    fits, boosting = cluster.fit_figures(n_workers)
    return [
        side_by_side("10M x 28 on one-thread workers, and locally on as many threads", fits, 1, []),
        side_by_side("Boosting on the same cluster", boosting, 1, []),
        side_by_side("Sent on 28 columns, MB", cluster.traffic_figures(), 1, []),
        side_by_side("Parquet files larger than memory", cluster.short_memory_figures(), 1, []),
    ]


def section_tables(section: str, options: argparse.Namespace) -> list[str]:
    """Measure one section of the page."""
    if section in FAMILIES:
        return family_tables(section, options)
    if section == "accuracy":
        return [side_by_side("With every default", default_accuracies(options.threads), None, [])]
    if section == "pruning":
        return [side_by_side("Fit, ms", pruning_seconds(options.threads), 1e-3, [])]
    if section == "explaining":
        shap, writing = explaining.shap_seconds, explaining.writing_seconds
        return [
            side_by_side("SHAP values, ms", shap(options.threads), 1e-3, ["shap", "XGBoost"]),
            side_by_side(
                "Writing a tree out, microseconds a node", writing(options.threads), 1e-6, []
            ),
            side_by_side("The command line on the flights", explaining.command_seconds(), 1, []),
        ]
    if section == "cluster":
        return cluster_tables(options.threads)
    if section == "originals":
        return original_tables(options.threads)
    if section == "folds":
        return fold_tables()
    if section == "inputs":
        return input_tables(options.threads)
    waits = [[what, f"{seconds:.2f}"] for what, seconds in waiting_times().items()]
    rows = [[what, f"{seconds * 1e6:.1f}"] for what, seconds in one_row_seconds().items()]
    return [
        table("Compiling and stopping", ["", "seconds"], waits),
        table("`predict_one` on a list of 28 numbers", ["", "microseconds"], rows),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(prog="benchmarks", description=__doc__)
    parser.add_argument("--sections", nargs="+", choices=SECTIONS, default=SECTIONS)
    parser.add_argument("--threads", type=int, default=joblib.cpu_count())
    parser.add_argument("--only", default="", help="print the cases whose name holds this")
    peers = sorted({name for learners in LEARNERS.values() for name in learners} - {"gputree"})
    parser.add_argument("--peers", nargs="*", choices=peers, help="print figures beside these")
    options = parser.parse_args()
    if not any(options.only in name for _, cases in FAMILIES.values() for name in cases):
        parser.error(f"no case is named like that; the tables are {list(DATASETS)}")
    has_pictures = {"trees", "forests", "inputs", "accuracy"} & set(options.sections)
    if has_pictures and options.only in "Fashion-MNIST" and not FASHION_FOLDER.exists():
        parser.error("install Debian's dataset-fashion-mnist, or choose other cases with --only")

    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    machine = f"Threads: {options.threads} of {processor[1] if processor else platform.machine()}"
    for section in [s for s in options.sections if s in FAMILIES or not options.only]:
        packages = PACKAGES.split() + INPUT_PACKAGES.split() * (section == "inputs")
        packages = packages[: 2 if section in ("pruning", "originals", "folds") else None]
        if other := {"explaining": "shap", "cluster": "distributed"}.get(section):
            packages = [*packages[:2], other, "xgboost-cpu"]
        versions = ", ".join(f"{name} {version(name)}" for name in packages)
        setting = f"{machine}; Python {platform.python_version()}, {versions}.\n"
        if not (tables := section_tables(section, options)):
            continue  # and the page keeps the figures that it has
        text = "\n".join([f"## {section.title()}\n", setting, *tables])
        print(text)
        if not options.only and options.peers is None:
            before, heading, rest = PAGE.read_text().partition(f"## {section.title()}\n")
            _, next_heading, after = rest.partition("\n## ")
            PAGE.write_text(before + ("" if heading else "\n") + text + next_heading + after)


if __name__ == "__main__":
    main()
