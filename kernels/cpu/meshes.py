"""Sum a node's entries in coarse *meshes* of each column's values, for `sieve.py`.

An entry is two words: its deviation from a mean above that's size, and its weight above a count
of 1. Stored sums keep the *frame* that made their words, so that a child's can be subtracted.
"""

from typing import Any, NamedTuple

from gputree.kernels.cpu.binning import gather_codes
from gputree.kernels.cpu.elementary import nearest_short
from gputree.kernels.cpu.entries import rows_of
from gputree.kernels.cpu.groups import fill_all_words
from gputree.kernels.cpu.histogram import add_cells, clear
from gputree.kernels.cpu.jit import helper, inline, kernel
from gputree.kernels.cpu.lanes import LANES, lane_sum, load, spread, to_floats, where
from gputree.kernels.cpu.machine import add_pair, bit_length, bits_float, float_bits
from gputree.kernels.cpu.workspace import Scratch, Sieve, Visit
from gputree.kernels.layout import AMOUNT, GINI, Bins, Fit
from gputree.kernels.struct import Int32s, Int64s, Struct

MOST_ROWS = 1 << 15
ABREAST = 4  # columns that are summed in one pass over the entries
HEAD_WORDS, _FIRST_TOTAL = LANES, 3  # stored sums follow a frame, and exact totals by plane's slot

SIZE_BITS, COUNT_BITS = 32, 16
SIZE_MASK, COUNT_MASK = (1 << SIZE_BITS) - 1, (1 << COUNT_BITS) - 1
_TOTAL_SIZE, _WEIGHT_BITS = 2.0**30, 46
_LEAST_MEAN_SIZE = 1 << 12  # below it, rounding would blur the bounds


class Weaving(Struct):
    """What making a sieve takes."""

    bins: Bins
    sieve: Sieve
    rows: Int32s  # all of them
    mesh_at: Int32s  # by place in a column's order


class Room(Struct):
    """A thread's own: the first by row, and the others by code."""

    codes: Int32s
    cursors: Int32s
    meshes: Int32s


class Frame(NamedTuple):
    """How an entry's weight and amount become its words."""

    mean: float
    scale: float  # of deviations; 0 if there are none
    shift: int  # of weights


@kernel
def weave(weaving: Weaving, room: Room, start: int, stop: int) -> None:
    """Fill in the sieve for columns `start` to `stop`, by a counting sort of their codes."""
    bins, sieve, cursors, n_rows = weaving.bins, weaving.sieve, room.cursors, len(weaving.mesh_at)
    for column in range(start, stop):
        n_bins, order = bins.binnings[column].n_bins, sieve.order[column * n_rows :]
        walks, meshes = sieve.walks[2 * column * sieve.size :], sieve.meshes[column * n_rows :]
        gather_codes(bins, column, weaving.rows, room.codes)
        for code in range(n_bins + 1):
            cursors[code] = 0
        for row in range(n_rows):
            cursors[room.codes[row]] += 1
        place, first, previous = 0, 0, -1
        for code in range(n_bins + 1):
            mesh = weaving.mesh_at[min(place, n_rows - 1)] if code < n_bins else sieve.size - LANES
            first, room.meshes[code], previous = first if mesh == previous else place, mesh, mesh
            walks[2 * mesh], walks[2 * mesh + 1] = first, place
            cursors[code], place = place, place + cursors[code]
        for row in range(n_rows):
            code = room.codes[row]
            order[cursors[code]], meshes[row] = row, room.meshes[code]
            cursors[code] += 1


@inline
def _weights_and_amounts(fit: Fit, visit: Visit, scratch: Scratch) -> tuple[Int64s, Int64s]:
    """With two classes, an amount is the weight in the second."""
    fill_all_words(fit, visit, scratch)
    weights = scratch.words[0 : visit.node[0].n_rows]
    amounts = scratch.words[AMOUNT * len(scratch.keys) :]
    last = visit.planes[visit.totals[0].n_weight_planes - 1]
    first = last.start if last.slot else len(weights)
    for i in range(len(weights) if fit.rule.criterion == GINI else 0):
        amounts[i] = weights[i] if i >= first else 0
    return weights, amounts


@helper
def choose_frame(fit: Fit, visit: Visit, scratch: Scratch) -> Frame:
    """The visited node's own."""
    (weights, amounts), weight, amount = _weights_and_amounts(fit, visit, scratch), 0, 0
    for i in range(len(weights)):
        weight, amount = weight + weights[i], amount + amounts[i]
    mean, sizes, n_whole = amount / weight, spread(0.0), len(weights) & -LANES
    for i in range(0, n_whole, LANES):
        gaps = to_floats(load(amounts, i)) - to_floats(load(weights, i)) * mean
        sizes = sizes + where(gaps < 0.0, 0.0 - gaps, gaps)
    size = lane_sum(sizes)
    for i in range(n_whole, len(weights)):
        size += abs(amounts[i] - mean * weights[i])
    scale = _TOTAL_SIZE / size if size > 0 else 0.0
    return Frame(mean, scale, max(bit_length(weight) - _WEIGHT_BITS, 0))


@helper
def fill_pairs(fit: Fit, visit: Visit, scratch: Scratch, frame: Frame) -> int:
    """Put the node's words in `scratch.pairs`. Returns the sum of the second ones."""
    (weights, amounts), pairs, total = _weights_and_amounts(fit, visit, scratch), scratch.pairs, 0
    for i in range(len(weights)):
        deviation = nearest_short((amounts[i] - frame.mean * weights[i]) * frame.scale)
        weight = (weights[i] >> frame.shift << COUNT_BITS) + 1
        pairs[2 * i], pairs[2 * i + 1] = (deviation << SIZE_BITS) + abs(deviation), weight
        total += weight
    return total


@inline
def _sum_abreast(
    rows: Int32s, scratch: Scratch, columns: Int32s, cells: Int64s, is_full: bool
) -> None:
    meshes, n_rows, step = scratch.sieve.meshes, len(scratch.members), 2 * scratch.sieve.size
    last = len(columns) - 1
    a, b = meshes[columns[0] * n_rows :], meshes[columns[min(1, last)] * n_rows :]
    c, d = meshes[columns[min(2, last)] * n_rows :], meshes[columns[last] * n_rows :]
    for i in range(len(rows)):
        row = rows[i]
        deviation, weight = scratch.pairs[2 * i], scratch.pairs[2 * i + 1]
        add_pair(cells, 2 * a[row], deviation, weight)
        add_pair(cells[step:], 2 * b[row], deviation, weight)
        if is_full:
            add_pair(cells[2 * step :], 2 * c[row], deviation, weight)
            add_pair(cells[3 * step :], 2 * d[row], deviation, weight)


@helper
def sum_meshes(rows: Int32s, scratch: Scratch, columns: Int32s, cells: Int64s) -> None:
    """Of up to `ABREAST` columns. `cells` must have room for that many."""
    clear(cells[0 : 2 * scratch.sieve.size * ABREAST])
    # Constants, so that each copy is compiled without the branch.
    if len(columns) > 2:
        _sum_abreast(rows, scratch, columns, cells, True)
    else:
        _sum_abreast(rows, scratch, columns, cells, False)


@inline
def column_meshes(stored: Int64s, sieve: Sieve, column: int) -> Int64s:
    """In a node's stored sums."""
    return stored[HEAD_WORDS + 2 * sieve.size * column :]


@inline
def frame_of(stored: Int64s) -> Frame:
    """That of a node's stored sums."""
    return Frame(bits_float(stored[0]), bits_float(stored[1]), stored[2])


@inline
def keep_frame(stored: Int64s, frame: Frame) -> None:
    """The reverse of `frame_of`."""
    stored[0], stored[1], stored[2] = float_bits(frame.mean), float_bits(frame.scale), frame.shift


@inline
def stored_total(stored: Int64s, plane: Any) -> int:
    """That of one of the node's planes."""
    return stored[_FIRST_TOTAL + plane.slot]


@inline
def _store_totals(visit: Visit, scratch: Scratch, own: Int64s, parent: Int64s) -> None:
    for p in range(visit.totals[0].n_planes):
        plane, total = visit.planes[p], 0
        words = scratch.words[plane.word * len(scratch.keys) :]
        for i in range(plane.start, plane.stop):
            total += words[i]
        if len(own):
            own[_FIRST_TOTAL + plane.slot] = total
        if len(parent):
            parent[_FIRST_TOTAL + plane.slot] -= total


@helper
def store_meshes(
    fit: Fit, visit: Visit, scratch: Scratch, own: Int64s, parent: Int64s, first: int, last: int
) -> None:
    """Store the node's sums for some columns and take them out of its parent's, where given."""
    rows, sieve, columns = rows_of(fit, visit.node[0]), scratch.sieve, scratch.sifted
    scratch.has_words[0] = 0
    fill_pairs(fit, visit, scratch, frame_of(own if len(own) else parent))
    if first == 0:
        _store_totals(visit, scratch, own, parent)
    for start in range(first, last, ABREAST):
        count = min(ABREAST, last - start)
        for i in range(count):
            columns[i] = start + i
        cells = scratch.mesh_cells[0 : 2 * sieve.size * count]
        sum_meshes(rows, scratch, columns[0:count], scratch.mesh_cells)
        if len(own):
            kept = column_meshes(own, sieve, start)
            for i in range(len(cells)):
                kept[i] = cells[i]
        if len(parent):
            add_cells(cells, -1, column_meshes(parent, sieve, start))


@inline
def has_outgrown(stored: Int64s, sieve: Sieve, n_rows: int) -> bool:
    """Whether a node's deviations in an ancestor's frame are too one-sided or small to bound by."""
    cells, total = column_meshes(stored, sieve, 0), 0
    for mesh in range(sieve.size):
        total += cells[2 * mesh]
    return total & SIZE_MASK < max(2 * abs(total >> SIZE_BITS), n_rows * _LEAST_MEAN_SIZE)
