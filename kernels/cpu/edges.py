"""Choose bin edges from a sample and lay them out. This runs on the host for every backend."""

import math
from typing import Any

from gputree.kernels.cpu.binning import ROOMY_CELLS, squeeze, table_cell
from gputree.kernels.cpu.columns import key_value, ordered_key
from gputree.kernels.cpu.jit import helper, inline, kernel
from gputree.kernels.layout import Binnings, Bins
from gputree.kernels.struct import Float64s, Int32s, Struct

_HEAVY_BINS = 4  # a value that would fill this many bins gets one of its own
_TINY = 1e-300  # a smaller edge is there only to give zero a bin of its own


class EdgeChoice(Struct):
    """The edges of some columns. Each array has a row per column; sorted ones end in NaNs."""

    sample: Float64s  # sorted
    known: Float64s  # sorted: the sample and the strays found so far
    max_bins: int
    is_complete: bool  # the sample is every row
    binnings: Binnings  # receives `n_bins` and `is_discrete`
    edges: Float64s


@inline
def _just_below(value: float) -> float:
    return value if value == -math.inf else key_value(ordered_key(value) - 1 - (value == 0))


@helper
def _distinct_values(values: Float64s, edges: Float64s) -> int:
    """Write as many distinct values as `edges` has room for, and count one further."""
    count, previous = 0, math.nan
    for i in range(len(values)):
        value = values[i]
        if value != previous and value == value:
            if count == len(edges):
                return count + 1
            edges[count] = previous = value + 0.0
            count += 1
    return count


@helper
def _fill_whole_numbers(edges: Float64s, count: int, max_bins: int) -> int:
    """Give a bin to whole numbers that the sample skipped, which spares a second pass."""
    if count < 2 or edges[count - 1] - edges[0] >= min(max_bins, 8 * count):
        return count
    for i in range(count):
        if not abs(edges[i]) < 2.0**52 or edges[i] != int(edges[i]):
            return count
    count = int(edges[count - 1] - edges[0]) + 1
    for i in range(1, count):
        edges[i] = edges[0] + i
    return count


@inline
def _run_end(values: Float64s, start: int) -> int:
    stop = start + 1
    while stop < len(values) and values[stop] == values[start]:
        stop += 1
    return stop


@helper
def _quantile_edges(values: Float64s, n_bins: int, edges: Float64s) -> int:
    n_present = len(values)
    while n_present and math.isnan(values[n_present - 1]):
        n_present -= 1
    heavy = max(_HEAVY_BINS * n_present // n_bins, 1)
    n_light, n_shared, start = n_present, n_bins, 0
    while start < n_present:
        stop = _run_end(values, start)
        if stop - start > heavy:
            n_light -= stop - start
            n_shared -= 2
        start = stop

    count = passed = closed = start = 0
    while start < n_present:
        stop, value = _run_end(values, start), values[start] + 0.0
        is_edge = stop - start > heavy
        if not is_edge:
            passed += stop - start
            due = passed * n_shared // n_light
            is_edge, closed = due > closed and passed < n_light, due
        elif value > -math.inf and (count == 0 or edges[count - 1] < _just_below(value)):
            edges[count] = _just_below(value)
            count += 1
        if is_edge and value < math.inf:
            edges[count] = value
            count += 1
        start = stop
    edges[count] = math.inf
    return count + 1


@kernel
def choose_edges(choice: EdgeChoice) -> None:
    """A bin for each value where they are few enough, else quantiles of the sample."""
    n_columns = len(choice.binnings)
    n_sampled, n_known = len(choice.sample) // n_columns, len(choice.known) // n_columns
    room = len(choice.edges) // n_columns
    for c in range(n_columns):
        binning, edges = choice.binnings[c], choice.edges[c * room : (c + 1) * room]
        is_unlimited = choice.is_complete or binning.is_categorical != 0
        limit = room if is_unlimited else choice.max_bins
        count = _distinct_values(choice.known[c * n_known : (c + 1) * n_known], edges[0:limit])
        binning.is_discrete = count <= limit
        if count > limit:  # one code is kept for missing values
            sample = choice.sample[c * n_sampled : (c + 1) * n_sampled]
            count = _quantile_edges(sample, choice.max_bins - 1, edges)
        elif not is_unlimited:
            count = _fill_whole_numbers(edges, count, choice.max_bins)
        binning.n_bins = count


@inline
def _placed(edge: float, knee: float) -> float:
    return squeeze(edge, knee) if knee else edge


@helper
def _fill_table(binning: Any, edges: Float64s, knee: float, table: Int32s) -> int:
    """Lay the table over the finite edges, and return how many cells hold an edge."""
    finite = edges[int(len(edges) > 0 and edges[0] == -math.inf) :]
    finite = finite[0 : len(finite) - (len(finite) > 0 and finite[len(finite) - 1] == math.inf)]
    low = high = 0.0
    if len(finite):
        low, high = _placed(finite[0], knee), _placed(finite[len(finite) - 1], knee)
    closest = math.inf
    for b in range(1, len(finite) if len(finite) < binning.table_size else 0):
        closest = min(closest, _placed(finite[b], knee) - _placed(finite[b - 1], knee))
    if 0 < (high - low) / closest < binning.table_size - 2:
        enough = int((high - low) / closest) + 3  # to part all edges
        binning.table_size = min(max(enough, ROOMY_CELLS * len(edges)), binning.table_size)
    size = binning.table_size
    origin, scale = low, (size - 1) / (high - low)
    origin, scale = (origin, scale) if 0 < scale < math.inf else (0.0, 0.0)
    binning.origin, binning.scale, binning.knee = origin, scale, knee
    for cell in range(size + 1):
        table[cell] = 0
    for b in range(len(edges)):
        table[table_cell(_placed(edges[b], knee), origin, scale, float(size - 1)) + 1] = b + 1
    n_cells = passed = 0
    for cell in range(size + 1):
        n_cells, passed = n_cells + (table[cell] > 0), max(passed, table[cell])
        table[cell] = passed
    return n_cells


@kernel
def index_edges(bins: Bins, start: int, stop: int) -> None:
    """Fill in some columns' `is_range` and look-up tables, given the edges and their offsets."""
    for c in range(start, stop):
        binning, knee = bins.binnings[c], math.inf
        edges = bins.edges[binning.offset : binning.offset + binning.n_bins]
        for b in range(0 if binning.is_discrete else len(edges)):
            if b == 0 or edges[b - 1] != _just_below(edges[b]):
                bins.is_range[(binning.offset + b) >> 3] |= 1 << (b & 7)
        table = bins.table[binning.table_offset :]
        n_even = _fill_table(binning, edges, 0.0, table)
        # Where cells are fewer than edges, the thin tails of even a normal column leave some empty.
        wanted = 3 * len(edges) if len(edges) < binning.table_size else 2 * binning.table_size
        for b in range(len(edges) if 4 * n_even < wanted else 0):
            knee = min(knee, abs(edges[b])) if abs(edges[b]) > _TINY else knee
        if knee < math.inf and _fill_table(binning, edges, knee, table) < n_even:
            _fill_table(binning, edges, 0.0, table)
