"""Random choices as pure functions of a node's key, so that no order of work can change them."""

import numpy as np
from numba import int64

from gputree.kernels.cpu.jit import helper, inline
from gputree.kernels.cpu.machine import bit_length
from gputree.kernels.layout import DRAW_ROUNDS

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_FIRST, _SECOND = np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)


@inline
def mix(key: int, counter: int) -> int:
    """63 random bits: output `counter` of the SplitMix64 stream that starts at `key`."""
    state = np.uint64(key) + np.uint64(counter + 1) * _GOLDEN
    state = (state ^ (state >> np.uint64(30))) * _FIRST
    state = (state ^ (state >> np.uint64(27))) * _SECOND
    return int64((state ^ (state >> np.uint64(31))) >> np.uint64(1))


@helper
def draw_column(key: int, turn: int, n_columns: int) -> int:
    """The column that a node draws at `turn`: a Feistel permutation, walked back into range."""
    half = (bit_length(n_columns - 1) + 1) >> 1
    mask, place = (1 << half) - 1, turn
    while True:
        high, low = place >> half, place & mask
        for step in range(DRAW_ROUNDS):
            high, low = low, high ^ (mix(key, 3 + step + DRAW_ROUNDS * low) & mask)
        place = high << half | low
        if place < n_columns:
            # The rotation makes each column exactly as likely; counters 0 and 1 key the children.
            return (place + mix(key, 2) % n_columns) % n_columns
