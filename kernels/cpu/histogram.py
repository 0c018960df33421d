"""Sum a node's words by bin.

A histogram is a plane per class, or a plane of weights and one of weighted targets. Entries are
sorted by class, so only one plane is written at a time, and it stays in the cache.
"""

from typing import Any

from numba import int64

from gputree.kernels.cpu.binning import AHEAD, code_address, read_code
from gputree.kernels.cpu.entries import class_end, fill_words, first_entry
from gputree.kernels.cpu.jit import helper, inline
from gputree.kernels.cpu.machine import add_pair, address, bit_length, prefetch
from gputree.kernels.cpu.sparse import make_up_block, row_starts
from gputree.kernels.cpu.workspace import BLOCK_COLUMNS, TILE_ENTRIES, Scratch, Visit
from gputree.kernels.layout import AMOUNT, COUNT, WEIGHT, Bins, Fit, column_cells
from gputree.kernels.struct import Int32s, Int64s, Shorts

BYTE_CELLS = column_cells(255)
_FEW_COLUMNS, _SHORT_ROW_BYTES = 5, 64
_COUNT_BITS = 16  # below the weight, where the two share a word
NOT_LISTED = -1

Listed = tuple[Int32s, Shorts]  # one block of `CellLists`: its rows' starts, or none, and its cells


@inline
def set_plane(plane: Any, start: int, stop: int, word: int, slot: int, n_built: int) -> None:
    plane.start, plane.stop, plane.word, plane.slot = start, stop, word, slot
    plane.n_built = n_built
    plane.below = plane.above = plane.missing = 0


@helper
def lay_planes(fit: Fit, visit: Visit) -> None:
    """List the node's planes. `slot` is a plane's place in a stored histogram."""
    entries, planes, totals = fit.entries, visit.planes, visit.totals[0]
    first, n_rows = first_entry(entries, visit.node[0]), visit.node[0].n_rows
    count = start = 0
    while start < n_rows:
        stop = class_end(entries, first + start, first + n_rows) - first
        label = entries.labels[entries.rows[first + start]] if fit.rule.n_classes else 0
        n_built = 1 if fit.rule.n_classes else 2 + fit.rule.counts_rows
        set_plane(planes[count], start, stop, WEIGHT, label, n_built)
        count, start = count + 1, stop
    totals.n_weight_planes = count
    if fit.rule.n_classes == 0:
        set_plane(planes[count], 0, n_rows, AMOUNT, 1, 0)
        count += 1
    if fit.rule.counts_rows:
        set_plane(planes[count], 0, n_rows, COUNT, fit.rule.n_classes or 2, fit.rule.n_classes > 0)
        count += 1
    totals.n_planes = count


@inline
def clear(cells: Int64s) -> None:
    """Set to zero."""
    for i in range(len(cells)):
        cells[i] = 0


@helper
def add_cells(cells: Int64s, sign: int, sums: Int64s) -> None:
    """Add one plane to another, or take it away."""
    for i in range(len(cells)):
        sums[i] += sign * cells[i]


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
def _first_few(values: Int32s, count: int) -> tuple[int, int, int, int, int]:
    last = count - 1
    return values[0], values[min(1, last)], values[min(2, last)], values[min(3, last)], values[last]


@inline
def _add_few(
    bins: Bins,
    rows: Int32s,
    words: tuple[Int64s, Int64s],
    is_paired: bool,
    columns: Int32s,
    offsets: Int32s,
    cells: Int64s,
    count: int,
    size: int,
    slopes: int,
) -> None:
    """For at most `_FEW_COLUMNS`, whose places then stay in registers."""
    places, starts = _first_few(columns, count), _first_few(offsets, count)
    first, step = code_address(bins, 0, 0), len(bins.binnings) * size
    coming, slopes, slope_step = _next_tile(rows, slopes, is_paired)
    for i in range(len(words[0])):
        if size == 2:  # the others serve forests
            prefetch(slopes + coming[i] * slope_step)
        later = first + rows[i + AHEAD] * step
        prefetch(later)
        prefetch(later + step - 1)
        word, other, codes = words[0][i], words[1][i], first + rows[i] * step
        for c in range(count):
            code = read_code(codes + places[c] * size, size)
            _add_row(cells[starts[c] << int64(is_paired) :], code, word, other, is_paired)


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
) -> int:
    """Add what suits `_add_few`, which is short rows, and return how many columns that is."""
    n, size, done = len(columns), bins.code_size, 0
    if len(bins.binnings) * size > _SHORT_ROW_BYTES:
        return 0
    while size == 2 and done + 2 <= n:
        _add_few(bins, rows, words, is_paired, columns[done:], offsets[done:], cells, 2, 2, slopes)
        done += 2
    while size == 1 and not is_paired and done + 3 <= n:
        count = (n - done) // -((done - n) // _FEW_COLUMNS)
        # Constants, so that each copy is compiled without a loop over the columns.
        if count == 3:
            _add_few(bins, rows, words, False, columns[done:], offsets[done:], cells, 3, 1, 0)
        elif count == 4:
            _add_few(bins, rows, words, False, columns[done:], offsets[done:], cells, 4, 1, 0)
        else:
            _add_few(bins, rows, words, False, columns[done:], offsets[done:], cells, 5, 1, 0)
        done += count
    return done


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
def _add_words(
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
            bins, rows, (words, others), is_paired, columns, offsets, cells, slopes
        )
    for i in range(len(words) if done < n else 0):
        prefetch(low + rows[i + AHEAD // 2] * step)
        prefetch(high + rows[i + AHEAD // 2] * step)
        word, other = words[i], others[i]
        if is_run:
            codes = low + rows[i] * step
            for c in range(n):
                _add_row(cells, offsets[c] + read_code(codes + c, 1), word, other, is_paired)
        else:
            codes = code_address(bins, rows[i], 0)
            for c in range(done, n):
                code = read_code(codes + columns[c] * size, size)
                _add_row(cells, offsets[c] + code, word, other, is_paired)


@helper
def _add_rows(
    bins: Bins,
    rows: Int32s,
    words: Int64s,
    columns: Int32s,
    offsets: Int32s,
    cells: Int64s,
    slopes: int,
    listed: Listed,
) -> None:
    _add_words(bins, rows, words, columns, offsets, cells, words, False, slopes, listed)


@helper
def _unpair(paired: Int64s, sign: int, cells: Int64s, stride: int) -> None:
    """Move pairs of (weight and count, amount) into their three planes."""
    amounts, counts = cells[stride:], cells[2 * stride :]
    for i in range(len(paired) // 2):
        cells[i] += sign * (paired[2 * i] >> _COUNT_BITS)
        counts[i] += sign * (paired[2 * i] & ((1 << _COUNT_BITS) - 1))
        amounts[i] += sign * paired[2 * i + 1]


@inline
def _pack(weights: Int64s, amounts: Int64s) -> int:
    """Put the weights in the low bits of the amounts, if no sum can overflow, and say how many."""
    weight = amount = 0
    for i in range(len(weights)):
        weight, amount = weight + weights[i], amount + abs(amounts[i])
    bits = bit_length(weight)
    if bits + bit_length(amount) > 63:
        return 0
    for i in range(len(weights)):
        amounts[i] = (amounts[i] << bits) + weights[i]
    return bits


@helper
def add_entries(
    fit: Fit,
    bins: Bins,
    node: Any,
    plane: Any,
    sign: int,
    scratch: Scratch,
    n_columns: int,
    cells: Int64s,
    stride: int,
    block: int,
) -> None:
    """Add a plane's entries to `cells`, in the first `n_columns` of the scratch's block.

    Unless `block` is `NOT_LISTED`, it is their number in `scratch.lists`.
    """
    lists = scratch.lists
    listed = lists.starts[0:0], lists.cells
    if block != NOT_LISTED:
        listed = row_starts(lists, block), lists.cells[lists.block_starts[block] :]
    columns, offsets = scratch.block_columns[0:n_columns], scratch.block_offsets
    n_cells = offsets[n_columns - 1] + bins.binnings[columns[n_columns - 1]].n_bins + 1
    n_words, first = plane.n_built, first_entry(fit.entries, node)
    is_long = (plane.stop - plane.start) * n_columns > n_cells
    may_share = n_words > 1 and is_long and 2 * n_cells <= len(scratch.paired)
    slopes = address(fit.entries.slopes, fit.roots[node.tree].first_slope)
    slopes = slopes if len(fit.entries.slopes) else 0
    paired, n_paired, paired_weight = scratch.paired[0 : 2 * n_cells], 0, 0
    for start in range(plane.start, plane.stop if n_words else 0, TILE_ENTRIES):
        n, rows = min(TILE_ENTRIES, plane.stop - start), fit.entries.rows[first + start :]
        words, amounts = scratch.tile[0:n], scratch.tile[TILE_ENTRIES : TILE_ENTRIES + n]
        if may_share:  # one pass over the rows may fill all the planes
            fill_words(fit, node, WEIGHT, start, start + n, words)
            fill_words(fit, node, AMOUNT, start, start + n, amounts)
        bits = _pack(words, amounts) if may_share and n_words == 2 else 0
        if bits:
            packed, sums = paired[0:n_cells], cells[stride:]
            clear(packed)
            _add_rows(bins, rows, amounts, columns, offsets, packed, slopes, listed)
            for i in range(n_cells):
                cells[i] += sign * (packed[i] & ((1 << bits) - 1))
                sums[i] += sign * (packed[i] >> bits)
            continue
        weight = 0
        for i in range(n if may_share and n_words == 3 else 0):
            weight, words[i] = weight + words[i], (words[i] << _COUNT_BITS) + 1
        if 0 < weight < 1 << (63 - _COUNT_BITS):
            if (n_paired + n) >> _COUNT_BITS or (paired_weight + weight) >> (63 - _COUNT_BITS):
                _unpair(paired, sign, cells, stride)
                n_paired = paired_weight = 0
            if n_paired == 0:
                clear(paired)
            _add_words(bins, rows, words, columns, offsets, paired, amounts, True, slopes, listed)
            n_paired, paired_weight = n_paired + n, paired_weight + weight
            continue
        for word in range(n_words):
            fill_words(fit, node, plane.word + word, start, start + n, words)
            for i in range(n if sign < 0 else 0):
                words[i] = -words[i]
            _add_rows(bins, rows, words, columns, offsets, cells[word * stride :], 0, listed)
    if n_paired:
        _unpair(paired, sign, cells, stride)
    for word in range(n_words if block != NOT_LISTED else 0):
        make_up_block(bins, columns[0], columns[0] + n_columns, cells[word * stride :])


@inline
def add_to_block(
    fit: Fit,
    bins: Bins,
    node: Any,
    plane: Any,
    sign: int,
    scratch: Scratch,
    first: int,
    last: int,
    cells: Int64s,
) -> None:
    """Add a plane's entries to `stored_planes`, or take them away, in the block from `first`.

    The block ends before the column `last`, if not sooner.
    """
    binnings = bins.binnings
    count, base = min(BLOCK_COLUMNS, last - first), binnings[first].offset
    for c in range(count):
        scratch.block_columns[c] = first + c
        scratch.block_offsets[c] = binnings[first + c].offset - base
    n_blocks = len(scratch.lists.block_starts) - 1  # if there are lists, these are their blocks
    block = -(-first * n_blocks // len(binnings)) if n_blocks > 0 else NOT_LISTED
    add_entries(fit, bins, node, plane, sign, scratch, count, cells[base:], len(bins.edges), block)


@inline
def stored_planes(fit: Fit, histogram: Int64s, plane: Any) -> Int64s:
    """The cells of a stored histogram that are built with a plane."""
    size, count = len(fit.bins.edges), plane.n_built
    return histogram[plane.slot * size : (plane.slot + count) * size]
