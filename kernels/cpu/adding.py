"""Add one tile of words to their rows' cells, in a loop that suits how the codes lie."""

from numba import int64

from gputree.kernels.cpu.binning import AHEAD, code_address, read_code
from gputree.kernels.cpu.jit import helper, inline
from gputree.kernels.cpu.machine import add_pair, address, prefetch
from gputree.kernels.cpu.workspace import TILE_ENTRIES
from gputree.kernels.layout import Bins, column_cells
from gputree.kernels.struct import Int32s, Int64s, Shorts

BYTE_CELLS = column_cells(255)
_FEW_COLUMNS, _SHORT_ROW_BYTES = 5, 64

Listed = tuple[Int32s, Shorts]  # one block of `CellLists`: its rows' starts, or none, and its cells


@inline
def _add_row(cells: Int64s, cell: int, word: int, other: int, is_paired: bool) -> None:
    if is_paired:
        add_pair(cells, 2 * cell, word, other)
    else:
        cells[cell] += word


@inline
def _next_tile(rows: Int32s, slopes: int, is_paired: bool) -> tuple[Int32s, int, int]:
    """Its rows, and where and at what step to prefetch their words. Without slopes, any place."""
    coming = rows[TILE_ENTRIES if slopes and len(rows) >= 2 * TILE_ENTRIES else 0 :]
    return coming, slopes or address(rows, 0), (16 if is_paired else 8) if slopes else 0


@inline
def _add_even(
    first: int,
    step: int,
    rows: Int32s,
    words: Int64s,
    others: Int64s,
    is_paired: bool,
    slopes: int,
    n_columns: int,
    n_last: int,
    cells: Int64s,
) -> None:
    """For neighbouring bytes whose columns lie `BYTE_CELLS` apart, which spares their offsets."""
    coming, slopes, slope_step = _next_tile(rows, slopes, is_paired)
    for i in range(len(words)):
        later = first + rows[i + AHEAD // 2] * step
        prefetch(later)
        prefetch(later + n_columns - 1)
        prefetch(slopes + coming[i] * slope_step)
        word, other, codes, run = words[i], others[i], first + rows[i] * step, cells
        stop = codes + n_columns - n_last
        while codes < stop:
            for k in range(4):
                _add_row(run, k * BYTE_CELLS + read_code(codes + k, 1), word, other, is_paired)
            codes, run = codes + 4, run[4 * BYTE_CELLS << int64(is_paired) :]
        for k in range(n_last):
            _add_row(run, k * BYTE_CELLS + read_code(codes + k, 1), word, other, is_paired)


@inline
def _add_code(
    row: tuple[int, int, int], size: int, is_paired: bool, column: tuple[int, Int64s]
) -> None:
    """A row is the address of its codes, and its words. A column is its place there, and cells."""
    _add_row(column[1], read_code(row[0] + column[0], size), row[1], row[2], is_paired)


@inline
def _column_at(
    columns: Int32s, offsets: Int32s, cells: Int64s, c: int, size: int, spacing: tuple[bool, bool]
) -> tuple[int, Int64s]:
    """`spacing` says whether cells are paired, and whether columns lie `BYTE_CELLS` apart."""
    is_paired, is_even = spacing
    last = min(c, len(columns) - 1)
    offset = offsets[0] + c * BYTE_CELLS if is_even else offsets[last]
    return columns[last] * size, cells[offset << int64(is_paired) :]


@inline
def _add_few(
    bins: Bins,
    rows: Int32s,
    words: tuple[Int64s, Int64s],
    spacing: tuple[bool, bool],
    columns: Int32s,
    offsets: Int32s,
    cells: Int64s,
    count: int,
    size: int,
    slopes: int,
) -> None:
    """For 2 to `_FEW_COLUMNS`, whose places then stay in registers. LLVM may not unroll a loop."""
    one = _column_at(columns, offsets, cells, 0, size, spacing)
    two = _column_at(columns, offsets, cells, 1, size, spacing)
    three = _column_at(columns, offsets, cells, 2, size, spacing)
    four = _column_at(columns, offsets, cells, 3, size, spacing)
    five = _column_at(columns, offsets, cells, 4, size, spacing)
    first, step, is_paired = code_address(bins, 0, 0), len(bins.binnings) * size, spacing[0]
    coming, slopes, slope_step = _next_tile(rows, slopes, is_paired)
    for i in range(len(words[0])):
        if size == 2:  # the others serve forests
            prefetch(slopes + coming[i] * slope_step)
        later = first + rows[i + AHEAD] * step
        prefetch(later)
        prefetch(later + step - 1)
        row = first + rows[i] * step, words[0][i], words[1][i]
        _add_code(row, size, is_paired, one)
        _add_code(row, size, is_paired, two)
        if count > 2:
            _add_code(row, size, is_paired, three)
        if count > 3:
            _add_code(row, size, is_paired, four)
        if count > 4:
            _add_code(row, size, is_paired, five)


@inline
def _add_in_passes(
    bins: Bins,
    rows: Int32s,
    words: tuple[Int64s, Int64s],
    is_paired: bool,
    columns: Int32s,
    offsets: Int32s,
    cells: Int64s,
    slopes: int,
    is_even: bool,
) -> int:
    """Add what suits `_add_few`, which is short rows, and return how many columns that is."""
    n, size, done = len(columns), bins.code_size, 0
    if len(bins.binnings) * size > _SHORT_ROW_BYTES:
        return 0
    while size == 2 and done + 2 <= n:
        own, own_offsets = columns[done:], offsets[done:]
        _add_few(bins, rows, words, (is_paired, False), own, own_offsets, cells, 2, 2, slopes)
        done += 2
    while size == 1 and not is_paired and done + 3 <= n:
        count = (n - done) // -((done - n) // _FEW_COLUMNS)
        own, own_offsets = columns[done:], offsets[done:]
        # Constants, so that each copy is compiled without a loop over the columns.
        if count == 5 and is_even:
            _add_few(bins, rows, words, (False, True), own, own_offsets, cells, 5, 1, 0)
        elif count == 4 and is_even:
            _add_few(bins, rows, words, (False, True), own, own_offsets, cells, 4, 1, 0)
        elif count == 3:
            _add_few(bins, rows, words, (False, False), own, own_offsets, cells, 3, 1, 0)
        elif count == 4:
            _add_few(bins, rows, words, (False, False), own, own_offsets, cells, 4, 1, 0)
        else:
            _add_few(bins, rows, words, (False, False), own, own_offsets, cells, 5, 1, 0)
        done += count
    return done


@inline
def _add_any(
    bins: Bins,
    rows: Int32s,
    words: tuple[Int64s, Int64s],
    is_paired: bool,
    columns: Int32s,
    offsets: Int32s,
    cells: Int64s,
    is_scattered: bool,
) -> None:
    """If codes are scattered, each may have a cache line to itself, and is prefetched."""
    first, size = code_address(bins, 0, 0), bins.code_size
    low, high, step = columns[0] * size, columns[len(columns) - 1] * size, len(bins.binnings) * size
    for i in range(len(words[0])):
        later = first + rows[i + AHEAD // (4 if is_scattered else 2)] * step
        if not is_scattered:
            prefetch(later + low)
            prefetch(later + high)
        word, other, codes = words[0][i], words[1][i], first + rows[i] * step
        for c in range(len(columns)):
            place = columns[c] * size
            if is_scattered:
                prefetch(later + place)
            _add_row(cells, offsets[c] + read_code(codes + place, size), word, other, is_paired)


@inline
def _add_listed(
    listed: Listed, rows: Int32s, words: Int64s, others: Int64s, is_paired: bool, cells: Int64s
) -> None:
    starts, items = listed
    for i in range(len(words)):
        prefetch(address(starts, rows[i + AHEAD]))
        prefetch(address(items, starts[rows[min(i + AHEAD // 2, len(words) - 1)]]))
        word, other = words[i], others[i]
        for item in range(starts[rows[i]], starts[rows[i] + 1]):
            _add_row(cells, items[item], word, other, is_paired)


@inline
def add_words(
    bins: Bins,
    rows: Int32s,
    words: Int64s,
    columns: Int32s,
    offsets: Int32s,
    cells: Int64s,
    others: Int64s,
    is_paired: bool,
    slopes: int,
    listed: Listed,
) -> None:
    """`slopes` is where the next tile's words will be fetched from by row, or 0."""
    if len(listed[0]):
        _add_listed(listed, rows, words, others, is_paired, cells)
        return
    n, size = len(columns), bins.code_size
    low, high = code_address(bins, 0, columns[0]), code_address(bins, 0, columns[n - 1])
    step, is_run, is_even = len(bins.binnings) * size, size == 1, True
    for c in range(n):
        is_run &= columns[c] == columns[0] + c
        is_even &= offsets[c] == offsets[0] + c * BYTE_CELLS
    if is_run and is_even:
        run = cells[offsets[0] << int64(is_paired) :]
        # Constants, so that each copy is compiled without a loop over the last columns.
        if n & 3 == 0:
            _add_even(low, step, rows, words, others, is_paired, slopes, n, 0, run)
        elif n & 3 == 1:
            _add_even(low, step, rows, words, others, is_paired, slopes, n, 1, run)
        elif n & 3 == 2:
            _add_even(low, step, rows, words, others, is_paired, slopes, n, 2, run)
        else:
            _add_even(low, step, rows, words, others, is_paired, slopes, n, 3, run)
        return
    done = 0
    if not is_run:
        done = _add_in_passes(
            bins, rows, (words, others), is_paired, columns, offsets, cells, slopes, is_even
        )
    rest, own_offsets = columns[done:], offsets[done:]
    if is_run:
        for i in range(len(words)):
            prefetch(low + rows[i + AHEAD // 2] * step)
            prefetch(high + rows[i + AHEAD // 2] * step)
            word, other, codes = words[i], others[i], low + rows[i] * step
            for c in range(n):
                _add_row(cells, offsets[c] + read_code(codes + c, 1), word, other, is_paired)
    elif step > 2 * _SHORT_ROW_BYTES:
        _add_any(bins, rows, (words, others), is_paired, rest, own_offsets, cells, True)
    elif done < n:
        _add_any(bins, rows, (words, others), is_paired, rest, own_offsets, cells, False)


@helper
def add_rows(
    bins: Bins,
    rows: Int32s,
    words: Int64s,
    columns: Int32s,
    offsets: Int32s,
    cells: Int64s,
    slopes: int,
    listed: Listed,
) -> None:
    """`add_words`, with one for each row."""
    add_words(bins, rows, words, columns, offsets, cells, words, False, slopes, listed)
