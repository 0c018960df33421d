"""One column on its own: a series of pandas, polars or Arrow, an array or a list."""

import weakref
from collections.abc import Sequence
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.stable.v2 import dependencies

from gputree.data.arrays import NOT_A_TIME, as_array, is_on_device, to_host
from gputree.data.columns import Block, Coded, Column, Times, Words
from gputree.data.objects import column_of

_WORDS: dict[int, Words] = {}


def is_series(given: Any) -> bool:
    """Whether this is a column of a frame that narwhals knows."""
    return dependencies.is_into_series(_chunked(given))


def read_vector(given: Any, label: str, keeps_unused: bool = False) -> Column:
    """One column: a series, an array or a list. Levels of text that no row has may be kept."""
    pandas = dependencies.get_pandas()
    if pandas and isinstance(given, pandas.Series) and given.dtype.name == "category":
        own = given.array  # narwhals takes longer to wrap it than this does to read it
        column = Coded(_levels_of(own.categories), own.codes, True, bool(own.ordered))
        is_kept = keeps_unused and isinstance(column.levels, Words)
        return column if is_kept else column.without_unused()
    if not isinstance(given, np.ndarray) and is_series(given):
        return _read_series(nw.from_native(_chunked(given), series_only=True), label)
    vector = to_host(given) if is_on_device(given) else as_array(given, label)
    if vector.ndim != 1:
        raise ValueError(f"{label} must have one value for each row, not the shape {vector.shape}.")
    return column_of(vector, label)


def _levels_of(categories: Any) -> Sequence[Any]:
    """Of a pandas index, which cannot change. Text is listed once while that lives."""
    if (key := id(categories)) not in _WORDS:
        levels = categories.tolist()
        if set(map(type, levels)) != {str}:
            return levels
        _WORDS[key] = Words(levels)
        weakref.finalize(categories, _WORDS.pop, key, None)
    return _WORDS[key]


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
    is_ordered = series.dtype == nw.Enum  # older polars orders a categorical by first appearance
    if is_declared and not series.implementation.is_polars():
        is_ordered = nw.is_ordered_categorical(series)
    arrow = dependencies.get_pyarrow()
    if arrow and series.implementation.is_polars() and not is_declared:  # Arrow is twice as quick
        return read_vector(arrow.chunked_array(native), label)
    if series.implementation.is_pandas() and is_declared:
        return read_vector(native, label)
    if series.implementation.is_pandas():
        try:
            codes, levels = dependencies.get_pandas().factorize(native.to_numpy(object, copy=False))
        except TypeError:  # narwhals judges objects by the first few; this names the odd one
            return column_of(native.to_numpy(), label)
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
