"""Describe where each column lies, for kernels on either side."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gputree.backends.protocol import Records
from gputree.data.columns import Block
from gputree.kernels.cpu.columns import read_values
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
_BY_KIND = {"f": FLOATING, "i": SIGNED, "u": UNSIGNED, "b": UNSIGNED}


Locate = Callable[[Any], tuple[int, tuple[int, ...]]]


def _in_place(array: Any) -> tuple[int, tuple[int, ...]]:
    return address_of(array), array.strides


def column_table(blocks: Sequence[Block], locate: Locate = _in_place) -> Records:
    """A `layout.COLUMN` for each column. It holds addresses: the caller keeps the memory alive.

    `locate` gives the address and strides at which kernels will find an array.
    """
    table, first = np.zeros(sum(block.values.shape[1] for block in blocks), COLUMN), 0
    for block in blocks:
        values, mask = block
        places, dtype = np.arange(values.shape[1]), values.dtype
        part, first = table[first : first + len(places)], first + len(places)
        part["size"], part["is_swapped"] = dtype.itemsize, not dtype.isnative
        is_plain = dtype in _PLAIN and mask is None and not block.is_sparse
        part["storage"] = _PLAIN[dtype] if is_plain else _BY_KIND[dtype.kind]
        if block.is_sparse:
            for prefix, array in zip(("", "indices_", "starts_"), block.arrays, strict=True):
                part[prefix + "address"] = locate(array)[0]
            part["stride"], part["index_size"] = dtype.itemsize, values.indices.itemsize
            part["place"], part["is_by_row"] = places, values.format == "csr"
            continue
        for prefix, array in zip(("", "mask_"), block.arrays, strict=False):
            address, strides = locate(array)
            part[prefix + "address"] = address + places * strides[1]
            part[prefix + "stride"] = strides[0]
    return table


def read_sorted_on_host(columns: Records, rows: NDArray[np.int32]) -> NDArray[np.float64]:
    """`Backend.read_sorted`, for columns in host memory."""
    values = np.empty((len(columns), len(rows)))
    read_values(Reading(columns, rows, values.ravel()))
    values.sort(axis=1)
    return values
