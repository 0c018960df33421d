"""Columns of Python objects: text, or numbers and dates of any type."""

import datetime as dt
from collections.abc import Hashable, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gputree.data.arrays import EXACT_INTEGERS, Array, is_missing, is_number
from gputree.data.columns import Block, Coded, Column, Times, block_of

_DATES = dt.date | np.datetime64
_DURATIONS = dt.timedelta | dt.time | np.timedelta64


def column_of(vector: Array, label: str) -> Column:
    """A one-dimensional array of any type. `label` names it in a message."""
    kind = vector.dtype.kind
    if kind in "biuf":
        return block_of(vector)
    if kind == "c":
        raise ValueError(
            f"Complex data not supported: pass the real and imaginary parts of {label} as columns."
        )
    if kind in "mM":
        return Times(np.ma.filled(vector, vector.dtype.type("NaT")))
    if kind not in "OUST":
        raise ValueError(f"{label} has the type {vector.dtype}, which no tree can split.")
    items = vector.tolist()  # with None for what is masked
    if kind == "O" and set(map(type, items)) <= {float, type(None)}:
        return block_of(np.array(items, float))
    return replace(coded_objects(items, label), label_type=vector.dtype)


def coded_objects(items: list[Any], label: str) -> Coded:
    """Number the distinct items."""
    try:
        places: dict[Any, int] = dict.fromkeys(items, -1)
    except TypeError:
        row = next(row for row, item in enumerate(items) if not _is_hashable(item))
        raise neither(label, row, items[row]) from None
    levels = [item for item in places if type(item) is str or not is_missing(item)]
    places.update(zip(levels, range(len(levels)), strict=True))
    return Coded(levels, np.fromiter(map(places.__getitem__, items), np.int32, len(items)))


def settled(column: Coded, label: str) -> Column:
    """Numbers and times as such. What stays coded is text, or categories that are numbers."""
    levels, kinds = column.levels, set(map(type, column.levels))
    if kinds <= {str}:
        return column
    if all(issubclass(kind, str) for kind in kinds):
        return replace(column, levels=list(map(str.__str__, levels)))
    if all(issubclass(kind, bool | np.bool_) for kind in kinds):
        return Block(column.spread(levels, False, bool)[:, None], (column.codes < 0)[:, None])
    if all(map(is_number, levels)):
        numbers = _exact_numbers(column, label)
        if column.is_declared:
            return replace(column, levels=numbers.tolist())
        return block_of(column.spread(numbers, np.nan, float))
    for family in _DATES, _DURATIONS:
        if all(issubclass(kind, family) for kind in kinds):
            return _times(column)
    if column.is_declared:  # intervals, say
        return replace(column, levels=list(map(str, levels)))
    raise _mixture(column, label)


def inexact(label: str, row: int, value: Any) -> ValueError:
    """The error for a value that would be rounded."""
    return ValueError(
        f"{label} holds {value} in row {row}, which float64 cannot hold, so it could be confused "
        "with its neighbours. Subtract the column's minimum, use a coarser unit, or convert it to "
        "float64 yourself to accept the rounding. If it is an identifier, ignore= leaves it out."
    )


def neither(label: str, row: int, item: Any) -> TypeError:
    """The error for a value of no use to a tree."""
    return TypeError(
        f"{label} holds {item!r} in row {row}, but each argument must be a string or a number, "
        "or else a date or a duration."
    )


def _is_hashable(item: Any) -> bool:
    return isinstance(item, Hashable) and (type(item) is not tuple or all(map(_is_hashable, item)))


def _exact_numbers(column: Coded, label: str) -> NDArray[np.float64]:
    levels = column.levels
    try:
        numbers = np.array(levels, float)
    except OverflowError:  # an integer past the largest float, which the search below will name
        numbers = np.full(len(levels), np.inf)
    for level in np.flatnonzero(abs(numbers) >= EXACT_INTEGERS).tolist():
        whole = int(levels[level]) if isinstance(levels[level], Integral) else 0
        if whole.bit_length() > 1023 or float(whole) != whole:
            raise inexact(label, column.first_row(level), whole)
    order = numbers.argsort(kind="stable")  # a decimal may be rounded, but not onto another
    if len(merged := order[1:][numbers[order[1:]] == numbers[order[:-1]]]):
        raise inexact(label, column.first_row(merged[0]), levels[merged[0]])
    return numbers


def _times(column: Coded) -> Times:
    found = np.array(list(map(_as_numpy_time, column.levels)))
    is_zoned = any(getattr(level, "tzinfo", None) for level in column.levels)
    return Times(column.spread(found, "NaT", found.dtype), is_zoned)


def _as_numpy_time(item: Any) -> Any:
    if hasattr(item, "asm8"):  # pandas' own, which may have nanoseconds
        return item.asm8
    if isinstance(item, dt.time):
        item = dt.datetime.combine(dt.date.min, item, None) - dt.datetime.min
    if isinstance(item, dt.datetime) and (offset := item.utcoffset()) is not None:
        return np.datetime64(item.replace(tzinfo=None)) - np.timedelta64(offset)
    return np.datetime64(item) if isinstance(item, _DATES) else np.timedelta64(item)


def _family(item: Any) -> str | None:
    families: Sequence[tuple[Any, str]] = (
        (str, "text"),
        (_DATES, "dates"),
        (_DURATIONS, "durations"),
    )
    found = (name for kind, name in families if isinstance(item, kind))
    return "numbers" if is_number(item) else next(found, None)


def _mixture(column: Coded, label: str) -> Exception:
    families = list(map(_family, column.levels))
    if None in families:
        level = families.index(None)
        return neither(label, column.first_row(level), column.levels[level])
    other = next(level for level, family in enumerate(families) if family != families[0])
    first, second = (f"row {column.first_row(i)} holds {column.levels[i]!r}" for i in (0, other))
    return ValueError(
        f"{label} mixes {families[0]} and {families[other]}: {first}, and {second}. Make it all "
        "one kind, with None or NaN for a missing value."
    )
