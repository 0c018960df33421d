"""Find the quantile of each leaf's residuals, and add leaves' steps to their rows' scores."""

import numpy as np
from numba import int64

from gputree.kernels.cpu.columns import key_value, ordered_key
from gputree.kernels.cpu.entries import fill_words, rows_from, rows_of
from gputree.kernels.cpu.jit import inline, kernel
from gputree.kernels.cpu.machine import bit_length
from gputree.kernels.cpu.workspace import Scratch
from gputree.kernels.layout import WEIGHT, Fit, Leaves, Scores
from gputree.kernels.struct import Int32s, Int64s

_DIGIT_BITS = 8


@inline
def _select(keys: Int64s, weights: Int64s, wanted: int, buckets: Int64s) -> int:
    """The lowest key at which the running weight reaches `wanted`. It reorders the two arrays."""
    n = len(keys)
    while True:
        low = high = keys[0]
        for i in range(n):
            low, high = min(low, keys[i]), max(high, keys[i])
        if low == high:
            return low
        half_width = int64((np.uint64(high) - np.uint64(low)) >> np.uint64(1))
        shift = np.uint64(max(bit_length(half_width) + 1 - _DIGIT_BITS, 0))
        for digit in range(1 << _DIGIT_BITS):
            buckets[digit] = 0
        for i in range(n):
            buckets[(np.uint64(keys[i]) - np.uint64(low)) >> shift] += weights[i]
        digit = kept = 0
        while buckets[digit] < wanted:
            wanted, digit = wanted - buckets[digit], digit + 1
        for i in range(n):
            key = keys[kept] = keys[i]
            weights[kept] = weights[i]
            kept += int64((np.uint64(key) - np.uint64(low)) >> shift) == digit
        n = kept


@kernel
def find_quantiles(
    fit: Fit, scores: Scores, leaves: Leaves, scratch: Scratch, start: int, stop: int
) -> None:
    """Set the `centre` of leaves `start` to `stop`: the lowest residual that reaches the share.

    Their `gain` becomes their weight.
    """
    for leaf in range(start, stop):
        node = leaves.nodes[leaf]
        rows, keys = rows_from(fit, node), scratch.keys[0 : node.n_rows]
        fill_words(fit, node, WEIGHT, 0, node.n_rows, scratch.words)
        total = 0
        for i in range(len(keys)):
            keys[i] = ordered_key(scores.targets[rows[i]] - scores.sums[rows[i]])
            total += scratch.words[i]
        wanted = min(max(int64(np.ceil(scores.quantile * total)), 1), total)
        node.gain = total
        node.centre = key_value(_select(keys, scratch.words, wanted, scratch.tile))


@inline
def _first_from(rows: Int32s, row: int) -> int:
    first, span = 0, len(rows)
    while span:
        half = span >> 1
        is_before = rows[first + half] < row
        first, span = first + is_before * (half + 1), span - half - 1 if is_before else half
    return first


@kernel
def add_steps(fit: Fit, scores: Scores, leaves: Leaves, start: int, stop: int) -> None:
    """Add to rows `start` to `stop`. A leaf's rows are in order, so threads share no cache line."""
    n_rows = max(len(scores.labels), len(scores.targets))
    for leaf in range(len(leaves.nodes)):
        node = leaves.nodes[leaf]
        rows, step = rows_of(fit, node), node.centre
        sums = scores.sums[(leaves.first_output + node.tree) * n_rows :]
        for i in range(_first_from(rows, start), _first_from(rows, stop)):
            sums[rows[i]] += step
