"""Spread a CSR matrix's rows over a small dense matrix, a few at a time."""

from typing import Any

from gputree.kernels.cpu.jit import helper, inline
from gputree.kernels.struct import Float32s, Float64s, Int32s, Struct


class StoredRows(Struct):
    """A matrix of floats, or none, and a thread's room. One of each pair of arrays is empty."""

    n_columns: int
    starts: Int32s
    columns: Int32s
    singles: Float32s
    doubles: Float64s
    dense_singles: Float32s  # (rows, `n_columns`), from zeros
    dense_doubles: Float64s


@inline
def _write(stored: StoredRows, start: int, stop: int, values: Any, dense: Any, adds: bool) -> None:
    for row in range(start, stop if len(dense) else start):
        own = dense[(row - start) * stored.n_columns :]
        for item in range(stored.starts[row], stored.starts[row + 1]):
            column = stored.columns[item]
            own[column] = own[column] + values[item] if adds else 0.0  # as SciPy adds repeats


@helper
def spread_rows(stored: StoredRows, start: int, stop: int) -> None:
    """Put rows `start` to `stop` at the top of the dense matrix, if there is one."""
    _write(stored, start, stop, stored.singles, stored.dense_singles, True)
    _write(stored, start, stop, stored.doubles, stored.dense_doubles, True)


@helper
def clear_rows(stored: StoredRows, start: int, stop: int) -> None:
    """Undo `spread_rows`."""
    _write(stored, start, stop, stored.singles, stored.dense_singles, False)
    _write(stored, start, stop, stored.doubles, stored.dense_doubles, False)
