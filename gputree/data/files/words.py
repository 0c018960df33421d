"""Decide what a text file's column holds, from every distinct value in it."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import compress, repeat
from operator import is_not, ne
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gputree.data.arrays import NOT_A_TIME
from gputree.data.columns import Block, Coded, Column, Times, block_of
from gputree.data.files import clocks, readings
from gputree.data.files.options import FileWarning, advice
from gputree.data.files.readings import Reading
from gputree.data.notices import warn
from gputree.data.schema import DATES, DURATIONS, NOTHING, TEXT, Meaning, Name

_FEW_LEVELS = 12  # so few numbers beside other text serve as well as categories
_FEW_ODD, _ODD_SHARE = 3, 0.05  # more distinct values than these are not slips, but codes
_FEW_UNITS = 3
_COMPARED_LEVELS = 100
_TRIED_WORDS = 16

type Flags = NDArray[np.bool_]


@dataclass(frozen=True)
class Words:
    """A column's distinct values, tidied. Each reading of them is made when it is first needed."""

    column: Coded
    number: Reading
    label: str
    name: Name
    date_format: str | None
    _made: dict[Reading, list[Any]] = field(default_factory=dict)

    def as_expected(self, meaning: Meaning) -> Column:
        """The column as a model's training column was."""
        if meaning.kind in (TEXT, NOTHING):
            return self.column.relabelled([_as_known(word, meaning) for word in self.column.levels])
        if meaning.kind == DATES:
            return self._dates()
        if meaning.kind == DURATIONS:
            self._require(clocks.duration, "is no duration")
            return self._times("m", clocks.duration)
        if self._fit(readings.boolean):
            return self._booleans()
        self._require(self.number, "is no number, as the model needs")
        return self._numbers()

    def as_found(self) -> Column:
        """The column as its values suggest."""
        if not self._words:
            return self.column
        if self._fit(readings.boolean):
            return self._booleans()
        if any(map(self._fit, self._date_readings)):
            return self._dates()
        if self._fit(clocks.duration):
            return self._times("m", clocks.duration)
        is_code = self._has(readings.as_code)
        if is_code.any() and not self._has(readings.with_decimals).any():
            return self.column
        if self._fit(self.number):
            if is_code.any():
                _report(
                    f"{self._first(is_code)[0]}, which is read as a number, as the column has "
                    f"decimals. If they are codes, pass {advice(text=[self.name])}."
                )
            return self._numbers()
        self._doubt_text()
        return self.column

    @cached_property
    def _counted(self) -> Coded:
        """The column with its markers missing. Readings and flags follow its levels."""
        return self.column.keeping(~np.fromiter(map(readings.is_marker, self.column.levels), bool))

    @cached_property
    def _words(self) -> Sequence[str]:
        return self._counted.levels

    @cached_property
    def _date_readings(self) -> dict[Reading, str | None]:
        """With the format to remember. One that starts with day or month rules out the other."""
        form = self.date_format
        orders = [order for order in clocks.ORDERS if form and order[:2] == form[:2]]
        given = {clocks.formatted(form): form} if form else {}
        return given | {clocks.date: None} | {clocks.ORDERS[o]: o for o in orders or clocks.ORDERS}

    def _read(self, reading: Reading) -> list[Any]:
        if reading not in self._made:
            self._made[reading] = list(map(reading, self._words))
        return self._made[reading]

    def _has(self, reading: Reading) -> Flags:
        return np.fromiter(map(is_not, self._read(reading), repeat(None)), bool)

    def _fit(self, reading: Reading) -> bool:
        """The first few words rule out most readings."""
        return None not in map(reading, self._words[:_TRIED_WORDS]) and None not in self._read(
            reading
        )

    def _require(self, reading: Reading, fault: str) -> None:
        if not self._fit(reading):
            raise self._refusal(~self._has(reading), fault, reading is self.number)

    def _numbers(self) -> Block:
        if (is_rounded := self._has(readings.rounded)).any():
            raise ValueError(
                f"{self._first(is_rounded)[0]}, which float64 cannot hold, so it could be confused "
                f"with its neighbours. If it is an identifier, ignore= leaves it out, and "
                f"{advice(text=[self.name])} reads it as a category."
            )
        return block_of(self._counted.spread(self._read(self.number), np.nan, float))

    def _booleans(self) -> Block:
        flags = self._counted.spread(self._read(readings.boolean), False, bool)
        return Block(flags[:, None], self._counted.codes[:, None] < 0)

    def _refuse_dates(self) -> None:
        likeliest = max(self._date_readings, key=lambda reading: self._has(reading).sum())
        form = "a known form" if self.date_format is None else f"the form {self.date_format!r}"
        self._require(likeliest, f"is no date in {form}, or not in that of the others")

    def _dates(self) -> Times:
        if not (fitting := next(filter(self._fit, self._date_readings), None)):
            self._refuse_dates()
        assert fitting
        both = list(clocks.ORDERS.values())
        if fitting is not both[0] or both[1] not in self._date_readings or not self._fit(both[1]):
            return self._times("M", fitting, self._date_readings[fitting])
        if (differs := np.fromiter(map(ne, *map(self._read, both)), bool)).any():
            where, word = self._first(differs)
            mark = next(character for character in word if not character.isdigit())
            first, second = (order.replace("/", mark) for order in clocks.ORDERS)
            raise ValueError(
                f"{where}, and no value shows whether the day or the month comes first. Pass "
                f"{advice(date_format=first)}, or {second!r}."
            )
        return self._times("M", fitting)

    def _times(self, kind: str, reading: Reading, date_format: str | None = None) -> Times:
        ticks, unit = self._read(reading), "ns"
        if not any(tick % 1000 for tick in ticks) or max(map(abs, ticks)) >= 2**63:
            ticks, unit = [tick // 1000 for tick in ticks], "us"
        values = self._counted.spread(ticks, NOT_A_TIME, np.int64).view(f"{kind}8[{unit}]")
        return Times(values, any(map(clocks.with_zone, self._words)), date_format)

    def _doubt_text(self) -> None:
        """Raise or report if the column may be numbers or dates that are badly written."""
        count = len(self._words)
        if count > 1 and self._fit(readings.like_a_row):
            where = self._first(np.ones(count, bool))[0]
            _report(f"{where}. If ';' parts its fields, pass {advice(separator=';')}.")
        if 2 * self._has(readings.may_be_typed).sum() < count:  # which spares the tests below
            self._report_near_repeats()
            return
        is_number = self._has(self.number)
        is_slip = ~(is_number | self._has(readings.like_a_number))
        if not is_slip.any():
            raise self._refusal(~is_number, "looks like a number, but is none as it stands", True)
        if self._are_slips(~self._has(clocks.like_a_date)):
            self._refuse_dates()
        slips = list(compress(self._words, is_slip.tolist()))
        has_units = count > _FEW_LEVELS and all(map(readings.unit, slips))
        has_units = has_units and len(set(map(readings.unit, slips))) <= _FEW_UNITS
        are_measures = 2 * self._has(readings.with_decimals).sum() > count  # codes are whole
        are_codes = all(map(readings.like_a_code, slips)) and not are_measures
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
        n_odd, n_all = int(is_odd.sum()), len(self._words)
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
        row = int(self._counted.spread(flags, False, bool).argmax())
        word = self._words[self._counted.codes[row]]
        return f"{self.label} holds {word!r} in row {row}", word

    def _refusal(self, is_odd: Flags, fault: str, is_numeric: bool) -> ValueError:
        where, word = self._first(is_odd)
        cures = [f"{advice(missing=[word])} if it marks a missing value"]
        if is_numeric and self._has(readings.like_a_number)[is_odd].all():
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
