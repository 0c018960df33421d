"""Decide what a text file's column holds, from every distinct value in it."""

import unicodedata
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gputree.data.columns import Block, Coded, Column, Times, block_of
from gputree.data.files.options import advice
from gputree.data.files.readings import DAY_FIRST, MONTH_FIRST
from gputree.data.objects import coded_objects
from gputree.data.schema import DATES, DURATIONS, NOTHING, TEXT, Meaning, Name

GIVEN_FORMAT = "given"  # the reading by `Words.date_format`

_FEW_LEVELS = 12  # so few numbers beside other text serve as well as categories
_FEW_ODD, _ODD_SHARE = 3, 0.05  # more distinct values than these are not slips, but codes
_COMPARED_LEVELS = 100
_NOT_A_TIME = np.iinfo(np.int64).min

Flags = NDArray[np.bool_]


@dataclass(frozen=True)
class Words:
    """A column's distinct values, tidied, with each one's `readings`."""

    column: Coded
    readings: dict[str, Any]  # masked where there is none
    label: str
    name: Name
    date_format: str | None
    report: Callable[[str], None]

    def as_expected(self, meaning: Meaning) -> Column:
        """The column as a model's training column was."""
        if meaning.kind in (TEXT, NOTHING):
            return self.as_text()
        if meaning.kind == DATES:
            return self._dates(meaning.date_format)
        if meaning.kind == DURATIONS:
            return self._times("m", self._require("duration", "is no duration"))
        if self._fit("boolean"):
            return self._booleans()
        self._require("number", "is no number, as the model needs")
        return self._numbers()

    def as_found(self) -> Column:
        """The column as its values suggest."""
        if not self._counted.any():
            return self.as_text()
        if self._fit("boolean"):
            return self._booleans()
        if any(map(self._fit, self._date_readings)):
            return self._dates(None)
        if self._fit("duration"):
            return self._times("m", self.readings["duration"])
        if self._fit("number") and not self.readings["is_code"].any():
            return self._numbers()
        self._doubt_text()
        return self.as_text()

    def as_text(self) -> Coded:
        """The column as categories. Values that were tidied alike become one."""
        distinct = coded_objects(list(self.column.levels), self.label)
        if len(distinct.levels) == len(self.column.levels):
            return self.column
        return Coded(distinct.levels, self.column.spread(distinct.codes, -1, np.int32))

    @property
    def _counted(self) -> Flags:
        return ~self.readings["is_marker"]

    @property
    def _date_readings(self) -> list[str]:
        return [GIVEN_FORMAT] * (self.date_format is not None) + ["date", DAY_FIRST, MONTH_FIRST]

    def _has(self, reading: str) -> Flags:
        return ~np.ma.getmaskarray(self.readings[reading]) & self._counted

    def _fit(self, reading: str) -> bool:
        return bool((self._has(reading) == self._counted).all())

    def _require(self, reading: str, fault: str) -> Any:
        if not self._fit(reading):
            raise self._refusal(self._counted & ~self._has(reading), fault, reading == "number")
        return self.readings[reading]

    def _numbers(self) -> Block:
        if self.readings["is_rounded"].any():
            raise ValueError(
                f"{self._first(self.readings['is_rounded'])[0]}, which float64 cannot hold, so it "
                f"could be confused with its neighbours. If it is an identifier, ignore= leaves it "
                f"out, and {advice(text=[self.name])} reads it as a category."
            )
        numbers = np.ma.filled(self.readings["number"], np.nan)
        return block_of(self.column.spread(numbers, np.nan, float))

    def _booleans(self) -> Block:
        flags = self.column.spread(np.ma.filled(self.readings["boolean"], False), False, bool)
        return Block(flags[:, None], self.column.spread(~self._counted, True, bool)[:, None])

    def _dates(self, learned: str | None) -> Times:
        fitting = list(filter(self._fit, self._date_readings))
        if learned in (DAY_FIRST, MONTH_FIRST) and learned in fitting[:2] and fitting[0][0] == "%":
            fitting = [learned]
        if not fitting:
            likeliest = max(self._date_readings, key=lambda reading: self._has(reading).sum())
            self._require(likeliest, "is no date in the form of the others")
        if fitting == [DAY_FIRST, MONTH_FIRST]:
            differs = np.ma.filled(self.readings[DAY_FIRST] != self.readings[MONTH_FIRST], False)
            if differs.any():
                where, word = self._first(differs)
                mark = next(character for character in word if not character.isdigit())
                first, second = (order.replace("/", mark) for order in fitting)
                raise ValueError(
                    f"{where}, and no value shows whether the day or the month comes first. Pass "
                    f"{advice(date_format=first)}, or {second!r}, with any time of day after it."
                )
            return self._times("M", self.readings[DAY_FIRST])
        written = {GIVEN_FORMAT: self.date_format, "date": None}.get(fitting[0], fitting[0])
        return self._times("M", self.readings[fitting[0]], written)

    def _times(self, kind: str, microseconds: Any, date_format: str | None = None) -> Times:
        ticks, unit = np.ma.filled(microseconds, 0), "us"
        if self.readings["nanoseconds"].any() and abs(ticks).max() < 2**63 // 1000 - 1:
            ticks, unit = ticks * 1000 + self.readings["nanoseconds"], "ns"
        ticks = np.where(self._counted, ticks, _NOT_A_TIME)
        values = self.column.spread(ticks, _NOT_A_TIME, np.int64).view(f"{kind}8[{unit}]")
        return Times(values, bool(self.readings["is_zoned"].any()), date_format)

    def _doubt_text(self) -> None:
        """Raise or report if the column may be numbers or dates that are badly written."""
        found, counted, is_number = self.readings, self._counted, self._has("number")
        if found["is_code"].any():
            return
        is_numeric, is_odd = is_number | found["looks_numeric"], counted & ~is_number
        if (is_numeric >= counted).all():
            raise self._refusal(is_odd, "looks like a number, but is none as it stands", True)
        if (found["looks_unsplit"] >= counted).all() and counted.sum() > 1:
            self.report(
                f"{self._first(counted)[0]}. If ';' parts its fields, pass {advice(separator=';')}."
            )
        is_dated = found["looks_dated"] | self._has("date")
        if self._are_slips(counted & ~is_dated):
            likeliest = max(self._date_readings, key=lambda reading: self._has(reading).sum())
            self._require(likeliest, "is no date in a form that can be told from the values")
        units = set(found["unit"][is_odd].tolist())
        if self._are_slips(counted & ~is_numeric) or (len(units) == 1 and "" not in units):
            is_slip = counted & ~is_numeric
            if counted.sum() > _FEW_LEVELS:
                raise self._refusal(is_slip, "is no number, though the column looks numeric", True)
            if is_number.any() or "" not in units:
                self.report(
                    f"{self._first(is_slip)[0]}, so its numbers are read as categories. To settle "
                    f"it, pass {advice(text=[self.name])}, or list what is missing in missing=."
                )
        elif len(self.column.levels) <= _COMPARED_LEVELS:
            self._report_near_repeats()

    def _are_slips(self, is_odd: Flags) -> bool:
        n_odd, n_all = int(is_odd.sum()), int(self._counted.sum())
        return 2 * n_odd < n_all and n_odd <= max(_FEW_ODD, _ODD_SHARE * n_all)

    def _report_near_repeats(self) -> None:
        firsts: dict[str, str] = {}
        for word in sorted(self.column.levels):
            key = unicodedata.normalize("NFKC", word).casefold().rstrip(".")
            if len(key) > 1 and firsts.setdefault(key, word) != word:
                self.report(
                    f"{self.label} holds both {firsts[key]!r} and {word!r}, which count as two "
                    f"categories. If they are, {advice(text=[self.name])} says so."
                )
                return

    def _first(self, flags: Flags) -> tuple[str, str]:
        """Words for the first row with a flagged value, and that value."""
        row = int(self.column.spread(flags, False, bool).argmax())
        word = self.column.levels[self.column.codes[row]]
        return f"{self.label} holds {word!r} in row {row}", word

    def _refusal(self, is_odd: Flags, fault: str, is_numeric: bool) -> ValueError:
        where, word = self._first(is_odd)
        cures = [f"{advice(missing=[word])} if it marks a missing value"]
        if is_numeric and self.readings["looks_numeric"][is_odd].all():
            cures = _number_cures(word)
        elif not is_numeric:
            cures.append(f"date_format= to say how dates are written, such as {DAY_FIRST!r}")
        cures.append(f"{advice(text=[self.name])} if the column is categories")
        return ValueError(f"{where}, which {fault}. Mend the file, or pass {'; or '.join(cures)}.")


def _number_cures(word: str) -> list[str]:
    """The options under which a number with marks in it would be read."""
    marks = [" " if c.isspace() else c for c in word.lstrip("+-") if not c.isdigit()]
    if not marks or not set(marks) <= set(",.' "):
        return []
    if len(set(marks)) == 2:
        return [advice(decimal=marks[-1], thousands=marks[0])]
    is_grouped = len(word) > 4 and not word[-4].isdigit()
    return [advice(decimal=marks[0])] * (marks in ([","], ["."])) + [
        advice(thousands=marks[0])
    ] * is_grouped
