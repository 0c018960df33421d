"""The forms in which any table hands over its columns, before a schema gives them meaning."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from gputree.data.arrays import Array, beside

_SAMPLE_STEP = 16


class Block(NamedTuple):
    """Neighbouring columns of numbers of one type, in any layout."""

    values: Array  # (n_rows, n_columns): dense, or as `compressed` leaves it
    mask: Array | None = None  # true where a value is missing

    @property
    def is_sparse(self) -> bool:
        """Whether only the values other than zero are stored."""
        return not isinstance(self.values, np.ndarray) and sparse.issparse(self.values)

    @property
    def arrays(self) -> list[Array]:
        """All the memory that a kernel reads."""
        if self.is_sparse:
            return [self.values.data, self.values.indices]
        return [array for array in self if array is not None]

    @property
    def n_bytes(self) -> int:
        """The size of `arrays`."""
        return sum(array.nbytes for array in self.arrays)

    def dense(self) -> Array:
        """The values, zeros included."""
        return self.values.toarray() if self.is_sparse else self.values

    def take(self, rows: Array) -> "Block":
        """A copy of some rows or, for a slice of dense ones, a view."""
        rows = rows if isinstance(rows, slice) else beside(rows, self.values)
        if self.is_sparse:
            return Block(compressed(self.values[rows]))
        return Block(self.values[rows], None if self.mask is None else self.mask[rows])


class Words(tuple[str, ...]):
    """The levels of a categorical type of text. Batch after batch may come with the same."""

    numbered: tuple[Any, Any] = None, None  # the last model's codes, and each level's there


@dataclass(frozen=True)
class Coded:
    """Each row's place in a list of distinct values, or -1 where it is missing."""

    levels: Sequence[Any]
    codes: NDArray[np.signedinteger[Any]]
    is_declared: bool = False  # its type is a categorical one, which may list levels of no row
    is_ordered: bool = False
    label_type: Any = object  # of an array of the levels

    def take(self, rows: NDArray[np.intp]) -> "Coded":
        """A copy of some rows."""
        return replace(self, codes=self.codes[rows]).without_unused()

    def spread(self, by_level: Any, missing: Any, dtype: Any) -> NDArray[Any]:
        """For each row, what its level has in `by_level`."""
        table = np.empty(len(self.levels) + 1, dtype)
        table[:-1], table[-1] = by_level, missing
        return table.take(self.codes)

    def spread_bytes(self, by_level: NDArray[Any]) -> NDArray[np.uint8]:
        """As `spread`, where no row is missing and `by_level` holds bytes."""
        if len(self.levels) > 256:
            return self.spread(by_level, 0, np.uint8)
        table = by_level.astype(np.uint8).tobytes().ljust(256)  # `take` is several times slower
        return np.frombuffer(self.codes.astype(np.uint8).tobytes().translate(table), np.uint8)

    def keeping(self, is_kept: NDArray[np.bool_]) -> "Coded":
        """With only some levels. The rows of the others are missing."""
        if is_kept.all():
            return self
        levels = list(compress(self.levels, is_kept.tolist()))
        codes = self.spread(np.where(is_kept, is_kept.cumsum() - 1, -1), -1, np.int32)
        return replace(self, levels=levels, codes=codes)

    def without_unused(self) -> "Coded":
        """With only the levels that some row has, unless they give an order."""
        if self.is_ordered:
            return self
        is_used = np.zeros(len(self.levels) + 1, bool)
        is_used[self.codes[::_SAMPLE_STEP]] = True
        rare = np.flatnonzero(~is_used[:-1]).tolist()
        if len(rare) > 2 * _SAMPLE_STEP:
            is_used[self.codes] = True
        else:  # a comparison is far quicker than that
            is_used[rare] = [(self.codes == level).any() for level in rare]
        return self.keeping(is_used[:-1])

    def relabelled(self, levels: list[Any]) -> "Coded":
        """With these in place of its levels. Those that are equal become one, and None missing."""
        places = dict.fromkeys(levels, -1)
        distinct = [level for level in places if level is not None]
        if len(distinct) == len(levels):
            return replace(self, levels=levels)
        places.update(zip(distinct, range(len(distinct)), strict=True))
        codes = self.spread(list(map(places.__getitem__, levels)), -1, np.int32)
        return replace(self, levels=distinct, codes=codes)

    def first_row(self, level: int) -> int:
        """The first row that has a level."""
        return int(np.argmax(self.codes == level))


@dataclass(frozen=True)
class Times:
    """Instants, in UTC if they had a zone, or durations."""

    values: NDArray[Any]  # datetime64 or timedelta64 of any unit; NaT where missing
    is_zoned: bool = False
    date_format: str | None = None  # in which a file wrote them, unless year first

    def take(self, rows: NDArray[np.intp]) -> "Times":
        """A copy of some rows."""
        return replace(self, values=self.values[rows])


Column = Block | Coded | Times


def width_of(column: Column) -> int:
    """How many columns this stands for."""
    return int(column.values.shape[1]) if isinstance(column, Block) else 1


def parts_of(column: Column) -> list[Column]:
    """The single columns that this stands for."""
    if not isinstance(column, Block):
        return [column]
    spans = (np.s_[:, i : i + 1] for i in range(width_of(column)))
    return [Block(*(array[span] for array in column.arrays)) for span in spans]


def is_absent(column: Column, n_rows: int | None = None) -> Array:
    """Which rows, or which of the first few, have no value at all."""
    if isinstance(column, Coded):
        return column.codes[:n_rows] < 0
    if isinstance(column, Times):
        return np.isnat(column.values[:n_rows])
    flags = column.values[:n_rows] != column.values[:n_rows]
    flags = flags if column.mask is None else flags | column.mask[:n_rows]
    return flags[:, 0] if flags.shape[1] == 1 else flags.all(axis=1)


def block_of(values: Array) -> Block:
    """A vector or a matrix of numbers, masked or not, with nothing copied."""
    values = values[:, None] if values.ndim == 1 else values
    if np.ma.isMaskedArray(values):
        return Block(values.data, None if values.mask is np.ma.nomask else values.mask)
    return Block(values)


def require_places_within(matrix: Any) -> None:
    """SciPy builds a CSR or CSC matrix without checking where it says that its values lie."""
    if matrix.format not in ("csr", "csc") or not matrix.nnz:
        return
    what, count = (
        ("column", matrix.shape[1]) if matrix.format == "csr" else ("row", matrix.shape[0])
    )
    starts, places = matrix.indptr, matrix.indices[: matrix.nnz]
    if starts[0] != 0 or starts[-1] > len(places) or (starts[1:] < starts[:-1]).any():
        raise ValueError(
            "X is a sparse matrix whose indptr does not rise from 0 to its values' count."
        )
    if places.view(f"u{places.itemsize}").max() >= count:
        bad = places[(places < 0) | (places >= count)][0]
        raise ValueError(
            f"X stores a value in {what} {bad}, but its {what}s run from 0 to {count - 1}."
        )


def compressed(matrix: Any) -> Any:
    """A sparse matrix as CSC, with sorted and distinct int32 rows. The given one is not changed."""
    if matrix.nnz >= 2**31:
        raise ValueError(f"X stores {matrix.nnz:,} values, but the limit is {2**31 - 1:,}.")
    require_places_within(matrix)
    found = sparse.csc_array(matrix)
    found.indices, found.indptr = (
        np.ascontiguousarray(a, np.int32) for a in (found.indices, found.indptr)
    )
    if not (found.has_canonical_format and found.data.flags.c_contiguous):
        found = found.copy()
        found.sum_duplicates()
    return found
