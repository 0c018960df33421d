"""Decide what a text file's column holds, from every distinct value in it."""

import unicodedata
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gputree.data.arrays import NOT_A_TIME
from gputree.data.columns import Block, Coded, Column, Times, block_of
from gputree.data.files.options import FileWarning, advice
from gputree.data.files.readings import DAY_FIRST, MONTH_FIRST
from gputree.data.notices import warn
from gputree.data.schema import DATES, DURATIONS, NOTHING, TEXT, Meaning, Name

GIVEN_FORMAT = "given"  # the reading by `Words.date_format`

_FEW_LEVELS = 12  # so few numbers beside other text serve as well as categories
_FEW_ODD, _ODD_SHARE = 3, 0.05  # more distinct values than these are not slips, but codes
_FEW_UNITS = 3
_COMPARED_LEVELS = 100

Flags = NDArray[np.bool_]


@dataclass(frozen=True)
class Words:
    """A column's distinct values, tidied, with each one's `readings`."""

    column: Coded
    readings: dict[str, Any]  # masked where there is none
    label: str
    name: Name
    date_format: str | None

    def as_expected(self, meaning: Meaning) -> Column:
        """The column as a model's training column was."""
        if meaning.kind in (TEXT, NOTHING):
            return self.column.relabelled([_as_known(word, meaning) for word in self.column.levels])
        if meaning.kind == DATES:
            return self._dates()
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
            return self._dates()
        if self._fit("duration"):
            return self._times("m", self.readings["duration"])
        is_code = self.readings["is_code"]
        if is_code.any() and not (self.readings["has_decimals"] & self._counted).any():
            return self.as_text()
        if self._fit("number"):
            if is_code.any():
                _report(
                    f"{self._first(is_code)[0]}, which is read as a number, as the column has "
                    f"decimals. If they are codes, pass {advice(text=[self.name])}."
                )
            return self._numbers()
        self._doubt_text()
        return self.as_text()

    def as_text(self) -> Coded:
        """The column as categories. Values that were tidied alike become one."""
        return self.column.relabelled(list(self.column.levels))

    @property
    def _counted(self) -> Flags:
        return ~self.readings["is_marker"]

    @property
    def _date_readings(self) -> list[str]:
        """A format that starts with the day or the month rules out the other order."""
        if self.date_format is None:
            return ["date", DAY_FIRST, MONTH_FIRST]
        orders = [order for order in (DAY_FIRST, MONTH_FIRST) if order[:2] == self.date_format[:2]]
        return [GIVEN_FORMAT, "date", *(orders or (DAY_FIRST, MONTH_FIRST))]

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

    def _refuse_dates(self) -> None:
        likeliest = max(self._date_readings, key=lambda reading: self._has(reading).sum())
        form = "a known form" if self.date_format is None else f"the form {self.date_format!r}"
        self._require(likeliest, f"is no date in {form}, or not in that of the others")

    def _dates(self) -> Times:
        if not (fitting := list(filter(self._fit, self._date_readings))):
            self._refuse_dates()
        if fitting == [DAY_FIRST, MONTH_FIRST]:
            differs = np.ma.filled(self.readings[DAY_FIRST] != self.readings[MONTH_FIRST], False)
            if differs.any():
                where, word = self._first(differs)
                mark = next(character for character in word if not character.isdigit())
                first, second = (order.replace("/", mark) for order in fitting)
                raise ValueError(
                    f"{where}, and no value shows whether the day or the month comes first. Pass "
                    f"{advice(date_format=first)}, or {second!r}."
                )
            return self._times("M", self.readings[DAY_FIRST])
        written = {GIVEN_FORMAT: self.date_format, "date": None}.get(fitting[0], fitting[0])
        return self._times("M", self.readings[fitting[0]], written)

    def _times(self, kind: str, microseconds: Any, date_format: str | None = None) -> Times:
        ticks, unit = np.ma.filled(microseconds, 0), "us"
        if self.readings["nanoseconds"].any() and abs(ticks).max() < 2**63 // 1000 - 1:
            ticks, unit = ticks * 1000 + self.readings["nanoseconds"], "ns"
        ticks = np.where(self._counted, ticks, NOT_A_TIME)
        values = self.column.spread(ticks, NOT_A_TIME, np.int64).view(f"{kind}8[{unit}]")
        return Times(values, bool(self.readings["is_zoned"].any()), date_format)

    def _doubt_text(self) -> None:
        """Raise or report if the column may be numbers or dates that are badly written."""
        found, counted, is_number = self.readings, self._counted, self._has("number")
        is_numeric, is_odd = is_number | found["looks_numeric"], counted & ~is_number
        if (is_numeric >= counted).all():
            raise self._refusal(is_odd, "looks like a number, but is none as it stands", True)
        if (found["looks_unsplit"] >= counted).all() and counted.sum() > 1:
            where = self._first(counted)[0]
            _report(f"{where}. If ';' parts its fields, pass {advice(separator=';')}.")
        if self._are_slips(counted & ~(found["looks_dated"] | self._has("date"))):
            self._refuse_dates()
        is_slip, count = counted & ~is_numeric, int(counted.sum())
        units = set(found["unit"][is_slip].tolist())
        has_units = "" not in units and len(units) <= _FEW_UNITS and count > _FEW_LEVELS
        are_measures = 2 * (found["has_decimals"] & counted).sum() > count  # codes are whole
        are_codes = found["looks_coded"][is_slip].all() and not are_measures
        if not (has_units or are_measures or self._are_slips(is_slip)):
            self._report_near_repeats()
        elif count > _FEW_LEVELS and not are_codes:
            raise self._refusal(is_slip, "is no number, though the column looks numeric", True)
        else:
            _report(
                f"{self._first(is_slip)[0]}, so its numbers are read as categories. To settle "
                f"it, pass {advice(text=[self.name])}, or list what is missing in missing=."
            )

    def _are_slips(self, is_odd: Flags) -> bool:
        n_odd, n_all = int(is_odd.sum()), int(self._counted.sum())
        return 2 * n_odd < n_all and n_odd <= max(_FEW_ODD, _ODD_SHARE * n_all)

    def _report_near_repeats(self) -> None:
        if len(self.column.levels) > _COMPARED_LEVELS:
            return
        firsts: dict[str, str] = {}
        for word in sorted(self.column.levels):
            key = unicodedata.normalize("NFKC", word).casefold().rstrip(".")
            if len(key) > 1 and firsts.setdefault(key, word) != word:
                _report(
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
            cures.insert(0, "date_format= with their form, such as '%d/%m/%y %H:%M'")
        cures.append(f"{advice(text=[self.name])} if the column is categories")
        return ValueError(f"{where}, which {fault}. Mend the file, or pass {'; or '.join(cures)}.")


def _as_known(word: str, meaning: Meaning) -> str:
    """One missing value makes pandas write a column's whole numbers as 1.0, 2.0, ..."""
    if word in meaning.codes or not word.removesuffix(".0").isdigit():
        return word
    other = word.removesuffix(".0") if word.endswith(".0") else word + ".0"
    return other if other in meaning.codes else word


def _report(message: str) -> None:
    warn(message, FileWarning)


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
