"""Feature columns as numbers that float64 holds exactly, which is all that kernels read."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gputree.data.arrays import Array, is_on_device, to_host
from gputree.data.columns import (
    Block,
    Coded,
    Column,
    Times,
    Words,
    block_of,
    is_absent,
    parts_of,
    width_of,
)
from gputree.data.exact import exact_block
from gputree.data.objects import as_known_text, settled
from gputree.data.schema import (
    BOOLEANS,
    DATES,
    DURATIONS,
    NOTHING,
    NUMBERS,
    PLAIN,
    RANKED_NUMBERS,
    TEXT,
    Meaning,
    Schema,
)
from gputree.data.tables import Meanings, Table
from gputree.data.times import microseconds, training_microseconds

_RAW = NUMBERS, BOOLEANS, NOTHING  # numbers need no converting for these

type Unneeded = Callable[[], Sequence[int]] | None  # called only if sparing them would help


@dataclass(frozen=True)
class Features:
    """The columns of X, left where they are whenever a kernel can read them there."""

    blocks: Sequence[Block]

    @property
    def n_rows(self) -> int:
        """The number of rows."""
        return int(self.blocks[0].values.shape[0])

    @property
    def n_columns(self) -> int:
        """The number of columns."""
        return sum(block.values.shape[1] for block in self.blocks)

    @property
    def matrices(self) -> list[Array]:
        """The values as they lie."""
        return [block.values for block in self.blocks]

    @property
    def is_on_device(self) -> bool:
        """Whether the values are in GPU memory."""
        return is_on_device(self.blocks[0].values)

    def on_host(self) -> "Features":
        """The same values, copied if they are on a GPU."""
        if not self.is_on_device:
            return self
        return Features([Block(*map(to_host, block)) for block in self.blocks])

    def take(self, rows: Array) -> "Features":
        """See `Block.take`."""
        if isinstance(rows, slice) and rows == slice(0, self.n_rows):
            return self
        return Features([block.take(rows) for block in self.blocks])


@dataclass(frozen=True)
class SpreadFeatures(Features):
    """Those of a cluster's partitions. Its one block has no rows."""

    host: Any
    length: int

    @property
    def n_rows(self) -> int:
        return self.length


def training_features(table: Table, categorical: Any) -> tuple[Features, Schema]:
    """Learn the schema. `categorical` is the estimators' `categorical_features`."""
    places = table.feature_places
    if not places:
        raise ValueError(
            f"{table.title} has 0 feature(s) (shape={(table.n_rows, 0)}) while a minimum of 1 is "
            "required."
        )
    names = None if table.names is None else tuple(table.names[place] for place in places)
    for name in names or ():
        table.place_named(name)  # which refuses a repeated one
    is_categorical, blocks, meanings = _listed(categorical, table), [], {}
    for number, column in _read(table, places, None):
        block, meaning = _learn(column, table, places, number)
        blocks.append(block)
        if meaning != PLAIN:
            meanings.update(dict.fromkeys(range(number, number + width_of(block)), meaning))
        if names is not None and not isinstance(column, Coded):  # whose type then says nothing
            meanings.update((number + i, Meaning(NOTHING)) for i in _blank_columns(block))
        if isinstance(column, Coded) and not column.is_ordered:
            is_categorical[number] |= meaning.kind == TEXT or (
                meaning == PLAIN and isinstance(categorical, str)
            )
    source = table.left_out, table.spelling, table.target
    return Features(blocks), Schema(is_categorical, meanings, names, *source)


def prediction_features(
    table: Table, places: Sequence[int], schema: Schema, unneeded: Unneeded = None
) -> Features:
    """Read the columns at `places` as they were read in training. An unseen rank is missing.

    Those that `unneeded` gives, by their numbers in the model, may come back blank.
    """
    if unneeded is not None:
        table = table.sparing(lambda: [places[number] for number in unneeded()])
    expected = {places[number]: meaning for number, meaning in schema.meanings.items()}
    blocks = []
    for number, column in _read(table, places, expected):
        span = range(number, number + width_of(column))
        meanings = [schema.meanings.get(i, PLAIN) for i in span] if expected else []
        other = next((i for i, meaning in enumerate(meanings) if meaning.kind not in _RAW), None)
        if isinstance(column, Block) and other is None:
            blocks.append(exact_block(column, table, places[number : span.stop]))
        elif isinstance(column, Block) and (column.is_sparse or is_on_device(column.values)):
            raise ValueError(
                f"{table.label(places[number + (other or 0)])} was fitted on "
                f"{meanings[other or 0].kind}, which a sparse matrix or a GPU array cannot hold."
            )
        else:
            blocks += [
                _apply(
                    part, schema.meanings.get(i, PLAIN), table, places[i], schema.is_categorical[i]
                )
                for i, part in zip(span, parts_of(column), strict=True)
            ]
    return Features(blocks)


def _read(
    table: Table, places: Sequence[int], expected: Meanings | None
) -> Iterator[tuple[int, Column]]:
    """Each column, or block of them, with its number among `places`."""
    number = 0
    for column in table.read(places, expected):
        if isinstance(column, Coded) and not isinstance(column.levels, Words):
            if expected and (meaning := expected.get(places[number], PLAIN)).kind == TEXT:
                column = as_known_text(column, meaning.codes)
            column = settled(column, table.label(places[number]))
        yield number, column
        number += width_of(column)


def _listed(categorical: Any, table: Table) -> NDArray[np.bool_]:
    """The columns that `categorical_features` lists."""
    mask = np.zeros(table.width, bool)
    listed = [] if isinstance(categorical, str | None) else list(categorical)
    if listed and all(isinstance(item, bool | np.bool_) for item in listed):
        if len(listed) != len(table.feature_places):
            raise ValueError(
                f"categorical_features has {len(listed)} booleans for "
                f"{len(table.feature_places)} columns."
            )
        return np.array(listed)
    for key in listed:  # as in scikit-learn, a number is a place even where names are numbers
        is_place = isinstance(key, Integral) and 0 <= int(key) < table.width
        mask[key if is_place else table.find(key, "categorical_features")] = True
    return np.delete(mask, table.left_out) if table.left_out else mask


def _learn(
    column: Column, table: Table, places: Sequence[int], number: int
) -> tuple[Block, Meaning]:
    if isinstance(column, Times):
        numbers, origin = training_microseconds(column.values, table.label(places[number]))
        details = origin, column.is_zoned, column.date_format
        return block_of(numbers), Meaning(_kind(column), (), *details)
    kind = _kind(column)
    if isinstance(column, Block):
        block = exact_block(column, table, places[number : number + width_of(column)])
        return block, PLAIN if table.names is None or kind == NUMBERS else Meaning(kind)
    if kind == TEXT or (column.is_ordered and column.levels):
        levels = tuple(column.levels if column.is_ordered else sorted(column.levels))
        meaning = Meaning(TEXT if kind == TEXT else RANKED_NUMBERS, levels)
    else:
        meaning = Meaning(kind)
    return _apply(column, meaning, table, places[number]), meaning


def _apply(
    column: Column, meaning: Meaning, table: Table, place: int, is_categorical: bool = False
) -> Block:
    """One column as numbers. An unseen category gets a number that no test lists."""
    kind, wanted = _kind(column), meaning.kind
    if isinstance(column, Block):
        if wanted in (NUMBERS, BOOLEANS):
            return exact_block(column, table, [place])
        if wanted == RANKED_NUMBERS:
            column = _as_coded(exact_block(column, table, [place]))
    if wanted == NOTHING or _is_blank(column):
        return Block(np.broadcast_to(np.float32(np.nan), (table.n_rows, 1)))
    if isinstance(column, Times) and kind == wanted:
        return block_of(microseconds(column.values, meaning.origin, table.label(place)))
    if isinstance(column, Coded) and kind != TEXT and wanted in (NUMBERS, BOOLEANS):
        return block_of(column.spread(column.levels, np.nan, float))
    if isinstance(column, Coded) and meaning.levels and (kind == TEXT) == (wanted == TEXT):
        codes = _numbers_of(column.levels, meaning)
        if is_categorical:
            codes = np.where(np.isnan(codes), len(meaning.levels), codes)
        if codes.max() < 256 and column.codes.min() >= 0:  # false for NaN too
            return block_of(column.spread_bytes(codes))
        return block_of(column.spread(codes, np.nan, meaning.code_type))
    row, value = _first_value(column)
    raise ValueError(
        f"{table.label(place)} held {wanted} when the model was fitted, but row {row} holds "
        f"{value!r}. Give it the same type, with NaN or None for a missing value."
    )


def _numbers_of(levels: Sequence[Any], meaning: Meaning) -> NDArray[np.float64]:
    codes, numbers = levels.numbered if isinstance(levels, Words) else (None, None)
    if numbers is None or codes is not meaning.codes:
        numbers = np.fromiter(map(meaning.codes.__getitem__, levels), float)
        if isinstance(levels, Words):
            levels.numbered = meaning.codes, numbers
    return numbers


def _kind(column: Column) -> str:
    if isinstance(column, Times):
        return DATES if column.values.dtype.kind == "M" else DURATIONS
    if isinstance(column, Block):
        return BOOLEANS if column.values.dtype == bool else NUMBERS
    return NOTHING if not column.levels else TEXT if type(column.levels[0]) is str else NUMBERS


def _blank_columns(block: Block) -> list[int]:
    if block.mask is None and not np.isnan(block.values[0]).any():
        return []
    return [i for i, part in enumerate(parts_of(block)) if _is_blank(part)]


def _is_blank(column: Column) -> bool:
    return bool(is_absent(column, 1)[0] and is_absent(column).all())


def _first_value(column: Column) -> tuple[int, Any]:
    row = int(is_absent(column).argmin())
    if isinstance(column, Coded):
        return row, column.levels[column.codes[row]]
    return row, column.values[row, 0].item() if isinstance(column, Block) else column.values[row]


def _as_coded(block: Block) -> Coded:
    levels, codes = np.unique(block.values[:, 0], return_inverse=True)
    return Coded(levels.astype(float).tolist(), np.where(is_absent(block), -1, codes))
