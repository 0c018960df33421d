"""Random choices as pure functions of a node's key, so that no order of work can change them."""

from typing import Any

import numpy as np
from numba import int64

from gputree.kernels.cpu.jit import inline
from gputree.kernels.cpu.machine import bit_length
from gputree.kernels.layout import COLUMN_STREAM, DRAW_ROUNDS, Fit

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_FIRST, _SECOND = np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)


@inline
def mix(key: int, counter: int) -> int:
    """63 random bits: output `counter` of the SplitMix64 stream that starts at `key`."""
    state = np.uint64(key) + np.uint64(counter + 1) * _GOLDEN
    state = (state ^ (state >> np.uint64(30))) * _FIRST
    state = (state ^ (state >> np.uint64(27))) * _SECOND
    return int64((state ^ (state >> np.uint64(31))) >> np.uint64(1))


@inline
def _permuted(key: int, turn: int, n_columns: int) -> int:
    """A keyed permutation of the numbers of so many bits, walked back into the columns' range."""
    bits, seed = bit_length(n_columns - 1), np.uint64(mix(key, 2))  # 0 and 1 key the children
    mask, place = (1 << bits) - 1, turn
    while True:
        state = seed
        for _ in range(DRAW_ROUNDS):
            state *= _GOLDEN
            place = (place * int64(state >> np.uint64(40) | np.uint64(1))) & mask
            place = ((place ^ (place >> ((bits + 1) >> 1))) + int64(state >> np.uint64(16))) & mask
        if place < n_columns:
            break
    place += (mix(key, 3) >> 31) * n_columns >> 32  # the rotation makes all columns as likely
    return place - n_columns * (place >= n_columns)


@inline
def draw_column(fit: Fit, node: Any, turn: int) -> int:
    """The column that a node draws at `turn`."""
    rule, n_columns, column = fit.rule, len(fit.bins.binnings), turn
    if rule.max_features < rule.n_tree_columns or rule.ties_by_turn:
        column = _permuted(node.key, turn, rule.n_tree_columns)
    if rule.n_tree_columns < n_columns:
        column = _permuted(mix(fit.roots[node.tree].key, COLUMN_STREAM), column, n_columns)
    return column
