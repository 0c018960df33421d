"""CSV and TSV files as tables."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from typing import Any

import duckdb
import numpy as np

from gputree.data.arrays import EXACT_INTEGERS
from gputree.data.columns import Block, Coded, Column, block_of
from gputree.data.files import readings
from gputree.data.files.database import Database, first_line
from gputree.data.files.header import MOST_TITLE_LINES, Hints, find_header
from gputree.data.files.lines import read_lines
from gputree.data.files.options import File, FileWarning, advice
from gputree.data.files.words import GIVEN_FORMAT, Words
from gputree.data.notices import warn
from gputree.data.schema import BOOLEANS, NUMBERS, PLAIN, TEXT, Meaning, Name, tidied
from gputree.data.tables import Meanings, Table

_HEAD_ROWS = 2 * MOST_TITLE_LINES
_TIDIED = r"nfc_normalize(regexp_replace(text, '^[\s\pZ]+|[\s\pZ]+$', '', 'g'))"  # as `tidied`
_YEAR_1000 = -30_610_224_000 * 10**6  # %Y takes 24 for a year too


class Delimited(Table):
    """All cells are read as text. A column gets its type when it is asked for."""

    def __init__(self, database: Database, file: File, hints: Hints) -> None:
        self._database, self._file, self.title = database, file, database.title
        self.spelling = file.spelling(hints.spelling)
        lines = read_lines(database, file, () if hints.has_target else hints.names)
        self._is_tabbed = lines.separator == "\t"
        cells = ", ".join(f"c{place}" for place in range(lines.width))
        is_empty = f"if(c0 >= '!', false, trim(concat({cells})) = '')"
        head = database.rows(f"select rowid, * from cells where not {is_empty} limit {_HEAD_ROWS}")
        rows = [[tidied(cell or "") for cell in row[1:]] for row in head]
        names, n_above, is_guess = find_header(database, rows, file, hints, self.spelling)
        if lines.error and (not names or is_guess or len(lines.short_ones) > MOST_TITLE_LINES):
            raise lines.error
        title = [" ".join(filter(None, row)) for row in rows[: max(n_above - 1, 0)]]
        if title := lines.short_ones + title:
            self._report(f"its first lines, {title!r}, are skipped as a title. skip= settles it.")
        if is_guess:
            taken = "the columns' names" if names else "data, and the columns are numbered from 0"
            self._report(
                f"the first row is read as {taken}. {advice(header=bool(names))} says so; "
                f"header={not names} denies it."
            )
        if n_above:
            database.rows(f"delete from cells where rowid <= {head[n_above - 1][0]}")
        if hints.has_target:
            database.rows(f"delete from cells where {is_empty}")
        elif count := database.count(is_empty):  # or predictions would no longer match their rows
            self._report(f"{count:,} of the rows hold no value. They count as rows.")
        self._head = rows[n_above:]
        super().__init__((database.count("true"), lines.width), names)
        self._texts = {self.find(key, "text") for key in file.text}
        self.left_out = tuple(place for place, name in enumerate(names or ()) if name == "")
        for place in self.left_out:
            if any(row[place] for row in self._head):
                self._report(f"column {place} has no name, so it is left out as row labels.")

    def lacking(self, name: Name) -> str:
        hint = " If that is several columns, pass gputree.File(path, separator=...)."
        return super().lacking(name) + hint * (self.width == 1)

    def read_target(self, place: int, expected: Meaning | None) -> Column:
        column = super().read_target(place, expected)
        if isinstance(column, Coded) and expected is None and place not in self._texts:
            for marker in {"NA", "N/A", "NULL", "\\N", "?"}.intersection(column.levels):
                self._report(
                    f"the target's {marker!r} is read as a class. Pass {advice(missing=[marker])} "
                    "if it is none, or list the column in text= if it is."
                )
        if not isinstance(column, Block) or column.values.dtype == bool:
            return column
        numbers = np.nan_to_num(column.values)
        if (numbers != np.rint(numbers)).any() or abs(numbers).max() >= 2.0**63:
            return column
        return Block(numbers.astype(np.int64), np.isnan(column.values))  # labels 0, 1; not 0.0, 1.0

    def written(self, place: int) -> list[Any]:
        return [
            cell for (cell,) in self._database.rows(f"select c{place} from cells order by rowid")
        ]

    def _report(self, message: str) -> None:
        warn(f"In {self.title}, {message}", FileWarning)

    def _read(self, places: Sequence[int], expected: Meanings | None) -> Iterator[Column]:
        meanings: dict[int, Meaning | None] = dict.fromkeys(places)
        if expected is not None:
            meanings = {place: expected.get(place, PLAIN) for place in places}
        else:
            meanings.update(dict.fromkeys(self._texts.intersection(places), Meaning(TEXT)))
        numbers = self._plain_numbers([p for p in places if self._may_be_plain(p, meanings[p])])
        words = self._words({p: m for p, m in meanings.items() if p not in numbers})
        for place, meaning in meanings.items():
            if place in numbers:
                yield self._without_markers(block_of(numbers[place]))
            else:
                own = words[place]
                yield self._without_markers(own.as_expected(meaning) if meaning else own.as_found())

    def _may_be_plain(self, place: int, meaning: Meaning | None) -> bool:
        """Whether the first rows make it worth a try."""
        if meaning is not None and meaning.kind not in (NUMBERS, BOOLEANS):
            return False
        cells = [row[place] for row in self._head if row[place][-1:].isdigit()]
        may_be_packed = self._file.date_format and all(c.isdigit() and len(c) > 5 for c in cells)
        return bool(cells) and not may_be_packed and set(cells[0]) <= set("+-.,' eE0123456789")

    def _plain_numbers(self, places: list[int]) -> dict[int, Any]:
        """Those of these columns in which every value is plainly a number or missing."""
        if not places:
            return {}
        found = self._database.by_column(
            places,
            readings.plain_number("text", self.spelling),
            missing=["", *self.spelling.missing],
        )
        return {
            place: np.ma.getdata(values)
            for place, values in zip(places, found, strict=True)
            if not (np.ma.is_masked(values) or (abs(np.ma.getdata(values)) >= EXACT_INTEGERS).any())
        }

    def _without_markers(self, column: Column) -> Column:
        """A marker such as -999 is a number, however it is written."""
        if isinstance(column, Block) and column.values.dtype.kind == "f":
            for marker in self.spelling.missing:
                with suppress(ValueError):
                    number = float(marker.replace(self.spelling.decimal, "."))
                    column = Block(np.where(column.values == number, np.nan, column.values))
        return column

    def _words(self, meanings: dict[int, Meaning | None]) -> dict[int, Words]:
        """All the columns' distinct values are read in one query, which takes long to plan."""
        if not meanings:
            return {}
        coded, found = (
            self._database.codes(list(meanings)),
            readings.readings("word", self.spelling),
        )
        self._database.rows(f"create or replace table words as select {_TIDIED} as word from texts")
        words, *arrays = self._database.arrays(
            f"select word, {', '.join(found.values())} from words"
        )
        is_kept = ~np.fromiter(map({"", *self.spelling.missing}.__contains__, words), bool)
        columns, dates_in = {}, cache(self._dates_in)
        for (place, meaning), (own, codes) in zip(meanings.items(), coded, strict=True):
            by_name = dict(zip(found, arrays, strict=True))
            if form := self._file.date_format or (meaning and meaning.date_format) or None:
                by_name[GIVEN_FORMAT] = dates_in(form)
            kept = own[is_kept[own]]
            if self._is_tabbed and meaning is None:  # such files seldom mean their quotes
                self._report_rows_within(words[kept[by_name["has_lines"][kept]]])
            columns[place] = Words(
                Coded(words[own].tolist(), codes).keeping(is_kept[own]),
                {name: array[kept] for name, array in by_name.items()},
                f"{self.label(place)} of {self.title}",
                place if self.names is None else self.names[place],
                form,
            )
        return columns

    def _report_rows_within(self, words: Sequence[str]) -> None:
        if word := next((word for word in words if word.count("\t") >= self.width - 1), None):
            self._report(
                f"a quoted value seems to hold whole rows: {word[:80]!r}. If it is one value, "
                "list its column in text=."
            )

    def _dates_in(self, date_format: str) -> Any:
        query = "select epoch_us(try_strptime(word, $format)) from words"
        try:
            (found,) = self._database.arrays(query, format=date_format)
        except duckdb.Error as error:
            raise ValueError(f"date_format={date_format!r} is bad. {first_line(error)}") from None
        return np.ma.masked_less(found, _YEAR_1000)
