"""CSV and TSV files: find the table among the lines, and give each column a type."""

from collections.abc import Collection, Iterator, Sequence
from itertools import takewhile
from typing import Any

import duckdb
import numpy as np

from gputree.data.columns import Block, Coded, Column, block_of
from gputree.data.files import readings
from gputree.data.files.database import Database, first_line
from gputree.data.files.lines import read_lines
from gputree.data.files.options import File, FileWarning, advice
from gputree.data.files.words import GIVEN_FORMAT, Words
from gputree.data.notices import warn
from gputree.data.schema import BOOLEANS, NUMBERS, PLAIN, TEXT, Meaning, Name, Spelling, tidied
from gputree.data.tables import Meanings, Table, loosely

_HEAD_ROWS = 40  # that decide where the table starts
_MOST_TITLE_LINES = 20
_TYPED_READINGS = "number", "boolean", "date", "duration"


def _tidy(cell: str) -> str:
    """As `tidied`, in SQL."""
    return rf"nfc_normalize(regexp_replace({cell}, '^[\s\pZ]+|[\s\pZ]+$', '', 'g'))"


def _plain_number(cell: str, spelling: Spelling) -> str:
    """NaN where the value is missing, and null where it needs a closer look."""
    is_absent = f"{cell} is null" + f" or {cell} in $missing" * bool(spelling.missing)
    marked = f"if({readings.is_marker(cell)}, 'nan'::double, null)"
    return (
        f"case when {is_absent} then 'nan'::double when not {readings.may_be_code(cell)} "
        f"then coalesce({readings.number(cell, spelling)}, {marked}) end as {cell}"
    )


class Delimited(Table):
    """`known` are names that the header, if there is one, should have."""

    def __init__(
        self, database: Database, file: File, known: Collection[Name], spelling: Spelling
    ) -> None:
        self._database, self._file, self.title = database, file, database.title
        self.spelling = file.spelling(spelling)
        lines = read_lines(database, file)
        is_blank = (f"coalesce(trim(c{place}), '') = ''" for place in range(lines.width))
        if lines.width > 1:  # alone in its line, an empty field is a missing value
            database.rows(f"delete from cells where {' and '.join(is_blank)}")
        head = database.rows(f"select rowid, * from cells limit {_HEAD_ROWS}")
        rows = [[tidied(cell or "") for cell in row[1:]] for row in head]
        names, n_above, guess = self._find_header(rows, set(map(loosely, (*known, *file.text))))
        if lines.error and (not names or guess or len(lines.short_ones) > _MOST_TITLE_LINES):
            raise lines.error
        title = lines.short_ones + [
            " ".join(filter(None, row)) for row in rows[: max(n_above - 1, 0)]
        ]
        if title:
            self._report(f"its first lines, {title!r}, are skipped as a title. skip= settles it.")
        if guess:
            self._report(
                f"{guess}. {advice(header=bool(names))} says so; header={not names} denies it."
            )
        if n_above:
            database.rows(f"delete from cells where rowid <= {head[n_above - 1][0]}")
        self._head = rows[n_above:]
        super().__init__((database.rows("select count(*) from cells")[0][0], lines.width), names)
        self._texts = {self.find(key, "text") for key in file.text}
        self.left_out = tuple(place for place, name in enumerate(names or ()) if name == "")
        for place in self.left_out:
            if database.rows(f"select 1 from cells where trim(c{place}) != '' limit 1"):
                self._report(f"column {place} has no name, so it is left out as row labels.")

    def lacking(self, name: Name) -> str:
        hint = " If that is several columns, pass gputree.File(path, separator=...)."
        return super().lacking(name) + hint * (self.width == 1)

    def _report(self, message: str) -> None:
        warn(f"In {self.title}, {message}", FileWarning)

    def _find_header(
        self, rows: list[list[str]], known: set[Name]
    ) -> tuple[list[str] | None, int, str | None]:
        """The names, how many rows lie above the data, and words for what is only a guess."""
        if not rows or self._file.header is False:
            return None, 0, None
        n_sparse = 0
        if self._file.skip is None:
            is_sparse = (sum(map(bool, row)) <= max(len(row) // 3, len(row) > 1) for row in rows)
            n_sparse = sum(takewhile(bool, is_sparse))
        known, is_typed = known - {""}, self._are_typed(rows)

        def is_header(number: int) -> bool:
            if known.intersection(map(loosely, rows[number])):
                return True
            below = is_typed[number + 1 :]
            has_type = (below == 1).sum(axis=0) > (below == 0).sum(axis=0)
            return bool((is_typed[number][has_type] == 0).any())

        if 0 < n_sparse < min(len(rows), _MOST_TITLE_LINES) and is_header(n_sparse):
            return rows[n_sparse], n_sparse + 1, None
        if self._file.header or is_header(0):
            return rows[0], 1, None
        if (is_typed[0] == 1).any() or len(set(rows[0])) < len(rows[0]):
            return None, 0, "the first row is read as data, and the columns are numbered from 0"
        return rows[0], 1, "the first row is read as the columns' names"

    def _are_typed(self, rows: list[list[str]]) -> Any:
        """For each cell: 1 if it is a number, date or the like, 0 if text, and -1 if missing."""
        found = readings.readings("word", self.spelling)
        is_typed = " or ".join(
            [f"{found[name]} is not null" for name in _TYPED_READINGS]
            + [found["looks_dated"], found["looks_numeric"]]
        )
        (kinds,) = self._database.arrays(
            f"select case when word = '' or {found['is_marker']} or word in $missing then -1 "
            f"else ({is_typed})::int end from unnest($words::varchar[]) cells(word)",
            words=[cell for row in rows for cell in row],
            missing=["", *self.spelling.missing],
        )
        return kinds.reshape(len(rows), -1)

    def read_target(self, place: int, expected: Meaning | None) -> Column:
        column = super().read_target(place, expected)
        if not isinstance(column, Block) or column.values.dtype == bool:
            return column
        numbers = np.nan_to_num(column.values)
        if (numbers != np.rint(numbers)).any() or abs(numbers).max() >= 2.0**63:
            return column
        return Block(numbers.astype(np.int64), np.isnan(column.values))  # labels 0, 1; not 0.0, 1.0

    def _read(self, places: Sequence[int], expected: Meanings | None) -> Iterator[Column]:
        meanings: dict[int, Meaning | None] = dict.fromkeys(places)
        if expected is not None:
            meanings = {place: expected.get(place, PLAIN) for place in places}
        else:
            meanings.update(dict.fromkeys(self._texts.intersection(places), Meaning(TEXT)))
        likely = [
            place
            for place, meaning in meanings.items()
            if (meaning is None or meaning.kind in (NUMBERS, BOOLEANS))
            and any(row[place][-1:].isdigit() and ":" not in row[place] for row in self._head)
        ]
        numbers = self._plain_numbers(likely)
        words = self._words({p: m for p, m in meanings.items() if p not in numbers})
        for place, meaning in meanings.items():
            if place in numbers:
                yield block_of(numbers[place])
            else:
                yield words[place].as_expected(meaning) if meaning else words[place].as_found()

    def _plain_numbers(self, places: list[int]) -> dict[int, Any]:
        """Those of these columns in which every value is plainly a number or missing."""
        values = (_plain_number(f"c{place}", self.spelling) for place in places)
        query = f"select {', '.join(values)} from cells"
        found = self._database.arrays(query, missing=list(self.spelling.missing)) if places else []
        return {
            place: np.ma.getdata(values)
            for place, values in zip(places, found, strict=True)
            if not np.ma.is_masked(values)
        }

    def _words(self, meanings: dict[int, Meaning | None]) -> dict[int, Words]:
        """All columns' distinct values are read in one query, which takes long to plan."""
        if not meanings:
            return {}
        coded = {place: self._database.codes(place) for place in meanings}
        formats = {
            place: self._file.date_format or (meaning.date_format if meaning else None)
            for place, meaning in meanings.items()
        }
        found = readings.readings("word", self.spelling)
        listed = " union all ".join(
            f"select {place} as place, unnest(enum_range(null::{kind})) as text, "
            f"generate_subscripts(enum_range(null::{kind}), 1) as code"
            for place, (kind, _) in coded.items()
        )
        self._database.rows(
            f"create or replace table words as select place, code, {_tidy('text')} as word "
            f"from ({listed}) order by place, code"
        )
        owners, texts, *arrays = self._database.arrays(
            f"select place, word, {', '.join(found.values())} from words"
        )
        words, absent = {}, {"", *self.spelling.missing}
        for place, (_, codes) in coded.items():
            own = slice(*owners.searchsorted([place, place + 1]))
            is_kept = ~np.fromiter(map(absent.__contains__, texts[own]), bool)
            by_name = {name: array[own] for name, array in zip(found, arrays, strict=True)}
            if formats[place]:
                by_name[GIVEN_FORMAT] = self._by_format(place, formats[place])
            words[place] = Words(
                Coded(texts[own].tolist(), codes).keeping(is_kept),
                {name: array[is_kept] for name, array in by_name.items()},
                f"{self.label(place)} of {self.title}",
                place if self.names is None else self.names[place],
                formats[place],
                lambda message: warn(message, FileWarning),
            )
        return words

    def _by_format(self, place: int, date_format: str | None) -> Any:
        query = f"select epoch_us(try_strptime(word, $format)) from words where place = {place}"
        try:
            return self._database.arrays(query, format=date_format)[0]
        except duckdb.Error as error:
            raise ValueError(f"date_format={date_format!r} is bad. {first_line(error)}") from None
