"""A private DuckDB database that holds one file's rows, as the table `cells` of c0, c1, ..."""

import glob
import os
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


class Database:
    """Users' text reaches it only as bound parameters."""

    def __init__(self, path: Path, n_threads: int) -> None:
        with path.open("rb"):  # its errors say more than DuckDB's
            self.title, self.pattern = repr(str(path)), glob.escape(os.path.abspath(path))
        self._connection = duckdb.connect(config={**_SETTINGS, "threads": n_threads})
        self._connection.execute("set TimeZone = 'UTC'; set enable_progress_bar = false")

    def rows(self, query: str, **parameters: Any) -> list[tuple[Any, ...]]:
        """Run a query. Parameters that it does not mention are not passed."""
        return self._run(query, parameters).fetchall()

    def arrays(self, query: str, **parameters: Any) -> list[Any]:
        """A query's columns, masked where they are null."""
        return list(self._run(query, parameters).fetchnumpy().values())

    def codes(self, place: int) -> tuple[str, NDArray[np.int32]]:
        """The name of a type that lists a column's distinct texts, and each row's place in it."""
        text, kind = f"c{place}::varchar", f"texts{place}"
        distinct = f"select distinct {text} from cells where {text} is not null"
        self.rows(f"create type if not exists {kind} as enum ({distinct})")
        (codes,) = self.arrays(f"select coalesce(enum_code({text}::{kind})::int, -1) from cells")
        return kind, codes

    def _run(self, query: str, parameters: dict[str, Any]) -> Any:
        used = {name: value for name, value in parameters.items() if f"${name}" in query}
        return self._connection.execute(query, used)


def first_line(error: Exception) -> str:
    """DuckDB's cause, without its advice on options that users cannot give."""
    return str(error).partition("\n")[0]
