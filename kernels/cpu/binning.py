"""Turn raw values into bin codes, and read the codes back."""

from typing import Any

import numpy as np
from numba import int32, int64

from gputree.kernels.cpu.columns import count_before, read_run, read_stored, stored_row
from gputree.kernels.cpu.draws import mix
from gputree.kernels.cpu.jit import helper, inline, kernel
from gputree.kernels.cpu.lanes import LANES, flag_bits, load
from gputree.kernels.cpu.machine import (
    address,
    float_bits,
    peek,
    poke_byte,
    prefetch,
    trailing_zeros,
)
from gputree.kernels.layout import Bins, Survey
from gputree.kernels.struct import Float64s, Int32s, Struct

TILE_ROWS = 256
ROOMY_CELLS = 2  # for each bin. A look-up table with fewer is crowded
_CACHED_BYTES = 1 << 21  # so short a column of codes gains nothing from prefetching
# So few rows of a larger table are read by row: one cache line then serves many columns.
_FEW_ROWS, _CACHED_TABLE_BYTES = 256, 1 << 19
AHEAD = 32  # entries that are prefetched; `Entries.rows` has this many to spare


class Tile(Struct):
    """A thread's room for `TILE_ROWS` values of one column."""

    values: Float64s
    codes: Int32s  # twice as long, for the cells that lead to them


@inline
def read_code(where: int, code_size: int) -> int:
    """The bin code at an address."""
    if code_size == 1:
        return int64(peek(where, np.uint8))
    return int64(peek(where, np.uint16)) if code_size == 2 else int64(peek(where, np.int32))


@inline
def code_address(bins: Bins, row: int, column: int) -> int:
    """Where the code of a row and column lies."""
    return address(bins.codes, (row * len(bins.binnings) + column) * bins.code_size)


@inline
def _gather(first: int, step: int, rows: Int32s, size: int, codes: Int32s, is_cached: bool) -> None:
    for i in range(len(codes)):
        if not is_cached:
            prefetch(first + rows[i + AHEAD] * step)
        codes[i] = read_code(first + rows[i] * step, size)


@inline
def gather_codes(bins: Bins, column: int, rows: Int32s, codes: Int32s) -> None:
    """A column's codes for the first rows listed. `AHEAD` more must follow them."""
    first, step = code_address(bins, 0, column), len(bins.binnings) * bins.code_size
    is_scattered = len(codes) < _FEW_ROWS and len(bins.codes) > _CACHED_TABLE_BYTES
    if len(bins.codes_by_column) and not is_scattered:
        first, step = address(bins.codes_by_column, column * bins.column_size), bins.code_size
    is_cached = step == bins.code_size and bins.column_size <= _CACHED_BYTES
    # Constants, so that each copy is compiled for its size.
    if is_cached and step == 1:
        _gather(first, 1, rows, 1, codes, True)
    elif is_cached and step == 2:
        _gather(first, 2, rows, 2, codes, True)
    elif bins.code_size == 1:
        _gather(first, step, rows, 1, codes, False)
    else:
        _gather(first, step, rows, bins.code_size, codes, False)


@inline
def is_range(bins: Bins, binning: Any, code: int) -> bool:
    """Whether a bin may hold more than one value."""
    return (bins.is_range[(binning.offset + code) >> 3] >> (code & 7)) & 1 != 0


@inline
def zero_code(bins: Bins, binning: Any) -> int:
    """The code that a zero has, or would have."""
    edges, code, span = bins.edges[binning.offset :], 0, int64(binning.n_bins)
    while span > 0:
        half = span >> 1
        code, span = code + (span - half) * (edges[code + half] < 0), half
    return code


@inline
def squeeze(value: float, knee: float) -> float:
    """Like asinh(value / knee), from the bits of a float. It spreads a long-tailed column out."""
    distance = float(float_bits(abs(value) + knee) - float_bits(knee))
    return distance if value > 0 else -distance


@inline
def table_cell(value: float, origin: float, scale: float, last_cell: float) -> int:
    """A value's cell in the look-up table. It never falls as the value rises."""
    place = (value - origin) * scale
    place = place if place > 0 else 0.0
    return int32(place if place < last_cell else last_cell)


@helper
def _bin_tile(bins: Bins, binning: Any, values: Float64s, codes: Int32s) -> bool:
    """Returns true if each value is known to be an edge, so that none is missing or a stray."""
    edges, table = bins.edges[binning.offset :], bins.table[binning.table_offset :]
    origin, scale, last_cell = binning.origin, binning.scale, float(binning.table_size - 1)
    cells, knee = codes[TILE_ROWS:], binning.knee
    if knee > 0:
        for i in range(len(values)):
            cells[i] = table_cell(squeeze(values[i], knee), origin, scale, last_cell)
    else:
        for i in range(len(values)):
            cells[i] = table_cell(values[i], origin, scale, last_cell)
    if binning.is_discrete:  # most such columns have a cell for each value
        for i in range(len(values)):
            code = codes[i] = table[cells[i]]
            if values[i] != edges[code] or code == binning.n_bins:
                break
        else:
            return True
    is_crowded = binning.table_size < ROOMY_CELLS * binning.n_bins
    last = len(bins.edges) - binning.offset - LANES
    for i in range(len(values)):
        value, cell = values[i], cells[i]
        code = table[cell]
        if is_crowded:  # a column's edges end in inf, so the next one's are never counted
            code = min(code, last)
            code += trailing_zeros(~flag_bits(load(edges, code) < value))
        else:
            code += value > edges[code]
        if value > edges[code]:  # rare: the cell holds more edges than that
            span = table[cell + 1] - code
            while span > 1:
                half = span >> 1
                code += half * (value > edges[code + half])
                span -= half
            code += 1
        codes[i] = code
    return False


@helper
def _survey_tile(bins: Bins, survey: Survey, tile: Tile, column: int, first: int, n: int) -> None:
    """Give missing values their code, and report them and the strays."""
    binning, values, codes = bins.binnings[column], tile.values, tile.codes
    edges, n_bins = bins.edges[binning.offset :], binning.n_bins
    n_missing = 0
    for i in range(n):
        n_missing += values[i] != values[i]
    if n_missing:
        survey.has_missing[column] = 1
        for i in range(n):
            codes[i] = codes[i] if values[i] == values[i] else n_bins
    if binning.n_strays:
        for i in range(n):
            value, code = values[i], codes[i]
            is_stray = ((value != edges[code]) | (code == n_bins)) & (value == value)
            if is_stray and (len(survey.weights) == 0 or survey.weights[first + i] > 0):
                slot = mix(float_bits(value), binning.n_bins) % binning.n_strays
                survey.strays[binning.stray_offset + slot] = value


@inline
def _skips_zeros(bins: Bins, column: int) -> bool:
    """Whether a column is sparse, and its zeros have the code 0 for good."""
    binning = bins.binnings[column]
    is_final = binning.is_discrete != 0 and binning.n_strays == 0
    return bins.columns[column].n_stored >= 0 and is_final and bins.edges[binning.offset] == 0


@helper
def _bin_stored(bins: Bins, survey: Survey, tile: Tile, column: int, start: int, stop: int) -> None:
    source, size = bins.columns[column], bins.code_size
    end = count_before(source, stop)
    for first in range(count_before(source, start), end, TILE_ROWS):
        n = min(TILE_ROWS, end - first)
        for i in range(n):
            tile.values[i] = read_stored(source, first + i)
        if not _bin_tile(bins, bins.binnings[column], tile.values[0:n], tile.codes):
            _survey_tile(bins, survey, tile, column, 0, n)
        for i in range(n):
            row = stored_row(source, first + i)
            for byte in range(size):
                part = tile.codes[i] >> (8 * byte)
                bins.codes[(row * len(bins.binnings) + column) * size + byte] = part
                if len(bins.codes_by_column):
                    bins.codes_by_column[column * bins.column_size + row * size + byte] = part


@kernel
def bin_rows(bins: Bins, survey: Survey, tile: Tile, start: int, stop: int) -> None:
    """Write the codes of rows `start` to `stop`, in the columns that `survey` lists.

    Those of sparse columns must be zeros to begin with.
    """
    size, step = bins.code_size, len(bins.binnings) * bins.code_size
    for first in range(start, stop, TILE_ROWS):
        n = min(TILE_ROWS, stop - first)
        for listed in range(len(survey.columns)):
            column = survey.columns[listed]
            source = bins.columns[column]
            if _skips_zeros(bins, column):
                if first == start:
                    _bin_stored(bins, survey, tile, column, start, stop)
                continue
            if source.stride == len(survey.columns) * source.size:  # a share of the next tile
                coming = (
                    source.address + (first + n) * source.stride + listed * (n - 1) * source.size
                )
                for offset in range(0, n * source.size, 64):
                    prefetch(coming + offset)
            is_sparse = source.n_stored >= 0 and bins.binnings[column].n_strays == 0
            if is_sparse:  # its stored values follow
                code = zero_code(bins, bins.binnings[column])
                for i in range(n):
                    tile.codes[i] = code
            else:
                read_run(source, first, tile.values[0:n])
                if not _bin_tile(bins, bins.binnings[column], tile.values[0:n], tile.codes):
                    _survey_tile(bins, survey, tile, column, first, n)
            for byte in range(size):
                codes = bins.codes[first * step + column * size + byte :]
                for i in range(n):
                    poke_byte(codes, i * step, tile.codes[i] >> (8 * byte))
                codes = bins.codes_by_column[column * bins.column_size + first * size + byte :]
                for i in range(n if len(bins.codes_by_column) else 0):
                    codes[i * size] = tile.codes[i] >> (8 * byte)
            if is_sparse:
                _bin_stored(bins, survey, tile, column, first, first + n)
