"""The numbers that trees test, in the words of their columns: levels, dates and durations."""

import math
import re
from fractions import Fraction

import numpy as np

from gputree.data.schema import BOOLEANS, DATES, DURATIONS, RANKED_NUMBERS, Meaning

_NANOSECONDS = {"days": 86_400 * 10**9, "h": 3600 * 10**9, "min": 60 * 10**9, "s": 10**9}
_ROUNDINGS = *_NANOSECONDS.values(), *(10**digits for digits in range(8, 0, -1))
_LIST_MARKS = re.compile(r"^[^(\[].*,|[{}]")  # brackets already hold an interval together
_SAFE_MARGIN = 0.999


def printable(text: object) -> str:
    """With control characters spelled out, so that a name cannot drive the terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(text))


def number_words(value: float) -> str:
    """All its digits, and no more."""
    return repr(float(value)).removesuffix(".0")


def value_words(value: float, meaning: Meaning) -> str:
    """One value of a column."""
    if meaning.levels:
        level = meaning.levels[int(value)]
        if not isinstance(level, str):
            return number_words(level)
        is_plain = level and level == level.strip() and not _LIST_MARKS.search(level)
        return printable(level if is_plain else repr(level))
    if meaning.kind in (DATES, DURATIONS):
        return _time_words(round(_nanoseconds(value, meaning)), meaning)
    return str(bool(value)).lower() if meaning.kind == BOOLEANS else number_words(value)


def comparison(threshold: float, margin: float, side: int, meaning: Meaning) -> str:
    """What the rows on one side of a threshold have, in the fewest digits that part them alike."""
    if meaning.kind == BOOLEANS:
        return f"is {value_words(side, meaning)}"
    sign = ">" if side else "<="
    if meaning.levels:
        if meaning.kind == RANKED_NUMBERS:  # whose order need not be that of the numbers
            sign = "ranks after" if side else "ranks up to"
        return f"{sign} {value_words(math.floor(threshold), meaning)}"
    if meaning.kind in (DATES, DURATIONS):
        exact, room = _nanoseconds(threshold, meaning), 1000 * Fraction(margin * _SAFE_MARGIN)
        # Dates a day apart part at noon. The earlier day says the same, and is what a reader wants.
        day = _NANOSECONDS["days"]
        if exact % day == day // 2 and abs(2000 * margin / day - 1) < 2**-20:
            room = Fraction(day)
        rounded = (math.ceil(exact / step - Fraction(1, 2)) * step for step in _ROUNDINGS)
        near = next((time for time in rounded if abs(time - exact) < room), math.floor(exact))
        return f"{sign} {_time_words(near, meaning)}"
    shorter = (float(f"{threshold:.{digits}g}") for digits in range(1, 17))
    is_near = (value for value in shorter if abs(value - threshold) < margin * _SAFE_MARGIN)
    return f"{sign} {number_words(next(is_near, threshold))}"


def _nanoseconds(value: float, meaning: Meaning) -> Fraction:
    return (Fraction(value) + meaning.origin) * 1000


def _time_words(nanoseconds: int, meaning: Meaning) -> str:
    if meaning.kind == DURATIONS:
        parts, rest = [], abs(nanoseconds)
        for unit in "days", "h", "min":
            count, rest = divmod(rest, _NANOSECONDS[unit])
            parts += [f"{count} {'day' if (count, unit) == (1, 'days') else unit}"] * (count > 0)
        parts += [f"{rest // 10**9}{_fraction(rest)} s"] * (rest > 0 or not parts)
        return "-" * (nanoseconds < 0) + " ".join(parts)
    words = str(np.datetime64(nanoseconds // 10**9, "s")).replace("T", " ")
    if nanoseconds % _NANOSECONDS["min"] == 0:
        words = words.removesuffix(":00").removesuffix(" 00:00")
    return words + _fraction(nanoseconds) + " UTC" * meaning.is_zoned


def _fraction(nanoseconds: int) -> str:
    return f".{nanoseconds % 10**9:09}".rstrip("0").rstrip(".")
