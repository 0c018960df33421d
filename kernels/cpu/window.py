"""Search only the cuts above a few neighbouring bins, without ranking the node's other entries."""

from numba import int32

from gputree.kernels.cpu.binning import gather_codes
from gputree.kernels.cpu.entries import rows_from
from gputree.kernels.cpu.groups import Found, Groups, codes_around, fill_all_words, scan_in_order
from gputree.kernels.cpu.histogram import clear
from gputree.kernels.cpu.jit import helper, inline
from gputree.kernels.cpu.lanes import LANES
from gputree.kernels.cpu.refine import list_window
from gputree.kernels.cpu.workspace import Scratch, Visit
from gputree.kernels.layout import WINDOW, Fit


@inline
def _stride(low: int, high: int) -> int:
    return (high - low + 3 + LANES) & -LANES


@inline
def is_narrow(visit: Visit, scratch: Scratch, low: int, high: int) -> bool:
    """Whether a window has room, and is quicker to search than the whole column."""
    n_cells = _stride(low, high) * visit.totals[0].n_planes
    return high - low < 2 * visit.node[0].n_rows and n_cells + LANES <= len(scratch.block)


@helper
def scan_window(
    fit: Fit, visit: Visit, scratch: Scratch, column: int, low: int, high: int
) -> Found:
    """Its groups are all that lies below `low`, the bins up to `high`, and all that lies above."""
    node, missing_code = visit.node[0], fit.bins.binnings[column].n_bins
    codes, marks = scratch.codes[0 : node.n_rows], scratch.marks[0 : node.n_rows]
    low, high = int32(low), int32(high)  # as narrow as the codes, for longer vectors
    fill_all_words(fit, visit, scratch)
    gather_codes(fit.bins, column, rows_from(fit, node), codes)
    for i in range(len(codes)):
        marks[i] = WINDOW * ((codes[i] >= low) & (codes[i] <= high))
    places, size, stride = scratch.ranks, high - low + 3, _stride(low, high)
    n_listed = list_window(marks, places)
    for p in range(visit.totals[0].n_planes):
        plane, cells = visit.planes[p], scratch.block[p * stride : (p + 1) * stride]
        words, below, missing, inside = scratch.words[plane.word * len(scratch.keys) :], 0, 0, 0
        clear(cells)
        for i in range(plane.start, plane.stop):
            below += words[i] * (codes[i] < low)
            missing += words[i] * (codes[i] == missing_code)
        for item in range(n_listed):
            i = places[item]
            word = words[i] * ((plane.start <= i) & (i < plane.stop))
            cells[codes[i] - low + 1] += word
            inside += word
        cells[0], cells[size] = below, missing
        cells[size - 1] = plane.total - below - inside - missing
    groups = Groups(visit.planes, scratch.block, stride, False, size)
    return scan_in_order(fit, visit, scratch, groups, column)


@inline
def bins_beside(
    visit: Visit, scratch: Scratch, window: tuple[int, int], place: int, missing_code: int
) -> tuple[int, int]:
    """The occupied bins on each side of the cut that `scan_window` found."""
    last_left = window[0] - 1 + place
    last_left = missing_code - 1 if last_left > window[1] else last_left
    return codes_around(scratch, scratch.codes[0 : visit.node[0].n_rows], last_left, missing_code)
