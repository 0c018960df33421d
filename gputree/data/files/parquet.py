"""Parquet files, whose columns have types of their own."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import duckdb

from gputree.data.columns import Coded, Column, Times
from gputree.data.files.database import Database, first_line
from gputree.data.objects import column_of, inexact
from gputree.data.tables import Meanings, Table

_PANDAS_INDEX = "__index_level_"
_READ = "read_parquet($pattern, hive_partitioning = false)"


class Parquet(Table):
    """Only the columns that are asked for are read."""

    def __init__(self, database: Database) -> None:
        self._database, self.title = database, database.title
        try:
            described = database.rows(f"describe from {_READ}", pattern=database.pattern)
            ((n_rows,),) = database.rows(f"select count(*) from {_READ}", pattern=database.pattern)
        except duckdb.Error as error:
            raise self._unreadable(error) from None
        names, self._types = [row[0] for row in described], [row[1] for row in described]
        super().__init__((n_rows, len(names)), names)
        self.left_out = tuple(p for p, name in enumerate(names) if name.startswith(_PANDAS_INDEX))

    def _read(self, places: Sequence[int], expected: Meanings | None) -> Iterator[Column]:
        chosen = ", ".join(f"#{place + 1} as c{place}" for place in places)
        try:
            query = f"create or replace table cells as select {chosen} from {_READ}"
            self._database.rows(query, pattern=self._database.pattern)
            return iter([self._column(place) for place in places])
        except duckdb.Error as error:
            raise self._unreadable(error) from None

    def _column(self, place: int) -> Column:
        database, kind, label = self._database, self._types[place], self.label(place)
        if kind.endswith("]") or kind.startswith(("STRUCT", "MAP", "UNION", "BLOB", "VARIANT")):
            raise TypeError(
                f"{label} has the type {kind}, which no tree can split. ignore= drops it."
            )
        if kind.startswith(("VARCHAR", "UUID", "ENUM", "JSON")):
            texts, codes = database.codes(place)
            return Coded(
                database.arrays(f"select unnest(enum_range(null::{texts}))")[0].tolist(), codes
            )
        value = f"c{place}"
        if kind.startswith("DECIMAL"):
            value = f"{value}::varchar::double"  # by text, which rounds correctly
            for row, merged in database.rows(
                f"select max(rowid), arg_max(c{place}, rowid) from cells group by {value} "
                f"having min(c{place}) < max(c{place}) order by 1 limit 1"
            ):
                raise inexact(label, row, merged)
        elif kind.startswith("TIME") and not kind.startswith("TIMESTAMP"):
            value = f"to_microseconds(epoch_us({value}::time))"
        column = column_of(database.arrays(f"select {value} from cells")[0], label)
        is_zoned = kind == "TIMESTAMP WITH TIME ZONE"
        return replace(column, is_zoned=is_zoned) if isinstance(column, Times) else column

    def _unreadable(self, error: Exception) -> ValueError:
        return ValueError(f"{self.title} cannot be read as Parquet. {first_line(error)}")
