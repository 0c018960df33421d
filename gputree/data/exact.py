"""Refuse numbers that float64 would round, since kernels read every value as one."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gputree.data.arrays import EXACT_INTEGERS, first_true, to_host
from gputree.data.columns import Block
from gputree.data.objects import inexact
from gputree.data.tables import Table


def exact_block(block: Block, table: Table, places: Sequence[int]) -> Block:
    """The block, once it is known that float64 holds its values."""
    values, mask = block
    if values.dtype.itemsize < 8 or values.dtype.name == "float64":
        return block
    stored = values.data if block.is_sparse else values
    is_whole = values.dtype.kind != "f"
    if is_whole and (
        not stored.size or max(int(stored.max()), -int(stored.min())) <= EXACT_INTEGERS
    ):
        return block
    if block.is_sparse and _is_rounded(stored).any():
        cells = values.tocoo()
        first = int(_is_rounded(cells.data).argmax())
        raise inexact(table.label(places[cells.col[first]]), cells.row[first], cells.data[first])
    for number, place in enumerate(() if block.is_sparse else places):
        is_changed = _is_rounded(values[:, number])
        row = first_true(is_changed if mask is None else is_changed & ~mask[:, number])
        if row is not None:
            raise inexact(table.label(place), row, to_host(values[row : row + 1, number])[0])
    return Block(values.astype(float), mask) if values.dtype.itemsize > 8 else block


def _is_rounded(values: Any) -> Any:
    with np.errstate(invalid="ignore", over="ignore"):
        rounded = values.astype(np.float64)
        is_changed = (rounded.astype(values.dtype) != values) & (values == values)
    if values.dtype.kind != "f":  # where casts saturate, the largest integer would seem to survive
        is_changed |= rounded >= float(np.iinfo(values.dtype).max)
    return is_changed
