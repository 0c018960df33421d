"""Tables with named columns: those of pandas, polars and Arrow, and dicts."""

import re
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.stable.v2 import dependencies

from gputree.data.columns import Block, Column
from gputree.data.cores import usable_cores
from gputree.data.series import read_vector
from gputree.data.tables import Meanings, Table, as_name, runs_of

_COPIED_ROWS = 4096  # so short a column is quicker to copy with its neighbours than to describe
_THREADED_ROWS = 50_000
_PLAIN_TYPE = re.compile(r"(?i)double|float(32|64)?|u?int(8|16|32|64)")  # to polars or Arrow


def is_frame(given: Any) -> bool:
    """Whether this is a frame that narwhals knows, lazy or not."""
    given = nw.to_native(given, pass_through=True)
    if dependencies.is_pandas_dataframe(given) or _is_arrow(given):
        return True  # narwhals would refuse repeated names
    return isinstance(nw.from_native(given, pass_through=True), nw.DataFrame | nw.LazyFrame)


def _is_arrow(given: Any) -> bool:
    arrow = dependencies.get_pyarrow()
    return arrow is not None and isinstance(given, arrow.Table | arrow.RecordBatch)


class Frame(Table):
    """Columns of numbers are left where they are, if the library can show them so."""

    def __init__(self, given: Any, n_jobs: int | None) -> None:
        given = nw.to_native(given, pass_through=True)
        self._frame, self._n_jobs = given, n_jobs
        self._is_pandas = dependencies.is_pandas_dataframe(given)
        if self._is_pandas:
            names, self._types = given.columns.tolist(), given.dtypes.tolist()
        elif _is_arrow(given):
            table = dependencies.get_pyarrow().table(given)
            names, self._types = table.column_names, table.schema.types
            self._columns = table.columns
        elif isinstance(frame := nw.from_native(given), nw.LazyFrame):
            raise TypeError("X is a lazy frame. Collect its rows first, or pass a file's path.")
        elif frame.implementation.is_polars():
            names, self._types, self._columns = given.columns, given.dtypes, given.get_columns()
        else:
            names, self._types = frame.columns, frame.schema.dtypes()
            self._columns = [column.to_native() for column in frame.iter_columns()]
        self._keys = names
        super().__init__(given.shape, list(map(as_name, names)))

    def _read(self, places: Sequence[int], expected: Meanings | None) -> Iterator[Column]:
        texts = self._read_texts(places) if self.n_rows > _THREADED_ROWS else {}
        for run in runs_of(places):
            for _, group in groupby(range(run.start, run.stop), self._type_key):
                alike = list(group)
                yield from self._numbers(alike) or (
                    texts.get(p)
                    or read_vector(self._series(p), self.label(p), p in (expected or ()))
                    for p in alike
                )

    def _type_key(self, place: int) -> tuple[type, Any]:
        """NumPy would print all of a categorical type's levels to compare its own with it."""
        return type(self._types[place]), self._types[place]

    def _read_texts(self, places: Sequence[int]) -> dict[int, Column]:
        """Numbering text takes most of the time, and the libraries release the GIL for it."""
        chosen = [place for place in places if "str" in str(self._types[place]).lower()]
        if len(chosen) < 2 or (n_threads := usable_cores(self._n_jobs)) < 2:
            return {}
        series, labels = list(map(self._series, chosen)), map(self.label, chosen)
        with ThreadPoolExecutor(n_threads) as pool:
            return dict(zip(chosen, pool.map(read_vector, series, labels), strict=True))

    def _series(self, place: int) -> Any:
        if not self._is_pandas:
            return self._columns[place]
        return self._frame.iloc[:, place] if self._repeated else self._frame[self._keys[place]]

    def _numbers(self, alike: list[int]) -> list[Block]:
        """Neighbours of one type, if NumPy has it. In a wide frame, narwhals would take longest."""
        kind, is_short = self._types[alike[0]], self.n_rows <= _COPIED_ROWS
        if self._is_pandas:
            if not isinstance(kind, np.dtype) or kind.kind not in "biuf":
                return []
            if len(alike) > 2:
                is_whole = len(alike) == self.width
                part = self._frame if is_whole else self._frame.iloc[:, alike[0] : alike[-1] + 1]
                if is_short or _is_one_matrix(part):
                    return [Block(part.to_numpy())]
        elif not _PLAIN_TYPE.fullmatch(str(kind)):
            return []
        vectors = [self._series(place).to_numpy() for place in alike]
        if "int" in str(kind).lower() and any(vector.dtype.kind == "f" for vector in vectors):
            return []  # nulls have made floats of them, which may have rounded them
        return [Block(np.array(vectors).T)] if is_short else [Block(v[:, None]) for v in vectors]


def _is_one_matrix(frame: Any) -> bool:
    """Whether pandas can show these columns as a matrix without a copy."""
    return bool(np.may_share_memory(frame.iloc[:2].to_numpy(), frame.iloc[:, 0].to_numpy()))


class Columns(Table):
    """A dict of lists, arrays or series, by name."""

    def __init__(self, given: Mapping[Any, Any]) -> None:
        names, self._vectors = list(map(as_name, given)), list(given.values())
        lengths = []
        for name, vector in zip(names, self._vectors, strict=True):
            if isinstance(vector, str | bytes | Mapping) or not hasattr(vector, "__len__"):
                raise ValueError(
                    f"Column {name!r} is {vector!r}, but must list a value for each row. "
                    "predict_one takes a single row."
                )
            lengths.append(len(vector))
            if lengths[-1] != lengths[0]:
                raise ValueError(
                    f"Column {name!r} has {lengths[-1]} rows, but {names[0]!r} has {lengths[0]}."
                )
        super().__init__((max(lengths, default=0), len(names)), names)

    def _read(self, places: Sequence[int], expected: Meanings | None) -> Iterator[Column]:
        return (read_vector(self._vectors[place], self.label(place)) for place in places)
