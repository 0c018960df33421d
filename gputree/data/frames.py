"""pandas, polars and Arrow tables and their columns, through narwhals; and dicts of columns."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any

import narwhals as nw
import numpy as np
from narwhals import dependencies

from gputree.data.arrays import as_array, is_on_device, to_host
from gputree.data.columns import Block, Coded, Column, Times
from gputree.data.objects import coded_objects, column_of
from gputree.data.tables import Meanings, Table, as_name, runs_of

_COPIED_ROWS = 4096  # so short a column is quicker to copy with its neighbours than to describe
_FLOAT_DIGITS = 15


def is_frame(given: Any) -> bool:
    """Whether this is a frame that narwhals knows, lazy or not."""
    if dependencies.is_pandas_dataframe(given):  # narwhals would refuse repeated names
        return True
    return dependencies.is_pyarrow_table(given) or isinstance(
        nw.from_native(given, pass_through=True), nw.DataFrame | nw.LazyFrame
    )


def is_series(given: Any) -> bool:
    """Whether this is one column of such a frame."""
    return dependencies.is_into_series(_chunked(given))


class Frame(Table):
    """Columns of numbers are left where they are, if the library can show them so."""

    def __init__(self, given: Any) -> None:
        self._is_pandas = dependencies.is_pandas_dataframe(given)
        if self._is_pandas:
            names, self._types = given.columns.tolist(), given.dtypes.tolist()
        elif dependencies.is_pyarrow_table(given):
            names, self._types = given.column_names, given.schema.types
            given = nw.from_native(given.rename_columns(list(map(str, range(len(names))))))
        elif isinstance(given := nw.from_native(given), nw.LazyFrame):
            raise TypeError("X is a lazy frame. Collect its rows first, or pass a file's path.")
        else:
            names, self._types = given.columns, list(given.schema.values())
        self._frame, self._keys = given, given.columns
        super().__init__(given.shape, list(map(as_name, names)))

    def _read(self, places: Sequence[int], expected: Meanings | None) -> Iterator[Column]:
        for run in runs_of(places):
            for _, group in groupby(range(run.start, run.stop), self._types.__getitem__):
                alike = list(group)
                if len(alike) > 2 and (block := self._block(alike[0], alike[-1] + 1)):
                    yield block
                else:
                    yield from (read_vector(self._series(p), self.label(p)) for p in alike)

    def _series(self, place: int) -> Any:
        if not self._is_pandas:
            return self._frame.get_column(self._keys[place])
        return self._frame.iloc[:, place] if self._repeated else self._frame[self._keys[place]]

    def _block(self, start: int, stop: int) -> Block | None:
        """Neighbours of one type as one matrix, if they are one already or are short."""
        kind, is_short = self._types[start], self.n_rows <= _COPIED_ROWS
        if not self._is_pandas:
            is_float = nw.from_native(self._series(start), series_only=True).dtype.is_float()
            if not (is_short and is_float):
                return None
            return Block(self._frame[:, start:stop].to_numpy())
        if not isinstance(kind, np.dtype) or kind.kind not in "biuf":
            return None
        part = self._frame if stop - start == self.width else self._frame.iloc[:, start:stop]
        if is_short or np.may_share_memory(
            part.iloc[:2].to_numpy(), self._series(start).to_numpy()
        ):
            return Block(part.to_numpy())
        return None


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
    native = series.to_native()
    if series.implementation.is_pandas():
        if isinstance(native.dtype, np.dtype) and native.dtype != object:
            return column_of(native.to_numpy(), label)
        if isinstance(native.dtype, dependencies.get_pandas().PeriodDtype):
            return Times(native.dt.to_timestamp().to_numpy())
        if hasattr(native.dtype, "pyarrow_dtype"):
            return read_vector(native.array.__arrow_array__(), label)
    kind = series.dtype
    if kind in (nw.String, nw.Categorical, nw.Enum):
        return _coded(series, label)
    if kind == nw.Datetime and kind.time_zone:
        return Times(series.dt.convert_time_zone("UTC").dt.replace_time_zone(None).to_numpy(), True)
    if kind == nw.Decimal and kind.precision <= _FLOAT_DIGITS:  # by text, which rounds correctly
        series = series.cast(nw.String).cast(nw.Float64)
    elif kind == nw.Decimal or kind in (nw.Int128, nw.UInt128):
        return column_of(np.array(series.to_list(), object), label)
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
    if series.implementation.is_pandas() and is_declared:
        levels, codes = native.array.categories, native.array.codes
    elif series.implementation.is_pandas() and native.dtype != object:
        codes, levels = native.array.factorize()
    elif series.implementation.is_pyarrow():
        whole = native.dictionary_encode().unify_dictionaries()
        levels = whole.chunk(0).dictionary
        indices = [chunk.indices.cast("int32").fill_null(-1).to_numpy() for chunk in whole.chunks]
        codes = np.concatenate(indices) if len(indices) > 1 else indices[0]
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
        distinct = coded_objects(listed, label)
        codes = column.spread(distinct.codes, -1, np.int32)
        column = Coded(distinct.levels, codes, is_declared, is_ordered)
    return column.without_unused() if is_declared else column
