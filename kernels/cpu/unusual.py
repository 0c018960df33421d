"""Rank a column's raw values where most of a node lies in one bin of one value, or is missing.

The histogram has the sums of those entries already, so only the others are read.
"""

from gputree.kernels.cpu.binning import code_address, gather_codes, is_range, read_code
from gputree.kernels.cpu.columns import ordered_key, read_value
from gputree.kernels.cpu.entries import rows_from
from gputree.kernels.cpu.groups import Groups, fill_all_words, plane_sums
from gputree.kernels.cpu.histogram import clear
from gputree.kernels.cpu.jit import helper, inline
from gputree.kernels.cpu.lanes import LANES, flag_bits, load
from gputree.kernels.cpu.machine import trailing_zeros
from gputree.kernels.cpu.ranking import rank_keys
from gputree.kernels.cpu.workspace import Scratch, Visit
from gputree.kernels.layout import Fit

LEAST_ROWS = 64
_RARITY = 4  # the others have less than the node's weight over this


@inline
def bin_weight(visit: Visit, scratch: Scratch, groups: Groups, code: int) -> int:
    """Of all classes."""
    weight = 0
    for p in range(visit.totals[0].n_weight_planes):
        weight += plane_sums(groups, p, scratch)[code]
    return weight


@inline
def _list_others(scratch: Scratch, n_rows: int, usual: int, missing_code: int) -> int:
    """Move their codes to the front, with their places in `level_order`, and count them."""
    codes, count = scratch.codes, 0
    for first in range(0, n_rows, LANES):
        own = load(codes, first)
        bits = (1 << min(n_rows - first, LANES)) - 1
        bits &= ~flag_bits((own == usual) | (own == missing_code))
        while bits:
            place = scratch.level_order[count] = first + trailing_zeros(bits)
            codes[count], count, bits = codes[place], count + 1, bits & (bits - 1)
    return count


@helper
def rank_unusual(
    fit: Fit, visit: Visit, scratch: Scratch, bins: Groups, column: int
) -> tuple[int, int]:
    """Given the column's bins, sum each plane by rank in `scratch.paired`.

    Returns the stride between the planes, or 0 if this does not suit, and the number of groups.
    Each group has an item in `scratch.ranks` and `scratch.codes`.
    """
    node, totals, binning = visit.node[0], visit.totals[0], fit.bins.binnings[column]
    rows, places, missing_code = rows_from(fit, node), scratch.level_order, binning.n_bins
    usual = read_code(code_address(fit.bins, rows[node.n_rows >> 1], column), fit.bins.code_size)
    has_usual = usual != missing_code
    spared = bin_weight(visit, scratch, bins, missing_code)
    spared += bin_weight(visit, scratch, bins, usual) if has_usual else 0
    if is_range(fit.bins, binning, usual) or totals.weight - spared >= totals.weight // _RARITY:
        return 0, 0
    gather_codes(fit.bins, column, rows, scratch.codes[0 : node.n_rows])
    count = _list_others(scratch, node.n_rows, usual, missing_code)
    size = count + has_usual
    stride = (size + LANES) & -LANES
    if stride * totals.n_planes > len(scratch.paired):
        return 0, 0
    for i in range(count):
        scratch.keys[i] = ordered_key(read_value(fit.bins.columns[column], rows[places[i]]))
    scratch.keys[count] = ordered_key(fit.bins.edges[binning.offset + usual])
    scratch.codes[count] = usual
    rank_keys(scratch, size, scratch.ranks)

    fill_all_words(fit, visit, scratch)
    clear(scratch.paired[0 : stride * totals.n_planes])
    item = 0
    for p in range(totals.n_planes):
        plane, cells = visit.planes[p], scratch.paired[p * stride :]
        words, by_bin = (
            scratch.words[plane.word * len(scratch.keys) :],
            plane_sums(bins, p, scratch),
        )
        cells[size], item = by_bin[missing_code], item if plane.start else 0
        if has_usual:
            cells[scratch.ranks[count]] = by_bin[usual]
        while item < count and places[item] < plane.stop:
            cells[scratch.ranks[item]] += words[places[item]]
            item += 1
    return stride, size
