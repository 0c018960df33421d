"""A Dask table's partitions, each with its own targets and weights, and what they add up to."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import dask
import numpy as np

from gputree.backends.dask.piece import Piece, Survey
from gputree.backends.dask.shard import Shard
from gputree.data.arrays import is_on_device, require_length
from gputree.data.columns import Block, Coded, Column
from gputree.data.examples import read_examples
from gputree.data.features import training_features
from gputree.data.schema import NOTHING, PLAIN, TEXT, Meaning, Schema
from gputree.data.sources import is_key
from gputree.data.spread import is_dask
from gputree.data.target import Target, is_amount, regression_target, target_column, target_values
from gputree.data.weights import checked_weights

_MOST_TOLD_NUMBERS = 1 << 16


class Reading(NamedTuple):
    """How an estimator reads rows."""

    target_of: Callable[[Any], Target]
    categorical: Any
    ignore: Any


def _partitions_of(collection: Any, is_alone: bool = True) -> list[Any]:
    """Each with whole rows.

    Collections that were optimised apart would each repeat the steps that they share. After one
    that shuffles, their rows would no longer match.
    """
    if not hasattr(collection, "chunks"):
        return list(collection.to_delayed(optimize_graph=is_alone))
    whole = dict.fromkeys(range(1, collection.ndim), -1)
    collection = collection.rechunk(whole) if whole else collection
    return list(collection.to_delayed(optimize_graph=is_alone).ravel())


def aligned(X: Any, given: dict[str, Any]) -> list[tuple[Any, ...]]:
    """Each partition of X, with its rows of each of the vectors `given` by name."""
    vectors = {name: own for name, own in given.items() if not (own is None or np.isscalar(own))}
    lazy = {"X": X} | {name: own for name, own in vectors.items() if is_dask(own)}
    parts = {name: _partitions_of(own, len(lazy) == 1) for name, own in lazy.items()}
    counting = {name: _lengths(own, parts[name]) for name, own in lazy.items() if vectors}
    (lengths,) = dask.compute(counting, optimize_graph=False)
    for name, vector in vectors.items():
        ends = np.cumsum(lengths.get(name) or [len(vector)]).tolist()
        require_length(range(ends[-1]), name, sum(lengths["X"]))
        if lengths.get(name) != lengths["X"]:
            own, spans = parts.get(name, [vector]), pairwise([0, *accumulate(lengths["X"])])
            parts[name] = [_rows_between(own, ends, *span) for span in spans]
    columns = (parts.get(name, [own] * len(parts["X"])) for name, own in given.items())
    return list(zip(parts["X"], *columns, strict=True))


def _lengths(collection: Any, parts: list[Any]) -> list[Any]:
    if hasattr(collection, "chunks") and not np.isnan(collection.chunks[0]).any():
        return list(collection.chunks[0])
    return list(map(dask.delayed(len), parts))


@contextmanager
def _naming(number: int) -> Iterator[None]:
    """A message's rows are those of one partition."""
    try:
        yield
    except ValueError as error:
        cause = str(error).partition(" gputree.fit(..., drop_missing_target")
        raise ValueError(
            f"In partition {number}: {cause[0]}" + " dropna drops them." * bool(cause[1])
        ) from None


def _rows_between(parts: list[Any], ends: list[int], start: int, stop: int) -> Any:
    if not is_dask(parts[0]):
        return dask.delayed(_joined([(parts[0], start, stop)]), traverse=False)
    first, last = np.searchsorted(ends, start, "right"), np.searchsorted(ends, stop)
    starts = [0, *ends]
    cuts = [(parts[i], max(start - starts[i], 0), stop - starts[i]) for i in range(first, last + 1)]
    return dask.delayed(_joined)(cuts) if stop > start else None


def _joined(cuts: list[tuple[Any, int, int]]) -> Any:
    parts = [getattr(part, "iloc", part)[start:stop] for part, start, stop in cuts]
    if len(parts) > 1 and hasattr(parts[0], "iloc"):
        from dask.dataframe.dispatch import concat

        return concat(parts)
    if len(parts) == 1:
        return parts[0]
    return (np.ma if any(map(np.ma.isMaskedArray, parts)) else np).concatenate(parts)


def adopt(
    shard: Shard, reading: Reading, number: int, X: Any, y: Any, weights: Any
) -> Survey | None:
    """Read a partition into a shard, unless it is empty."""
    if X.shape[0] == 0:
        return None
    if is_on_device(X) or hasattr(X, "nnz"):
        raise TypeError("Partitions must be NumPy arrays or pandas frames, not sparse or on a GPU.")
    with _naming(number):
        table, y, weights = read_examples(X, y, weights, 1, reading.ignore)
        target = reading.target_of(target_values(y))
        weights = checked_weights(weights, target)
        features, schema = training_features(table, reading.categorical)
    n_bytes = sum(block.n_bytes for block in features.blocks)
    spill = shard.room_for(features.n_rows, n_bytes, features.n_columns)
    piece = shard.pieces[number] = Piece(features, schema, target, weights, spill)
    return piece.survey()


def merged_classes(parts: Sequence[Any]) -> Any:
    """Those of the whole table, which a regression lacks."""
    if parts[0] is None:
        return None
    if len({isinstance(own[0], str) for own in parts}) > 1:
        raise ValueError("y mixes types: some partitions hold text, and others do not.")
    return np.unique(np.concatenate(parts))


def merged_schema(schemas: Sequence[Schema]) -> Schema:
    """The one that the whole table would have."""
    first, meanings = schemas[0], {}
    for other in schemas:
        if (other.names, other.n_columns) != (first.names, first.n_columns):
            raise ValueError("The partitions of X do not all have the same columns.")
    for column in sorted({column for schema in schemas for column in schema.meanings}):
        found = [schema.meanings.get(column, PLAIN) for schema in schemas]
        is_listed = any(schema.is_categorical[column] for schema in schemas)
        if (meaning := _merged_meaning(found, is_listed, first.titles[column])) != PLAIN:
            meanings[column] = meaning
    is_categorical = np.any([schema.is_categorical for schema in schemas], axis=0)
    return replace(first, is_categorical=is_categorical, meanings=meanings)


def _merged_meaning(found: list[Meaning], is_categorical: bool, name: str) -> Meaning:
    first, *others = dict.fromkeys(own for own in found if own.kind != NOTHING) or [found[0]]
    if any(own.origin for own in found):
        raise ValueError(
            f"Column {name!r} holds times finer than a microsecond. On Dask, round them."
        )
    if not others:
        return first
    if is_categorical and all(own.kind == TEXT for own in (first, *others)):
        return Meaning(TEXT, tuple(sorted({level for own in found for level in own.levels})))
    other = next((own.kind for own in others if own.kind != first.kind), "another order or zone")
    raise ValueError(
        f"Column {name!r} has {first.kind} in one partition and {other} in another. Give it one "
        "type, with astype."
    )


def target_digest(X: Any, y: Any) -> Column:
    """A few of the target's values, from which `guess_task` says what it would of them all."""
    if is_key(y) and y in getattr(X, "columns", ()):
        y = X[y]
    if not (is_dask(y) or is_key(y)):
        return target_column(y, "y", len(y) if y is not None else 0)
    parts, key = (_partitions_of(X), y) if is_key(y) else (_partitions_of(y), None)
    found = dask.compute(*(dask.delayed(_digest)(*own, key) for own in enumerate(parts)))
    if any(part is None for part in found):
        return Coded(["a class"], np.zeros(1, np.int32))
    return Block(np.concatenate([[0.0] * all(len(part) == 0 for part in found), *found])[:, None])


def _digest(number: int, part: Any, key: Any) -> Any:
    """None for classes."""
    if part.shape[0] == 0:
        return []
    with _naming(number):
        y = (
            target_column(part, "y", len(part))
            if key is None
            else read_examples(part, key, None, 1).y
        )
        values = target_values(y)
    if isinstance(values, Coded):
        if values.is_declared or not all(map(is_amount, values.levels)):
            return None
        values = regression_target(values).values
    if values.dtype.kind == "f" and len(fractions := values[values != np.rint(values)]):
        return fractions[:1]
    low, high = values.min(), values.max()
    if float(high) - float(low) <= 1:
        return [low, high]
    return np.append(np.unique(values)[:_MOST_TOLD_NUMBERS], high)
