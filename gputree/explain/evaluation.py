"""How well predictions match the truth, beside always giving the same answer."""

import math
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn import metrics

from gputree.explain.tables import aligned
from gputree.explain.words import amount_words, counted, printable, score_words
from gputree.model.lists import Floats, Ints

_MOST_PRINTED_CLASSES = 20
_TITLES = {"macro_f1": "macro F1", "roc_auc": "ROC AUC", "rmse": "RMSE", "mae": "MAE", "r2": "R2"}


def metric_title(name: str) -> str:
    """What a metric is called in print."""
    return _TITLES.get(name, name.replace("_", " "))


@dataclass(frozen=True, eq=False)
class Evaluation:
    """Scores on `n_rows` rows, beside those of always giving `baseline_prediction`.

    `metrics` and `baseline` are dicts of `accuracy`, `balanced_accuracy`, `macro_f1`, `log_loss`,
    `roc_auc` and, given costs, the mean `cost`; or of `rmse`, `mae` and `r2`.
    `evaluation["accuracy"]` gives one of the model's.

    `labels` are the model's classes, then any others that the rows have. `confusion_matrix` has a
    row for each true one, and `by_class` lists their `precision`, `recall` and `f1`.
    """

    n_rows: int
    metrics: dict[str, float]
    baseline: dict[str, float]
    baseline_prediction: Any
    labels: list[Any] | None = None
    confusion_matrix: NDArray[Any] | None = None
    by_class: dict[str, list[float]] | None = None

    def __getitem__(self, name: str) -> float:
        return self.metrics[name]

    def __repr__(self) -> str:
        answer = self.baseline_prediction if self.labels else f"{self.baseline_prediction:.6g}"
        rows = [
            (metric_title(name), score_words(score), score_words(self.baseline[name]))
            for name, score in self.metrics.items()
        ]
        head = counted(self.n_rows, "row", "rows"), "model", f"always {printable(answer)}"
        return "\n\n".join([aligned([head, *rows]), *self._class_tables()])

    def to_dict(self) -> dict[str, Any]:
        """As plain lists and numbers."""
        found = {name: value for name, value in vars(self).items() if value is not None}
        return {k: v.tolist() if isinstance(v, np.ndarray) else v for k, v in found.items()}

    def plot(self, ax: Any = None) -> Any:
        """Draw the confusion matrix, and return its axes."""
        from gputree.explain.charts import plot_confusion

        if self.labels is None or self.confusion_matrix is None:
            raise ValueError("A regression has no confusion matrix to plot.")
        return plot_confusion(self.confusion_matrix, self.labels, ax)

    def _class_tables(self) -> list[str]:
        if self.labels is None or self.confusion_matrix is None or self.by_class is None:
            return []
        if len(self.labels) > _MOST_PRINTED_CLASSES:
            return [f"confusion_matrix and by_class have the {len(self.labels):,} classes."]
        rows: list[list[Any]] = [["true \\ predicted", *self.labels, "precision", "recall", "F1"]]
        for place, counts in enumerate(self.confusion_matrix.tolist()):
            cells = [amount_words(n) for n in counts]
            scores = (score_words(values[place]) for values in self.by_class.values())
            rows.append([self.labels[place], *cells, *scores])
        return [aligned(rows)]


def evaluate_amounts(truth: Floats, found: Floats, weights: Floats | None) -> Evaluation:
    """For a regression."""
    if weights is not None:
        truth, found, weights = (values[weights > 0] for values in (truth, found, weights))
    # In this unit, no square overflows or vanishes.
    unit = 2.0 ** (math.frexp(max(abs(truth).max(), abs(found).max()))[1] - 1)
    truth, found = truth / unit, found / unit

    def scores(guesses: Floats) -> dict[str, float]:
        given = {"y_true": truth, "y_pred": guesses, "sample_weight": weights}
        return {
            "rmse": float(metrics.root_mean_squared_error(**given)) * unit,
            "mae": float(metrics.mean_absolute_error(**given)) * unit,
            "r2": float(metrics.r2_score(**given)) if len(truth) > 1 else math.nan,
        }

    mean = float(np.average(truth, weights=weights))
    return Evaluation(len(truth), scores(found), scores(np.full(len(truth), mean)), mean * unit)


def evaluate_classes(
    truth: Ints,
    answers: Iterable[tuple[Ints, Floats]],
    weights: Floats | None,
    labels: list[Any],
    n_known: int,
    costs: Floats,
) -> Evaluation:
    """`answers` are the classes and shares of runs of the rows. Classes are places in `labels`.

    Shares and `costs` cover only the first `n_known`, which the model has.
    """
    count = len(labels)
    present = np.flatnonzero(np.bincount(truth, weights))
    is_ranked = 1 < len(present) <= _MOST_PRINTED_CLASSES and present[-1] < n_known
    ranked = present[:0] if not is_ranked else present[1:] if n_known == 2 else present
    found, own, shares = _gathered(truth, answers, ranked)
    cells = np.bincount(truth.astype(np.int64) * count + found, weights, count * count)
    matrix = cells.reshape(count, count)
    sizes, trivial = matrix.sum(axis=1), np.zeros_like(matrix)
    trivial[:, sizes.argmax()] = sizes
    (scores, by_class), baseline = _label_scores(matrix), _label_scores(trivial)[0]

    scores["log_loss"] = _log_loss(own, weights)
    baseline["log_loss"] = _log_loss(sizes[present] / sizes.sum(), sizes[present])
    if is_ranked:
        pairs = zip(ranked, shares.T, strict=True)
        areas = [metrics.roc_auc_score(truth == c, s, sample_weight=weights) for c, s in pairs]
        scores["roc_auc"], baseline["roc_auc"] = float(np.mean(areas)), 0.5
    if len(costs) and count == n_known:
        scores["cost"] = float(matrix.ravel() @ costs / sizes.sum())
        baseline["cost"] = float((sizes @ costs.reshape(count, count)).min() / sizes.sum())
    return Evaluation(
        len(truth), scores, baseline, labels[sizes.argmax()], labels, matrix, by_class
    )


def _gathered(
    truth: Ints, answers: Iterable[tuple[Ints, Floats]], ranked: Ints
) -> tuple[Ints, Floats, Floats]:
    """Each row's class, its share of the true one, and its shares of the `ranked` ones."""
    parts, start = [], 0
    for found, shares in answers:
        true, last = truth[start : start + len(found)], shares.shape[1] - 1
        own = np.where(true <= last, shares[np.arange(len(true)), true.clip(max=last)], 0)
        parts.append((found, own, shares[:, ranked]))
        start += len(found)
    found, own, shares = map(np.concatenate, zip(*parts, strict=True))
    return found, own, shares


def _log_loss(chances: Floats, weights: Any) -> float:
    """From the chance given to each true class."""
    ones = np.ones(len(chances), np.int8)
    return float(metrics.log_loss(ones, chances.clip(0, 1), sample_weight=weights, labels=[0, 1]))


def _label_scores(matrix: NDArray[Any]) -> tuple[dict[str, float], dict[str, list[float]]]:
    """Each cell stands for all its rows, which spares the metrics a pass over those."""
    pairs = np.nonzero(matrix)
    given = {"sample_weight": matrix[pairs]}
    with warnings.catch_warnings():  # of classes that the rows lack, which score NaN here
        warnings.simplefilter("ignore", UserWarning)
        found = metrics.precision_recall_fscore_support(
            *pairs, labels=np.arange(len(matrix)), average=None, zero_division=np.nan, **given
        )
        scores = {
            "accuracy": float(metrics.accuracy_score(*pairs, **given)),
            "balanced_accuracy": float(metrics.balanced_accuracy_score(*pairs, **given)),
            "macro_f1": float(np.nanmean(found[2])),
        }
    return scores, dict(
        zip(("precision", "recall", "f1"), (x.tolist() for x in found), strict=False)
    )
