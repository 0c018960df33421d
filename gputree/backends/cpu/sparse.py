"""List the cells of a sparse matrix's rows: see `kernels/cpu/sparse.py`."""

import numpy as np

from gputree.backends.threads import Threads, spans
from gputree.kernels.cpu.sparse import list_cells
from gputree.kernels.cpu.workspace import BLOCK_COLUMNS, NO_LISTS, CellLists
from gputree.kernels.layout import Bins
from gputree.model.lists import starts_of

_MOST_STORED = 0.25  # of the values: with more, summing them all is as quick


def list_rows(bins: Bins, n_rows: int, threads: Threads) -> CellLists:
    """`NO_LISTS` unless the matrix is sparse enough, and its cells can be numbered in a list."""
    n_stored, n_columns = bins.columns["n_stored"].astype(np.int64), len(bins.columns)
    if n_stored.min() < 0 or n_stored.sum() > _MOST_STORED * n_rows * n_columns:
        return NO_LISTS
    blocks = spans(0, n_columns, BLOCK_COLUMNS)
    firsts = [first for first, _ in blocks]
    n_stored[firsts] = n_rows
    sizes = np.add.reduceat(n_stored, firsts)
    widths = np.diff(bins.binnings["offset"][firsts], append=len(bins.edges))
    if widths.max() > 1 << 16 or sizes.max() >= 1 << 31:
        return NO_LISTS
    starts = np.zeros(len(blocks) * (n_rows + 1), np.int32)
    lists = CellLists(starts_of(sizes), starts, np.empty(sizes.sum(), np.uint16))
    threads.map(lambda _, i: list_cells(bins, lists, i, *blocks[i]), range(len(blocks)))
    return lists
