"""Describe where each column lies, for kernels on either side."""

from collections.abc import Sequence

import numpy as np

from gputree.backends.protocol import Records
from gputree.data.features import Block
from gputree.kernels.layout import COLUMN, FLOAT32, FLOAT64, FLOATING, SIGNED, UINT8, UNSIGNED
from gputree.kernels.struct import address_of

_PLAIN = {np.dtype(np.float32): FLOAT32, np.dtype(float): FLOAT64, np.dtype(np.uint8): UINT8}
_BY_KIND = {"f": FLOATING, "i": SIGNED, "u": UNSIGNED, "b": UNSIGNED}


def column_table(blocks: Sequence[Block]) -> Records:
    """A `layout.COLUMN` for each column. It holds addresses: the caller keeps the blocks alive."""
    table, first = np.zeros(sum(block.values.shape[1] for block in blocks), COLUMN), 0
    for values, mask in blocks:
        places, dtype = np.arange(values.shape[1]), values.dtype
        part, first = table[first : first + len(places)], first + len(places)
        part["address"] = address_of(values) + places * values.strides[1]
        part["stride"], part["size"] = values.strides[0], dtype.itemsize
        part["is_swapped"] = not dtype.isnative
        part["storage"] = _PLAIN[dtype] if dtype in _PLAIN and mask is None else _BY_KIND[dtype.kind]
        if mask is not None:
            part["mask_address"] = address_of(mask) + places * mask.strides[1]
            part["mask_stride"] = mask.strides[0]
    return table
