"""What each command does. `commands` has their help."""

import platform
import sys
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

import gputree
from gputree.backends.switch import cuda_report
from gputree.cli import inputs, reports
from gputree.cli.commands import FORMATS
from gputree.cli.messages import tell
from gputree.cli.output import (
    CONTROLS,
    check_output,
    may_reach_terminal,
    opened,
    write_csv,
    write_json,
    write_text,
)
from gputree.data.cores import usable_cores
from gputree.data.examples import Examples
from gputree.data.extras import import_extra
from gputree.data.folds import row_splits
from gputree.data.target import class_target, regression_target, target_values
from gputree.data.weights import row_weights
from gputree.estimators.front import task_of
from gputree.estimators.parameters import draw_seed

_OTHER_TABLES = ".parquet", ".parq", ".pq", ".xlsx", ".xls", ".ods", ".gz", ".bz2", ".xz", ".zip"
_PICTURE_DPI = 144
_PAGE_HEAD = '<!doctype html>\n<meta charset="utf-8">\n<title>gputree</title>\n'


def fit(output: str | None, as_json: bool, **options: Any) -> None:
    check_output(output, options["data"])
    table, y, weights = inputs.training_examples(options)
    model = gputree.fit(table, y, sample_weight=weights, **inputs.fit_parameters(options))
    if output is not None:
        model.save(output)
        tell(f"saved the model as {output!r}.")
    if as_json:
        write_json(reports.model_document(model) | {"n_rows": table.n_rows, "output": output})
    else:
        write_text(reports.model_report(model))


def predict(
    saved: str, output: str | None, ids: tuple[str, ...], proba: bool, as_json: bool, **options: Any
) -> None:
    check_output(output, saved, options["data"])
    if output is not None and (suffix := Path(output).suffix.lower()) in _OTHER_TABLES:
        raise ValueError(f"Predictions are written as CSV or JSON, not as a {suffix} file.")
    model = _loaded(saved, options)
    if proba and not hasattr(model, "classes_"):
        raise ValueError("--proba needs classes, but this model is a regression.")
    table = inputs.open_data(options, ids, schema := model._schema, has_target=False)
    places = [table.find(inputs.key_in(table, key), "--id") for key in ids]
    is_extra = table.width - len(set(places)) == schema.n_columns and schema.names is None
    features = model._features(table.without(places) if is_extra else table)
    names = [*(str(p if table.names is None else table.names[p]) for p in places), "prediction"]
    columns = [*map(table.written, places), model._predict(features).tolist()]
    if proba:
        names += [f"probability_{label}" for label in model.classes_.tolist()]
        columns += model._shares(features).T.tolist()
    if len(set(names)) < len(names):
        raise ValueError(f"--id would give two columns of the output one name: {names!r}.")
    if as_json or (output or "").lower().endswith(".json"):
        write_json(
            [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)], output
        )
    else:
        write_csv(names, columns, output)


def evaluate(
    saved: str,
    target: str | None,
    weight: str | None,
    drop_missing_target: bool,
    as_json: bool,
    **options: Any,
) -> None:
    model = _loaded(saved, options)
    if target is None and (usual := model._schema.target) is not None:
        target = str(usual)
    if target is None:
        raise ValueError("The model does not know its target's column. Give --target.")
    table = inputs.open_data(options, [target, weight], model._schema, has_target=True)
    given = model._own_examples(table, inputs.key_in(table, target), inputs.key_in(table, weight))
    found = model.evaluate(*inputs.with_targets(given, drop_missing_target))
    write_json(found.to_dict()) if as_json else write_text(str(found))


def cv(folds: int, as_json: bool, **options: Any) -> None:
    table, y, weights = inputs.training_examples(options)
    parameters = inputs.fit_parameters(options)
    parameters["task"] = task_of(parameters["model"], parameters["task"], y)
    has_classes, values = parameters["task"] == "classification", target_values(y)
    target = class_target(values) if has_classes else regression_target(values)
    own = row_weights(weights, None, target)
    if own.n_active < folds:
        raise ValueError(f"--folds is {folds:,}, but there are only {own.n_active:,} rows.")
    is_active = np.ones(table.n_rows, bool) if own.values is None else own.values > 0
    seed, found = draw_seed(parameters["random_state"]), []

    def part(rows: Any) -> Examples:
        return Examples(
            table.with_rows(rows), y.take(rows), None if weights is None else weights[rows]
        )

    splits = row_splits(folds, target.values, is_active, has_classes, seed)
    for trained, tested in tqdm(splits, "folds", folds, False, sys.stderr, disable=None, delay=1):
        rows, truth, sizes = part(trained)
        model = gputree.fit(rows, truth, sample_weight=sizes, **parameters)
        found.append(model.evaluate(*part(tested)))
    document = reports.folds_document(type(model).__name__, found)
    write_json(document) if as_json else write_text(reports.folds_report(document))


def show(saved: str, max_depth: int | None, is_whole: bool, rules: bool, as_json: bool) -> None:
    if rules and max_depth is not None:
        raise ValueError("--rules shows every leaf, so it takes no --max-depth.")
    model = gputree.load(saved)
    limits: dict[str, Any] = {} if max_depth is None else {"max_depth": max_depth}
    limits = {"max_depth": None, "max_trees": None} | limits if is_whole else limits
    found = _one_tree(model, "--rules").to_rules() if rules else None
    text = reports.with_options(model.to_text(**limits)) if found is None else str(found)
    if as_json:
        write_json(reports.model_document(model, found) | {"text": text})
    else:
        write_text(text)


def export(
    saved: str,
    form: str | None,
    output: str | None,
    dialect: str,
    probability_of: str | None,
    max_depth: int | None,
    as_json: bool,
) -> None:
    check_output(output, saved)
    if (form := form or Path(output or "").suffix.lower()[1:]) not in FORMATS:
        raise ValueError(f"Give --to, which is one of {', '.join(FORMATS)}.")
    if probability_of is not None and form != "sql":
        raise ValueError("--probability-of is for SQL alone.")
    if max_depth is not None and form in ("sql", "onnx"):
        raise ValueError(
            "--max-depth is for pictures and pages. SQL and ONNX hold the whole model."
        )
    model, text, depth = (
        gputree.load(saved),
        None,
        {} if max_depth is None else {"max_depth": max_depth},
    )
    if form == "sql":
        labels = {
            str(x).lower() if isinstance(x, bool) else str(x): x for x in model._fitted().labels
        }
        label = probability_of and labels.get(
            probability_of, labels.get(probability_of.lower(), probability_of)
        )
        text = model.to_sql(dialect, probability_of=label)
        if dialect == "postgresql":
            tell(
                "run SET jit = off first, or PostgreSQL may compile a large expression for minutes."
            )
    elif form == "dot":
        text = _one_tree(model, form).to_dot(**depth)
    elif form == "html":
        text = _PAGE_HEAD + model.to_html(**depth)
    elif output is None:
        raise ValueError(f"{form} is written to a file. Give --output.")
    elif form == "onnx":
        model.to_onnx(output)
    else:
        import_extra("matplotlib", "plot").use("agg")
        figure = _one_tree(model, form).plot(**depth).figure
        with opened(output) as file:
            figure.savefig(file, format=form, dpi=_PICTURE_DPI)
    if text is not None and (output is not None or not as_json):
        if may_reach_terminal(output) and CONTROLS.search(text):
            raise ValueError("A column's name holds a control character. Give --output.")
        write_text(text, output)
    if as_json:
        write_json({"format": form, "output": output, "text": text if output is None else None})


def info(as_json: bool) -> None:
    versions = {"gputree": gputree.__version__, "python": platform.python_version()}
    versions |= {name: version(name) for name in ("numpy", "numba", "scikit-learn", "duckdb")}
    cards, threads = cuda_report(), usable_cores(None)
    if as_json:
        cuda = {
            "usable": any(card.is_usable for card in cards),
            "cards": [c._asdict() for c in cards],
        }
        return write_json(
            {"versions": versions, "cpu": {"usable": True, "threads": threads}, "cuda": cuda}
        )
    lines = [", ".join(map(" ".join, versions.items())), f"cpu: usable. Threads: {threads}."]
    lines += [
        f"{card.backend}: {'' if card.is_usable else 'not '}usable. {card.reason}" for card in cards
    ]
    return write_text("\n".join(lines))


def _loaded(saved: str, options: dict[str, Any]) -> Any:
    return gputree.load(saved).set_params(n_jobs=options["n_jobs"])


def _one_tree(model: Any, asker: str) -> Any:
    if not model._fitted().is_single:
        raise ValueError(f"{asker} is for one tree, but this model has several.")
    return model
