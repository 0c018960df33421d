"""Describe where each column lies, for kernels on either side."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gputree.backends.protocol import Records
from gputree.data.columns import Block
from gputree.kernels.cpu.columns import read_values
from gputree.kernels.cpu.sorting import MOST_DIGIT_BITS, Sorting, sort_rows
from gputree.kernels.layout import (
    COLUMN,
    FLOAT32,
    FLOAT64,
    FLOATING,
    INT32,
    INT64,
    SIGNED,
    UINT8,
    UNSIGNED,
    Reading,
)
from gputree.kernels.struct import address_of

_PLAIN = {
    np.dtype(kind): storage
    for kind, storage in {
        "f4": FLOAT32,
        "f8": FLOAT64,
        "u1": UINT8,
        "?": UINT8,
        "i4": INT32,
        "i8": INT64,
    }.items()
}
_NETWORK_VALUES = 256  # NumPy sorts so few in registers, which is quick on any processor
_BY_KIND = {"f": FLOATING, "i": SIGNED, "u": UNSIGNED, "b": UNSIGNED}


type Locate = Callable[[Any], tuple[int, tuple[int, ...]]]


def _in_place(array: Any) -> tuple[int, tuple[int, ...]]:
    return address_of(array), array.strides


def column_table(blocks: Sequence[Block], locate: Locate = _in_place) -> Records:
    """A `layout.COLUMN` for each column. It holds addresses: the caller keeps the memory alive.

    `locate` gives the address and strides at which kernels will find an array.
    """
    described = [_describe(block, locate) for block in blocks]
    widths = [block.values.shape[1] for block in blocks]
    table, start = np.array([first for first, _ in described], COLUMN).repeat(widths), 0
    for block, width, (_, steps) in zip(blocks, widths, described, strict=True):
        part, start = table[start : start + width], start + width
        for name, step in zip(("address", "mask_address"), steps, strict=True):
            if step and width > 1:
                part[name] += np.arange(0, step * width, step)
        if block.is_sparse:
            starts = block.values.indptr.astype(np.int64)
            part["address"] += starts[:-1] * block.values.dtype.itemsize
            part["rows_address"] += starts[:-1] * 4
            part["n_stored"] = np.diff(starts)
    return table


def _describe(block: Block, locate: Locate) -> tuple[tuple[int, ...], tuple[int, int]]:
    """The `COLUMN` of its first column, and the steps to the next one's values and mask."""
    values, mask = block
    dtype, is_sparse = values.dtype, block.is_sparse
    plain = None if is_sparse or mask is not None else _PLAIN.get(dtype)
    form = _BY_KIND[dtype.kind] if plain is None else plain, dtype.itemsize, not dtype.isnative
    if is_sparse:
        stored, rows = (locate(array)[0] for array in block.arrays)
        return (stored, dtype.itemsize, 0, 0, rows, 0, *form), (0, 0)
    address, (stride, step) = locate(values)
    mask_address, (mask_stride, mask_step) = (0, (0, 0)) if mask is None else locate(mask)
    return (address, stride, mask_address, mask_stride, 0, -1, *form), (step, mask_step)


def read_on_host(columns: Records, rows: NDArray[Any]) -> NDArray[np.float64]:
    """(len(columns), len(rows)): the values that trees test, from columns in host memory."""
    values = np.empty((len(columns), len(rows)))
    read_values(Reading(columns, np.ascontiguousarray(rows, np.int32), values.ravel()))
    return values


def read_sorted_on_host(columns: Records, rows: NDArray[np.int32]) -> NDArray[np.float64]:
    """`Backend.read_sorted`, for columns in host memory."""
    return sorted_rows(read_on_host(columns, rows))


def sorted_rows(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """The same matrix, with each row sorted in place."""
    if values.shape[1] <= _NETWORK_VALUES:
        values.sort(axis=1)
        return values
    keys, counts = np.empty(2 * values.shape[1], np.int64), np.empty(1 << MOST_DIGIT_BITS, np.int32)
    sort_rows(Sorting(values.ravel(), keys, counts))
    return values
