"""SHAP values beside shap's and XGBoost's, and what writing a large model out takes."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Callable
from copy import deepcopy
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import gputree
from benchmarks.datasets import DATASETS
from benchmarks.measure import best_time
from examples.flights import IGNORED, load_flights

type Figures = dict[str, dict[str, float]]

# The table, how many of its rows are explained, the trees, and their depth.
SHAP_CASES = {
    "A tree of depth 6, 100,000 rows": ("100k x 28", 100_000, 1, 6),
    "A tree with no limit, 1,000 rows": ("100k x 28", 1000, 1, None),
    "A tree of 7 classes, depth 12, 1,000 rows": ("200k x 54, 7 classes", 1000, 1, 12),
    "100 trees of depth 3, 10,000 rows": ("200k x 20, regression", 10_000, 100, 3),
    "100 trees of depth 6, 1,000 rows": ("200k x 20, regression", 1000, 100, 6),
    "100 trees of depth 6, 1 row": ("200k x 20, regression", 1, 100, 6),
    "20 trees of depth 12, 200 rows": ("100k x 28", 200, 20, 12),
}


def shap_seconds(n_threads: int) -> Figures:
    """All three explain the very same trees, and are checked to agree."""
    import shap

    figures: Figures = {}
    for case, (name, n_rows, n_trees, depth) in SHAP_CASES.items():
        X, y = DATASETS[name]()[:2]
        kind = (
            {"model": "forest", "n_estimators": n_trees, "random_state": 0} if n_trees > 1 else {}
        )
        task = "regression" if "regression" in name else "classification"
        model, rows = (
            gputree.fit(X, y, task=task, max_depth=depth, n_jobs=n_threads, **kind),
            X[:n_rows],
        )
        theirs = model.to_sklearn()
        explainers: dict[str, Callable[[Any], Any]] = {
            "gputree": model.shap_values,
            "shap": partial(shap.TreeExplainer(theirs).shap_values, check_additivity=False),
            "XGBoost": _xgboost_explainer(theirs, n_threads),
        }
        ours, by_shap, by_xgboost = (np.atleast_3d(own(rows[:20])) for own in explainers.values())
        np.testing.assert_allclose(by_shap, ours, atol=1e-6)
        np.testing.assert_allclose(by_xgboost, ours[:, :, -by_xgboost.shape[2] :], atol=1e-3)
        figures[case] = {name: best_time(partial(own, rows)) for name, own in explainers.items()}
        print(case, figures[case], file=sys.stderr, flush=True)
    return figures


def _xgboost_explainer(model: Any, n_threads: int) -> Callable[[Any], Any]:
    """Of the same trees in XGBoost's format: one for each class, or for the second of two."""
    import xgboost

    trees, width = (
        [own.tree_ for own in getattr(model, "estimators_", [model])],
        model.n_features_in_,
    )
    outputs = range(trees[0].value.shape[2])[trees[0].value.shape[2] == 2 :]
    blank = xgboost.DMatrix(np.zeros((1, width)), np.zeros((1, len(outputs))))
    saved = json.loads(xgboost.train({}, blank, 1).save_raw("json"))
    own = saved["learner"]["gradient_booster"]["model"]
    pairs = [(tree, output) for tree in trees for output in outputs]
    own["trees"] = [
        own["trees"][0] | _xgboost_tree(tree, tree.value[:, 0, output] / len(trees), number)
        for number, (tree, output) in enumerate(pairs)
    ]
    own["tree_info"] = [outputs.index(output) for _, output in pairs]
    own["iteration_indptr"] = list(range(0, len(pairs) + 1, len(outputs)))
    own["gbtree_model_param"]["num_trees"] = str(len(pairs))
    booster = xgboost.Booster(
        {"nthread": n_threads}, model_file=bytearray(json.dumps(saved), "ascii")
    )

    def explain(rows: Any) -> Any:
        found = booster.predict(xgboost.DMatrix(rows, nthread=n_threads), pred_contribs=True)
        return found.reshape(len(rows), len(outputs), -1)[:, :, :-1].transpose(0, 2, 1)

    return explain


def _xgboost_tree(tree: Any, values: Any, number: int) -> dict[str, Any]:
    """XGBoost takes siblings to be neighbours, and sends left what is below its threshold."""
    splits = np.flatnonzero(tree.children_left >= 0)
    order = np.append(0, np.column_stack([tree.children_left, tree.children_right])[splits])
    places, is_split = np.argsort(order), tree.children_left[order] >= 0
    bounds = tree.threshold.astype(np.float32)
    bounds = np.where(bounds > tree.threshold, bounds, np.nextafter(bounds, np.float32(np.inf)))
    lefts, zeros = np.where(is_split, places[tree.children_left[order]], -1), 0 * order
    arrays = {
        "left_children": lefts,
        "right_children": lefts + is_split,
        "parents": np.append(2**31 - 1, places[splits].repeat(2)),
        "split_indices": tree.feature[order].clip(min=0),
        "split_conditions": np.where(is_split, bounds[order], values[order]),
        "sum_hessian": tree.weighted_n_node_samples[order],
        "base_weights": values[order],
        "loss_changes": zeros * 1.0,
        "default_left": zeros,
        "split_type": zeros,
    }
    sizes = {
        "num_deleted": 0,
        "num_feature": tree.n_features,
        "num_nodes": len(order),
        "size_leaf_vector": 1,
    }
    lists = {name: array.tolist() for name, array in arrays.items()}
    return lists | {"id": number, "tree_param": {name: str(size) for name, size in sizes.items()}}


def writing_seconds(n_threads: int) -> Figures:
    """For each node of a regression tree with no limit on its depth, from its first use."""
    X, y = DATASETS["1M x 20, regression"]()[:2]
    figures: Figures = {}
    with tempfile.TemporaryDirectory() as folder:
        writers: dict[str, Callable[[Any], Any]] = {
            "print": str,
            "to_text(max_depth=None)": lambda model: model.to_text(max_depth=None),
            "to_rules": lambda model: str(model.to_rules()),
            "to_dot": lambda model: model.to_dot(),
            "to_html(max_depth=None)": lambda model: model.to_html(max_depth=None),
            "to_sql": lambda model: model.to_sql("postgresql"),
            "to_onnx": lambda model: model.to_onnx(Path(folder, "model.onnx")),
            "to_sklearn": lambda model: model.to_sklearn(),
            "save": lambda model: model.save(Path(folder, "model.gputree")),
        }
        for n_nodes in 10**4, 10**5, 10**6:
            model = gputree.fit(X[: n_nodes // 2], y[: n_nodes // 2], n_jobs=n_threads)
            for name, write in writers.items():
                seconds = best_time(partial(_afresh, write, model))
                figures.setdefault(name, {})[f"{n_nodes:,} nodes"] = (
                    seconds / model.tree_.node_count
                )
    return figures


def _afresh(write: Callable[[Any], Any], model: Any) -> None:
    write(deepcopy(model))


def command_seconds() -> Figures:
    """From the start of a process to its end."""
    with tempfile.TemporaryDirectory() as folder:
        rows, model = Path(folder, "flights.csv"), Path(folder, "model")
        flights = load_flights()
        flights.drop(columns=IGNORED).assign(late=flights["arr_delay"] > 15).to_csv(
            rows, index=False
        )
        commands = {
            "--help": ["--help"],
            "fit, depth 8": ["fit", rows, "--max-depth", "8", "-o", model],
            "show": ["show", model],
            "predict": ["predict", model, rows],
            "evaluate": ["evaluate", model, rows],
            "cv, depth 8": ["cv", rows, "--max-depth", "8"],
        }
        figures = {}
        for name, words in commands.items():
            command = [sys.executable, "-m", "gputree", *words]
            (run := partial(subprocess.run, command, capture_output=True, check=True))()
            figures[name] = {"seconds": best_time(run)}
    return figures
