"""pandas, polars and Arrow tables and their columns, through narwhals; and dicts of columns."""

import re
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby
from typing import Any

import narwhals as nw
import numpy as np
from narwhals import dependencies

from gputree.data.arrays import NOT_A_TIME, as_array, is_on_device, to_host
from gputree.data.columns import Block, Coded, Column, Times
from gputree.data.cores import usable_cores
from gputree.data.objects import column_of
from gputree.data.tables import Meanings, Table, as_name, runs_of

_COPIED_ROWS = 4096  # so short a column is quicker to copy with its neighbours than to describe
_THREADED_ROWS = 50_000
_PLAIN_TYPE = re.compile(r"(?i)double|float(32|64)?|u?int(8|16|32|64)")  # to polars or Arrow


def is_frame(given: Any) -> bool:
    """Whether this is a frame that narwhals knows, lazy or not."""
    if dependencies.is_pandas_dataframe(given) or _is_arrow(given):
        return True  # narwhals would refuse repeated names
    return isinstance(nw.from_native(given, pass_through=True), nw.DataFrame | nw.LazyFrame)


def _is_arrow(given: Any) -> bool:
    arrow = dependencies.get_pyarrow()
    return arrow is not None and isinstance(given, arrow.Table | arrow.RecordBatch)


def is_series(given: Any) -> bool:
    """Whether this is one column of such a frame."""
    return dependencies.is_into_series(_chunked(given))


class Frame(Table):
    """Columns of numbers are left where they are, if the library can show them so."""

    def __init__(self, given: Any, n_jobs: int | None) -> None:
        self._frame, self._n_jobs = given, n_jobs
        self._is_pandas = dependencies.is_pandas_dataframe(given)
        if self._is_pandas:
            names, self._types = given.columns.tolist(), given.dtypes.tolist()
        elif _is_arrow(given):
            given = dependencies.get_pyarrow().table(given)
            names, self._types, self._columns = (
                given.column_names,
                given.schema.types,
                given.columns,
            )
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
            for _, group in groupby(range(run.start, run.stop), self._types.__getitem__):
                alike = list(group)
                yield from self._numbers(alike) or (
                    texts.get(p) or read_vector(self._series(p), self.label(p)) for p in alike
                )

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


def read_vector(given: Any, label: str) -> Column:
    """One column: a series, an array or a list."""
    if not isinstance(given, np.ndarray) and is_series(given):
        return _read_series(nw.from_native(_chunked(given), series_only=True), label)
    vector = to_host(given) if is_on_device(given) else as_array(given, label)
    if vector.ndim != 1:
        raise ValueError(f"{label} must have one value for each row, not the shape {vector.shape}.")
    return column_of(vector, label)


def _chunked(given: Any) -> Any:
    """Bare arrays of pandas and Arrow as the series that narwhals takes."""
    pandas, arrow = dependencies.get_pandas(), dependencies.get_pyarrow()
    if pandas and isinstance(given, pandas.api.extensions.ExtensionArray | pandas.Index):
        return pandas.Series(given, copy=False)
    return arrow.chunked_array([given]) if arrow and isinstance(given, arrow.Array) else given


def _read_series(series: Any, label: str) -> Column:
    native, pandas = series.to_native(), dependencies.get_pandas()
    if series.implementation.is_pandas():
        if isinstance(native.dtype, np.dtype) and native.dtype != object:
            return column_of(native.to_numpy(), label)
        if isinstance(native.dtype, pandas.PeriodDtype):
            return Times(native.dt.to_timestamp().to_numpy())
        if isinstance(native.array, pandas.arrays.ArrowExtensionArray):
            return read_vector(native.array.__arrow_array__(), label)
    kind = series.dtype
    if kind in (nw.String, nw.Categorical, nw.Enum):
        return _coded(series, label)
    if kind == nw.Datetime and kind.time_zone:
        return Times(series.dt.convert_time_zone("UTC").dt.replace_time_zone(None).to_numpy(), True)
    if kind == nw.Time:
        native = native.cast("time64[ns]") if series.implementation.is_pyarrow() else native
        ticks = nw.from_native(native, series_only=True).cast(nw.Int64).fill_null(NOT_A_TIME)
        return Times(ticks.to_numpy().view("m8[ns]"))
    if kind in (nw.Decimal, nw.Int128, nw.UInt128):
        rounded = series.cast(nw.String).cast(nw.Float64)  # by text, which rounds correctly
        if kind != nw.Decimal or rounded.n_unique() < series.n_unique():
            return column_of(np.array(series.to_list(), object), label)  # which names the value
        series = rounded
    elif kind.is_nested():
        raise TypeError(f"{label} has the type {kind}, which no tree can split. ignore= drops it.")
    elif (kind.is_integer() or kind == nw.Boolean) and series.null_count():
        filled = series.fill_null(False if kind == nw.Boolean else 0)
        return Block(filled.to_numpy()[:, None], series.is_null().to_numpy()[:, None])
    return column_of(np.asarray(series.to_numpy()), label)


def _coded(series: Any, label: str) -> Column:
    """narwhals has no call for this, and its nearest takes pandas ten times as long."""
    native, is_declared = series.to_native(), series.dtype != nw.String
    is_ordered = is_declared and nw.is_ordered_categorical(series)
    if series.implementation.is_polars() and not is_declared and dependencies.get_pyarrow():
        return read_vector(
            dependencies.get_pyarrow().chunked_array(native), label
        )  # twice as quick
    if series.implementation.is_pandas() and is_declared:
        levels, codes = native.array.categories, native.array.codes
    elif series.implementation.is_pandas() and native.dtype != object:
        codes, levels = native.array.factorize()
    elif series.implementation.is_pyarrow():
        whole = _one_dictionary(native) if is_declared else native.dictionary_encode()
        levels = whole.chunks[-1].dictionary
        indices = [chunk.indices.cast("int32").fill_null(-1).to_numpy() for chunk in whole.chunks]
        codes = np.concatenate(indices, dtype=np.intp)
    elif series.implementation.is_polars():
        polars = dependencies.get_polars()
        if series.dtype != nw.Enum:
            native = native.cast(polars.Enum(native.unique().drop_nulls().cast(polars.String)))
        levels = native.dtype.categories
        codes = native.to_physical().cast(polars.Int32).fill_null(-1).to_numpy()
    else:
        return column_of(np.asarray(series.to_numpy(), object), label)
    listed = levels.to_list() if hasattr(levels, "to_list") else levels.tolist()
    column = Coded(listed, codes, is_declared, is_ordered)
    if is_declared and series.implementation.is_pyarrow():  # which may list a level twice, or null
        column = column.relabelled(listed)
    return column.without_unused() if is_declared else column


def _one_dictionary(chunks: Any) -> Any:
    """Arrow's categoricals, whose chunks may each have levels of their own."""
    arrow, kind = dependencies.get_pyarrow(), chunks.type
    if chunks.num_chunks > 1 and any(chunk.dictionary.null_count for chunk in chunks.chunks):
        return chunks.cast(kind.value_type).dictionary_encode()  # it cannot unify those
    return chunks.cast(arrow.dictionary("int32", kind.value_type)).unify_dictionaries()
