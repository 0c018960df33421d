"""What the targets of an export need alike."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gputree.backends.layouts import headroom
from gputree.data.schema import Meaning
from gputree.model.fitted import Fitted
from gputree.model.nodes import Question

_SAFELY_SUMMED = 1e290


def plain_names(fitted: Fitted, given: Sequence[str] | None) -> list[str]:
    """The columns' names in the target. Those that have none are x0, x1 and so on."""
    if given is not None or fitted.schema.names is None:
        return list(fitted.names) if given is not None else [f"x{p}" for p in fitted.schema.places]
    return list(map(str, fitted.schema.names))


def plain_labels(fitted: Fitted, target: str) -> list[Any]:
    """The classes, as text, numbers or booleans."""
    labels = fitted.labels
    for label in labels:
        is_huge = isinstance(label, int) and not -(2**63) <= label < 2**63
        if is_huge or not isinstance(label, str | int | float):
            raise ValueError(f"{target} has no type for the class {label!r}. Fit on text labels.")
    return labels


def require_microseconds(fitted: Fitted, column: int, target: str) -> None:
    """Refuse a column of times whose training values were finer."""
    thresholds = np.concatenate(
        [t.split_thresholds[t.split_features == column] for t in fitted.trees]
    )
    if fitted.meaning(column).origin or (thresholds[np.isfinite(thresholds)] % 0.5).any():
        name = fitted.names[column]
        raise ValueError(
            f"Column {name!r} holds times finer than a microsecond, which {target} cannot compare. "
            "Round them, and fit again."
        )


def by_level(question: Question, meaning: Meaning) -> Question:
    """A test on a column of levels as one that lists them, even if it compares their ranks."""
    if question.is_listing:
        return question
    codes = np.arange(len(meaning.levels), dtype=float)
    branches = (codes > question.threshold) ^ question.is_reversed
    return question._replace(threshold=np.nan, values=codes.tolist(), places=branches.tolist())


def sum_scale(fitted: Fitted) -> float:
    """What each tree's answer is multiplied by, so that the sum for a mean stays finite."""
    largest = max(abs(tree.tally_means).max(initial=0) for tree in fitted.trees)
    return 1.0 if fitted.is_boosted or largest < _SAFELY_SUMMED else headroom(fitted.trees)
