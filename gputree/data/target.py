"""What is to be predicted: class numbers, or finite values."""

from dataclasses import dataclass
from enum import Enum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gputree.data.arrays import (
    Array,
    as_finite_numbers,
    as_vector,
    first_true,
    is_missing,
    is_number,
    look_up,
    to_host,
)

_COUNTED_RANGE = 1 << 16  # labels that span less are counted, which is quicker than sorting
_MOST_GUESSED_CLASSES = 32


@dataclass(frozen=True)
class Target:
    """`values` are int32 places in `classes`, or float64 where there are no classes."""

    values: Array
    classes: NDArray[Any] | None = None

    @property
    def n_classes(self) -> int:
        """The number of classes; 0 for regression."""
        return 0 if self.classes is None else len(self.classes)


def target_vector(y: Any, n_rows: int | None = None) -> Array:
    """The target as one value for each row."""
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    return as_vector(y, "y", n_rows)


def regression_target(y: Array) -> Target:
    """Check the values of a regression."""
    return Target(as_finite_numbers(y, "y"))


def class_target(y: Array) -> Target:
    """Number the classes in sorted order."""
    if y.dtype.kind in "OUT":
        return _object_classes(y)
    if y.dtype.kind == "f":
        row = first_true(as_finite_numbers(y, "y") != np.rint(y))
        if row is not None:
            raise ValueError(
                f"Unknown label type: continuous. y holds {float(y[row])} in row {row}, but class "
                "labels are whole numbers or text. Use a regressor, or turn the labels into text."
            )
    elif y.dtype.kind not in "biuS":
        raise ValueError(f"Class labels are whole numbers or text, but y has the type {y.dtype}.")
    low, high = (0, _COUNTED_RANGE) if y.dtype.kind == "S" else (int(y.min()), int(y.max()))
    if high - low >= _COUNTED_RANGE or max(high, -low) >= 2**31:
        classes, labels = np.unique(y, return_inverse=True)
        return Target(labels.astype(np.int32), to_host(classes))
    labels = y.astype(np.int32)
    if low:
        labels -= low
    is_present = (
        to_host(np.bincount(labels)) > 0 if high - low > 1 else np.ones(high - low + 1, bool)
    )
    if not is_present.all():
        labels = look_up(np.cumsum(is_present, dtype=np.int32) - 1, labels)
    return Target(labels, (np.flatnonzero(is_present) + low).astype(y.dtype))


def known_class_target(y: Array, classes: NDArray[Any], name: str) -> Target:
    """Number more labels by the classes that training has."""
    own, places = class_target(y), {label: i for i, label in enumerate(classes.tolist())}
    assert own.classes is not None
    try:
        numbers = np.array([places[label] for label in own.classes.tolist()], np.int32)
    except KeyError as error:
        raise ValueError(f"{name} holds {error}, which is not a class of y.") from None
    return Target(look_up(numbers, own.values), classes)


def _object_classes(y: NDArray[Any]) -> Target:
    items = y.tolist()
    distinct = dict.fromkeys(items)
    is_text = not is_number(items[0])  # or intervals, say: any one type that can be sorted
    kind = str if isinstance(items[0], str) else type(items[0])
    for item in distinct:
        if is_missing(item) or not (isinstance(item, kind) if is_text else is_number(item)):
            row = next(row for row, other in enumerate(items) if other is item)
            cause = "is missing" if is_missing(item) else f"mixes types: it holds {item!r}"
            raise ValueError(
                f"y {cause} in row {row}. Every row needs a label, all text or all whole numbers."
            )
    ordered = sorted(distinct, key=repr if isinstance(items[0], Enum) else None)
    places = {label: place for place, label in enumerate(ordered)}
    labels = np.fromiter(map(places.__getitem__, items), np.int32, len(items))
    if not is_text:
        class_target(as_finite_numbers(y, "y"))
    classes = np.array(ordered, y.dtype if is_text else None)
    return Target(labels, classes if classes.tolist() == ordered else np.array(ordered, object))


def guess_task(given: Any, y: Array) -> tuple[str, str | None]:
    """Whether `y` is for "classification" or "regression", and a note if that is in doubt."""
    if len(y) == 0:  # the estimator will say what is wrong
        return "regression", None
    if str(getattr(given, "dtype", "")) == "category":
        return "classification", None
    if y.dtype.kind == "O" and all(is_number(v) and not isinstance(v, bool | np.bool_) for v in y):
        y = as_finite_numbers(y, "y")
    if y.dtype.kind not in "iuf":
        return "classification", None
    if y.dtype.kind == "f" and (y != np.rint(y)).any():
        return "regression", None
    low, high = float(y.min()), float(y.max())
    if high - low <= 1:
        return "classification", None
    if not high - low < np.inf:
        return "regression", None
    count = class_target(y).n_classes if high - low < _COUNTED_RANGE else len(np.unique(y))
    if count <= _MOST_GUESSED_CLASSES:
        note = f"y holds {count} whole numbers, taken as classes. For amounts, pass "
        note += "task='regression'."
        return "classification", note if count > 2 else None
    if low in (0, 1) and high - low + 1 == count:
        raise ValueError(
            f"y holds every whole number from {low:.0f} to {high:.0f}, which could be classes or "
            "amounts. Pass task='classification' or task='regression'."
        )
    return "regression", None
