"""Feature columns: what each one means, and its values as numbers that float64 holds exactly."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gputree.data.arrays import (
    EXACT_INTEGERS,
    Array,
    as_array,
    first_true,
    is_missing,
    is_number,
    is_on_device,
    to_host,
)

MAX_ROWS = 2**30
MAX_COLUMNS = 2**24


class Block(NamedTuple):
    """Neighbouring columns of one type, in any layout."""

    values: Array  # (n_rows, n_columns)
    mask: Array | None = None  # true where a value is missing


@dataclass(frozen=True)
class Features:
    """The columns of X, left where they are whenever a kernel can read them there."""

    blocks: Sequence[Block]

    @property
    def n_rows(self) -> int:
        """The number of rows."""
        return int(self.blocks[0].values.shape[0])

    @property
    def n_columns(self) -> int:
        """The number of columns."""
        return sum(block.values.shape[1] for block in self.blocks)

    @property
    def is_on_device(self) -> bool:
        """Whether the values are in GPU memory."""
        return is_on_device(self.blocks[0].values)


@dataclass(frozen=True)
class Schema:
    """What a model remembers of its columns. A text's number is its place in `texts[column]`."""

    is_categorical: NDArray[np.bool_]
    texts: dict[int, list[str]]


def as_matrix(given: Any) -> Array:
    """X as a two-dimensional array within the limits."""
    matrix = as_array(given, "X")
    if matrix.ndim != 2:
        raise ValueError(
            f"X must be a table of rows and columns, but its shape is {matrix.shape}. Reshape your "
            "data: X.reshape(-1, 1) makes one column, and X.reshape(1, -1) one row."
        )
    if matrix.shape[0] == 0:
        raise ValueError(f"X has no rows: its shape is {matrix.shape}.")
    if matrix.shape[1] == 0:
        raise ValueError(
            f"X has 0 feature(s) (shape={matrix.shape}) while a minimum of 1 is required."
        )
    if matrix.shape[0] > MAX_ROWS or matrix.shape[1] > MAX_COLUMNS:
        raise ValueError(
            f"X has shape {matrix.shape}; the limits are {MAX_ROWS:,} rows and "
            f"{MAX_COLUMNS:,} columns."
        )
    if matrix.dtype.kind == "c":
        raise ValueError(
            "Complex data not supported: pass the real and imaginary parts as columns."
        )
    if matrix.dtype.kind not in "biufOUT":
        raise ValueError(
            f"X has the type {matrix.dtype}, but must hold numbers or text. "
            "Give dates and durations as numbers, such as seconds since some origin."
        )
    return matrix


def training_features(matrix: Array, categorical: Any) -> tuple[Features, Schema]:
    """Learn the schema. `categorical` is the estimators' `categorical_features`."""
    texts: dict[int, list[str]] = {}
    features = _numbers(matrix, texts, is_training=True)
    is_categorical = _categorical_mask(categorical, matrix.shape[1], list(texts))
    return features, Schema(is_categorical, texts)


def prediction_features(matrix: Array, schema: Schema) -> Features:
    """Read the columns as they were read in training. An unseen text counts as missing."""
    return _numbers(matrix, schema.texts, is_training=False)


def _categorical_mask(listed: Any, n_columns: int, text_columns: list[int]) -> NDArray[np.bool_]:
    mask = np.zeros(n_columns, bool)
    if isinstance(listed, str):
        listed = text_columns
    chosen = np.asarray([] if listed is None else listed)
    is_mask = chosen.dtype == bool and chosen.shape == mask.shape
    are_indices = chosen.ndim == 1 and (
        chosen.size == 0
        or (chosen.dtype.kind in "iu" and chosen.min() >= 0 and chosen.max() < n_columns)
    )
    if not (is_mask or are_indices):
        raise ValueError(
            f"categorical_features must be 'auto', column numbers from 0 to {n_columns - 1}, "
            f"or {n_columns} booleans, not {listed!r}."
        )
    mask[chosen if is_mask else chosen.astype(int)] = True
    for column in text_columns:
        if not mask[column]:
            raise ValueError(f"Column {column} holds text, so categorical_features must list it.")
    return mask


def _numbers(matrix: Array, texts: dict[int, list[str]], is_training: bool) -> Features:
    mask = None
    if np.ma.isMaskedArray(matrix):
        matrix, mask = matrix.data, None if matrix.mask is np.ma.nomask else matrix.mask
    if matrix.dtype.kind in "OUT" or texts:
        if is_on_device(matrix):
            raise ValueError(f"Column {min(texts)} held text, which a GPU array cannot hold.")
        numbers = np.empty(matrix.shape, order="F")
        for column in range(matrix.shape[1]):
            items = matrix[:, column].astype(object)
            if mask is not None:
                items[mask[:, column]] = None
            numbers[:, column] = _column_numbers(items, column, texts, is_training)
        return Features([Block(numbers)])
    if matrix.dtype.itemsize >= 8 and matrix.dtype.name != "float64":
        _require_exact(matrix, mask)
    return Features([Block(matrix.astype(float) if matrix.dtype.itemsize > 8 else matrix, mask)])


def _inexact(column: int, row: int, value: Any) -> ValueError:
    return ValueError(
        f"Column {column} holds {value} in row {row}, which float64 cannot hold, so it could be "
        "confused with its neighbours. Subtract the column's minimum, use a coarser unit, or "
        "convert it to float64 yourself to accept the rounding."
    )


def _require_exact(matrix: Array, mask: Array | None) -> None:
    is_whole = matrix.dtype.kind != "f"
    if is_whole and max(int(matrix.max()), -int(matrix.min())) <= EXACT_INTEGERS:
        return
    for column in range(matrix.shape[1]):
        values = matrix[:, column]
        with np.errstate(invalid="ignore", over="ignore"):
            rounded = values.astype(np.float64)
            is_changed = (rounded.astype(values.dtype) != values) & (values == values)
        if is_whole:  # where casts saturate, the largest integer would seem to survive
            is_changed |= rounded >= float(np.iinfo(values.dtype).max)
        row = first_true(is_changed if mask is None else is_changed & ~mask[:, column])
        if row is not None:
            raise _inexact(column, row, to_host(values[row : row + 1])[0])


def _column_numbers(
    items: NDArray[np.object_], column: int, texts: dict[int, list[str]], is_training: bool
) -> NDArray[np.float64]:
    kinds = set(map(type, items))
    if not all(issubclass(kind, Hashable) for kind in kinds):
        row = next(row for row, item in enumerate(items) if not isinstance(item, Hashable))
        raise _neither(column, row, items[row])
    if is_training and any(issubclass(kind, str) for kind in kinds):
        texts[column] = sorted(str.__str__(item) for item in set(items) if isinstance(item, str))
    if column in texts:
        codes = {text: float(code) for code, text in enumerate(texts[column])}
        for item in set(items).difference(codes):
            if not (isinstance(item, str) or is_missing(item)):
                row = next(row for row, other in enumerate(items) if other is item)
                raise ValueError(
                    f"Column {column} {'holds' if is_training else 'was fitted on'} text, but row "
                    f"{row} holds {item!r}. Make the column all text or all numbers, with None or "
                    "NaN for a missing value."
                )
            codes[item] = np.nan
        return np.fromiter(map(codes.__getitem__, items), float, len(items))

    is_plain = all(issubclass(kind, float | Integral | np.bool_ | None) for kind in kinds)
    if not is_plain:
        items = np.array([_number(item, column, row) for row, item in enumerate(items)], object)
    try:
        numbers = items.astype(float)
    except OverflowError:  # an integer past the largest float, which the search below will name
        numbers = np.full(len(items), np.inf)
    for row in np.flatnonzero(abs(numbers) >= EXACT_INTEGERS).tolist():
        whole = int(items[row]) if isinstance(items[row], Integral) else 0
        if whole.bit_length() > 1023 or float(whole) != whole:
            raise _inexact(column, row, whole)
    if is_training and not is_plain:  # a decimal may be rounded, but not onto another
        firsts: dict[float, Any] = {}
        for row, (number, item) in enumerate(zip(numbers.tolist(), items, strict=True)):
            if number == number and firsts.setdefault(number, item) != item:
                raise _inexact(column, row, item)
    return numbers


def _number(item: Any, column: int, row: int) -> Any:
    if isinstance(item, str):
        raise ValueError(
            f"Column {column} held numbers when the model was fitted, but row {row} holds "
            f"{item!r}. If that marks a missing value, replace it with NaN or None."
        )
    if is_number(item):
        return item
    if np.ndim(item) == 0 and is_missing(item):
        return None
    raise _neither(column, row, item)


def _neither(column: int, row: int, item: Any) -> TypeError:
    return TypeError(
        f"Column {column} holds {item!r} in row {row}, but each argument must be a string or a "
        "number."
    )
