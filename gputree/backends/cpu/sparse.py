"""List each row's cells, where most values lie in one bin: see `kernels/cpu/sparse.py`."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gputree.backends.threads import Threads, spans
from gputree.data.holdout import spread_picks
from gputree.kernels.cpu.sparse import list_cells
from gputree.kernels.cpu.workspace import BLOCK_COLUMNS, NO_LISTS, CellLists
from gputree.kernels.layout import Bins
from gputree.kernels.struct import address_of
from gputree.model.lists import starts_of

_MOST_STORED = 0.25  # of the values: with more, summing them all is as quick
_ROW_COST, _ITEM_COST = 20, 5  # of a row's list and of its items, where summing a code costs 1
_SAMPLE_ROWS = 256
_LEAST_VALUES = 1 << 18  # in a dense table: fewer do not repay looking at each column


def list_stored(bins: Bins, n_rows: int, threads: Threads) -> CellLists:
    """Of a sparse matrix. `NO_LISTS` unless it is sparse enough."""
    n_stored = bins.columns["n_stored"].astype(np.int64)
    if n_stored.min() < 0 or n_stored.sum() > _MOST_STORED * n_rows * len(n_stored):
        return NO_LISTS
    zero_codes = np.add.reduceat(bins.edges < 0, bins.binnings["offset"], dtype=np.int32)
    lists, blocks = _new_lists(bins, n_rows, zero_codes, n_stored)
    threads.map(lambda _, i: list_cells(bins, lists, i, *blocks[i]), range(len(blocks)))
    return lists


def list_unusual(bins: Bins, n_rows: int, n_summed: int, threads: Threads) -> CellLists:
    """Of any table with codes by column. `NO_LISTS` unless it beats summing so many a row."""
    n_columns = len(bins.columns)
    spare = n_summed - _ROW_COST * -(-n_columns // BLOCK_COLUMNS)
    if spare <= 0 or not len(bins.codes_by_column) or n_rows * n_columns < _LEAST_VALUES:
        return NO_LISTS
    codes = bins.codes_by_column.view(f"u{bins.code_size}").reshape(n_columns, n_rows)
    sample = np.sort(codes[:, spread_picks(n_rows, min(n_rows, _SAMPLE_ROWS), seed=0)])
    usual = sample[:, sample.shape[1] // 2]  # a code that most rows have is their median
    if _ITEM_COST * np.count_nonzero(sample != usual[:, None]) > spare * sample.shape[1]:
        return NO_LISTS
    counts = np.array(
        [np.count_nonzero(own != code) for own, code in zip(codes, usual, strict=True)]
    )
    lists, blocks = _new_lists(bins, n_rows, usual.astype(np.int32), counts)
    as_sparse = replace(bins, columns=bins.columns.copy())
    as_sparse.columns["n_stored"] = counts

    def list_block(_: int, block: int) -> None:
        first, last = blocks[block]
        rows = [np.flatnonzero(codes[c] != usual[c]).astype(np.int32) for c in range(first, last)]
        as_sparse.columns["rows_address"][first:last] = list(map(address_of, rows))
        list_cells(as_sparse, lists, block, first, last)

    threads.map(list_block, range(len(blocks)))
    return lists


def _new_lists(
    bins: Bins, n_rows: int, usual_codes: NDArray[np.int32], counts: NDArray[Any]
) -> tuple[CellLists, list[tuple[int, int]]]:
    """Room, and the blocks of columns. There are none if a list cannot number their cells."""
    blocks, listed = spans(0, len(counts), BLOCK_COLUMNS), counts.astype(np.int64)
    firsts = [first for first, _ in blocks]
    listed[firsts] = n_rows
    sizes = np.add.reduceat(listed, firsts)
    widths = np.diff(bins.binnings["offset"][firsts], append=len(bins.edges))
    if widths.max() > 1 << 16 or sizes.max() >= 1 << 31:
        return NO_LISTS, []
    starts, cells = np.zeros(len(blocks) * (n_rows + 1), np.int32), np.empty(sizes.sum(), np.uint16)
    return CellLists(starts_of(sizes), starts, cells, usual_codes), blocks
