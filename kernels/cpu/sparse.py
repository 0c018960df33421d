"""Visit only the values that a sparse matrix stores. What is left over belongs to zero's bin.

Where all columns are summed, each row lists its cells. Where a node draws few, each column's stored
rows are looked up among the node's entries. A dense table's rows are listed too, if most of each
column lies in one bin: that bin then stands for zero's.
"""

from typing import Any

from gputree.kernels.cpu.binning import AHEAD, code_address, read_code
from gputree.kernels.cpu.columns import stored_row
from gputree.kernels.cpu.jit import helper, inline, kernel
from gputree.kernels.cpu.machine import prefetch
from gputree.kernels.cpu.workspace import CellLists, Scratch
from gputree.kernels.layout import Bins
from gputree.kernels.struct import Int32s, Int64s

_LEAST_ROWS_PER_VALUE = 4


@inline
def _code_at(bins: Bins, row: int, column: int) -> int:
    return read_code(code_address(bins, row, column), bins.code_size)


@inline
def row_starts(lists: CellLists, block: int) -> Int32s:
    """Where each row's list begins among the block's cells, and then where the last one ends."""
    length = len(lists.starts) // (len(lists.block_starts) - 1)
    return lists.starts[block * length : (block + 1) * length]


@kernel
def list_cells(bins: Bins, lists: CellLists, block: int, first: int, last: int) -> None:
    """For a block, which is of the columns `first` to `last`."""
    starts, cells = row_starts(lists, block), lists.cells[lists.block_starts[block] :]
    cursors, place = starts[1:], 0
    for column in range(first + 1, last):
        for i in range(bins.columns[column].n_stored):
            cursors[stored_row(bins.columns[column], i)] += 1
    for row in range(len(cursors)):
        prefetch(code_address(bins, row + AHEAD, first))
        cells[place] = _code_at(bins, row, first)
        cursors[row], place = place + 1, place + 1 + cursors[row]
    for column in range(first + 1, last):
        source, offset = bins.columns[column], bins.binnings[column].offset
        for i in range(source.n_stored):
            row = stored_row(source, i)
            cells[cursors[row]] = offset - bins.binnings[first].offset + _code_at(bins, row, column)
            cursors[row] += 1


@inline
def _total(cells: Int64s, binning: Any) -> int:
    total = 0
    for code in range(binning.n_bins + 1):
        total += cells[code]
    return total


@helper
def make_up_total(binning: Any, usual_code: int, total: int, cells: Int64s) -> None:
    """Add to one bin what a column's cells lack of a total."""
    cells[usual_code] += total - _total(cells, binning)


@helper
def make_up_block(bins: Bins, lists: CellLists, first: int, last: int, cells: Int64s) -> None:
    """In one plane of a block, whose first column is complete."""
    base, total = bins.binnings[first].offset, _total(cells, bins.binnings[first])
    for column in range(first + 1, last):
        binning = bins.binnings[column]
        make_up_total(binning, lists.usual_codes[column], total, cells[binning.offset - base :])


@inline
def is_looked_up(bins: Bins, scratch: Scratch, column: int, n_entries: int) -> bool:
    """Whether a column stores few values, beside so many entries and beside all the rows."""
    n_rows = len(scratch.entry_by_row)
    if n_rows == 0:
        return False
    return 0 <= bins.columns[column].n_stored < min(n_entries, n_rows // _LEAST_ROWS_PER_VALUE)


@helper
def note_entries(scratch: Scratch, rows: Int32s) -> None:
    """For `look_up`."""
    for i in range(len(rows)):
        scratch.entry_by_row[rows[i]] = i


@helper
def look_up(bins: Bins, scratch: Scratch, column: int, rows: Int32s) -> int:
    """List the entries whose values are stored, in `ranks`, with their `codes`, and count them."""
    source, places, count = bins.columns[column], scratch.ranks, 0
    for i in range(source.n_stored):
        row = stored_row(source, i)
        place = places[count] = min(max(scratch.entry_by_row[row], 0), len(rows) - 1)
        count += rows[place] == row  # so what other nodes have left need not be cleared
    for i in range(count):
        scratch.codes[i] = _code_at(bins, rows[places[i]], column)
    return count
