"""Sum a node's words by bin.

A histogram is a plane per class, or a plane of weights and one of weighted targets. Entries are
sorted by class, so only one plane is written at a time, and it stays in the cache.
"""

from typing import Any

from gputree.kernels.cpu.adding import add_rows, add_words
from gputree.kernels.cpu.entries import class_end, fill_words, first_entry
from gputree.kernels.cpu.jit import helper, inline
from gputree.kernels.cpu.machine import address, bit_length
from gputree.kernels.cpu.sparse import make_up_block, row_starts
from gputree.kernels.cpu.workspace import BLOCK_COLUMNS, TILE_ENTRIES, Scratch, Visit
from gputree.kernels.layout import AMOUNT, COUNT, WEIGHT, Bins, Fit
from gputree.kernels.struct import Int64s

_COUNT_BITS = 16  # below the weight, where the two share a word
NOT_LISTED = -1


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


@inline
def _signed(sign: int, word: int) -> int:
    """Times 1 or -1. AVX2 has no multiplication of 64 bits."""
    return (word ^ sign >> 1) - (sign >> 1)


@helper
def add_cells(cells: Int64s, sign: int, sums: Int64s) -> None:
    """Add one plane to another, or take it away."""
    for i in range(len(cells)):
        sums[i] += _signed(sign, cells[i])


@helper
def _unpair(paired: Int64s, sign: int, cells: Int64s, stride: int) -> None:
    """Move pairs of (weight and count, amount) into their three planes."""
    amounts, counts = cells[stride:], cells[2 * stride :]
    for i in range(len(paired) // 2):
        cells[i] += _signed(sign, paired[2 * i] >> _COUNT_BITS)
        counts[i] += _signed(sign, paired[2 * i] & ((1 << _COUNT_BITS) - 1))
        amounts[i] += _signed(sign, paired[2 * i + 1])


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
            add_rows(bins, rows, amounts, columns, offsets, packed, slopes, listed)
            for i in range(n_cells):
                cells[i] += _signed(sign, packed[i] & ((1 << bits) - 1))
                sums[i] += _signed(sign, packed[i] >> bits)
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
            add_words(bins, rows, words, columns, offsets, paired, amounts, True, slopes, listed)
            n_paired, paired_weight = n_paired + n, paired_weight + weight
            continue
        for word in range(n_words):
            fill_words(fit, node, plane.word + word, start, start + n, words)
            for i in range(n if sign < 0 else 0):
                words[i] = -words[i]
            add_rows(bins, rows, words, columns, offsets, cells[word * stride :], 0, listed)
    if n_paired:
        _unpair(paired, sign, cells, stride)
    for word in range(n_words if block != NOT_LISTED else 0):
        make_up_block(bins, lists, columns[0], columns[0] + n_columns, cells[word * stride :])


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
