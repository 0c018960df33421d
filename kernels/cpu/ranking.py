"""Rank keys without comparing them in branches: buckets first, then counting."""

import numpy as np
from numba import int64

from gputree.kernels.cpu.jit import helper, inline
from gputree.kernels.cpu.lanes import LANES, load, spread, store, where
from gputree.kernels.cpu.machine import bit_length, count_ones
from gputree.kernels.cpu.workspace import Scratch
from gputree.kernels.struct import Int64s

_COUNTED_KEYS = 64  # at most the bits of a word
BUCKET_BITS = 11


@inline
def _count_smaller(keys: Int64s, n: int, ranks: Int64s) -> int:
    for first in range(0, n, LANES):
        lanes, smaller = load(keys, first), spread(0)
        for i in range(n):
            smaller = where(lanes > keys[i], smaller + 1, smaller)
        store(ranks, first, smaller)
    taken = 0
    for i in range(n):
        taken |= 1 << ranks[i]
    return count_ones(taken)


@helper
def _rank_many(scratch: Scratch, n: int, ranks: Int64s) -> int:
    half, ranges, buckets = len(scratch.keys), scratch.sort_ranges, scratch.buckets
    for i in range(n):
        scratch.sort_keys[i], scratch.sort_places[i] = scratch.keys[i], i
    ranges[0], ranges[1], ranges[2] = 0, n, 0
    n_distinct, pending = 0, 3
    while pending:
        pending -= 3
        start, count, side = ranges[pending], ranges[pending + 1], ranges[pending + 2]
        here, there = side * half + start, (1 - side) * half + start
        keys, places = scratch.sort_keys[here:], scratch.sort_places[here:]
        if count <= _COUNTED_KEYS:
            n_distinct += _count_smaller(keys, count, scratch.tile)
            for i in range(count):
                ranks[places[i]] = start + scratch.tile[i]
            continue
        low = high = keys[0]
        for i in range(count):
            low, high = min(low, keys[i]), max(high, keys[i])
        if low == high:
            n_distinct += 1
            for i in range(count):
                ranks[places[i]] = start
            continue

        base, width = np.uint64(low), np.uint64(high) - np.uint64(low)
        bits = min(bit_length(count) - 2, BUCKET_BITS)
        shift = np.uint64(max(bit_length(int64(width >> np.uint64(1))) + 1 - bits, 0))
        n_buckets = int64(width >> shift) + 1
        for bucket in range(n_buckets):
            buckets[bucket] = 0
        for i in range(count):
            buckets[(np.uint64(keys[i]) - base) >> shift] += 1
        filled = opened = 0
        for bucket in range(n_buckets + 1):
            size = buckets[bucket] if bucket < n_buckets else count
            # Neighbouring small buckets are ranked together.
            if filled > opened and filled + size - opened > 2 * LANES:
                ranges[pending], ranges[pending + 1] = start + opened, filled - opened
                ranges[pending + 2] = 1 - side
                pending, opened = pending + 3, filled
            buckets[bucket] = filled
            filled += size
        for i in range(count):
            target = (np.uint64(keys[i]) - base) >> shift
            place = there + buckets[target]
            buckets[target] += 1
            scratch.sort_keys[place], scratch.sort_places[place] = keys[i], places[i]
    return n_distinct


@inline
def rank_codes(scratch: Scratch, n: int, n_codes: int) -> int:
    """For each of the first `n` codes, how many distinct ones are smaller, through a bit for each.

    Returns how many are distinct.
    """
    n_words, codes = (n_codes + 63) >> 6, scratch.codes
    occupied, earlier = scratch.left_weight, scratch.left_count  # free between scans
    for word in range(0, n_words, LANES):
        store(occupied, word, spread(0))
    for i in range(n):
        occupied[codes[i] >> 6] |= 1 << (codes[i] & 63)
    n_distinct = 0
    for word in range(n_words):
        earlier[word] = n_distinct
        n_distinct += count_ones(occupied[word])
    for i in range(n):
        word, lower = codes[i] >> 6, (1 << (codes[i] & 63)) - 1
        scratch.ranks[i] = earlier[word] + count_ones(occupied[word] & lower)
    return n_distinct


@inline
def rank_keys(scratch: Scratch, n: int, ranks: Int64s) -> int:
    """For each of the first `n` keys, how many are smaller. Returns how many are distinct."""
    if n <= _COUNTED_KEYS:
        return _count_smaller(scratch.keys, n, ranks)
    return _rank_many(scratch, n, ranks)
