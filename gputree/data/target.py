"""What is to be predicted: class numbers, or finite values."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gputree.data.arrays import (
    Array,
    as_doubles,
    as_finite_numbers,
    as_vector,
    first_true,
    is_number,
    is_on_device,
    look_up,
    refuse_lazy,
    require_length,
    to_host,
)
from gputree.data.columns import Block, Coded, Column, Times, is_absent
from gputree.data.objects import column_of
from gputree.data.schema import LevelCodes
from gputree.data.series import is_series, read_vector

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

    def by_class(self, name: str, given: Mapping[Any, Any], defaults: Any) -> list[Any]:
        """What a parameter's dict has for each class, or else that class's default."""
        assert self.classes is not None
        classes = self.classes.tolist()
        unknown = set(given).difference(classes)
        if unknown and not set(given).issuperset(classes):  # a fold may lack a listed class
            raise ValueError(f"{name} names {unknown.pop()!r}, which is not a class of y.")
        return [given.get(label, usual) for label, usual in zip(classes, defaults, strict=True)]


def target_column(y: Any, name: str, n_rows: int) -> Column:
    """The target as one column, in which values may yet be missing."""
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    refuse_lazy(y, name)
    if isinstance(y, Block):
        return Block(y.dense(), y.mask)
    if isinstance(y, Coded | Times):
        return y
    if not (isinstance(y, np.ndarray) or is_on_device(y)) and is_series(y):
        require_length(y, name, n_rows)
        return read_vector(y, name)
    return column_of(as_vector(y, name, n_rows, keeps_mask=True), name)


def target_values(column: Column) -> Array | Coded:
    """A vector of numbers, or coded objects. None may be missing."""
    if isinstance(column, Times):
        raise ValueError(
            f"y has the type {column.values.dtype}. Give it as numbers, such as days, or as text."
        )
    is_whole = isinstance(column, Block) and column.mask is None and column.values.dtype.kind != "f"
    if not is_whole and (row := first_true(flags := is_absent(column))) is not None:
        raise ValueError(
            f"y is missing (NaN or None) in row {row}, and in {int(flags.sum()):,} of the "
            f"{len(flags):,} rows in all. gputree.fit(..., drop_missing_target=True) drops such "
            "rows and counts them."
        )
    if isinstance(column, Block):
        return column.values[:, 0]
    return replace(column, is_ordered=False).without_unused() if column.is_declared else column


def as_labels(y: Array | Coded, classes: NDArray[Any] | None) -> NDArray[Any]:
    """The target on the host, as scikit-learn's metrics take it."""
    if not isinstance(y, Coded):
        return to_host(y)
    return _level_array(y, _as_known(y.levels, classes)).take(y.codes)


def _as_known(labels: Sequence[Any], classes: NDArray[Any] | None) -> list[Any]:
    """Text is matched to the classes as it is to a column's levels."""
    known = [] if classes is None else classes.tolist()
    codes = LevelCodes(known)
    places = (codes[label] if isinstance(label, str) else math.nan for label in labels)
    return [x if math.isnan(i) else known[int(i)] for x, i in zip(labels, places, strict=True)]


def regression_target(y: Array | Coded) -> Target:
    """Check the values of a regression."""
    if isinstance(y, Coded):
        y = y.spread(y.levels, None, float if all(map(is_number, y.levels)) else object)
    return Target(as_finite_numbers(y, "y"))


def class_target(y: Array | Coded) -> Target:
    """Number the classes in sorted order."""
    if isinstance(y, Coded):
        return _coded_classes(y)
    if y.dtype.kind == "f":
        row = first_true(as_finite_numbers(y, "y") != np.rint(y))
        if row is not None:
            raise ValueError(
                f"Unknown label type: continuous. y holds {float(y[row])} in row {row}, but class "
                "labels are whole numbers or text. Use a regressor, or turn the labels into text."
            )
    low, high = int(y.min()), int(y.max())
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


def wider_class_target(y: Array | Coded, classes: NDArray[Any]) -> Target:
    """Number more labels by the classes that training has. Any others follow those."""
    own, places = class_target(y), {label: i for i, label in enumerate(classes.tolist())}
    assert own.classes is not None
    labels = _as_known(own.classes.tolist(), classes)
    if isinstance(labels[0], str) != isinstance(first := next(iter(places)), str):
        raise ValueError(f"The target holds {labels[0]!r}, but the classes are such as {first!r}.")
    numbers = np.array([places.setdefault(label, len(places)) for label in labels], np.int32)
    if len(places) > len(classes):
        classes = np.fromiter(places, object)
    return Target(look_up(numbers, own.values), classes)


def known_class_target(y: Array | Coded, classes: NDArray[Any], name: str) -> Target:
    """The same, where there may be no others."""
    target = wider_class_target(y, classes)
    assert target.classes is not None
    for label in target.classes[len(classes) :]:
        raise ValueError(f"{name} holds {label!r}, which is not a class of the model.")
    return target


def _coded_classes(y: Coded) -> Target:
    levels, first = y.levels, y.levels[0]
    kind = str if isinstance(first, str) else type(first)  # or any one type that can be sorted
    for level, item in enumerate(levels):
        if not (is_number(item) if is_number(first) else isinstance(item, kind)):
            raise ValueError(
                f"y mixes types: it holds {item!r} in row {y.first_row(level)}. Labels must be all "
                "text or all whole numbers."
            )
    if is_number(first):
        class_target(regression_target(y).values)  # which refuses fractions
    keys = list(map(repr, levels)) if isinstance(first, Enum) else levels
    order = sorted(range(len(levels)), key=keys.__getitem__)
    labels = y.spread(np.argsort(order), -1, np.int32)
    return Target(labels, _level_array(y, [levels[level] for level in order]))


def _level_array(y: Coded, levels: list[Any]) -> NDArray[Any]:
    if is_number(levels[0]) and (numbers := np.array(levels)).tolist() == levels:
        return numbers
    if np.dtype(y.label_type).kind == "U":
        return np.array(levels)
    array = np.empty(len(levels), y.label_type)
    array[:] = levels
    return array


def is_amount(value: Any) -> bool:
    """Whether an object is a number, and no boolean."""
    return is_number(value) and not isinstance(value, bool | np.bool_)


def guess_task(y: Array | Coded) -> tuple[str, str | None]:
    """Whether `y` is for "classification" or "regression", and a note if that is in doubt."""
    if isinstance(y, Coded):
        if y.is_declared or not all(map(is_amount, y.levels)):
            return "classification", None
        y = regression_target(y).values
    if y.dtype.kind == "b":
        return "classification", None
    y = as_doubles(y) if y.dtype == np.float32 and is_on_device(y) else y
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
