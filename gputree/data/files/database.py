"""A private DuckDB database that holds one file's rows, as the table `cells` of c0, c1, ..."""

import glob
import os
import re
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
from numpy.typing import NDArray

_SETTINGS: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
    "temp_directory": "",  # or it would spill into the working folder
}
_DELETED = -2
_MOST_PLANNED_COLUMNS = 32  # past that, an expression for each takes longer to plan than to run


class Database:
    """Users' text reaches it only as bound parameters."""

    def __init__(self, path: Path, n_threads: int) -> None:
        with path.open("rb"):  # its errors say more than DuckDB's
            self.path, self.title = path, repr(str(path))
        self._connection = duckdb.connect(config={**_SETTINGS, "threads": n_threads})
        self._connection.execute("set TimeZone = 'UTC'; set enable_progress_bar = false")

    def rows(self, query: str, **parameters: Any) -> list[tuple[Any, ...]]:
        """Run a query. Parameters that it does not mention are not passed."""
        return self._run(query, parameters).fetchall()

    def arrays(self, query: str, **parameters: Any) -> list[Any]:
        """A query's columns, masked where they are null."""
        return list(self._run(query, parameters).fetchnumpy().values())

    def count(self, condition: str) -> int:
        """How many rows of `cells` meet a condition."""
        return int(self.rows(f"select count(*) from cells where {condition}")[0][0])

    def by_column(self, places: list[int], expression: str, **parameters: Any) -> list[Any]:
        """An expression of `text`, for each cell of these columns."""
        if len(places) > _MOST_PLANNED_COLUMNS:
            (found,) = self.arrays(f"select {expression} from {_unnested(places)}", **parameters)
            return list(found.reshape(-1, len(places)).T)
        values = (re.sub(r"\btext\b", f"c{p}", expression) + f" as v{p}" for p in places)
        return self.arrays(f"select {', '.join(values)} from cells", **parameters)

    def codes(self, places: list[int]) -> list[tuple[NDArray[Any], NDArray[Any]]]:
        """List these columns' distinct values in the table `texts`.

        Returns each column's rows of that table, and each cell's place among those, or -1.
        """
        cells = _unnested(places)
        distinct = f"select distinct text from {cells} where text is not null"
        self.rows(f"create or replace table texts as {distinct}")
        slots, found = self.arrays(  # a join may change the order
            f"select slot, coalesce(texts.rowid, -1)::int from {cells} left join texts using (text)"
        )
        codes = np.full(slots.max() + 1, _DELETED, np.int32)
        codes[slots] = found
        by_column = codes.reshape(-1, len(places)).T
        is_live = by_column[0] != _DELETED
        return [_renumbered(own[is_live].astype(np.intp)) for own in by_column]

    def _run(self, query: str, parameters: dict[str, Any]) -> Any:
        used = {name: value for name, value in parameters.items() if f"${name}" in query}
        return self._connection.execute(query, used)


def _unnested(places: list[int]) -> str:
    """These columns' cells, row by row, each with its slot in a matrix of them."""
    texts, count = ", ".join(f"c{place}::varchar" for place in places), len(places)
    slot = f"rowid * {count} + unnest(range({count}))"
    return f"(select unnest([{texts}]) as text, {slot} as slot from cells)"


def _renumbered(codes: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    if codes.max() > 4 * len(codes):
        used, places = np.unique(np.append(codes, -1), return_inverse=True)
        return used[1:], places[:-1] - 1
    is_used = np.zeros(codes.max() + 2, bool)
    is_used[codes], is_used[-1] = True, False
    return np.flatnonzero(is_used), np.append(is_used[:-1].cumsum() - 1, -1).take(codes)


def pattern_of(path: Path) -> str:
    """What DuckDB takes for this one local file, rather than for a wildcard or an address."""
    return glob.escape(os.path.abspath(path))


def first_line(error: Exception) -> str:
    """DuckDB's cause, without its advice on options that users cannot give."""
    return str(error).partition("\n")[0]
