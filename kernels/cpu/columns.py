"""Raw values of any type and layout, read as float64, which holds each of them exactly."""

import math
from typing import Any

import numpy as np
from numba import int64

from gputree.kernels.cpu.jit import helper, inline, kernel
from gputree.kernels.cpu.machine import bits_float, float_bits, peek
from gputree.kernels.layout import (
    FLOAT32,
    FLOAT64,
    FLOATING,
    INT32,
    INT64,
    MISSING_KEY,
    SIGNED,
    UINT8,
    Reading,
)
from gputree.kernels.struct import Float64s, Int32s, Struct

_NEAR_ROWS = 128


@inline
def power_of_two(exponent: int) -> float:
    """2**exponent, held within the normal numbers."""
    return bits_float((min(max(exponent, -1022), 1023) + 1023) << 52)


@inline
def ordered_key(value: float) -> int:
    """An integer that sorts as the value does, with the two zeros equal and NaN last."""
    bits = float_bits(value + 0.0)
    return bits ^ ((bits >> 63) & MISSING_KEY) if value == value else MISSING_KEY


@inline
def key_value(key: int) -> float:
    """The reverse of `ordered_key`."""
    return bits_float(key ^ ((key >> 63) & MISSING_KEY))


@inline
def _narrow_float(bits: int, exponent_bits: int, fraction_bits: int) -> float:
    top = (1 << exponent_bits) - 1
    exponent = (bits >> fraction_bits) & top
    fraction = bits & ((1 << fraction_bits) - 1)
    if exponent == top:
        magnitude = math.nan if fraction else math.inf
    else:
        whole = fraction | (1 << fraction_bits) if exponent else fraction
        magnitude = whole * power_of_two(max(exponent, 1) - (top >> 1) - fraction_bits)
    return -magnitude if (bits >> (exponent_bits + fraction_bits)) & 1 else magnitude


@inline
def stored_row(column: Any, i: int) -> int:
    """The row of a sparse column's `i`th value."""
    return int64(peek(column.rows_address + 4 * i, np.int32))


@helper
def count_before(column: Any, row: int) -> int:
    """How many values a sparse column stores before a row."""
    first, span = 0, int64(column.n_stored)
    while span > 0:
        half = span >> 1
        first, span = first + (span - half) * (stored_row(column, first + half) < row), half
    return first


@helper
def _read_any(column: Any, row: int) -> float:
    if column.mask_address and peek(column.mask_address + row * column.mask_stride, np.uint8):
        return math.nan
    if column.n_stored < 0:
        return read_stored(column, row)
    i = count_before(column, row)
    return read_stored(column, i) if i < column.n_stored and stored_row(column, i) == row else 0.0


@helper
def read_stored(column: Any, i: int) -> float:
    """The `i`th value in a column's memory."""
    where, size = column.address + i * column.stride, column.size
    if size == 8 and not column.is_swapped:
        bits = peek(where, np.int64)
    elif size == 4 and not column.is_swapped:
        bits = int64(peek(where, np.uint32))
    else:
        bits = 0
        for byte in range(size):
            place = size - 1 - byte if column.is_swapped else byte
            bits |= int64(peek(where + byte, np.uint8)) << (8 * place)
    if column.storage == FLOATING:
        if size == 8:
            return bits_float(bits)
        return _narrow_float(bits, 8, 23) if size == 4 else _narrow_float(bits, 5, 10)
    if column.storage == SIGNED:
        return float(bits << (64 - 8 * size) >> (64 - 8 * size))
    return float(np.uint64(bits))


@inline
def read_plain(where: int, storage: int) -> float:
    """The value at an address, for a storage before `FLOATING`."""
    if storage == FLOAT32:
        return np.float64(peek(where, np.float32))
    if storage == FLOAT64:
        return peek(where, np.float64)
    if storage == UINT8:
        return np.float64(peek(where, np.uint8))
    return (
        np.float64(peek(where, np.int32)) if storage == INT32 else np.float64(peek(where, np.int64))
    )


@inline
def read_value(column: Any, row: int) -> float:
    """A row's value, or NaN if it is missing."""
    if column.storage >= FLOATING:
        return _read_any(column, row)
    return read_plain(column.address + row * column.stride, column.storage)


@inline
def _read_plain_run(column: Any, first: int, storage: int, values: Float64s) -> None:
    where, stride = column.address + first * column.stride, column.stride
    size = 4 if storage in (FLOAT32, INT32) else 1 if storage == UINT8 else 8
    if stride == size:  # a frame's column, which vectors can read
        for i in range(len(values)):
            values[i] = read_plain(where + i * size, storage)
    else:
        for i in range(len(values)):
            values[i] = read_plain(where + i * stride, storage)


@helper
def read_run(column: Any, first: int, values: Float64s) -> None:
    """The values of consecutive rows."""
    # Constants, so that each copy of the loop is compiled for its storage.
    if column.storage == FLOAT32:
        _read_plain_run(column, first, FLOAT32, values)
    elif column.storage == FLOAT64:
        _read_plain_run(column, first, FLOAT64, values)
    elif column.storage == INT64:
        _read_plain_run(column, first, INT64, values)
    elif column.storage == INT32:
        _read_plain_run(column, first, INT32, values)
    elif column.storage == UINT8:
        _read_plain_run(column, first, UINT8, values)
    elif column.n_stored >= 0:
        for i in range(len(values)):
            values[i] = 0.0
        for i in range(count_before(column, first), column.n_stored):
            if stored_row(column, i) >= first + len(values):
                break
            values[stored_row(column, i) - first] = read_stored(column, i)
    else:
        for i in range(len(values)):
            values[i] = _read_any(column, first + i)


@helper
def _read_sparse(column: Any, rows: Int32s, values: Float64s) -> None:
    """Rows that rise by little are found by walking on from the last."""
    item, previous = 0, -_NEAR_ROWS
    for i in range(len(rows)):
        row = rows[i]
        if not previous <= row < previous + _NEAR_ROWS:
            item = count_before(column, row)
        while item < column.n_stored and stored_row(column, item) < row:
            item += 1
        is_stored = item < column.n_stored and stored_row(column, item) == row
        values[i], previous = read_stored(column, item) if is_stored else 0.0, row


@kernel
def read_values(reading: Reading) -> None:
    """Fill `reading.values`."""
    rows, n_rows = reading.rows, len(reading.rows)
    for first in range(0, n_rows, 128):  # in tiles, so that neighbouring columns share cache lines
        some = rows[first : first + 128]
        for c in range(len(reading.columns)):
            column, values = reading.columns[c], reading.values[c * n_rows + first :]
            if column.n_stored >= 0:
                _read_sparse(column, some, values)
                continue
            for i in range(len(some)):
                values[i] = read_value(column, some[i])


class Lowering(Struct):
    """Thresholds on one column."""

    reading: Reading  # its `values` are the thresholds, in rising order, and then inf
    found: Float64s  # from -inf, by threshold: the greatest value up to it and above the one before


@kernel
def find_greatest(lowering: Lowering) -> None:
    """Fill `found`."""
    reading, found = lowering.reading, lowering.found
    for i in range(len(reading.rows)):
        value, place, span = read_value(reading.columns[0], reading.rows[i]), 0, len(found)
        while span > 1:
            half = span >> 1
            place, span = place + half * (reading.values[place + half - 1] < value), span - half
        if value > found[place]:
            found[place] = value
