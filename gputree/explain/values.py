"""The numbers that trees test, in the words of their columns: levels, dates and durations."""

import math
import re
from fractions import Fraction

import numpy as np

from gputree.data.schema import BOOLEANS, DATES, DURATIONS, PLAIN, RANKED_NUMBERS, Meaning
from gputree.explain.words import number_words, printable

_NANOSECONDS = {"days": 86_400 * 10**9, "h": 3600 * 10**9, "min": 60 * 10**9, "s": 10**9}
_ROUNDINGS = *_NANOSECONDS.values(), *(10**digits for digits in range(8, 0, -1))
# A level that could be read as part of the sentence. Brackets already hold an interval together.
_NEEDS_QUOTES = re.compile(r"^[^(\[].*,|[{}]|^not |^(missing|present)$")
_SAFE_MARGIN, _PLAIN_DIGITS = 0.999, 6


def value_words(value: float, meaning: Meaning) -> str:
    """One value of a column."""
    if meaning.levels:
        if value >= len(meaning.levels):
            return "a new category"
        level = meaning.levels[int(value)]
        if not isinstance(level, str):
            return number_words(level)
        is_plain = level and level == level.strip() and not _NEEDS_QUOTES.search(level)
        return printable(level if is_plain else repr(level))
    if meaning.kind in (DATES, DURATIONS):
        return _time_words(round(_nanoseconds(value, meaning)), meaning)
    return str(bool(value)).lower() if meaning.kind == BOOLEANS else number_words(value)


def comparisons(threshold: float, margin: float, meaning: Meaning) -> tuple[str, str]:
    """What the rows on each side of a threshold have, in the fewest digits that part them alike."""
    if meaning.kind == BOOLEANS:
        return "is false", "is true"
    bound = _bound_words(threshold, margin, meaning)
    if meaning.kind == RANKED_NUMBERS:  # whose order need not be that of the numbers
        return f"ranks up to {bound}", f"ranks after {bound}"
    return f"<= {bound}", f"> {bound}"


def _bound_words(threshold: float, margin: float, meaning: Meaning) -> str:
    if meaning.levels:
        return value_words(math.floor(threshold), meaning)
    if margin < 0:  # the threshold is a training value, with room only above it
        is_kept = meaning != PLAIN or float(f"{threshold:.{_PLAIN_DIGITS}g}") == threshold
        threshold, margin = (threshold, 0) if is_kept else (threshold - margin / 2, -margin / 2)
    if meaning.kind in (DATES, DURATIONS):
        exact, room = _nanoseconds(threshold, meaning), 1000 * Fraction(margin * _SAFE_MARGIN)
        # Dates a day apart part at noon. The earlier day says the same, and is what a reader wants.
        day = _NANOSECONDS["days"]
        if exact % day == day // 2 and abs(2000 * margin / day - 1) < 2**-20:
            room = Fraction(day)
        rounded = (math.ceil(exact / step - Fraction(1, 2)) * step for step in _ROUNDINGS)
        near = next((time for time in rounded if abs(time - exact) < room), math.floor(exact))
        return _time_words(near, meaning)
    if abs(threshold) < margin * _SAFE_MARGIN:
        return "0"
    for digits in range(1, 17 if margin else 0):
        if abs((value := float(f"{threshold:.{digits}g}")) - threshold) < margin * _SAFE_MARGIN:
            return number_words(value)
    return number_words(threshold)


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
