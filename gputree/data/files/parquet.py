"""Parquet files, whose columns have types of their own."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import duckdb
import numpy as np

from gputree.data.columns import Coded, Column, Times
from gputree.data.files.database import Database, first_line, pattern_of
from gputree.data.objects import column_of, inexact
from gputree.data.tables import Meanings, Table

_PANDAS_INDEX = "__index_level_"
_TEXTS = "VARCHAR", "UUID", "JSON"
_ZONED = "TIMESTAMP WITH TIME ZONE", "TIMESTAMPTZ_NS"
_READ = "read_parquet($pattern, hive_partitioning = false)"


def _selection(places: Iterable[int]) -> str:
    return f"select {', '.join(f'#{place + 1} as c{place}' for place in places)} from {_READ}"


class Parquet(Table):
    """Only the columns that are asked for are read."""

    def __init__(self, database: Database) -> None:
        self._database, self.title = database, database.title
        self._types = [row[1] for row in self._query(f"describe from {_READ}")]
        ((n_rows,),) = self._query(f"select count(*) from {_READ}")
        # Its own list would rename one of two columns that differ only in case.
        names, n_nested = [], 0
        for name, n_children in self._query(
            "select name, num_children from parquet_schema($pattern)"
        )[1:]:
            names += [name] * (n_nested == 0)
            n_nested = max(n_nested - 1, 0) + (n_children or 0)
        super().__init__((n_rows, len(names)), names)
        self.left_out = tuple(p for p, name in enumerate(names) if name.startswith(_PANDAS_INDEX))

    def _read(self, places: Sequence[int], expected: Meanings | None) -> Iterator[Column]:
        texts = [place for place in places if self._types[place] in _TEXTS]
        values = {place: self._value(place) for place in sorted(set(places) - set(texts))}
        columns: dict[int, Column] = {}
        if texts:
            self._query(f"create or replace table cells as {_selection(texts)}")
            coded, (words,) = self._database.codes(texts), self._database.arrays("from texts")
            for place, (own, codes) in zip(texts, coded, strict=True):
                columns[place] = Coded(words[own].tolist(), codes)
        if values:
            listed = ", ".join(f"{value} as v{place}" for place, value in values.items())
            arrays = self._query(f"select {listed} from ({_selection(values)})", as_arrays=True)
            columns.update(zip(values, map(self._column, values, arrays), strict=True))
        return map(columns.__getitem__, places)

    def written(self, place: int) -> list[Any]:
        cast = "" if self._types[place].endswith(("INT", "INTEGER")) else "::varchar"
        return [
            cell for (cell,) in self._query(f"select c{place}{cast} from ({_selection([place])})")
        ]

    def _value(self, place: int) -> str:
        kind = self._types[place]
        if kind.endswith("]") or kind.startswith(("STRUCT", "MAP", "UNION", "BLOB", "VARIANT")):
            raise TypeError(
                f"{self.label(place)} has the type {kind}, which no tree can split. "
                "ignore= drops it."
            )
        if kind.startswith("DECIMAL"):
            return f"c{place}::varchar::double"  # by text, which rounds correctly
        is_clock = kind.startswith("TIME") and not kind.startswith("TIMESTAMP")
        return f"to_microseconds(epoch_us(c{place}::time))" if is_clock else f"c{place}"

    def _column(self, place: int, values: Any) -> Column:
        kind, label = self._types[place], self.label(place)
        if kind.startswith("DECIMAL"):
            for number, merged in self._query(
                f"select {self._value(place)}, max(c{place}) from ({_selection([place])}) "
                f"group by 1 having min(c{place}) < max(c{place}) order by 1 limit 1"
            ):
                raise inexact(label, int(np.flatnonzero(values == number)[-1]), merged)
        if kind == "BIGINT" and (unit := self._duration_units.get(place)):
            values = values.astype(f"m8[{unit}]")
        column, is_zoned = column_of(values, label), kind in _ZONED
        return replace(column, is_zoned=is_zoned) if isinstance(column, Times) else column

    @cached_property
    def _duration_units(self) -> dict[int, str]:
        """Arrow writes durations as integers, and their unit in a form that it alone reads."""
        if not find_spec("pyarrow"):
            return {}
        arrow = import_module("pyarrow")
        with self._database.path.open("rb") as file:
            types = import_module("pyarrow.parquet").read_schema(file).types
        return {p: kind.unit for p, kind in enumerate(types) if arrow.types.is_duration(kind)}

    def _query(self, query: str, as_arrays: bool = False) -> list[Any]:
        run = self._database.arrays if as_arrays else self._database.rows
        try:
            return run(query, pattern=pattern_of(self._database.path))
        except duckdb.Error as error:
            cause = first_line(error)
            raise ValueError(f"{self.title} cannot be read as Parquet. {cause}") from None
